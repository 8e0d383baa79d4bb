"""Turns a fitted model, or an MLflow folder, into what registration takes. Libraries are imported only when needed."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any

from effectd.client.converters.export import Export, library_of, needing_extra
from effectd.client.converters.mlflow_folders import export_mlflow

__all__ = ["Export", "export_mlflow", "export_model"]


def export_model(model: object, sample: Any, metadata: Mapping[str, Any]) -> Export:
    """A fitted XGBoost, LightGBM, CatBoost or scikit-learn model as a file, with a scored sample to verify it.

    `sample` holds rows as the model takes them: a pandas or polars frame, or an array shaped [rows, features]. Only
    scikit-learn's models need one. Neither it nor the model is changed. Raises TypeError for an argument of another
    kind, and ValueError, with the cause, for a model that is not fitted or cannot be exported exactly.
    """
    library = library_of(model)
    if library is None:
        given = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
        raise TypeError(
            f"The model must be a fitted scikit-learn, XGBoost, LightGBM or CatBoost model, not {given}. Export any "
            "other model to ONNX, and register that file."
        )
    # The libraries warn about what only this package does, such as trying an unseen level.
    with needing_extra(), warnings.catch_warnings(action="ignore"):
        if library == "sklearn":
            from effectd.client.converters.pipelines import export_estimator

            return export_estimator(copy.deepcopy(model), sample, metadata)
        from effectd.client.converters.boosters import export_booster

        return export_booster(model, sample, metadata)
