"""Converts any other step with skl2onnx, and keeps the result only if it agrees with the step on the sample."""

from contextlib import suppress
from textwrap import shorten
from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto
from scipy import sparse

from effectd.arrays import Array, Floats
from effectd.client.converters.export import cannot_export
from effectd.client.converters.graph import Column, Data, Graph, refuse_missing
from effectd.models.importers.builder import OPSETS

ROWS_COMPARED = 300
TOLERANCE = 0.01
"""Of a column's standard deviation, as in the service's verification."""


def write_with_skl2onnx(graph: Graph, step: Any, method: str, data: Data) -> list[Column]:
    """The columns that this method of the step gives."""
    from skl2onnx import to_onnx

    if any(column.is_text for column in data.columns):
        raise cannot_export(step, "text can only pass through SimpleImputer and scikit-learn's encoders of levels.")
    rows = _dense(data.example[:ROWS_COMPARED])
    expected = _results(step, method, rows)
    causes = []
    # The service's engines take models in single precision. Preprocessing must not round before a tree.
    for dtype in (np.float64, np.float32) if method == "transform" or graph.wants_doubles else (np.float32, np.float64):
        try:
            model = to_onnx(
                step,
                rows[:1].astype(dtype),
                options=_options(step, method),
                target_opset=OPSETS,
                black_op={"CDist"},
            )
            found = _run(model, rows.astype(dtype))
        except Exception as error:  # Converters and onnxruntime fail in many ways.
            causes.append(f"skl2onnx cannot convert it: {shorten(str(error), 160)}")
            continue
        # For two classes, skl2onnx gives both classes' decisions, and scikit-learn the second's.
        width = expected.shape[1]
        if _agree(found[:, -width:], expected):
            break
        causes.append("skl2onnx's export of it gives other results for the sample's rows.")
    else:
        raise cannot_export(step, causes[0])
    missing_with = _follow_missing(step, method, model, rows.astype(dtype), data.columns)
    inputs = {model.graph.input[0].name: graph.matrix(data.columns, dtype)}
    result = graph.inline(model, inputs, model.graph.output[-1].name, found.dtype.type, found.shape[1])
    if len(model.graph.output[-1].type.tensor_type.shape.dim) != 2:
        result = graph.add("Reshape", result, np.array([-1, result.width]))
    return [Column(result, at, missing_with=missing_with) for at in range(result.width - width, result.width)]


def _options(step: Any, method: str) -> dict[int, dict[str, bool]] | None:
    if method == "transform" or not hasattr(step, "classes_"):
        return None
    wants_raw = method == "decision_function" and hasattr(step, "predict_proba")
    return {id(step): {"zipmap": False} | ({"raw_scores": True} if wants_raw else {})}


def _follow_missing(step: Any, method: str, model: ModelProto, rows: Array, columns: list[Column]) -> frozenset[Any]:
    """The features whose missing values come out missing. They are refused unless the export treats them rightly."""
    rows = np.where(np.random.default_rng(0).random(rows.shape) < 0.2, np.nan, rows)
    with suppress(Exception):
        expected = _results(step, method, rows)
        if _agree(_run(model, rows)[:, -expected.shape[1] :], expected):
            return frozenset().union(*(own.missing_with for own in columns if np.isnan(expected).any()))
    refuse_missing(columns)
    return frozenset()


def _dense(rows: Any) -> Floats:
    return np.array(rows.toarray() if sparse.issparse(rows) else rows, np.float64)


def _results(step: Any, method: str, rows: Array) -> Floats:
    return _dense(getattr(step, method)(rows.copy())).reshape(len(rows), -1)


def _run(model: ModelProto, rows: Array) -> Array:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    (found,) = session.run([model.graph.output[-1].name], {model.graph.input[0].name: rows})
    return np.asarray(found).reshape(len(rows), -1)


def _agree(found: Array, expected: Floats) -> bool:
    if found.dtype.kind not in "fi" or found.shape != expected.shape or (np.isnan(found) != np.isnan(expected)).any():
        return False
    error = np.sqrt(np.nanmean((found - expected) ** 2, axis=0))
    return not (error > TOLERANCE * np.nanstd(expected, axis=0) + 1e-6 * np.nanmax(np.abs(expected), axis=0)).any()
