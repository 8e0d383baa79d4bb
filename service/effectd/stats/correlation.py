"""How much of a feature the others explain: adjusted R² on ranks and indicators."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.stats.grids import frequent_levels
from effectd.stats.moments import ratio

MOST_INDICATORS = 50
MOST_REGRESSORS = 300


def _ranks(values: Floats) -> Floats:
    """Ties share their mean rank, and missing values stand in the middle."""
    known = ~np.isnan(values)
    _, positions, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    ranks = np.full(len(values), known.sum() / 2)
    ranks[known] = (np.cumsum(counts) - counts / 2)[positions]
    return ranks[None]


def _indicators(values: Floats) -> Floats:
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return np.asarray(levels[frequent_levels(counts, MOST_INDICATORS), None] == values, np.float64)


def _centred(columns: Floats) -> Floats:
    return np.asarray(columns - columns.mean(axis=1, keepdims=True))


def _explained_alone(products: Floats, squares: Floats) -> Floats:
    """The sum of squares that each column explains, from its products with the target's columns and with itself."""
    return ratio((products**2).sum(axis=1), squares)


class Design:
    def __init__(self, features: Mapping[str, tuple[Floats, bool]]) -> None:
        """Takes each feature's values, and whether it is categorical."""
        blocks = [(_indicators if is_categorical else _ranks)(values) for values, is_categorical in features.values()]
        self._names, self._columns = list(features), np.concatenate(blocks)
        self._owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        self._known = [~np.isnan(values) for values, _ in features.values()]

    def explained(self, name: str) -> tuple[float, str]:
        """The adjusted R² of a feature on all others, and the one that explains most of it by itself."""
        return self._regress(self._names.index(name))

    @cached_property
    def _all_products(self) -> Floats:
        columns = _centred(self._columns)
        return columns @ columns.T

    def _products(self, feature: int, rows: int) -> tuple[Floats, Indices]:
        """Of the feature's columns and its regressors with each other, where it has values. Also their owners."""
        is_own = self._owners == feature
        has_room = np.count_nonzero(~is_own) <= min(MOST_REGRESSORS, rows - 3)
        if has_room and self._known[feature].all():
            return self._all_products, self._owners
        columns, owners = _centred(self._columns[:, self._known[feature]]), self._owners
        if not has_room:
            alone = _explained_alone(columns @ columns[is_own].T, (columns**2).sum(axis=1))[~is_own]
            best = np.flatnonzero(~is_own)[np.argsort(-alone)[: min(MOST_REGRESSORS, max(rows // 20, 1))]]
            kept = np.union1d(np.flatnonzero(is_own), best)
            columns, owners = columns[kept], owners[kept]
        return columns @ columns.T, owners

    def _regress(self, feature: int) -> tuple[float, str]:
        if (rows := int(self._known[feature].sum())) < 5:
            return 0.0, ""
        products, owners = self._products(feature, rows)
        is_own, squares = owners == feature, products.diagonal()
        if (total := float(squares[is_own].sum())) == 0 or is_own.all():
            return 0.0, ""
        lengths, others = np.sqrt(squares[~is_own])[:, None], products[~is_own]
        sizes, vectors = np.linalg.eigh(ratio(others[:, ~is_own], lengths * lengths.T))
        is_real = sizes > 1e-9
        along = (vectors.T @ ratio(others[:, is_own], lengths))[is_real]
        fit = float(_explained_alone(along, sizes[is_real]).sum()) / total
        strongest = np.bincount(owners[~is_own], _explained_alone(others[:, is_own], squares[~is_own])).argmax()
        return 1 - (1 - fit) * (rows - 1) / (rows - 1 - int(is_real.sum())), self._names[strongest]
