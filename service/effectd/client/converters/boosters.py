"""XGBoost, LightGBM and CatBoost models as their libraries' own files. Each is a booster or a scikit-learn wrapper."""

import json
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from effectd.arrays import Array
from effectd.client.converters.export import Export, completed, label_of, library_of


@dataclass(frozen=True)
class Saved:
    file: bytes
    names: list[str] | None
    """The features' names, as the library keeps them."""
    predict: Callable[[Any], Array]
    """Gives a score for each output that the service finds in the file."""
    categories: Callable[[dict[str, list[str]]], dict[str, list[str]]]
    """From the labels of a sample's `category` columns, the `categories` that the service needs beside the file."""
    classes: list[str] | None


def export_booster(model: Any, given_sample: Any, given: Mapping[str, Any]) -> Export:
    """The model's own file. With a sample, also the names and labels that the file lacks, and the scored rows."""
    saved = save_booster(model)
    if given_sample is None:
        return Export(saved.file, completed({"classes": saved.classes}, given))
    from effectd.client.converters.samples import category_labels, read_sample

    sample = read_sample(given_sample, saved.names, given)
    scores, names = sample.scores(saved.predict), list(sample.table.columns)
    found = {
        "feature_names": names,
        "categories": saved.categories(category_labels(sample.table)),
        "classes": saved.classes if len(saved.classes or ()) == scores.shape[1] else None,
    }
    return Export(saved.file, completed(found, given), *sample.upload(scores, given, names))


def save_booster(model: Any) -> Saved:
    """Raises ValueError if the model is not fitted."""
    save = {"xgboost": _save_xgboost, "lightgbm": _save_lightgbm, "catboost": _save_catboost}[library_of(model) or ""]
    if not hasattr(model, "predict"):
        raise TypeError(f"The model must be a fitted booster or estimator, not a {type(model).__name__}.")
    return save(model)


def _require_fitted(model: Any, is_fitted: object) -> None:
    if not is_fitted:
        raise ValueError(f"The {type(model).__name__} is not fitted. Fit it, and then register it.")


def _classes(model: Any) -> list[str] | None:
    return [label_of(label) for label in getattr(model, "classes_", ())] or None


def _wrapper_predict(model: Any) -> Any:
    return getattr(model, "predict_proba", model.predict)


def _both_classes(probabilities: Array) -> Array:
    return np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities


def needed_by_xgboost(labels: dict[str, list[str]], version: str) -> dict[str, list[str]]:
    """XGBoost saves labels from version 3.1, but before 3.4 it garbles those that are not ASCII."""
    saves_labels = [int(part) for part in version.split(".")[:2]] >= [3, 1]
    return {name: own for name, own in labels.items() if not (saves_labels and "".join(own).isascii())}


def _save_xgboost(model: Any) -> Saved:
    import xgboost

    is_wrapper = not isinstance(model, xgboost.Booster)
    try:
        booster = (model.get_booster() if is_wrapper else model).copy()
    except ValueError:
        booster = None
    _require_fitted(model, booster is not None and booster.num_boosted_rounds())
    if not is_wrapper:
        # Unlike a wrapper, a booster that stopped early predicts with all its trees.
        booster.set_attr(best_iteration=None)
    elif model.missing is not None and not np.isnan(model.missing):
        booster.set_attr(scikit_learn=json.dumps({"missing": float(model.missing)}))
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]

    def predict(rows: Any) -> Array:
        matrix = xgboost.DMatrix(rows, enable_categorical=True)
        if objective == "multi:softmax":
            margins = booster.predict(matrix, output_margin=True)
            return np.asarray(np.exp(margins - np.logaddexp.reduce(margins, axis=1, keepdims=True)))
        scores: Array = booster.predict(matrix)
        return _both_classes(scores) if objective == "binary:logistic" else scores

    return Saved(
        file=bytes(booster.save_raw("ubj")),
        names=booster.feature_names and list(booster.feature_names),
        predict=_wrapper_predict(model) if is_wrapper else predict,
        categories=lambda labels: needed_by_xgboost(labels, xgboost.__version__),
        classes=_classes(model),
    )


def _save_lightgbm(model: Any) -> Saved:
    is_wrapper = hasattr(model, "fit")
    _require_fitted(model, not is_wrapper or model.__sklearn_is_fitted__())
    booster = model.booster_ if is_wrapper else model
    text, names = booster.model_to_string(), booster.feature_name()

    def predict(rows: Any) -> Array:
        scores: Array = booster.predict(rows)
        return _both_classes(scores) if "\nobjective=binary " in text else scores

    def categories(labels: dict[str, list[str]]) -> dict[str, list[str]]:
        """The file lists the labels of training, but does not say whose they are."""
        lists = booster.pandas_categorical or ()
        return {name: [label_of(level) for level in own] for name, own in zip(labels, lists, strict=False)}

    is_unnamed = names == [f"Column_{position}" for position in range(len(names))]
    scorer = _wrapper_predict(model) if is_wrapper else predict
    return Saved(text.encode(), None if is_unnamed else names, scorer, categories, _classes(model))


def _save_catboost(model: Any) -> Saved:
    _require_fitted(model, model.is_fitted())
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.cbm")))
        file = path.read_bytes()
    names, classes = model.feature_names_, _classes(model)
    is_exponent = model.get_all_params().get("loss_function", "").startswith(("Poisson", "Tweedie"))

    def predict(rows: Any) -> Array:
        kind = "Probability" if classes or hasattr(model, "predict_proba") else "Exponent" if is_exponent else None
        return np.asarray(model.predict(rows, prediction_type=kind) if kind else model.predict(rows))

    is_unnamed = names == [str(position) for position in range(len(names))]
    return Saved(file, None if is_unnamed else names, predict, lambda _: {}, classes)
