"""The engine for a tree ensemble: one pass gives a row's predictions at up to 64 points."""

from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices
from effectd.engines.simd import LANES
from effectd.engines.trees.forest import Forest
from effectd.engines.trees.kernels import Bitsets, GridChunk, PreparedChunk, TreeKernel, best_kernel
from effectd.models.kept_columns import KeptColumns
from effectd.models.manifest import Columns, Points
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.discontinuities import refuse_discontinuities
from effectd.models.onnx.engines.partial import PartialSweep
from effectd.models.onnx.engines.processing import Postprocessing, Preprocessing
from effectd.models.onnx.engines.steps import rounding_of_sum
from effectd.models.onnx.engines.tree_reader import read_forest
from effectd.models.onnx.graph import Graph

KEPT_BYTES = 64 << 20
FEWEST_WIDE_COLUMNS = 32
Fill = Callable[[Array], Floats]
"""From rows, [width, rows], to their curves, [outputs, points, rows]."""


class TreeEngine:
    def __init__(
        self, graph: Graph, core: NodeProto, preprocessing: Preprocessing, forest: Forest | None = None
    ) -> None:
        """`forest` is the core's trees, if they have been read before."""
        self.graph, self.core = graph, core
        self.forest = forest = forest or read_forest(core, preprocessing.width)
        self.is_exact = len(forest.roots) == 1
        """One tree has no sum to round."""
        refuse_discontinuities(graph, () if self.is_exact else core.output)
        self._kernel = kernel = best_kernel(forest, preprocessing.dtype)
        self.block = kernel.block._replace(width=preprocessing.width)
        self.cheap_points, self.cost = kernel.cheap_points, kernel.cost
        self._preprocessing, self._outputs = preprocessing, len(forest.base)
        self.dtype = preprocessing.dtype if core.op_type == "TreeEnsemble" else np.dtype(np.float32)
        """Of the operator's scores."""
        self._postprocessing = Postprocessing(graph, {core.output[0]: self.dtype})

    def sweep(self, points: Points) -> Sweep:
        return self._sweep(points) if points else self._plain

    @cached_property
    def _plain(self) -> Sweep:
        return self._sweep({})

    def largest_error(self, columns: Columns, points: Points) -> float:
        """How far onnxruntime's scores may be from these, on any rows and points."""
        return 0.0 if self.is_exact else self._largest_error

    @cached_property
    def _largest_error(self) -> float:
        trees, base = len(self.forest.roots), np.abs(self.forest.base).max()
        # The largest votes of all bound those that one row gets, which is one from each tree.
        return rounding_of_sum(trees + 1, float(base + np.sort(np.abs(self.forest.weights))[-trees:].sum()))

    def _sweep(self, points: Points) -> Sweep:
        changed, values = self._preprocessing.on_points(points)
        if joint := self._preprocessing.joint(points):
            return self._joint_sweep(points, changed, values, *joint)
        whole = cache(partial(self._filler, self._kernel, changed, values))
        by_few = self._by_few_trees(changed, values) if points else None

        def score(columns: Columns) -> Floats:
            rows = self._rows(columns, points)
            curves = by_few(columns, rows) if by_few and isinstance(columns, KeptColumns) else whole()(rows)
            return self._postprocessing.on_sweep(curves)

        return score

    def _rows(self, columns: Columns, points: Points) -> Array:
        return np.ascontiguousarray(self._preprocessing.on_rows(columns, points), self._kernel.dtype)

    def _by_few_trees(self, changed: Indices, values: Array) -> Callable[[KeptColumns, Array], Floats] | None:
        """In a wide table few trees may read the feature. The rest then come from each row's own score, found once."""
        is_wide = self._preprocessing.width >= FEWEST_WIDE_COLUMNS
        if not (is_wide and isinstance(self._kernel, Bitsets) and (few := self._kernel.few_reading(changed))):
            return None
        unchanged = self._preprocessing.on_points({})
        at_points, as_they_are = self._filler(few, changed, values), self._filler(few, *unchanged)

        def fill(columns: KeptColumns, rows: Array) -> Floats:
            own_scores = columns.derived(self, lambda: self._filler(self._kernel, *unchanged)(rows))
            return at_points(rows) + (own_scores - as_they_are(rows))

        return fill

    def _joint_sweep(self, points: Points, changed: Indices, values: Array, at: Indices, joint: PartialSweep) -> Sweep:
        """The columns `at` depend on both the row and the point, so each group of points has rows of its own."""
        members = [np.flatnonzero(joint.groups == group) for group in range(joint.groups.max() + 1)]
        fills = [self._filler(self._kernel, changed, values[:, own], KEPT_BYTES // len(members)) for own in members]

        def score(columns: Columns) -> Floats:
            rows = self._rows(columns, points).copy()
            curves = np.empty((self._outputs, len(joint.groups), rows.shape[1]))
            for own, fill, joint_values in zip(members, fills, joint.on_rows(columns), strict=True):
                rows[at] = joint_values.T
                curves[:, own] = fill(rows)
            return self._postprocessing.on_sweep(curves)

        return score

    def _filler(self, kernel: TreeKernel, changed: Indices, values: Array, room: int = KEPT_BYTES) -> Fill:
        """For a sweep in which the `changed` columns take `values`, [changed, points]."""

        def prepare(first: int) -> PreparedChunk:
            return kernel.prepare(GridChunk.of(self._preprocessing.width, changed, values, first))

        # A surface has thousands of points. Chunks that there is no room to keep are prepared again for each block.
        firsts, kept = range(0, values.shape[1], LANES), {}
        for first in firsts:
            if room > 0:
                kept[first] = prepare(first)
                room -= kept[first].held_bytes

        def fill(rows: Array) -> Floats:
            curves = np.empty((self._outputs, values.shape[1], rows.shape[1]))
            for first in firsts:
                (kept.get(first) or prepare(first)).fill(rows, curves)
            return curves

        return fill
