"""Tells a model file's format from its content."""

import re
from typing import Literal

from effectd.models.importers.refusals import refusal

Format = Literal["onnx", "xgboost", "lightgbm", "catboost"]

UBJSON_START = re.compile(rb"\{[iUIlL]")
CBM_START = b"CBM1"
HEAD_BYTES = 4096

SAVE_XGBOOST = 'Save the model with `model.save_model("model.json")`, and upload that.'
SAVE_LIGHTGBM = 'Save the model with `booster.save_model("model.txt")`, and upload that.'
SAVE_CATBOOST = 'Save the model with `model.save_model("model.cbm")`, and upload that.'
SAVE_ANY = (
    "Load it in Python, and upload the file that XGBoost's, LightGBM's or CatBoost's `save_model` writes, or an "
    "export to ONNX."
)
# How each file that people mistake for a model starts, what it is, and what to do.
UNREADABLE = (
    (
        rb"\x80[\x02-\x05]|\(?c[\w.]+\r?\n\w+\r?\n|\([dl]p\d",
        "a pickle or a joblib file, which is never opened, because it could run code",
        SAVE_ANY,
    ),
    (
        rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\0\0|\x04\x22\x4d\x18|ZF0x",
        "compressed, as a joblib file may be",
        f"If it holds a model's own file, unpack it. If it is a joblib file: {SAVE_ANY}",
    ),
    (rb"PK\x03\x04", "a zip archive, as skops, PyTorch and Keras write", SAVE_ANY),
    (
        rb"binf|CONFIG-offset:|(?!\x08.[\x12-\x42]).{136}.\0{7}[\w:]+[\x04-\x08]\0{7}(gbtree|dart|gblinear)",
        "in XGBoost's old binary format",
        f"Load it in XGBoost 3.0 or earlier. {SAVE_XGBOOST}",
    ),
    (
        rb'booster\[0\]:|0:(\[|leaf=)|\[\s*"?\s*\{\s*\\?"nodeid',
        "XGBoost's dump of its trees, which lacks the objective and the base score",
        SAVE_XGBOOST,
    ),
    (rb'\{\s*"Config"|\{L\0{7}\x06Config', "XGBoost's snapshot of its memory", SAVE_XGBOOST),
    (rb'\{\s*"learner"\s*:\s*\{\s*"generic_param"', "XGBoost's configuration, which has no trees", SAVE_XGBOOST),
    (rb'\{\s*"name"\s*:\s*"tree"', "LightGBM's JSON dump, which LightGBM cannot load either", SAVE_LIGHTGBM),
    (rb"(#|\s).*(?i:catboost_?model)", "a CatBoost model as source code", SAVE_CATBOOST),
)


def detect_format(content: bytes) -> Format:
    """The format of a model file. One that no other format claims is taken for ONNX, which has no signature.

    Refuses a pickle, a dump and the like, saying what the file is and how to save the model instead.
    """
    head = content[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf")
    for start, what, fix in UNREADABLE:
        if re.match(start, head, re.DOTALL):
            raise refusal(f"The file is {what}. {fix}")
    if head.startswith(CBM_START):
        return "catboost"
    if re.match(rb"tree\r?\n", head):
        return "lightgbm"
    if UBJSON_START.match(head):
        return "xgboost"
    if not re.match(rb'\s*\{\s*"', head):
        return "onnx"
    if key := re.search(rb'"(learner|ctr_data|features_info)"\s*:\s*\{', content):
        return "xgboost" if key[1] == b"learner" else "catboost"
    raise refusal("The file is JSON, but no XGBoost or CatBoost model. Upload the file that `save_model` writes.")
