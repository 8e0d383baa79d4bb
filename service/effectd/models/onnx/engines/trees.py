"""The engine for a tree ensemble: one pass gives a row's predictions at up to 64 points."""

from functools import cache, cached_property, partial

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices
from effectd.engines.trees.forest import Forest
from effectd.engines.trees.kernels import best_kernel
from effectd.engines.trees.shortcuts import find_shortcut
from effectd.engines.trees.sweeps import KEPT_BYTES, Fill, TreeSweep
from effectd.models.kept_columns import KeptColumns
from effectd.models.manifest import Columns, Points
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.discontinuities import refuse_discontinuities
from effectd.models.onnx.engines.partial import PartialSweep
from effectd.models.onnx.engines.processing import Postprocessing, Preprocessing
from effectd.models.onnx.engines.steps import rounding_of_sum
from effectd.models.onnx.engines.tree_reader import read_forest
from effectd.models.onnx.graph import Graph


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
        sweep = self._at(points)
        if joint := self._preprocessing.joint(points):
            return self._joint_sweep(points, sweep, *joint)
        whole = cache(lambda: sweep.filler(self._kernel) if points else self._as_they_are)
        shortcut = find_shortcut(self._kernel, sweep)

        def score(columns: Columns) -> Floats:
            rows, curves = self._rows(columns, points), None
            if shortcut and isinstance(columns, KeptColumns):
                curves = shortcut(rows, partial(columns.derived, self, lambda: self._as_they_are(rows)))
            return self._postprocessing.on_sweep(whole()(rows) if curves is None else curves)

        return score

    def largest_error(self, columns: Columns, points: Points) -> float:
        """How far onnxruntime's scores may be from these, on any rows and points."""
        return 0.0 if self.is_exact else self._largest_error

    @cached_property
    def _largest_error(self) -> float:
        trees, base = len(self.forest.roots), np.abs(self.forest.base).max()
        # The largest votes of all bound those that one row gets, which is one from each tree.
        return rounding_of_sum(trees + 1, float(base + np.sort(np.abs(self.forest.weights))[-trees:].sum()))

    @cached_property
    def _as_they_are(self) -> Fill:
        return self._at({}).filler(self._kernel)

    def _at(self, points: Points) -> TreeSweep:
        return TreeSweep(self._preprocessing.width, self._outputs, *self._preprocessing.on_points(points))

    def _rows(self, columns: Columns, points: Points) -> Array:
        return np.ascontiguousarray(self._preprocessing.on_rows(columns, points), self._kernel.dtype)

    def _joint_sweep(self, points: Points, sweep: TreeSweep, at: Indices, joint: PartialSweep) -> Sweep:
        """The columns `at` depend on both the row and the point, so each group of points has rows of its own."""
        members = [np.flatnonzero(joint.groups == group) for group in range(joint.groups.max() + 1)]
        room = KEPT_BYTES // len(members)
        fills = [sweep._replace(values=sweep.values[:, own]).filler(self._kernel, room) for own in members]

        def score(columns: Columns) -> Floats:
            rows = self._rows(columns, points).copy()
            curves = np.empty((self._outputs, len(joint.groups), rows.shape[1]))
            for own, fill, joint_values in zip(members, fills, joint.on_rows(columns), strict=True):
                rows[at] = joint_values.T
                curves[:, own] = fill(rows)
            return self._postprocessing.on_sweep(curves)

        return score
