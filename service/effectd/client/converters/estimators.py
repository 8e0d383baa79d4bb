"""Writes the last step of a pipeline: a model, or a wrapper around others."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble, linear_model, svm
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import BaseDecisionTree

from effectd.client.converters import trees
from effectd.client.converters.export import cannot_export, library_of
from effectd.client.converters.fallback import write_with_skl2onnx
from effectd.client.converters.graph import Data, Graph, Tensor, columns_of, refuse_missing
from effectd.client.converters.samples import fresh
from effectd.client.converters.transformers import (
    SCALERS,
    require_library_code,
    selected,
    write_function,
    write_steps,
)

FORESTS = (
    BaseDecisionTree,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BAGGING = (ensemble.BaggingClassifier, ensemble.BaggingRegressor)
ROUNDING_OFFSET = 4096
"""Adding and subtracting it in float64 rounds to 1e-12."""


def write_estimator(graph: Graph, model: Any, method: str, data: Data) -> Tensor:
    """What the model's `predict`, `predict_proba` or `decision_function` gives, shaped [rows, outputs]."""
    require_library_code(model, method)
    if method == "predict" and is_classifier(model):
        raise cannot_export(model, "only its labels are used, and they are not scores.")
    if library_of(model) != "sklearn":
        return trees.write_booster(graph, model, method, data)
    return _write_wrapper(graph, model, method, data) or _write_model(graph, model, method, data)


def _write_wrapper(graph: Graph, model: Any, method: str, data: Data) -> Tensor | None:
    def write(member: Any, given: Data = data, by: str = method) -> Tensor:
        return write_estimator(graph, member, by, given)

    match model:
        case Pipeline():
            return write(model.steps[-1][1], write_steps(graph, model.steps[:-1], data))
        case FrozenEstimator():
            return write(model.estimator)
        case _ if hasattr(model, "best_estimator_"):
            return write(model.best_estimator_)
        case FixedThresholdClassifier() | TunedThresholdClassifierCV():
            return write(getattr(model, "estimator_", model.estimator))
        case RFE():
            return write(model.estimator_, selected(data, model.get_support(indices=True)))
        case MultiOutputRegressor():
            return graph.side_by_side([graph.cast(write(member), np.float32) for member in model.estimators_])
        case ensemble.VotingClassifier() | ensemble.VotingRegressor():
            return _average(graph, [write(member) for member in model.estimators_], model._weights_not_none)
        case ensemble.StackingClassifier() | ensemble.StackingRegressor():
            columns = []
            for member, by in zip(model.estimators_, model.stack_method_, strict=True):
                scores = columns_of(write(member, by=by))
                columns += scores[1:] if by == "predict_proba" and len(scores) == 2 else scores
            columns += data.columns if model.passthrough else []
            # The members' scores have single precision, and the output's type tells the service so.
            return graph.cast(write(model.final_estimator_, Data(columns, model.transform(data.example))), np.float32)
        case TransformedTargetRegressor():
            return _write_inverse(graph, model, write(model.regressor_))
        case CalibratedClassifierCV():
            return _average(
                graph, [_write_calibrated(graph, model, own, data) for own in model.calibrated_classifiers_]
            )
    return None


def _write_model(graph: Graph, model: Any, method: str, data: Data) -> Tensor:
    is_bagged_trees = isinstance(model, BAGGING) and isinstance(model.estimator_, BaseDecisionTree)
    if not isinstance(model, FORESTS) and any(map(trees.splits_on_levels, getattr(model, "estimators_", ()))):
        raise cannot_export(model, "its members have `categorical_features`. Encode those in an earlier step.")
    is_linear = type(model).__module__.startswith("sklearn.linear_model") and hasattr(model, "coef_")
    match model:
        case _ if isinstance(model, FORESTS) or is_bagged_trees:
            scores = trees.write_forest(graph, model, data)
            if graph.wants_doubles:  # The service's sums may give 1e-16 for 0, which has another logit.
                scores = graph.add("Add", graph.cast(scores, np.float64), ROUNDING_OFFSET)
                scores = graph.add("Sub", scores, ROUNDING_OFFSET)
            return graph.both_classes(scores) if len(getattr(model, "classes_", ())) == 2 else scores
        case ensemble.GradientBoostingClassifier() | ensemble.GradientBoostingRegressor():
            return _write_link(graph, model, method, trees.write_gradient_boosting(graph, model, data))
        case ensemble.HistGradientBoostingClassifier() | ensemble.HistGradientBoostingRegressor():
            return _write_link(graph, model, method, trees.write_histogram_boosting(graph, model, data))
        case linear_model.SGDClassifier() if method == "predict_proba":
            pass  # It has rules of its own for probabilities.
        case _ if is_linear or isinstance(model, svm.LinearSVC | svm.LinearSVR | LinearDiscriminantAnalysis):
            return _write_link(graph, model, method, _write_linear(graph, model, data))
        case svm.SVC() | svm.NuSVC() if method == "decision_function" and len(model.classes_) == 2:
            return _write_svm_decision(graph, model, data)
    columns = write_with_skl2onnx(graph, model, method, data)
    return graph.matrix(columns, columns[0].tensor.dtype if columns[0].tensor else np.float32)


def _dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def _write_linear(graph: Graph, model: Any, data: Data) -> Tensor:
    refuse_missing(data.columns)
    weights = np.atleast_2d(_dense(model.coef_)).T.astype(np.float64)
    products = graph.add("MatMul", graph.matrix(data.columns, np.float64), weights, width=weights.shape[1])
    return graph.add("Add", products, np.zeros(products.width) + model.intercept_)


def _write_svm_decision(graph: Graph, model: Any, data: Data) -> Tensor:
    """The decision between two classes is a regression on the support vectors."""
    if model.kernel not in ("linear", "poly", "rbf", "sigmoid"):
        raise cannot_export(model, "its kernel is not one of scikit-learn's own.")
    refuse_missing(data.columns)
    return graph.add(
        "SVMRegressor",
        graph.matrix(data.columns, np.float32),
        width=1,
        kernel_type=model.kernel.upper(),
        kernel_params=[float(model._gamma), float(model.coef0), float(model.degree)],
        n_supports=model.support_vectors_.shape[0],
        support_vectors=_dense(model.support_vectors_).ravel().tolist(),
        coefficients=_dense(model.dual_coef_).ravel().tolist(),
        rho=model.intercept_.tolist(),
    )


def _write_link(graph: Graph, model: Any, method: str, raw: Tensor) -> Tensor:
    """The link is the graph's last step, so that the service can give `scale=log` and `scale=logit` exactly."""
    loss = getattr(model, "_loss", None) or getattr(model, "_base_loss", None)
    link = type(getattr(loss, "link", None)).__name__
    if is_regressor(model):
        return graph.add("Exp", raw) if link == "LogLink" else raw
    if method == "decision_function":
        return raw
    raw = graph.cast(raw, np.float64) if graph.wants_doubles else raw
    if raw.width > 1:
        return graph.add("Softmax", raw, axis=1)
    return graph.both_classes(graph.add("Sigmoid", graph.add("Mul", raw, 2) if link == "HalfLogitLink" else raw))


def _average(graph: Graph, parts: list[Tensor], weights: Any = None) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    shares = np.ones(len(parts)) if weights is None else np.asarray(weights, np.float64)
    terms = zip(parts, (shares / shares.sum()).tolist(), strict=True)
    dtype = np.float64 if graph.wants_doubles else np.float32
    return graph.add("Sum", *(graph.add("Mul", graph.cast(part, dtype), share) for part, share in terms))


def _write_inverse(graph: Graph, model: Any, scores: Tensor) -> Tensor:
    transformer = model.transformer_
    if isinstance(transformer, FunctionTransformer):
        return write_function(graph, model, transformer.inverse_func, columns_of(scores), scores.dtype)
    if not isinstance(transformer, SCALERS):
        raise cannot_export(model, f"it undoes a {type(transformer).__name__}. Only scalers and functions are known.")
    at_zero, at_one = transformer.inverse_transform(np.outer([0.0, 1.0], np.ones(scores.width))).astype(scores.dtype)
    return graph.add("Add", graph.add("Mul", scores, at_one - at_zero), at_zero)


def _write_uncalibrated(graph: Graph, member: Any, is_sigmoid: bool, data: Data) -> Tensor:
    """What a calibration starts from, in float64: probabilities, or their logits for a sigmoid, or else decisions."""
    if not hasattr(member, "predict_proba"):
        return graph.cast(write_estimator(graph, member, "decision_function", data), np.float64)
    before, graph.wants_doubles = graph.wants_doubles, True
    shares = graph.cast(write_estimator(graph, member, "predict_proba", data), np.float64)
    graph.wants_doubles = before
    if not is_sigmoid:
        return shares
    margin = float(np.finfo(member.predict_proba(fresh(data.example[:1])).dtype).eps)
    shares = graph.add("Clip", shares, margin, 1 - margin)
    return graph.add("Log", graph.add("Div", shares, graph.add("Sub", 1, shares)))


def _write_calibrated(graph: Graph, model: Any, member: Any, data: Data) -> Tensor:
    """The probabilities from one of a CalibratedClassifierCV's folds."""
    if model.method not in ("sigmoid", "isotonic"):
        raise cannot_export(model, f"its method is {model.method!r}. Only 'sigmoid' and 'isotonic' are known.")
    scores = _write_uncalibrated(graph, member.estimator, model.method == "sigmoid", data)
    parts = []
    for position, calibrator in enumerate(member.calibrators, scores.width - len(member.calibrators)):
        score = graph.take(scores, [position])
        if model.method == "sigmoid":
            logit = graph.add("Sub", graph.add("Mul", score, -float(calibrator.a_)), float(calibrator.b_))
            parts.append(graph.add("Sigmoid", logit))
            continue
        # A line through the knots is a sum of ramps, one from each knot to the next.
        knots, heights = (own.astype(np.float64) for own in (calibrator.X_thresholds_, calibrator.y_thresholds_))
        ramps = graph.add("Div", graph.add("Sub", score, knots), np.append(np.diff(knots), 1))
        rises = graph.add("MatMul", graph.add("Clip", ramps, 0, 1), np.append(np.diff(heights), 0)[:, None])
        parts.append(graph.add("Add", rises, float(heights[0])))
    shares = graph.cast(graph.side_by_side(parts), np.float32)
    if shares.width == 1:
        return graph.both_classes(shares)
    # Where every share is 0, the classes are equally likely.
    shares = graph.add("Add", shares, 1e-30)
    return graph.add("Div", shares, graph.add("ReduceSum", shares, np.array([1])))
