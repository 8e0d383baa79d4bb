"""Cuts a graph into a front that treats columns apart, a core that mixes them, and a tail.

onnxruntime runs the front and the tail, so a fast engine rewrites only the core.
"""

from typing import Any

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices
from effectd.models.engines import Unsupported
from effectd.models.graph import Graph
from effectd.models.recipe import Columns, Input, Points, point_count
from effectd.models.session import Session, feed_of
from effectd.models.traces import Lineage
from effectd.models.unlinking import only_reshapes


def find_core(lineage: Lineage) -> NodeProto:
    if len(lineage.mixers) != 1:
        raise Unsupported(f"its columns meet in {len(lineage.mixers)} nodes, not in one")
    core = lineage.mixers[0]
    if core.input[0] not in lineage.traces or lineage.traces[core.input[0]].ndim != 2:
        raise Unsupported(f"its {core.op_type} node does not take one row of columns")
    return core


class Front:
    def __init__(self, lineage: Lineage, core: NodeProto, inputs: list[Input], example: Columns) -> None:
        """`example` is any one row that the model can score."""
        self._inputs, self._example = inputs, example
        self._slots = np.array([trace.slot for trace in lineage.traces[core.input[0]].flat])
        is_input = len(inputs) == 1 and core.input[0] == inputs[0].name
        self._session = None if is_input else Session(lineage.graph.ending_at(core.input[0]))
        sample = self.on_rows(example, {})
        self.dtype, self.width = sample.dtype, len(self._slots)
        if len(sample) != self.width or self.dtype.kind not in "fi":
            raise Unsupported("its preprocessing has a shape that could not be followed")

    def on_rows(self, columns: Columns, points: Points) -> Array:
        """The core's input at the first point, shaped [width, rows]."""
        rows = len(columns[0])
        columns = [points[slot][:1].repeat(rows) if slot in points else values for slot, values in enumerate(columns)]
        return np.array(columns) if self._session is None else self._session.run(feed_of(self._inputs, columns)).T

    def on_points(self, points: Points) -> tuple[Indices, Array]:
        """Which of the core's columns the points change, and their values, shaped [changed, points]."""
        changed = np.flatnonzero(np.isin(self._slots, list(points)))
        if not points:
            return changed, np.zeros((0, 1), self.dtype)
        count = point_count(points)
        columns = [
            points[slot] if slot in points else values.repeat(count) for slot, values in enumerate(self._example)
        ]
        return changed, self.on_rows(columns, {})[changed]


class Tail:
    def __init__(self, graph: Graph, start: str, dtype: np.dtype[Any]) -> None:
        rest = graph.starting_at(start, dtype)
        if rest.tensors_read & {info.name for info in graph.inputs}:
            raise Unsupported("its inputs are used again after its first layer or its trees")
        self._start, self._dtype = start, dtype
        self.is_empty = all(node.op_type == "Constant" or only_reshapes(node) for node in rest.nodes)
        self._session = Session(rest)

    def on_matrix(self, values: Array) -> Array:
        """From [rows, width] to [rows, columns]."""
        if self.is_empty:
            return values
        return self._session.run({self._start: np.ascontiguousarray(values, self._dtype)})

    def on_sweep(self, values: Floats) -> Floats:
        """From [width, points, rows] to [columns, points, rows]."""
        if self.is_empty:
            return values
        scores = self.on_matrix(values.reshape(len(values), -1).T)
        return np.array(scores.T, np.float64, order="C").reshape(-1, *values.shape[1:])
