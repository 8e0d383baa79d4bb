"""How much of a feature the others explain: adjusted R² on ranks and indicators."""

from collections.abc import Mapping

import numpy as np

from effectd.arrays import Floats
from effectd.effects.grids import frequent_levels
from effectd.effects.moments import ratio

MOST_INDICATORS = 50
MOST_REGRESSORS = 300


def _ranks(values: Floats) -> Floats:
    """Ties share their mean rank, and gaps stand in the middle."""
    known = ~np.isnan(values)
    _, positions, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    ranks = np.full(len(values), known.sum() / 2)
    ranks[known] = (np.cumsum(counts) - counts / 2)[positions]
    return ranks[None]


def _indicators(values: Floats) -> Floats:
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return np.asarray(levels[frequent_levels(counts, MOST_INDICATORS), None] == values, np.float64)


class Design:
    def __init__(self, features: Mapping[str, tuple[Floats, bool]]) -> None:
        """Takes each feature's values, and whether it is categorical."""
        blocks = [(_indicators if is_categorical else _ranks)(values) for values, is_categorical in features.values()]
        self._columns = np.concatenate(blocks)
        self._owners = np.repeat(np.array(list(features), object), [len(block) for block in blocks])
        self._gaps = {name: np.isnan(values) for name, (values, _) in features.items()}
        self._found: dict[str, tuple[float, str]] = {}

    def explained(self, name: str) -> tuple[float, str]:
        """Adjusted R², and the feature that explains most by itself."""
        if name not in self._found:
            self._found[name] = self._regress(name)
        return self._found[name]

    def _regress(self, name: str) -> tuple[float, str]:
        columns = self._columns[:, ~self._gaps[name]]
        rows = columns.shape[1]
        if rows < 5:
            return 0.0, ""
        columns = columns - columns.mean(axis=1, keepdims=True)
        target, others, owners = (
            columns[self._owners == name],
            columns[self._owners != name],
            self._owners[self._owners != name],
        )
        total = float((target**2).sum())
        if total == 0 or not len(others):
            return 0.0, ""
        others = ratio(others, np.sqrt((others**2).sum(axis=1, keepdims=True)))
        products = others @ target.T
        alone = (products**2).sum(axis=1)
        if len(others) > min(MOST_REGRESSORS, rows - 3):
            best = np.argsort(-alone)[: min(MOST_REGRESSORS, max(rows // 20, 1))]
            others, products, alone, owners = others[best], products[best], alone[best], owners[best]
        sizes, vectors = np.linalg.eigh(others @ others.T)
        is_real = sizes > 1e-9
        fit = float((((vectors.T @ products)[is_real] ** 2).sum(axis=1) / sizes[is_real]).sum()) / total
        strongest = max(dict.fromkeys(owners), key=lambda owner: alone[owners == owner].sum())
        return 1 - (1 - fit) * (rows - 1) / (rows - 1 - int(is_real.sum())), strongest
