"""Finds the model's file in an MLflow folder, without MLflow. Nothing is unpickled."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from effectd.client.converters.export import Export, completed, needing_extra
from effectd.errors import quoted

FLAVORS = ("xgboost", "lightgbm", "catboost", "onnx")
PYTHON_OBJECTS = (".pkl", ".skops")


def export_mlflow(folder: str | os.PathLike[str], sample: Any, metadata: Mapping[str, Any]) -> Export:
    """The XGBoost, LightGBM, CatBoost or ONNX file in a model's folder, with the names in its signature.

    The folder holds no object that could score `sample`, so that only supplies labels which XGBoost did not save.
    """
    with needing_extra():
        import yaml

        from effectd.client.converters import boosters, samples

    if sample is not None:
        samples.check_type(sample)
    manifest = _find_manifest(Path(folder))
    try:
        described = yaml.safe_load(manifest.read_bytes())
        flavors = dict(described["flavors"])
        columns = json.loads((described.get("signature") or {}).get("inputs") or "[]")
        names = [str(column["name"]) for column in columns if "name" in column and column["type"] != "tensor"]
        flavor = next((name for name in FLAVORS if name in flavors), None)
        path = (manifest.parent / flavors[flavor]["data"]).resolve() if flavor else None
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{manifest} is damaged, or is not MLflow's. Save the model again.") from error
    if path is None or path.suffix in PYTHON_OBJECTS:
        loader = next((name for name in flavors if name != "python_function"), "pyfunc")
        raise ValueError(
            f"The MLflow folder holds the model only as a pickle or another Python object, which is never opened "
            f"here. If you trust it, load it with `mlflow.{loader}.load_model`, and pass the object and a `sample`."
        )
    if not (path.is_file() and path.is_relative_to(manifest.parent.resolve())):
        raise ValueError(f"The MLflow folder does not hold its model's file, {flavors[flavor]['data']!r}.")
    if flavor == "onnx":
        return _export_onnx(path, names, metadata)
    found: dict[str, Any] = {"feature_names": names or None}
    if flavor == "xgboost" and sample is not None:
        labels = {name: own for name, own in samples.category_labels(sample).items() if not names or name in names}
        found["categories"] = boosters.needed_by_xgboost(labels, str(flavors[flavor].get("xgb_version", 0)))
    return Export(path.read_bytes(), completed(found, metadata))


def _find_manifest(folder: Path) -> Path:
    """A logged model keeps its files in `artifacts`, and a run keeps each model in a folder within that."""
    for pattern in ("MLmodel", "*/MLmodel", "artifacts/*/MLmodel"):
        match sorted(folder.glob(pattern)):
            case [only]:
                return only
            case [_, *_] as several:
                models = [str(path.parent.relative_to(folder)) for path in several]
                raise ValueError(f"{folder} holds several MLflow models: {quoted(models)}. Give the folder of one.")
    raise ValueError(f"{folder} is not an MLflow model's folder: it has no MLmodel file.")


def _export_onnx(path: Path, names: list[str], metadata: Mapping[str, Any]) -> Export:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        # MLflow keeps the weights in a second file, which this reads in.
        model = onnx.load(path)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise ValueError(f"The ONNX model in {path.parent} is damaged, or lacks its weights: {error}") from error
    inputs = {given.name for given in model.graph.input} - {tensor.name for tensor in model.graph.initializer}
    # Several inputs carry their own names.
    found = {"feature_names": names} if names and len(inputs) == 1 else {}
    return Export(model.SerializeToString(), completed(found, metadata))
