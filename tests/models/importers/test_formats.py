"""Telling formats apart, and what is said about a file that is no usable model."""

import io
import json
import pickle
import subprocess
import sys
import zipfile

import joblib
import pytest

from effectd.models.importers import detect_format
from tests.models.importers import test_catboost, test_lightgbm, test_xgboost
from tests.models.importers.native import NUMBERS, assert_refused, convert

XGBOOST, LIGHTGBM = test_xgboost.train(), test_lightgbm.train()
CATBOOST = test_catboost.train(test_catboost.TABLE[NUMBERS])
FILES = [
    ("xgboost", test_xgboost.saved(XGBOOST)),
    ("xgboost", test_xgboost.saved(XGBOOST, "ubj")),
    ("lightgbm", test_lightgbm.saved(LIGHTGBM)),
    ("catboost", test_catboost.saved(CATBOOST)),
    ("catboost", test_catboost.saved(CATBOOST, "cbm")),
]


def with_joblib(compress):
    file = io.BytesIO()
    joblib.dump(XGBOOST, file, compress=compress)
    return file.getvalue()


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.json", FILES[0][1])
    return file.getvalue()


def test_each_format_is_known_from_its_content():
    assert [detect_format(content) for _, content in FILES] == [name for name, _ in FILES]
    for exported in (test_catboost.saved(CATBOOST, "onnx"), convert(FILES[0][1]).onnx):
        assert detect_format(exported) == "onnx"
        assert convert(exported).onnx == exported


def test_real_onnx_files_are_onnx(shared):
    assert {detect_format(path.read_bytes()) for path in shared.glob("*/*/model.onnx")} == {"onnx"}


@pytest.mark.parametrize("content", [FILES[0][1], FILES[3][1]], ids=["xgboost", "catboost"])
def test_json_may_be_reformatted(content):
    reformatted = json.dumps(dict(reversed(json.loads(content).items())), indent=4).encode("utf-8-sig")
    assert convert(reformatted) == convert(content)


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        *((lambda protocol=protocol: pickle.dumps(LIGHTGBM, protocol), "pickle") for protocol in range(6)),
        *((lambda how=how: with_joblib(how), "joblib") for how in (0, 3, "gzip", "bz2", "xz", "lzma")),
        (zipped, "zip archive"),
        (lambda: ("booster[0]:\n" + XGBOOST.get_dump()[0]).encode(), "XGBoost's dump"),
        (lambda: ("[\n" + ",\n".join(XGBOOST.get_dump(dump_format="json")) + "\n]").encode(), "XGBoost's dump"),
        (lambda: XGBOOST.save_config().encode(), "configuration"),
        (lambda: bytes(XGBOOST.__getstate__()["handle"]), "snapshot"),
        (lambda: json.dumps(LIGHTGBM.dump_model()).encode(), "LightGBM's JSON dump"),
        (lambda: test_catboost.saved(CATBOOST, "python"), "source code"),
        (lambda: test_catboost.saved(CATBOOST, "cpp"), "source code"),
        (lambda: b'{"weights": [1, 2]}', "no XGBoost or CatBoost model"),
    ],
)
def test_a_file_that_is_no_model_is_named(make, phrase):
    assert_refused(make(), phrase, "save_model")


def test_no_library_is_needed(tmp_path):
    for number, (_, content) in enumerate(FILES):
        (tmp_path / str(number)).write_bytes(content)
    script = """
import pathlib, sys
sys.modules.update(catboost=None, xgboost=None, lightgbm=None, pandas=None, scipy=None)
from effectd.models.importers import import_model
from effectd.schemas.registry import ModelMetadata
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    print(len(import_model(path.read_bytes(), ModelMetadata()).onnx))
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path])
    assert list(map(int, printed.split())) == [len(convert(content).onnx) for _, content in FILES]
