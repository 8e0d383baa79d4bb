"""The three ways to sweep a forest, and the choice among them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from effectd.arrays import Array, Floats
from effectd.models.engines import bitsets, programs, rowlists, symmetric
from effectd.models.engines.forest import Forest
from effectd.models.engines.lanes import LANES
from effectd.models.engines.outline import outline_of
from effectd.models.engines.tiles import points_by_side
from effectd.models.recipe import Cost

# Bitsets cost by the leaf and row lists by the level, so large trees go by row lists.
MOST_NODES_FOR_BITSETS = 2000
Fill = Callable[[Array, Floats], None]
"""From rows, shaped [columns, rows], into their lines."""


class Stretch(NamedTuple):
    """Up to 64 of a sweep's points."""

    swept: Array
    """For each column, where its values start in `points`, or -1."""
    points: Floats
    all_points: Any
    first: int
    size: int

    @classmethod
    def of(cls, width: int, changed: Array, values: Array, first: int) -> "Stretch":
        size = min(LANES, values.shape[1] - first)
        points = np.zeros((len(changed), LANES))
        points[:, :size] = values[:, first : first + size]
        swept = np.full(width, -1, np.int64)
        swept[changed] = np.arange(len(changed)) * LANES
        return cls(swept, points.ravel(), np.uint64((1 << size) - 1), first, size)


class Sweeper(Protocol):
    dtype: np.dtype[Any]
    """What the rows must be."""
    rows_per_block: int
    cheap_points: int
    cost: Cost
    plan_bytes: int
    """Roughly what a Fill holds."""

    def prepare(self, stretch: Stretch) -> Fill: ...


class RowLists:
    dtype: np.dtype[Any] = np.dtype(np.float64)
    rows_per_block, cheap_points, cost = 16384, 0, Cost(per_row=0.5, per_point=0.02)

    def __init__(self, forest: Forest) -> None:
        self._forest, self.plan_bytes = forest, 1

    def prepare(self, stretch: Stretch) -> Fill:
        swept, points, all_points, first, size = stretch
        return lambda rows, lines: rowlists.run(self._forest, swept, points, all_points, rows, lines, first, size)


class Bitsets:
    rows_per_block, cheap_points, cost = 4096, LANES, Cost(per_row=0.04, per_point=0.001)

    def __init__(self, forest: Forest, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype if dtype == np.float32 else np.dtype(np.float64)
        self._outline = outline_of(forest, self.dtype)
        self.plan_bytes = 40 * len(forest.nodes)

    def prepare(self, stretch: Stretch) -> Fill:
        swept, points, all_points, first, size = stretch
        sides = points_by_side(self._outline.tests, swept, points, all_points)
        program = programs.plan(self._outline, sides, size, all_points)
        return lambda rows, lines: bitsets.run(self._outline, program, rows, lines, first, size)


class Symmetric:
    dtype: np.dtype[Any] = np.dtype(np.float32)
    rows_per_block, cheap_points, cost = 4096, LANES, Cost(per_row=0.02, per_point=0.0005)

    def __init__(self, trees: symmetric.Trees) -> None:
        self._trees, self.plan_bytes = trees, trees.leaves.nbytes

    def prepare(self, stretch: Stretch) -> Fill:
        swept, points, all_points, first, size = stretch
        sides = points_by_side(self._trees.tests, swept, points, all_points)
        program = symmetric.plan(self._trees, sides, size, all_points)
        return lambda rows, lines: symmetric.run(self._trees, program, rows, lines, first, size)


def best_sweeper(forest: Forest, dtype: np.dtype[Any]) -> Sweeper:
    if dtype == np.float32 and (trees := symmetric.as_symmetric(forest)):
        return Symmetric(trees)
    if len(forest.nodes) > MOST_NODES_FOR_BITSETS * len(forest.roots):
        return RowLists(forest)
    return Bitsets(forest, dtype)
