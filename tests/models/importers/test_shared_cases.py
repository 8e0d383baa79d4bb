"""Files as their libraries saved them, against those libraries' answers, through a real service."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.support.processes import as_csv


def pytest_generate_tests(metafunc):
    shared = metafunc.config.getoption("--shared")
    metafunc.parametrize("name", sorted(path.name for path in (shared / "native").iterdir()) if shared else [None])


def test_predictions_and_curves_are_the_librarys(service, shared, name):
    folder = shared / "native" / name
    case = json.loads((folder / "expected.json").read_text())
    model = service.register("model", (folder / case["file"]).read_bytes(), **case["metadata"])
    described = service.http.get(f"/v1/models/{model}").json()
    outputs = described["outputs"]
    assert len(outputs) == case["outputs"]
    assert described["engine"] == "trees", described["engine_reason"]

    table = pd.read_csv(folder / "data.csv", dtype=str, keep_default_na=False)
    scores = pd.DataFrame(case["predictions"]).add_prefix("expected_")
    pair = {"model": model, "dataset": service.register("dataset", as_csv(table.join(scores)))}
    checked = service.result("checks", pair, expected=list(scores), output=outputs)
    assert {check["rows_used"] for check in checked["checks"]} == {len(table)}
    # XGBoost sums in float32, so a prediction in the hundreds has no fourth decimal.
    assert checked["max_difference"] < max(1e-4, 1e-6 * scores.abs().max(axis=None))

    for curve in case["curves"]:
        effects = service.effects(pair, feature=curve["feature"], grid=curve["grid"], output=outputs, method="pdp")
        assert [effect["grid"] for effect in effects] == [pytest.approx(as_sent(curve, effects[0]))] * len(outputs)
        np.testing.assert_allclose([effect["values"] for effect in effects], curve["values"], rtol=0, atol=1e-4)


def as_sent(curve, effect):
    return [str(level) for level in curve["grid"]] if effect["kind"] == "categorical" else curve["grid"]
