"""Writes a pipeline's preprocessing with the very arithmetic of scikit-learn, so that no tree's split is flipped."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing, get_tags

from effectd.client.converters.encoders import one_hot, write_encoder, write_imputer, write_indicator
from effectd.client.converters.export import LIBRARIES, cannot_export
from effectd.client.converters.fallback import write_with_skl2onnx
from effectd.client.converters.graph import Column, Data, Graph, Tensor, columns_of, refuse_missing
from effectd.client.converters.samples import fresh

SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.MaxAbsScaler,
)
FUNCTIONS: dict[Any, list[tuple[Any, ...]]] = {
    None: [],
    np.log: [("Log",)],
    np.log1p: [("Add", 1), ("Log",)],
    np.log2: [("Log",), ("Div", np.log(2))],
    np.log10: [("Log",), ("Div", np.log(10))],
    np.exp: [("Exp",)],
    np.expm1: [("Exp",), ("Sub", 1)],
    np.sqrt: [("Sqrt",)],
    np.square: [("Pow", 2)],
    np.abs: [("Abs",)],
}
"""The operators that compute each function, with their constant operands."""


def write_steps(graph: Graph, steps: Iterable[tuple[str, Any]], data: Data) -> Data:
    """The data after these steps of a pipeline."""
    for _, step in steps:
        data = write_transformer(graph, step, data)
    return data


def write_transformer(graph: Graph, step: Any, data: Data) -> Data:
    """The data after a fitted transformer."""
    if step is None or step == "passthrough":
        return data
    require_library_code(step, "transform")
    if isinstance(step, FrozenEstimator):
        return write_transformer(graph, step.estimator, data)
    if isinstance(step, Pipeline):
        return write_steps(graph, step.steps, data)
    result = step.transform(fresh(data.example))
    return Data(_write_columns(graph, step, data, _precision(result)), result)


def require_library_code(step: Any, method: str) -> None:
    """Refuses a step whose method is the user's own, or another package's."""
    if getattr(getattr(step, method, None), "__module__", "").partition(".")[0] not in LIBRARIES:
        raise cannot_export(
            step,
            f"its `{method}` is not scikit-learn's, and Python code cannot run in the service. Apply that step to "
            "the table yourself, and register the steps after it.",
        )


def selected(data: Data, positions: Iterable[int]) -> Data:
    """These columns of the data."""
    positions = [int(position) for position in positions]
    return Data([data.columns[at] for at in positions], _safe_indexing(data.example, positions, axis=1))


def write_function(graph: Graph, step: Any, function: Any, columns: list[Column], dtype: type) -> Tensor:
    """One of FUNCTIONS, computed in double precision and rounded to this type, for a step that applies it."""
    if function not in FUNCTIONS:
        known = ", ".join(own.__name__ for own in FUNCTIONS if own)
        raise cannot_export(
            step,
            f"it calls {getattr(function, '__name__', function)}, and Python code cannot run in the service. Only "
            f"NumPy's {known} are known. Apply that step to the table yourself, and register the steps after it.",
        )
    result = graph.matrix(columns, np.float64)
    for operator, *constants in FUNCTIONS[function]:
        result = graph.add(operator, result, *constants)
    return graph.cast(result, dtype)


def _precision(rows: Any) -> type:
    return np.float32 if (rows if sparse.issparse(rows) else np.asarray(rows)).dtype == np.float32 else np.float64


def _write_columns(graph: Graph, step: Any, data: Data, dtype: type) -> list[Column]:
    match step:
        case ColumnTransformer():
            places = step._transformer_to_input_indices
            parts = [(name, own, selected(data, places[name])) for name, own, _ in step.transformers_ if places[name]]
            return _write_union(graph, parts, step.transformer_weights)
        case FeatureUnion():
            return _write_union(
                graph, [(name, own, data) for name, own in step.transformer_list], step.transformer_weights
            )
        case preprocessing.FunctionTransformer(func=None):
            return data.columns
        case preprocessing.FunctionTransformer():
            return columns_of(write_function(graph, step, step.func, data.columns, dtype), data.columns)
        case preprocessing.OneHotEncoder() | preprocessing.OrdinalEncoder() | preprocessing.TargetEncoder():
            return write_encoder(graph, step, data.columns)
        case SimpleImputer():
            return write_imputer(graph, step, data.columns, dtype)
        case MissingIndicator():
            return write_indicator(graph, step, data.columns)
        case SelectorMixin():
            refuse_missing([] if get_tags(step).input_tags.allow_nan else data.columns)
            return selected(data, step.get_support(indices=True)).columns
        case preprocessing.KBinsDiscretizer():
            return _write_bins(graph, step, data.columns)
        case _ if isinstance(step, SCALERS):
            return columns_of(_write_scaler(graph, step, data, dtype), data.columns)
    return write_with_skl2onnx(graph, step, "transform", data)


def _write_union(graph: Graph, parts: list[tuple[str, Any, Data]], weights: dict[str, float] | None) -> list[Column]:
    columns = []
    for name, step, data in parts:
        if step != "drop":
            result = write_transformer(graph, step, data)
            own = result.columns
            if weights and name in weights:
                own = columns_of(graph.add("Mul", graph.matrix(own, _precision(result.example)), weights[name]), own)
            columns += own
    return columns


def _write_scaler(graph: Graph, scaler: Any, data: Data, dtype: type) -> Tensor:
    limits = None
    match scaler:
        case preprocessing.StandardScaler():
            steps = [("Sub", scaler.mean_ if scaler.with_mean else None), ("Div", scaler.scale_)]
        case preprocessing.RobustScaler():
            steps = [("Sub", scaler.center_), ("Div", scaler.scale_)]
        case preprocessing.MinMaxScaler():
            steps, limits = [("Mul", scaler.scale_), ("Add", scaler.min_)], scaler.feature_range
        case _:
            steps, limits = [("Div", scaler.scale_)], (-1, 1)
    values = graph.matrix(data.columns, dtype)
    for operator, constant in steps:
        if constant is None:
            continue
        if operator == "Div" and sparse.issparse(data.example):
            operator, constant = "Mul", 1 / constant
        elif isinstance(scaler, preprocessing.StandardScaler):
            constant = constant.astype(dtype)
        # NumPy computes in the wider type, and rounds the result.
        wider = np.result_type(dtype, constant).type
        values = graph.cast(graph.add(operator, graph.cast(values, wider), constant.astype(wider)), dtype)
    return graph.add("Clip", values, *limits) if limits and getattr(scaler, "clip", False) else values


def _write_bins(graph: Graph, binner: Any, columns: list[Column]) -> list[Column]:
    refuse_missing(columns)
    values = graph.matrix(columns, np.float64)
    # A value's bin is the number of inner edges that it reaches.
    edges = np.full((max(2, *binner.n_bins_) - 1, len(columns)), np.inf)
    for position, own in enumerate(binner.bin_edges_):
        edges[: len(own) - 2, position] = own[1:-1]
    codes, *others = (graph.cast(graph.add("GreaterOrEqual", values, row, dtype=bool), np.float64) for row in edges)
    for other in others:
        codes = graph.add("Add", codes, other)
    if binner.encode == "ordinal":
        return columns_of(codes)
    return [own for at, bins in enumerate(binner.n_bins_) for own in one_hot(graph, graph.take(codes, [at]), int(bins))]
