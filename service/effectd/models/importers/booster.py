"""A model as a reader gives it to the writer: features, columns derived from them, trees and a link."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.models.importers.builder import GraphBuilder
from effectd.models.importers.trees import Trees

Link = Literal["identity", "sigmoid", "binary", "softmax", "exp", "softplus", "signed_square"]
"""`binary` is a sigmoid that gives both classes' probabilities."""


@dataclass(frozen=True)
class Feature:
    """One of the table's columns, as the library takes it."""

    name: str
    kind: Literal["number", "code", "hash"] = "number"
    """A level reaches the library as a code or, in CatBoost, as the hash of its label."""
    labels: dict[str, int] | None = None
    """Each label's code or hash. With these the graph takes text; without them, the code or hash itself."""
    known_hashes: frozenset[int] = frozenset()
    is_used: bool = True


@dataclass(frozen=True)
class Encoded:
    """The names of the tensors that hold the features as the library takes them."""

    matrix: str
    """[rows, features that are not hashed]. It is empty if there are none."""
    hashes: dict[int, str]
    """By the feature's position: int64, [rows, 1]."""


class Derived(Protocol):
    """Further columns for the trees to split on."""

    @property
    def width(self) -> int: ...

    def write(self, graph: GraphBuilder, encoded: Encoded) -> str:
        """Adds the nodes that compute the columns, and returns their tensor, [rows, width]."""


@dataclass(frozen=True)
class Slopes:
    """For linear leaves. Each raw score is intercept + Σ slope·(column − origin), and the trees sum its terms.

    The trees' scores are, for each raw score in turn, its intercept and then a slope for each column.
    """

    columns: Indices
    origins: Floats


@dataclass(frozen=True)
class Booster:
    features: list[Feature]
    dtype: type[np.float32 | np.float64]
    """The type in which the library compares a value with a threshold."""
    trees: Trees
    """Their columns are those of `Encoded.matrix`, and then the derived ones."""
    base: Floats
    """What each of the trees' scores starts from."""
    link: Link
    outputs: list[str] | None = None
    """Class labels or output names, if the file has them."""
    derived: Sequence[Derived] = ()
    slopes: Slopes | None = None
    averages_trees: bool = False
    sorts_scores: bool = False
    """Whether each row's scores are put in ascending order, so that quantiles never cross."""

    @property
    def width(self) -> int:
        """The number of columns that the trees can split on."""
        return sum(feature.kind != "hash" for feature in self.features) + sum(own.width for own in self.derived)

    def with_derived(self, splits: Indices, derive: Callable[[Indices], Derived]) -> Booster:
        """The booster in which these splits test the columns that `derive` makes, one from each that they test now."""
        if not len(splits):
            return self
        columns = self.trees.columns.copy()
        sources, positions = np.unique(columns[splits], return_inverse=True)
        columns[splits] = self.width + positions
        return replace(self, trees=replace(self.trees, columns=columns), derived=[*self.derived, derive(sources)])
