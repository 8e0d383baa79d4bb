"""Trained models as ONNX bytes, by each framework's own exporter."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxmltools
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType as BoosterInput
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType


def export(model, table, dtype=np.float32, **options):
    """`table` is the training frame. A pipeline that starts by picking columns gets one input for each."""
    package, width = type(model).__module__.partition(".")[0], table.shape[1]
    if package == "catboost":
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(str(path := Path(folder, "model.onnx")), format="onnx")
            return path.read_bytes()
    if package in ("xgboost", "lightgbm"):
        convert = getattr(onnxmltools, f"convert_{package}")
        return convert(model, initial_types=[("input", BoosterInput([None, width]))]).SerializeToString()
    if hasattr(model, "steps") and hasattr(model[0], "transformers"):
        kinds = {"f": FloatTensorType, "i": Int64TensorType}
        inputs = [(name, kinds.get(kind.kind, StringTensorType)([None, 1])) for name, kind in table.dtypes.items()]
        return skl2onnx.convert_sklearn(model, initial_types=inputs, **options).SerializeToString()
    return skl2onnx.to_onnx(model, np.zeros((1, width), dtype), **options).SerializeToString()


def without_directions(content):
    """A forest as skl2onnx wrote it before 1.21, which lost where each split sends missing values."""
    model = onnx.load_from_string(content)
    for found in (found for node in model.graph.node for found in node.attribute):
        if found.name == "nodes_missing_value_tracks_true":
            found.ints[:] = [0] * len(found.ints)
    return model.SerializeToString()
