"""Cuts a graph into preprocessing, a core that mixes all its columns, and postprocessing.

onnxruntime runs the first and the last, so a fast engine rewrites only the core.
"""

from typing import Any

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices
from effectd.engines import Unsupported
from effectd.models.kept_columns import KeptColumns
from effectd.models.manifest import Columns, Points
from effectd.models.onnx.dependence import Dependence
from effectd.models.onnx.engines.broadcasts import with_expanded_constants
from effectd.models.onnx.engines.partial import PartialSweep, at_every_point, at_first_point
from effectd.models.onnx.engines.texts import text_encoders
from effectd.models.onnx.graph import Graph
from effectd.models.onnx.link_removal import only_reshapes
from effectd.models.onnx.session import Session, feed_of
from effectd.models.onnx.traces import Lineage


def find_core(lineage: Lineage) -> NodeProto:
    """The one node in which the graph's columns meet. Raises Unsupported if there is none such."""
    if len(lineage.mixers) != 1:
        raise Unsupported(f"its columns meet in {len(lineage.mixers)} nodes, not in one")
    core = lineage.mixers[0]
    if core.input[0] not in lineage.traces or lineage.traces[core.input[0]].ndim != 2:
        raise Unsupported(f"its {core.op_type} node does not take one row of columns")
    return core


def runs_after(graph: Graph, core: NodeProto) -> bool:
    """Whether the rest of the graph needs nothing but the core's output."""
    rest = graph.starting_at({core.output[0]: np.dtype(np.float32)})
    return not rest.tensors_read & {info.name for info in graph.inputs}


class Preprocessing:
    def __init__(self, dependence: Dependence, core: NodeProto) -> None:
        lineage, inputs, example, tensor = dependence.lineage, dependence.inputs, dependence.example, core.input[0]
        self._dependence, self._tensor = dependence, tensor
        is_input = len(inputs) == 1 and tensor == inputs[0].name
        encoders = text_encoders(lineage, tensor, inputs, example)
        graph = lineage.graph.ending_at(tensor).starting_at({name: own.dtype for name, own in encoders.items()})
        self._encoders = {name: own for name, own in encoders.items() if name in graph.tensors_read}
        self._session = None if is_input else Session(graph)
        sample = self.on_rows(example, {})
        self.dtype, self.width = sample.dtype, len(dependence.varies(tensor, ()).by_row)
        if len(sample) != self.width or self.dtype.kind not in "fi":
            raise Unsupported("its preprocessing has a shape that could not be followed")

    def on_rows(self, columns: Columns, points: Points) -> Array:
        """The core's input, [width, rows], with any values in the columns that the points change. Do not change it."""
        if isinstance(columns, KeptColumns):
            return columns.derived(self, lambda: np.ascontiguousarray(self._run(columns.encode())))
        return self._run(at_first_point(columns, points))

    def _run(self, columns: Columns) -> Array:
        if self._session is None:
            return np.asarray(columns)
        feed = feed_of(self._dependence.inputs, columns, self._session.graph.tensors_read)
        return self._session.run(feed | {name: own.on_rows(columns) for name, own in self._encoders.items()}).T

    def on_points(self, points: Points) -> tuple[Indices, Array]:
        """Which of the core's columns depend on the points alone, and their values, shaped [changed, points]."""
        if not points:
            return np.zeros(0, np.intp), np.zeros((0, 1), self.dtype)
        if self._session is None:
            return np.array(list(points)), np.array(list(points.values()))
        varies = self._dependence.varies(self._tensor, points)
        changed = np.flatnonzero(varies.by_point & ~varies.by_row)
        return changed, self.on_rows(at_every_point(self._dependence.example, points), {})[changed]

    def joint(self, points: Points) -> tuple[Indices, PartialSweep] | None:
        """The core's columns that depend both on the points and on the row, if any, and the way to their values."""
        if not points or self._session is None:
            return None
        own = self._dependence
        if not len(columns := np.flatnonzero(own.varies(self._tensor, points).jointly)):
            return None
        parts = [part for part in own.parts(self._tensor) if own.varies(part, points).jointly.any()]
        return columns, PartialSweep(own, parts, points)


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
