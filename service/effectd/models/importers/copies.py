"""Copies of columns, changed as XGBoost and LightGBM change a value before some splits test it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from effectd.arrays import Indices
from effectd.models.importers.booster import Booster, Encoded, Feature
from effectd.models.importers.builder import GraphBuilder
from effectd.models.importers.trees import Trees

Rounding = Literal["down", "to_zero"]


@dataclass(frozen=True)
class Copies:
    columns: Indices
    dtype: type[np.float32 | np.float64]
    missing: tuple[float, float] | None
    """Values from the first to the second count as missing."""
    rounding: Rounding | None
    """How a number becomes a category's code."""

    @property
    def width(self) -> int:
        return len(self.columns)

    def write(self, graph: GraphBuilder, encoded: Encoded) -> str:
        values = graph.take(encoded.matrix, self.columns)
        if self.missing:
            low, high = (np.array(end, self.dtype) for end in self.missing)
            inside = graph.add("And", graph.add("GreaterOrEqual", values, low), graph.add("LessOrEqual", values, high))
            values = graph.add("Where", inside, np.array(np.nan, self.dtype), values)
        if self.rounding == "to_zero":
            # No set holds a negative code, so only the numbers between -1 and 0 need rounding up.
            is_small = graph.add("Less", graph.add("Abs", values), np.ones((), self.dtype))
            values = graph.add("Where", is_small, np.zeros((), self.dtype), values)
        return graph.add("Floor", values) if self.rounding else values


def with_copies(
    booster: Booster, splits: Indices, missing: tuple[float, float] | None = None, rounding: Rounding | None = None
) -> Booster:
    """The booster in which these splits test changed copies of their columns."""
    return booster.with_derived(splits, lambda columns: Copies(columns, booster.dtype, missing, rounding))


def splits_on_codes(trees: Trees, features: list[Feature]) -> Indices:
    """The categorical splits on features that come as numbers, which need not be whole."""
    is_number = np.array([feature.labels is None for feature in features])
    return np.compress(is_number[trees.columns[trees.sets.nodes]], trees.sets.nodes)
