"""Files from older versions of the libraries, against those versions' predictions. older/save.py made them."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

from tests.models.importers.native import as_matrix, assert_close, assert_refused, convert, run_onnx

OLDER = Path(__file__).with_name("older")


@pytest.mark.parametrize("path", sorted(OLDER.glob("*.json")), ids=lambda path: path.stem)
def test_predictions_are_that_versions(path):
    saved = json.loads(path.read_text())
    table = pd.read_csv(io.StringIO(saved["table"]))
    assert saved["cases"]
    for case in saved["cases"]:
        expected = as_matrix(case["predictions"])
        found = run_onnx(convert(case["file"].encode(), **case["metadata"]), table)
        assert_close(found[:, -expected.shape[1] :], expected)


@pytest.mark.parametrize("signature", [b"binf", b""])
def test_xgboosts_old_binary_format_is_named(signature):
    content = signature + (OLDER / "xgboost-1.7.6.deprecated").read_bytes().removeprefix(b"binf")
    assert_refused(content, "old binary format", "save_model")
