"""The engine for a tree ensemble: one pass gives a row's predictions at up to 64 points."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from cachetools import LRUCache
from onnx import NodeProto

from effectd.arrays import Floats
from effectd.models.engines import Sweep
from effectd.models.engines.cut import Front, Tail
from effectd.models.engines.forest import read_forest
from effectd.models.engines.jumps import refuse_jumps
from effectd.models.engines.lanes import LANES
from effectd.models.engines.sweepers import Plan, Stretch, best_sweeper
from effectd.models.graph import Graph
from effectd.models.recipe import Columns, Points, point_count

KEPT_PLAN_BYTES = 64 << 20
# Between requests. A plan is about as large as its forest.
RECENT_PLANS, RECENT_PLAN_BYTES, PLAN_OVERHEAD = 8, 8 << 20, 4096


def _size(plans: dict[int, Plan]) -> int:
    return sum(plan.held_bytes + PLAN_OVERHEAD for plan in plans.values())


def _first_plans(plan: Callable[[int], Plan], firsts: range) -> dict[int, Plan]:
    """A surface has thousands of points. Plans that there is no room to keep are made again for each block."""
    kept, room = {}, KEPT_PLAN_BYTES
    for first in firsts:
        if room > 0:
            kept[first] = plan(first)
            room -= kept[first].held_bytes
    return kept


class TreeEngine:
    def __init__(self, graph: Graph, core: NodeProto, front: Front) -> None:
        forest = read_forest(core, front.width)
        self.is_exact = len(forest.roots) == 1
        """One tree has no sum to round."""
        refuse_jumps(graph, () if self.is_exact else core.output)
        self._sweeper = sweeper = best_sweeper(forest, front.dtype)
        self.block = sweeper.block._replace(width=front.width)
        self.cheap_points, self.cost = sweeper.cheap_points, sweeper.cost
        room = min(forest.nodes.nbytes * RECENT_PLANS, RECENT_PLAN_BYTES)
        self._recent_plans: LRUCache[object, dict[int, Plan]] = LRUCache(room, _size)
        """A summary, a feature's lines and its regions all sweep the same grid."""
        self._front, self._outputs = front, len(forest.base)
        self.dtype = front.dtype if core.op_type == "TreeEnsemble" else np.dtype(np.float32)
        """Of the operator's scores."""
        self._tail = Tail(graph, {core.output[0]: self.dtype})

    def sweep(self, points: Points) -> Sweep:
        return self._sweep(points) if points else self._plain

    @cached_property
    def _plain(self) -> Sweep:
        return self._sweep({})

    def _sweep(self, points: Points) -> Sweep:
        count = point_count(points)
        changed, values = self._front.on_points(points)

        def plan(first: int) -> Plan:
            return self._sweeper.prepare(Stretch.of(self._front.width, changed, values, first))

        firsts = range(0, count, LANES)
        kept = self._recent_plans.get(key := (count, changed.tobytes(), values.tobytes()))
        if kept is None:
            kept = _first_plans(plan, firsts)
            if _size(kept) <= self._recent_plans.maxsize:
                self._recent_plans[key] = kept

        def score(columns: Columns) -> Floats:
            rows = np.ascontiguousarray(self._front.on_rows(columns, points), self._sweeper.dtype)
            lines = np.empty((self._outputs, count, rows.shape[1]))
            for first in firsts:
                (kept.get(first) or plan(first)).fill(rows, lines)
            return self._tail.on_sweep(lines)

        return score
