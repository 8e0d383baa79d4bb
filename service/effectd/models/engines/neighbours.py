"""The engine for nearest neighbours: finds them along a sweep, starting each search from the last point's."""

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices
from effectd.jit import compiled
from effectd.models.engines import Block, Sweep, Unsupported
from effectd.models.engines.cut import Front, Tail, as_sweep
from effectd.models.engines.distances import Combine, Distances
from effectd.models.engines.jumps import refuse_jumps
from effectd.models.engines.lanes import LANES, ONE, lowest_bit, sums_at_most
from effectd.models.graph import Graph, attribute
from effectd.models.recipe import Cost, Input, Points

# The operators of a Scan's body, and whether they square the differences.
METRICS = {("Sub", "ReduceSumSquare"): True, ("Sub", "Abs", "ReduceSum"): False}
MOST_NEIGHBOURS = 256


class NeighbourEngine:
    cheap_points, cost = 0, Cost(per_row=0.2, per_point=0.02)

    def __init__(self, graph: Graph, core: NodeProto, front: Front, inputs: list[Input]) -> None:
        body = tuple(node.op_type for node in attribute(core, "body").node if node.op_type != "Identity")
        centres = graph.constant(core.input[-1])
        if body not in METRICS or len(core.input) != 2 or centres is None or front.dtype.kind != "f":
            raise Unsupported("its Scan node is no Euclidean or Manhattan distance")
        self.block = Block(values=50_000, width=front.width)
        self._distances = Distances(graph, inputs, front, centres, METRICS[body])
        search = self._read_search(graph, core)
        count = graph.constant(search.input[1]) if len(search.input) > 1 else None
        if count is None or not 0 < count.item() < min(len(centres), MOST_NEIGHBOURS):
            raise Unsupported("it takes too many neighbours")
        self._count = int(count.item())
        refuse_jumps(graph, search.output[:1])
        limits = np.finfo(front.dtype)
        self._rounding = np.array([(front.width + 6) * limits.eps, front.width * limits.tiny, limits.max / 2], float)
        self._tail = Tail(graph, {search.output[0]: front.dtype, search.output[1]: np.dtype(np.int64)})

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
            scores = as_sweep(self._tail.on_matrices(found, positions), len(by_point))
            return np.where(is_clear, scores, np.nan)

        return combine


@compiled
def find_nearest(by_row: Floats, by_point: Floats, count: int, rounding: Floats) -> tuple[Floats, Indices, Array]:
    """Distances and positions, [points × rows, count], and whether their order is clear, [points, rows].

    `rounding` holds the relative and the absolute error of a distance in the model's own type, and its largest.
    There must be more centres than `count`.
    """
    points, rows, centres = len(by_point), len(by_row), by_row.shape[1]
    found, positions = np.zeros((points * rows, count)), np.zeros((points * rows, count), np.intp)
    is_clear = np.zeros((points, rows), np.bool_)
    row_parts, point_parts = by_row.reshape(-1), by_point.reshape(-1)
    # One more than asked for shows whether the last is tied.
    best, nearest = np.empty(count + 1), np.arange(count + 1)
    for row in range(rows):
        for point in range(points):
            # No sweep moves far in one step, so the last neighbours give a tight bound.
            bound = 0.0
            for rank in range(count + 1):
                distance = by_row[row, nearest[rank]] + by_point[point, nearest[rank]]
                bound = bound if distance <= bound else distance
                if not distance < rounding[2]:
                    break
            if not bound < rounding[2]:
                continue
            size = 0
            for start in range(0, centres, LANES):
                if start + LANES <= centres:
                    close = sums_at_most(row_parts, row * centres + start, point_parts, point * centres + start, bound)
                else:
                    close = (ONE << np.uint64(centres - start)) - ONE
                while close:
                    centre = start + lowest_bit(close)
                    close &= close - ONE
                    distance = by_row[row, centre] + by_point[point, centre]
                    if not distance <= bound:
                        continue
                    rank, size = min(size, count), min(size + 1, count + 1)
                    while rank and best[rank - 1] > distance:
                        best[rank], nearest[rank] = best[rank - 1], nearest[rank - 1]
                        rank -= 1
                    best[rank], nearest[rank] = distance, centre
                    bound = best[count] if size > count else bound
            clear = True
            for rank in range(count):
                found[point * rows + row, rank], positions[point * rows + row, rank] = best[rank], nearest[rank]
                clear &= best[rank + 1] - best[rank] > rounding[0] * best[rank + 1] + rounding[1]
            is_clear[point, row] = clear
    return found, positions, is_clear
