"""Exports a fitted scikit-learn estimator or pipeline to ONNX."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from effectd.client.converters.estimators import write_estimator
from effectd.client.converters.export import Export, cannot_export, completed, label_of
from effectd.client.converters.graph import MISSING_TEXT, Column, Data, Feature, Graph
from effectd.client.converters.samples import Sample, holds_numbers, read_sample
from effectd.errors import quoted

OUTPUT_NAMES = {"predict": "prediction", "predict_proba": "probabilities", "decision_function": "decision"}


def export_estimator(model: Any, given_sample: Any, given: Mapping[str, Any]) -> Export:
    """The model as ONNX that takes the sample's columns as they are, and the scored rows."""
    method = _scoring_method(model)
    if given_sample is None:
        raise ValueError(
            "A scikit-learn model needs a `sample`: some rows as it takes them, such as those it was fitted on. They "
            "give the columns' types, and verify the export."
        )
    sample = read_sample(given_sample, list(getattr(model, "feature_names_in_", ())) or None, given)
    scores = sample.scores(getattr(model, method))
    graph, columns = Graph(), [_input_column(name, sample) for name in sample.table.columns]
    result = write_estimator(graph, model, method, Data(columns, sample.rows))
    classes = [label_of(label) for label in model.classes_] if is_classifier(model) else None
    if classes and scores.shape[1] == 1 and len(classes) == 2:
        # The decision function scores the second class against the first.
        scores, result = np.hstack([-scores, scores]), graph.side_by_side([graph.add("Mul", result, -1), result])
    if result.width != scores.shape[1] or (classes and len(classes) != result.width):
        raise cannot_export(model, f"its `{method}` does not give one score for each class or target.")
    file, found = graph.finish(result, OUTPUT_NAMES[method], [own.feature for own in columns if own.feature])
    names = [name for own in found["inputs"].values() for name in own]
    if lost := [name for name in names if name not in found["accepts_missing"] and sample.table[name].isna().any()]:
        raise cannot_export(model, f"its handling of the missing values in {quoted(lost)} cannot be reproduced.")
    # The service takes the columns of a `one_hot` group for one feature.
    grouped = {name for group in given.get("one_hot", {}).values() for name in group["columns"]}
    found["accepts_missing"] = [name for name in found["accepts_missing"] if name not in grouped]
    return Export(file, completed(found | {"classes": classes}, given), *sample.upload(scores, given, names))


def _scoring_method(model: Any) -> str:
    name = type(model).__name__
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise ValueError(f"The {name} is not fitted. Fit it, and then register it.") from None
    if not (is_regressor(model) or is_classifier(model) or is_outlier_detector(model)):
        raise TypeError(f"The model must be a regressor, a classifier or an outlier detector, and this {name} is none.")
    for method in ("predict",) if is_regressor(model) else ("predict_proba", "decision_function"):
        if hasattr(model, method):
            return method
    raise cannot_export(model, "it gives no probabilities or scores, and an average of labels means nothing.")


def _input_column(name: str, sample: Sample) -> Column:
    values = sample.table[name]
    if holds_numbers(values):
        feature = Feature(name, np.float32 if values.dtype == np.float32 else np.float64)
        return Column(feature=feature, missing_with=frozenset([feature]))
    feature = Feature(name, object)
    # scikit-learn tells None from NaN, and gets None from polars.
    is_polars = not isinstance(sample.rows, pd.DataFrame | np.ndarray)
    missing = None if is_polars else next(iter(values[values.isna()]), np.nan)
    return Column(feature=feature, missing_with=frozenset([feature]), replaced={MISSING_TEXT: missing})
