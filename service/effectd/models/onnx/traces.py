"""What is known about each element of a tensor, while it still depends on one input column."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array
from effectd.models.onnx.graph import Graph, attribute


class Missing(IntEnum):
    """What has become of a missing value."""

    FILLED = 0
    CARRIED = 1
    SPOILED = 2


@dataclass(frozen=True, slots=True)
class Trace:
    """One element of a row, which depends on one slot. If `scale` is set, it is scale·x + shift."""

    slot: int
    scale: float | None = 1.0
    shift: float = 0.0
    missing: Missing = Missing.CARRIED
    marks_missing: bool = False

    @property
    def is_unchanged(self) -> bool:
        return self.scale == 1 and self.shift == 0

    def affine(self, times: float, plus: float) -> Trace:
        """After multiplying by `times` and adding `plus`."""
        scale = None if self.scale is None else self.scale * float(times)
        return Trace(self.slot, scale, self.shift * float(times) + float(plus), self.missing)

    def bent(self) -> Trace:
        """After a step that is not linear."""
        return replace(self, scale=None)

    def spoiled(self) -> Trace:
        """After a step that gives some arbitrary answer for a missing value."""
        return replace(self, scale=None, missing=self.missing and Missing.SPOILED)


@dataclass
class SlotFacts:
    handles_missing: bool = True
    missing_text: str = ""
    levels: list[str] | None = None
    scores_unknown: bool = True


@dataclass
class Lineage:
    graph: Graph
    facts: list[SlotFacts]
    traces: dict[str, Array] = field(default_factory=dict)
    """For each tensor in which columns are still apart: its Traces, shaped like one row of it."""
    mixers: list[NodeProto] = field(default_factory=list)
    """The nodes where traced tensors end."""

    @property
    def width(self) -> int:
        """The most values that a row becomes before its columns mix, as by one-hot encoding."""
        return max(traces.size for traces in self.traces.values())

    def operand(self, name: str) -> Array:
        """A tensor's traces or its constant value. None stands for a value that no row changes."""
        known = self.traces.get(name, self.graph.constant(name))
        return np.array(None) if known is None else known

    def required(self, node: NodeProto, position: int, fallback: str = "") -> Array:
        """A constant that older opsets give as an attribute and newer ones as an input."""
        given = position < len(node.input) and node.input[position]
        value = self.graph.constant(node.input[position]) if given else attribute(node, fallback)
        if value is None:
            raise ValueError("not a constant")
        return np.asarray(value)
