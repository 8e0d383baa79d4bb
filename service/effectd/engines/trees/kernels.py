"""The three kernels that sweep a forest, and the choice among them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from effectd.arrays import Array, Floats
from effectd.engines import Block, Cost
from effectd.engines.simd import LANES
from effectd.engines.trees import bitsets, programs, rowlists, symmetric
from effectd.engines.trees.flat_forest import FlatForest, flatten
from effectd.engines.trees.forest import Forest
from effectd.engines.trees.tiles import points_by_side

# Bitsets cost by the leaf and row lists by the level, so large trees go by row lists.
MOST_NODES_FOR_BITSETS = 2000
FEW_TREES = 0.25


class PreparedChunk(NamedTuple):
    fill: Callable[[Array, Floats], None]
    """From rows, shaped [columns, rows], into their curves, [outputs, points, rows]."""
    held_bytes: int


class GridChunk(NamedTuple):
    """Up to 64 of a sweep's points."""

    swept: Array
    """For each column, where its values start in `points`, or -1."""
    points: Floats
    all_points: Any
    first: int
    size: int

    @classmethod
    def of(cls, width: int, changed: Array, values: Array, first: int) -> GridChunk:
        """The points from `first` on of `values`, [changed, points], which set the `changed` of `width` columns."""
        size = min(LANES, values.shape[1] - first)
        points = np.zeros((len(changed), LANES))
        points[:, :size] = values[:, first : first + size]
        swept = np.full(width, -1, np.int64)
        swept[changed] = np.arange(len(changed)) * LANES
        return cls(swept, points.ravel(), np.uint64((1 << size) - 1), first, size)


class TreeKernel(Protocol):
    dtype: np.dtype[Any]
    """What the rows must be."""
    block: Block
    cheap_points: int
    cost: Cost

    def prepare(self, chunk: GridChunk) -> PreparedChunk:
        """Does all the work for these points that does not depend on the rows."""


class RowLists:
    dtype: np.dtype[Any] = np.dtype(np.float64)
    block, cheap_points, cost = Block(rows=16_384), 0, Cost(per_row=0.5, per_point=0.02)

    def __init__(self, forest: Forest) -> None:
        self._forest = forest

    def prepare(self, chunk: GridChunk) -> PreparedChunk:
        swept, points, all_points, first, size = chunk
        return PreparedChunk(partial(rowlists.run, self._forest, swept, points, all_points, first, size), swept.nbytes)


class Bitsets:
    cheap_points, cost = LANES, Cost(per_row=0.04, per_point=0.001)

    def __init__(self, flat: FlatForest, dtype: np.dtype[Any], is_relative: bool = False) -> None:
        self._flat, self.dtype, self._is_relative = flat, dtype, is_relative
        # Every grid gets the same blocks, so that their rows' own scores serve every feature.
        self.block = Block(rows=max(1024, 8192 // len(flat.base)), values=0)

    def relative(self) -> Bitsets:
        """A kernel that gives each row's curve over one chunk up to a constant, for which most leaves do not matter."""
        return Bitsets(self._flat, self.dtype, is_relative=True)

    def few_reading(self, columns: Array) -> Bitsets | None:
        """The trees that split on these columns, if they are few enough to be worth sweeping apart."""
        trees = self._flat.reading(columns)
        trees[0] = True  # A forest is never empty.
        return Bitsets(self._flat.only(trees), self.dtype) if trees.mean() <= FEW_TREES else None

    def prepare(self, chunk: GridChunk) -> PreparedChunk:
        swept, points, all_points, first, size = chunk
        sides = points_by_side(self._flat.tests, swept, points, all_points)
        program = programs.plan(self._flat, sides, size, all_points, all_points ^ np.uint64(self._is_relative))
        held = program.splits.nbytes + program.lookups.nbytes + program.tables.nbytes
        return PreparedChunk(partial(bitsets.run, self._flat, program, first, size), held)


class Symmetric:
    dtype: np.dtype[Any] = np.dtype(np.float32)
    block, cheap_points, cost = Block(), LANES, Cost(per_row=0.02, per_point=0.0005)

    def __init__(self, trees: symmetric.Trees) -> None:
        self._trees = trees

    def prepare(self, chunk: GridChunk) -> PreparedChunk:
        swept, points, all_points, first, size = chunk
        sides = points_by_side(self._trees.tests, swept, points, all_points)
        program = symmetric.plan(self._trees, sides, size, all_points)
        return PreparedChunk(
            partial(symmetric.run, self._trees, program, first, size), sum(part.nbytes for part in program)
        )


def best_kernel(forest: Forest, dtype: np.dtype[Any]) -> TreeKernel:
    """The quickest kernel for these trees, on rows of this type."""
    if dtype == np.float32 and (trees := symmetric.as_symmetric(forest)):
        return Symmetric(trees)
    if len(forest.nodes) > MOST_NODES_FOR_BITSETS * len(forest.roots):
        return RowLists(forest)
    dtype = dtype if dtype == np.float32 else np.dtype(np.float64)
    return Bitsets(flatten(forest, dtype), dtype)
