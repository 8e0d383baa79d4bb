"""Follows each input column through the nodes that treat columns apart: scalers, imputers, encoders.

It tells which columns' gaps the model handles, which categories it knows, and where columns first mix.
An operator without a rule mixes them, which is always safe.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
from onnx import NodeProto, TensorProto

from effectd.arrays import Array
from effectd.models.graph import TREE_OPERATORS, Graph, attribute, reads
from effectd.models.recipe import Input
from effectd.tables.names import spell

MOST_EMBEDDING_LEVELS = 100_000
MOST_TRACES = 1_000_000
Line = tuple[float, float]
"""A scale and a shift."""


class Gap(IntEnum):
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
    gap: Gap = Gap.CARRIED
    marks_gap: bool = False

    @property
    def is_unchanged(self) -> bool:
        return self.scale == 1 and self.shift == 0

    def affine(self, times: float, plus: float) -> "Trace":
        scale = None if self.scale is None else self.scale * float(times)
        return Trace(self.slot, scale, self.shift * float(times) + float(plus), self.gap)

    def bent(self) -> "Trace":
        return replace(self, scale=None)

    def spoiled(self) -> "Trace":
        """After a step that gives some arbitrary answer for a gap."""
        return replace(self, scale=None, gap=self.gap and Gap.SPOILED)


@dataclass
class SlotFacts:
    handles_gaps: bool = True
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


def trace_columns(graph: Graph, inputs: list[Input]) -> Lineage:
    lineage = Lineage(graph, [])
    for given in inputs:
        slots = range(len(lineage.facts), len(lineage.facts) + len(given.columns))
        lineage.facts += [SlotFacts() for _ in slots]
        lineage.traces[given.name] = np.array([Trace(slot) for slot in slots]).reshape(
            (1,) if given.is_vector else (1, -1)
        )
    mixed: set[str] = set()
    for node in graph.nodes:
        used = reads(node)
        traced = used & lineage.traces.keys()
        if node.op_type == "Shape" or not (traced or used & mixed):
            continue
        results = None if used & mixed else _follow(lineage, node)
        if results is not None:
            lineage.traces.update(zip(node.output, results, strict=False))
            mixed.update(node.output[len(results) :])
            continue
        mixed.update(node.output)
        if traced:
            lineage.mixers.append(node)
            _expose(lineage, traced, Gap.CARRIED if _directs_gaps(graph, node) else Gap.FILLED)
    _expose(lineage, {graph.output} & lineage.traces.keys(), Gap.FILLED)
    return lineage


def _expose(lineage: Lineage, tensors: set[str], tolerated: Gap) -> None:
    for name in tensors:
        for trace in lineage.traces[name].flat:
            lineage.facts[trace.slot].handles_gaps &= trace.gap <= tolerated


def _directs_gaps(graph: Graph, node: NodeProto) -> bool:
    if node.op_type not in TREE_OPERATORS:
        return False
    # Boosting libraries define a direction even where every flag is 0. Only XGBoost splits with "<".
    return bool(
        graph.source.producer_name in ("OnnxMLTools", "CatBoost")
        or np.any(attribute(node, "nodes_missing_value_tracks_true", 0))
        or (graph.source.producer_name == "skl2onnx" and "BRANCH_LT" in attribute(node, "nodes_modes", []))
    )


def _follow(lineage: Lineage, node: NodeProto) -> list[Array] | None:
    rule = RULES.get(node.op_type)
    if rule is None or node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
        return None
    try:
        result = rule(lineage, node)
    except (ValueError, IndexError, KeyError, TypeError, AttributeError, ArithmeticError):
        return None  # Shapes or operands that the rule does not cover.
    results = result if isinstance(result, list) else [result]
    keeps_rows = all(
        part.ndim and len(part) == 1 and part.size <= MOST_TRACES and all(isinstance(t, Trace) for t in part.flat)
        for part in results
    )
    return results if keeps_rows else None


def _each(function: Callable[..., Trace], *operands: Array | float) -> Array:
    if np.broadcast(*operands).size > MOST_TRACES:
        raise ValueError("too wide")
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)


def _first(lineage: Lineage, node: NodeProto) -> Array:
    return lineage.traces[node.input[0]]


def _cast(lineage: Lineage, node: NodeProto) -> Array:
    if attribute(node, "to") in (TensorProto.FLOAT, TensorProto.DOUBLE):
        return _first(lineage, node)
    return _each(lambda trace: replace(trace.spoiled(), scale=trace.scale), _first(lineage, node))


def _scaler(lineage: Lineage, node: NodeProto) -> Array:
    offset, scale = attribute(node, "offset", 0.0), attribute(node, "scale", 1.0)
    return _each(Trace.affine, _first(lineage, node), scale, -offset * scale)


def batch_norm(constant: Callable[[str], Array | None], node: NodeProto) -> tuple[Array, Array]:
    """The factor and the term that BatchNormalization applies to each column."""
    gain, bias, mean, variance = (np.asarray(constant(name), np.float64) for name in node.input[1:5])
    times = gain / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    if attribute(node, "training_mode", 0) or not np.isfinite(times + bias + mean).all():
        raise ValueError("not a fixed normalisation")
    return times, bias - mean * times


def _imputer(lineage: Lineage, node: NodeProto) -> Array:
    if not np.isnan(attribute(node, "replaced_value_float", 0.0)):
        return _first(lineage, node)
    return _each(lambda t: replace(t, gap=Gap.FILLED) if t.gap == Gap.CARRIED else t, _first(lineage, node))


def _gap_marker(trace: Trace) -> Trace:
    return Trace(trace.slot, None, 0, Gap.SPOILED if trace.gap == Gap.SPOILED else Gap.FILLED, marks_gap=True)


def _line_of(operand: Trace | float | None) -> Line | None:
    if isinstance(operand, Trace):
        return None if operand.scale is None else (operand.scale, operand.shift)
    return (0.0, float(operand)) if isinstance(operand, int | float) else None


def _as_line(operator: str, operands: list[Line | None]) -> Line | None:
    match operator, *operands:
        case "Add", (a, b), (c, d):
            return a + c, b + d
        case "Sub", (a, b), (c, d):
            return a - c, b - d
        case ("Mul", (a, b), (0, d)) | ("Mul", (0, d), (a, b)):
            return a * d, b * d
        case "Div", (a, b), (0, d) if d:
            return a / d, b / d
        # Exporters wrap a negative index before an embedding. No code is negative, so the test is always false.
        case "Less", (1, 0), (0, 0):
            return 0, 0
        case "Not", (0, b):
            return 0, 1 - b
        case "Where", (0, 0), _, _:
            return operands[2]
    return None


def _elementwise(lineage: Lineage, node: NodeProto) -> Array:
    def combine(*operands: Trace | float | None) -> Trace:
        traces = [operand for operand in operands if isinstance(operand, Trace)]
        if len({trace.slot for trace in traces}) != 1:
            raise ValueError("mixes columns")
        first, worst = operands[0], max(traces, key=lambda trace: trace.gap)
        if node.op_type == "Equal" and node.input[0] == node.input[1]:
            return _gap_marker(traces[0])
        if node.op_type == "Where" and isinstance(first, Trace) and first.marks_gap and len(traces) == 2:
            return replace(traces[1], gap=first.gap)
        # PyTorch's nan_to_num goes on to replace infinities, which a gap is not.
        if node.op_type == "IsInf" or (node.op_type == "And" and any(trace.gap == Gap.FILLED for trace in traces)):
            return Trace(worst.slot, None, 0, Gap.FILLED)
        result = worst.bent() if node.op_type in CARRY_GAPS else worst.spoiled()
        line = _as_line(node.op_type, [_line_of(operand) for operand in operands])
        return replace(result, scale=line[0], shift=line[1]) if line else result

    return _each(combine, *(lineage.operand(name) for name in node.input if name))


def _learn_levels(lineage: Lineage, traces: Array, keys: Array | list[str], scores_unknown: bool) -> Array:
    levels = [key if isinstance(key, str) else spell(key) for key in keys if key == key]
    gap_level: str | None = next((level for level in ("", "nan") if level in levels), None)
    # scikit-learn sorts categories and then adds None. In sorted order, "None" may be a real label.
    if gap_level is None and levels[-1:] == ["None"] and max(levels) > "None":
        gap_level = "None"
    elif len(levels) < len(keys):  # A key is NaN.
        gap_level = ""

    def learn(trace: Trace) -> Trace:
        facts = lineage.facts[trace.slot]
        if not trace.is_unchanged:
            return trace.spoiled()
        facts.levels = list(dict.fromkeys([*(facts.levels or []), *(level for level in levels if level != gap_level)]))
        facts.scores_unknown &= scores_unknown
        if gap_level is None or trace.gap != Gap.CARRIED:
            return trace.spoiled()
        facts.missing_text = gap_level
        return Trace(trace.slot, None, 0, Gap.FILLED)

    return _each(learn, traces)


def _widen(traces: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(traces.reshape(traces.shape + (1,) * len(shape)), traces.shape + shape)


def _one_hot_encoder(lineage: Lineage, node: NodeProto) -> Array:
    keys = attribute(node, "cats_strings", attribute(node, "cats_int64s"))
    return _widen(_learn_levels(lineage, _first(lineage, node), keys, bool(attribute(node, "zeros", 1))), (len(keys),))


def _label_encoder(lineage: Lineage, node: NodeProto) -> Array:
    names = ("keys_strings", "keys_int64s", "keys_floats", "keys_tensor", "classes_strings", "cats_strings")
    keys = [key for name in names for key in attribute(node, name, [])]
    # scikit-learn's imputer for text: one key, the gap, is mapped to 1 and all else to 0.
    if len(keys) == 1 and isinstance(keys[0], str) and list(attribute(node, "values_int64s", [])) == [1]:
        for trace in _first(lineage, node).flat:
            lineage.facts[trace.slot].missing_text = keys[0]
        return _each(_gap_marker, _first(lineage, node))
    return _learn_levels(lineage, _first(lineage, node), keys, scores_unknown=True)


def _column_axis(node: NodeProto, traces: Array, axis: int | None = None) -> int:
    axis = int(attribute(node, "axis", 0) if axis is None else axis)
    if axis % traces.ndim == 0:
        raise ValueError("works across rows")
    return axis


def _gather(lineage: Lineage, node: NodeProto) -> Array:
    if node.input[0] in lineage.traces:
        traces = _first(lineage, node)
        return np.asarray(np.take(traces, lineage.required(node, 1), _column_axis(node, traces)))
    table = lineage.required(node, 0)
    if attribute(node, "axis", 0) != 0:
        raise ValueError("not an embedding")
    codes = lineage.traces[node.input[1]]
    if len(table) > MOST_EMBEDDING_LEVELS:
        return _widen(_each(Trace.spoiled, codes), table.shape[1:])
    return _widen(_learn_levels(lineage, codes, np.arange(len(table)), scores_unknown=False), table.shape[1:])


def _slice(lineage: Lineage, node: NodeProto) -> Array:
    traces = _first(lineage, node)
    starts, ends = lineage.required(node, 1, "starts"), lineage.required(node, 2, "ends")
    has_axes = len(node.input) > 3 or attribute(node, "axes") is not None
    axes = lineage.required(node, 3, "axes") if has_axes else np.arange(len(starts))
    steps = lineage.required(node, 4) if len(node.input) > 4 else np.ones_like(starts)
    cuts = [slice(None)] * traces.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        cuts[axis] = slice(int(start), int(end), int(step))
    return traces[tuple(cuts)]


def _split(lineage: Lineage, node: NodeProto) -> list[Array]:
    traces = _first(lineage, node)
    is_even = len(node.input) == 1 and attribute(node, "split") is None
    cuts = len(node.output) if is_even else np.cumsum(lineage.required(node, 1, "split"))[:-1]
    return np.split(traces, cuts, _column_axis(node, traces))


def _reshape(lineage: Lineage, node: NodeProto) -> Array:
    traces, shape = _first(lineage, node), lineage.graph.constant(node.input[1])
    # A shape computed at run time is taken for a flattening. The check against onnxruntime has the last word.
    return traces.reshape(1, -1) if shape is None else traces.reshape(1, *shape[1:])


def _concat(lineage: Lineage, node: NodeProto) -> Array:
    return np.concatenate([lineage.traces[name] for name in node.input], _column_axis(node, _first(lineage, node)))


CARRY_GAPS = frozenset(
    {
        "Abs",
        "Add",
        "Cos",
        "Div",
        "Exp",
        "Floor",
        "Log",
        "Mul",
        "Neg",
        "Not",
        "Pow",
        "Reciprocal",
        "Round",
        "Sin",
        "Sqrt",
        "Sub",
    }
)
SPOIL_GAPS = frozenset(
    {"And", "Binarizer", "Clip", "Equal", "Greater", "GreaterOrEqual", "IsInf", "Less", "LessOrEqual"}
    | {"Max", "Min", "Or", "Relu", "Sigmoid", "Sign", "Tanh", "Where"}
)
RULES: dict[str, Callable[[Lineage, NodeProto], Array | list[Array]]] = {
    **dict.fromkeys(CARRY_GAPS | SPOIL_GAPS, _elementwise),
    "Identity": _first,
    "Cast": _cast,
    "Scaler": _scaler,
    "BatchNormalization": lambda lineage, node: _each(
        Trace.affine, _first(lineage, node), *batch_norm(lineage.graph.constant, node)
    ),
    "Imputer": _imputer,
    "IsNaN": lambda lineage, node: _each(_gap_marker, _first(lineage, node)),
    "OneHotEncoder": _one_hot_encoder,
    "LabelEncoder": _label_encoder,
    "CategoryMapper": _label_encoder,
    "Gather": _gather,
    "ArrayFeatureExtractor": lambda lineage, node: _first(lineage, node)[:, ..., lineage.required(node, 1).ravel()],
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Reshape": _reshape,
    "Flatten": lambda lineage, node: _first(lineage, node).reshape(1, -1),
    "Squeeze": lambda lineage, node: _first(lineage, node).squeeze(tuple(lineage.required(node, 1, "axes").ravel())),
    "Unsqueeze": lambda lineage, node: np.expand_dims(
        _first(lineage, node), tuple(lineage.required(node, 1, "axes").ravel())
    ),
}
