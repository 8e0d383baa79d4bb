"""Cuts a graph into preprocessing that treats columns apart, a core that mixes them, and postprocessing.

onnxruntime runs the first and the last, so a fast engine rewrites only the core.
"""

from typing import Any

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices
from effectd.engines import Unsupported
from effectd.models.manifest import Columns, Input, Points, point_count
from effectd.models.onnx.engines.broadcasts import with_expanded_constants
from effectd.models.onnx.engines.texts import text_encoders
from effectd.models.onnx.graph import Graph
from effectd.models.onnx.link_removal import only_reshapes
from effectd.models.onnx.session import Session, feed_of
from effectd.models.onnx.traces import Lineage


def takes_row(lineage: Lineage, node: NodeProto) -> bool:
    """Whether the node's input is a [rows, columns] matrix in which columns are still apart."""
    return node.input[0] in lineage.traces and lineage.traces[node.input[0]].ndim == 2


def find_core(lineage: Lineage) -> NodeProto:
    """The one node in which the graph's columns meet. Raises Unsupported if there is none such."""
    if len(lineage.mixers) != 1:
        raise Unsupported(f"its columns meet in {len(lineage.mixers)} nodes, not in one")
    core = lineage.mixers[0]
    if not takes_row(lineage, core):
        raise Unsupported(f"its {core.op_type} node does not take one row of columns")
    return core


class Preprocessing:
    def __init__(self, lineage: Lineage, core: NodeProto, inputs: list[Input], example: Columns) -> None:
        """`example` is any one row that the model can score."""
        self._inputs, self._example = inputs, example
        self._slots = np.array([trace.slot for trace in lineage.traces[core.input[0]].flat])
        is_input = len(inputs) == 1 and core.input[0] == inputs[0].name
        encoders = text_encoders(lineage, core.input[0], inputs, example)
        graph = lineage.graph.ending_at(core.input[0]).starting_at({name: own.dtype for name, own in encoders.items()})
        self._encoders = {name: own for name, own in encoders.items() if name in graph.tensors_read}
        self._session = None if is_input else Session(graph)
        sample = self.on_rows(example, {})
        self.dtype, self.width = sample.dtype, len(self._slots)
        if len(sample) != self.width or self.dtype.kind not in "fi":
            raise Unsupported("its preprocessing has a shape that could not be followed")

    def on_rows(self, columns: Columns, points: Points) -> Array:
        """The core's input at the first point, shaped [width, rows]."""
        rows = len(columns[0])
        columns = [points[slot][:1].repeat(rows) if slot in points else values for slot, values in enumerate(columns)]
        if self._session is None:
            return np.array(columns)
        feed = feed_of(self._inputs, columns, self._session.graph.tensors_read)
        return self._session.run(feed | {name: own.on_rows(columns) for name, own in self._encoders.items()}).T

    def on_points(self, points: Points) -> tuple[Indices, Array]:
        """Which of the core's columns the points change, and their values, shaped [changed, points]."""
        changed = np.flatnonzero(sum(self._slots == slot for slot in points))
        if not points:
            return changed, np.zeros((0, 1), self.dtype)
        count = point_count(points)
        columns = [
            points[slot] if slot in points else values.repeat(count) for slot, values in enumerate(self._example)
        ]
        return changed, self.on_rows(columns, {})[changed]


class Postprocessing:
    def __init__(self, graph: Graph, starts: dict[str, np.dtype[Any]]) -> None:
        """`starts` are the tensors that the core makes."""
        rest = graph.starting_at(starts)
        if rest.tensors_read & {info.name for info in graph.inputs}:
            raise Unsupported("its inputs are used again after the node where its columns meet")
        self._starts, self._session = starts, Session(with_expanded_constants(rest))
        self.is_empty = len(starts) == 1 and all(n.op_type == "Constant" or only_reshapes(n) for n in rest.nodes)

    def on_matrices(self, *matrices: Array) -> Array:
        """From each start, [rows, width], to [rows, columns]."""
        if self.is_empty:
            return matrices[0]
        feed = {
            name: np.ascontiguousarray(values, dtype)
            for (name, dtype), values in zip(self._starts.items(), matrices, strict=True)
            if name in self._session.graph.tensors_read
        }
        return self._session.run(feed)

    def on_sweep(self, values: Floats) -> Floats:
        """From [width, points, rows] to [columns, points, rows]."""
        if self.is_empty:
            return values
        (dtype,) = self._starts.values()
        return as_sweep(self.on_matrices(as_matrix(values, dtype)), values.shape[1])


def as_matrix(values: Floats, dtype: np.dtype[Any]) -> Array:
    """From [columns, points, rows] to [points × rows, columns]. Stacking is quicker than transposing few columns."""
    return np.stack(list(values.reshape(len(values), -1)), axis=1, dtype=dtype)


def as_sweep(scores: Array, points: int) -> Floats:
    """From [points × rows, columns] to [columns, points, rows]."""
    return np.array(scores.T, np.float64, order="C").reshape(scores.shape[1], points, -1)
