"""How each operator that treats columns apart passes their traces on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto

from effectd.arrays import Array
from effectd.models.onnx.graph import attribute
from effectd.models.onnx.traces import Lineage, Missing, Trace
from effectd.tables.names import spell

MOST_EMBEDDING_LEVELS = 100_000
MOST_TRACES = 1_000_000
Line = tuple[float, float]
"""A scale and a shift."""


def follow(lineage: Lineage, node: NodeProto) -> list[Array] | None:
    """The traces of the node's outputs, or None if it mixes columns."""
    rule = RULES.get(node.op_type)
    if rule is None or node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
        return None
    try:
        result = rule(lineage, node)
    except ValueError, IndexError, KeyError, TypeError, AttributeError, ArithmeticError:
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
    return _each(
        lambda t: replace(t, missing=Missing.FILLED) if t.missing == Missing.CARRIED else t, _first(lineage, node)
    )


def _missing_marker(trace: Trace) -> Trace:
    return Trace(
        trace.slot, None, 0, Missing.SPOILED if trace.missing == Missing.SPOILED else Missing.FILLED, marks_missing=True
    )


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
        first, worst = operands[0], max(traces, key=lambda trace: trace.missing)
        if node.op_type == "Equal" and node.input[0] == node.input[1]:
            return _missing_marker(traces[0])
        if node.op_type == "Where" and isinstance(first, Trace) and first.marks_missing and len(traces) == 2:
            return replace(traces[1], missing=first.missing)
        # PyTorch's nan_to_num goes on to replace infinities, which a missing value is not.
        if node.op_type == "IsInf" or (
            node.op_type == "And" and any(trace.missing == Missing.FILLED for trace in traces)
        ):
            return Trace(worst.slot, None, 0, Missing.FILLED)
        result = worst.bent() if node.op_type in CARRY_MISSING else worst.spoiled()
        line = _as_line(node.op_type, [_line_of(operand) for operand in operands])
        return replace(result, scale=line[0], shift=line[1]) if line else result

    return _each(combine, *(lineage.operand(name) for name in node.input if name))


def _learn_levels(lineage: Lineage, traces: Array, keys: Array | list[str], scores_unknown: bool) -> Array:
    levels = [key if isinstance(key, str) else spell(key) for key in keys if key == key]
    missing_level: str | None = next((level for level in ("", "nan") if level in levels), None)
    # scikit-learn sorts categories and then adds None. In sorted order, "None" may be a real label.
    if missing_level is None and levels[-1:] == ["None"] and max(levels) > "None":
        missing_level = "None"
    elif len(levels) < len(keys):  # A key is NaN.
        missing_level = ""

    def learn(trace: Trace) -> Trace:
        facts = lineage.facts[trace.slot]
        if not trace.is_unchanged:
            return trace.spoiled()
        facts.levels = list(
            dict.fromkeys([*(facts.levels or []), *(level for level in levels if level != missing_level)])
        )
        facts.scores_unknown &= scores_unknown
        if missing_level is None or trace.missing != Missing.CARRIED:
            return trace.spoiled()
        facts.missing_text = missing_level
        return Trace(trace.slot, None, 0, Missing.FILLED)

    return _each(learn, traces)


def _widen(traces: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(traces.reshape(traces.shape + (1,) * len(shape)), traces.shape + shape)


def _one_hot_encoder(lineage: Lineage, node: NodeProto) -> Array:
    keys = attribute(node, "cats_strings", attribute(node, "cats_int64s"))
    return _widen(_learn_levels(lineage, _first(lineage, node), keys, bool(attribute(node, "zeros", 1))), (len(keys),))


def _label_encoder(lineage: Lineage, node: NodeProto) -> Array:
    names = ("keys_strings", "keys_int64s", "keys_floats", "keys_tensor", "classes_strings", "cats_strings")
    keys = [key for name in names for key in attribute(node, name, [])]
    # scikit-learn's imputer for text: one key, the missing value, is mapped to 1 and all else to 0.
    if len(keys) == 1 and isinstance(keys[0], str) and list(attribute(node, "values_int64s", [])) == [1]:
        for trace in _first(lineage, node).flat:
            lineage.facts[trace.slot].missing_text = keys[0]
        return _each(_missing_marker, _first(lineage, node))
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


CARRY_MISSING = frozenset(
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
SPOIL_MISSING = frozenset(
    {"And", "Binarizer", "Clip", "Equal", "Greater", "GreaterOrEqual", "IsInf", "Less", "LessOrEqual"}
    | {"Max", "Min", "Or", "Relu", "Sigmoid", "Sign", "Tanh", "Where"}
)
RULES: dict[str, Callable[[Lineage, NodeProto], Array | list[Array]]] = {
    **dict.fromkeys(CARRY_MISSING | SPOIL_MISSING, _elementwise),
    "Identity": _first,
    "Cast": _cast,
    "Scaler": _scaler,
    "BatchNormalization": lambda lineage, node: _each(
        Trace.affine, _first(lineage, node), *batch_norm(lineage.graph.constant, node)
    ),
    "Imputer": _imputer,
    "IsNaN": lambda lineage, node: _each(_missing_marker, _first(lineage, node)),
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
