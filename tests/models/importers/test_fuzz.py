"""A damaged file gives a refusal or a graph that runs: never another error, a hang or a huge allocation."""

import json
import os
import random
import re
import time
import tracemalloc

import numpy as np
import pytest

from effectd.errors import Code, EffectdError
from tests.models.importers import test_catboost, test_lightgbm, test_xgboost
from tests.models.importers.native import NUMBERS, convert
from tests.support.oracle import session_of

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
ODD_NUMBERS = [0, 1, -1, 2, 7, -2, 0.5, 40, 10**5, 2**31 - 1, -(2**31), 10**9, 2**63, 1e300, float("nan"), float("inf")]
ODD_VALUES = [*ODD_NUMBERS, *map(str, ODD_NUMBERS), None, True, "", "x", "\ud800", [], {}, [[1]], [None]]


def xgboost_file(form, *arguments, **parameters):
    return test_xgboost.saved(test_xgboost.train(*arguments, rounds=2, max_depth=3, **parameters), form)


def lightgbm_file(**parameters):
    content = test_lightgbm.saved(test_lightgbm.train(num_leaves=4, **parameters))
    return re.sub(rb"\n\[(?!categorical_feature).*", b"", content)


def catboost_file(form, **parameters):
    model = test_catboost.train(iterations=4, one_hot_max_size=3, **parameters)
    if form == "cbm":
        return test_catboost.saved(model, form)
    document = json.loads(test_catboost.saved(model, table=test_catboost.TABLE))
    kept = {key: document["model_info"]["params"][key] for key in ("loss_function", "cat_feature_params")}
    return json.dumps(document | {"model_info": {"params": kept}}).encode()


FILES = {
    "xgboost json": lambda: xgboost_file("json", booster="dart"),
    "xgboost vector json": lambda: xgboost_file(
        "json", test_xgboost.TABLE[NUMBERS], "two_real", multi_strategy="multi_output_tree"
    ),
    "xgboost ubj": lambda: xgboost_file("ubj"),
    "lightgbm": lambda: lightgbm_file(zero_as_missing=True),
    "lightgbm linear": lambda: lightgbm_file(linear_tree=True),
    "catboost json": lambda: catboost_file("json"),
    "catboost nested json": lambda: catboost_file("json", grow_policy="Depthwise"),
    "catboost cbm": lambda: catboost_file("cbm"),
    "catboost nested cbm": lambda: catboost_file("cbm", grow_policy="Depthwise"),
}


def with_bytes_changed(content, draw):
    changed = bytearray(content)
    for _ in range(draw.choice([1, 1, 3, 10])):
        at, size = draw.randrange(len(changed)), draw.choice([1, 1, 2, 4, 8])
        new = draw.choice([draw.randbytes(size), b"\xff" * size, b"\x7f" * size, bytes(size), b"\x01", b""])
        changed[at : at + (len(new) or size)] = new
    return bytes(changed)


def with_number_changed(content, draw):
    found = draw.choice(list(re.finditer(rb"-?\d[\d.eE+-]*", content)))
    return content[: found.start()] + json.dumps(draw.choice(ODD_NUMBERS)).encode() + content[found.end() :]


def with_value_changed(content, draw):
    document = parent = json.loads(content)
    while True:
        key = draw.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not isinstance(parent[key], dict | list) or not parent[key] or draw.random() < 0.1:
            break
        parent = parent[key]
    parent[key] = draw.choice(ODD_VALUES)
    if draw.random() < 0.2:
        del parent[key]
    return json.dumps(document).encode()


def cut_short(content, draw):
    return content[: draw.randrange(8, len(content) - 1)]


def is_accepted(content):
    """Fails unless the file is refused or gives a graph that runs, quickly and in little memory."""
    started = time.process_time()
    tracemalloc.start()
    try:
        imported = convert(content)
    except EffectdError as error:
        assert error.code == Code.INVALID_MODEL and error.detail.encode()
        return False
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20e6 and time.process_time() - started < 3
    if imported.onnx != content:  # Without its signature, a file is left to the ONNX parser.
        session = session_of(imported.onnx)
        cells = {
            "string": np.array("free", object),
            "float": np.float32(1),
            "double": np.float64(1),
            "int64": np.int64(1),
        }
        feed = {own.name: np.full((2, own.shape[1]), cells[own.type[7:-1]]) for own in session.get_inputs()}
        assert session.run(None, feed)[0].shape == (2, session.get_outputs()[0].shape[1])
    return True


@pytest.mark.parametrize("name", FILES)
def test_damaged_files(name):
    content, draw = FILES[name](), random.Random(0)
    changes = [with_bytes_changed]
    changes += [with_number_changed] if name.endswith("json") or "lightgbm" in name else []
    changes += [with_value_changed] * 2 if name.endswith("json") else []
    assert is_accepted(content)
    assert {is_accepted(draw.choice(changes)(content, draw)) for _ in range(ROUNDS)} == {True, False}
    for cut in (cut_short(content, draw) for _ in range(ROUNDS // 10)):
        # LightGBM's command line writes no labels, so a file that lacks just that line is whole.
        assert not is_accepted(cut) or cut.rstrip().endswith(b"end of parameters")


@pytest.mark.parametrize(
    "content",
    [
        b"{i\x01a[$Z#L\x7f\xff\xff\xff\xff\xff\xff\xff}",
        b"{i\x01a[$d#L\x00\x00\x00\x10\x00\x00\x00\x00}",
        b"{i\x01a[#L\x7f\xff\xff\xff\xff\xff\xff\xff}",
        b"{i\x01a" + b"[" * 100_000,
        b'{"learner": {"a": ' + b"[" * 100_000,
        b"CBM1\xff\xff\xff\xff",
    ],
    ids=["nulls", "floats", "values", "deep ubjson", "deep json", "cbm"],
)
def test_a_claim_of_vast_size_is_refused(content):
    assert not is_accepted(content)
