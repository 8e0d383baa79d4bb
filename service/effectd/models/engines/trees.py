"""The engine for tree ensembles: one descent gives a row's predictions at up to 64 points."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats
from effectd.models.engines import Sweep, bitsets, programs, rowlists
from effectd.models.engines.cut import Front, Tail
from effectd.models.engines.forest import Forest, read_forest
from effectd.models.engines.lanes import LANES
from effectd.models.engines.outline import Outline, outline_of
from effectd.models.graph import Graph
from effectd.models.recipe import Columns, Points, point_count

# Bitsets cost by the leaf and row lists by the level, so large trees go by row lists.
MOST_NODES_FOR_BITSETS = 1500
Fill = Callable[[Array, Floats], None]


class ForestSweeper:
    def __init__(self, forest: Forest, width: int, dtype: np.dtype[Any], is_deep: bool) -> None:
        self._forest, self._width, self._is_deep = forest, width, is_deep
        self.dtype = dtype if dtype == np.float32 and not is_deep else np.dtype(np.float64)
        """What the rows must be."""

    @cached_property
    def _outline(self) -> Outline:
        return outline_of(self._forest, self.dtype)

    def prepare(self, changed: Array, values: Array, first: int) -> Fill:
        """For the 64 points from `first` on: a function from [columns, rows] into the lines."""
        count = min(LANES, values.shape[1] - first)
        points = np.zeros((len(changed), LANES))
        points[:, :count] = values[:, first : first + count]
        swept = np.full(self._width, -1, np.int64)
        swept[changed] = np.arange(len(changed)) * LANES
        forest, all_points = self._forest, np.uint64((1 << count) - 1)
        if self._is_deep:
            return lambda rows, lines: rowlists.run(
                forest, swept, points.ravel(), all_points, rows, lines, first, count
            )
        program = programs.plan(self._outline, swept, points.ravel(), count, all_points)
        return lambda rows, lines: bitsets.run(self._outline, program, rows, lines, first, count)


class TreeEngine:
    def __init__(self, graph: Graph, core: NodeProto, front: Front) -> None:
        forest = read_forest(core, front.width)
        is_deep = len(forest.nodes) > MOST_NODES_FOR_BITSETS * len(forest.roots)
        self.rows_per_block, self.cheap_points = (16384, 0) if is_deep else (4096, LANES)
        self._sweeper = ForestSweeper(forest, front.width, front.dtype, is_deep)
        self._front, self._outputs = front, len(forest.base)
        dtype = front.dtype if core.op_type == "TreeEnsemble" else np.dtype(np.float32)
        self._tail = Tail(graph, core.output[0], dtype)

    def sweep(self, points: Points) -> Sweep:
        return self._sweep(points) if points else self._plain

    @cached_property
    def _plain(self) -> Sweep:
        return self._sweep({})

    def _sweep(self, points: Points) -> Sweep:
        count = point_count(points)
        changed, values = self._front.on_points(points)
        fills = [self._sweeper.prepare(changed, values, first) for first in range(0, count, LANES)]

        def score(columns: Columns) -> Floats:
            rows = np.ascontiguousarray(self._front.on_rows(columns, points), self._sweeper.dtype)
            lines = np.empty((self._outputs, count, rows.shape[1]))
            for fill in fills:
                fill(rows, lines)
            return self._tail.on_sweep(lines)

        return score
