"""The engine for a tree ensemble: one pass gives a row's predictions at up to 64 points."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices
from effectd.engines.simd import LANES
from effectd.engines.trees.forest import Forest
from effectd.engines.trees.kernels import GridChunk, PreparedChunk, best_kernel
from effectd.models.manifest import Columns, Points, point_count
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.discontinuities import refuse_discontinuities
from effectd.models.onnx.engines.processing import Postprocessing, Preprocessing
from effectd.models.onnx.engines.steps import rounding_of_sum
from effectd.models.onnx.engines.tree_reader import read_forest
from effectd.models.onnx.graph import Graph

KEPT_BYTES = 64 << 20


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
        joint = self._preprocessing.joint(points)
        groups = joint[1].groups if joint else np.zeros(point_count(points), np.intp)
        members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
        fills = [self._filler(changed, values[:, own], KEPT_BYTES // len(members)) for own in members]

        def score(columns: Columns) -> Floats:
            rows = np.ascontiguousarray(self._preprocessing.on_rows(columns, points), self._kernel.dtype)
            if joint is None:
                return self._postprocessing.on_sweep(fills[0](rows))
            curves = np.empty((self._outputs, len(groups), rows.shape[1]))
            for own, fill, joint_values in zip(members, fills, joint[1].on_rows(columns), strict=True):
                rows[joint[0]] = joint_values.T
                curves[:, own] = fill(rows)
            return self._postprocessing.on_sweep(curves)

        return score

    def _filler(self, changed: Indices, values: Array, room: int) -> Callable[[Array], Floats]:
        """From rows, [width, rows], to their curves where the `changed` columns take `values`, [changed, points]."""

        def prepare(first: int) -> PreparedChunk:
            return self._kernel.prepare(GridChunk.of(self._preprocessing.width, changed, values, first))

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
