"""Converts the files that XGBoost, LightGBM and CatBoost save to ONNX.

A reader for each library gives a `Booster`, and one writer turns that into a graph.
"""

from dataclasses import dataclass, field

import numpy as np

from effectd.models.importers.catboost import read_catboost
from effectd.models.importers.formats import Format, detect_format
from effectd.models.importers.hashes import hash_label
from effectd.models.importers.lightgbm import read_lightgbm
from effectd.models.importers.metadata import completed
from effectd.models.importers.refusals import refusal
from effectd.models.importers.writer import write_onnx
from effectd.models.importers.xgboost import read_xgboost
from effectd.schemas.registry import ModelMetadata

__all__ = ["Format", "ImportedModel", "detect_format", "hash_label", "import_model"]

READERS = {
    "xgboost": ("XGBoost", read_xgboost),
    "lightgbm": ("LightGBM", read_lightgbm),
    "catboost": ("CatBoost", read_catboost),
}


@dataclass(frozen=True)
class ImportedModel:
    onnx: bytes
    metadata: ModelMetadata
    """What to register `onnx` with: what the file says, completed by what the user said."""
    format: Format = "onnx"
    hashed_features: dict[str, frozenset[int]] = field(default_factory=dict)
    """CatBoost features whose labels nobody gave, each with the hashes that the model is seen to know.

    Such a feature's input is int64, and must be sent `hash_label(label, known)` for each of the table's labels.
    """


@np.errstate(all="ignore")
def import_model(content: bytes, metadata: ModelMetadata) -> ImportedModel:
    """A model file as ONNX that gives the library's own predictions. An ONNX file is returned as it is."""
    found = detect_format(content)
    if found == "onnx":
        return ImportedModel(content, metadata)
    library, read = READERS[found]
    try:
        booster = read(content, metadata)
        onnx, inputs = write_onnx(booster)
        hashed = {own.name: own.known_hashes for own in booster.features if own.kind == "hash" and own.labels is None}
        return ImportedModel(onnx, completed(booster, inputs, metadata), found, hashed)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        # Any value in the file may be of any type, or absent.
        raise refusal(
            f"The {library} file is damaged or cut short. Save the model again with `save_model`, and upload that."
        ) from error
