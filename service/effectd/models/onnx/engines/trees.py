"""The engine for a tree ensemble: one pass gives a row's predictions at up to 64 points."""

from functools import cached_property

import numpy as np
from onnx import NodeProto

from effectd.arrays import Floats
from effectd.engines.simd import LANES
from effectd.engines.trees.kernels import GridChunk, PreparedChunk, best_kernel
from effectd.models.manifest import Columns, Points, point_count
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.discontinuities import refuse_discontinuities
from effectd.models.onnx.engines.processing import Postprocessing, Preprocessing
from effectd.models.onnx.engines.tree_reader import read_forest
from effectd.models.onnx.graph import Graph

KEPT_BYTES = 64 << 20


class TreeEngine:
    def __init__(self, graph: Graph, core: NodeProto, preprocessing: Preprocessing) -> None:
        forest = read_forest(core, preprocessing.width)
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

    def _sweep(self, points: Points) -> Sweep:
        count = point_count(points)
        changed, values = self._preprocessing.on_points(points)

        def prepare(first: int) -> PreparedChunk:
            return self._kernel.prepare(GridChunk.of(self._preprocessing.width, changed, values, first))

        # A surface has thousands of points. Chunks that there is no room to keep are prepared again for each block.
        firsts, kept, room = range(0, count, LANES), {}, KEPT_BYTES
        for first in firsts:
            if room > 0:
                kept[first] = prepare(first)
                room -= kept[first].held_bytes

        def score(columns: Columns) -> Floats:
            rows = np.ascontiguousarray(self._preprocessing.on_rows(columns, points), self._kernel.dtype)
            curves = np.empty((self._outputs, count, rows.shape[1]))
            for first in firsts:
                (kept.get(first) or prepare(first)).fill(rows, curves)
            return self._postprocessing.on_sweep(curves)

        return score
