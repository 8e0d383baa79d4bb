"""The engine for nearest neighbours."""

import numpy as np
from onnx import NodeProto

from effectd.arrays import Floats
from effectd.engines import Block, Cost, Unsupported
from effectd.engines.distance.nearest import find_nearest
from effectd.models.manifest import Input, Points
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.discontinuities import refuse_discontinuities
from effectd.models.onnx.engines.distances import Combine, Distances
from effectd.models.onnx.engines.processing import Postprocessing, Preprocessing, as_sweep
from effectd.models.onnx.graph import Graph, attribute

# The operators of a Scan's body, and whether they square the differences.
METRICS = {("Sub", "ReduceSumSquare"): True, ("Sub", "Abs", "ReduceSum"): False}
MOST_NEIGHBOURS = 256


class NeighbourEngine:
    cheap_points, cost = 0, Cost(per_row=0.2, per_point=0.02)

    def __init__(self, graph: Graph, core: NodeProto, preprocessing: Preprocessing, inputs: list[Input]) -> None:
        body = tuple(node.op_type for node in attribute(core, "body").node if node.op_type != "Identity")
        centres = graph.constant(core.input[-1])
        if body not in METRICS or len(core.input) != 2 or centres is None or preprocessing.dtype.kind != "f":
            raise Unsupported("its Scan node is no Euclidean or Manhattan distance")
        self.block = Block(values=50_000, width=preprocessing.width)
        self._distances = Distances(graph, inputs, preprocessing, centres, METRICS[body])
        search = self._read_search(graph, core)
        count = graph.constant(search.input[1]) if len(search.input) > 1 else None
        if count is None or not 0 < count.item() < min(len(centres), MOST_NEIGHBOURS):
            raise Unsupported("it takes too many neighbours")
        self._count = int(count.item())
        refuse_discontinuities(graph, search.output[:1])
        limits = np.finfo(preprocessing.dtype)
        self._rounding = np.array(
            [(preprocessing.width + 6) * limits.eps, preprocessing.width * limits.tiny, limits.max / 2], float
        )
        self._postprocessing = Postprocessing(
            graph, {search.output[0]: preprocessing.dtype, search.output[1]: np.dtype(np.int64)}
        )

    def _read_search(self, graph: Graph, core: NodeProto) -> NodeProto:
        """Follows the distances to the TopK node. Older exports look for the largest of their negatives."""
        self._takes_root, self._sign = False, 1.0
        node = graph.only_reader(core.output[-1])
        while node and node.op_type != "TopK":
            factor = graph.constant(node.input[-1])
            if node.op_type == "Sqrt" and not self._takes_root and self._sign > 0:
                self._takes_root = True
            elif node.op_type == "Mul" and factor is not None and (factor == -1).all():
                self._sign = -self._sign
            elif node.op_type not in ("Transpose", "Identity"):
                break
            node = graph.only_reader(node.output[0])
        if not node or node.op_type != "TopK" or attribute(node, "largest", 1) != (self._sign < 0):
            raise Unsupported("it uses its distances for more than finding the nearest rows")
        return node

    def sweep(self, points: Points) -> Sweep:
        return self._distances.sweep(points, self._combiner)

    def _combiner(self, by_point: Floats) -> Combine:
        def combine(by_row: Floats) -> Floats:
            found, positions, is_clear = find_nearest(by_row, by_point, self._count, self._rounding)
            found = self._sign * (np.sqrt(found) if self._takes_root else found)
            scores = as_sweep(self._postprocessing.on_matrices(found, positions), len(by_point))
            return np.where(is_clear, scores, np.nan)

        return combine
