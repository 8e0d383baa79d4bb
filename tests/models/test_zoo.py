"""Real exports, each against a brute-force loop over the unchanged file."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.support import oracle


def load(service, folder, table=None):
    case = json.loads((folder / "case.json").read_text())
    files = [("external_data", (name, (folder / name).read_bytes())) for name in [case.get("external_data")] if name]
    pair = service.pair(
        (folder / "model.onnx").read_bytes(),
        (folder / "data.csv").read_bytes() if table is None else table,
        files=files,
        **case["metadata"],
    )
    return case, pair


def test_curves_equal_brute_force(service, zoo_case):
    described = assert_curves_equal_brute_force(service, zoo_case)
    assert described["engine"] != "onnxruntime", described["engine_reason"]


def test_curves_of_other_kinds_of_model_equal_brute_force(service, slow_case):
    described = assert_curves_equal_brute_force(service, slow_case, every_feature=True)
    assert (described["engine"] == "onnxruntime") == ("transformer" in slow_case.name), described["engine_reason"]


def assert_curves_equal_brute_force(service, folder, every_feature=False):
    case, pair = load(service, folder)
    table = pd.read_csv(folder / "data.csv", sep=case["delimiter"])
    score = oracle.Scorer(
        str(folder / "model.onnx"),
        case["inputs"],
        case["output"],
        case["metadata"].get("categories"),
        case.get("fixed_batch"),
    )
    described = service.http.get(f"/v1/models/{pair['model']}").json()
    assert described["outputs"] == [str(label) for label in case["classes"] or described["outputs"]]
    tolerance = 3e-6 * np.abs(score(table)).max() * (10 if folder.name == "skl_logreg_zipmap" else 1)
    dtype = np.float64 if np.float64 in score.types.values() else np.float32

    named = filter(None, [case["numeric_feature"], case["categorical_feature"]])
    for feature in [own["name"] for own in described["features"]] if every_feature else named:
        effects = service.effects(
            pair, feature=feature, method=["ice", "ale"], output=described["outputs"], grid_size=16
        )
        for effect in effects:

            def predict(rows, output=described["outputs"].index(effect["output"])):  # noqa: B008
                return score(rows)[:, output]

            grid, is_text = effect["grid"], table[feature].dtype.kind not in "if"
            points = grid if is_text else [float(point) for point in grid]
            if effect["method"] == "ice":
                ice = oracle.lines(predict, table, feature, points)
                own = table[feature] if effect["kind"] == "categorical" else table[feature].astype(dtype)
                oracle.assert_matches(effect, oracle.pdp(ice, own, grid), tolerance)
                np.testing.assert_allclose(
                    effect["ice"]["lines"], ice[effect["ice"]["row_ids"]], rtol=0, atol=tolerance
                )
                gaps = int(table[feature].isna().sum())
                missing = (
                    {
                        "value": pytest.approx(predict(table.assign(**{feature: np.nan})).mean(), abs=tolerance),
                        "count": gaps,
                    }
                    if gaps
                    else None
                )
                assert effect["missing"] == missing
            elif effect["kind"] == "categorical":
                oracle.assert_matches(
                    effect, oracle.categorical_ale(predict, table.dropna(subset=feature), feature, points), tolerance
                )
            else:
                oracle.assert_matches(
                    effect, oracle.ale(predict, table.dropna(subset=feature), feature, grid, dtype), tolerance
                )
    return described


def test_checks_catch_the_defective_exports(service, zoo_case):
    delimiter = json.loads((zoo_case / "case.json").read_text())["delimiter"]
    scores = pd.read_csv(zoo_case / "expected.csv")
    case, pair = load(service, zoo_case, pd.read_csv(zoo_case / "data.csv", sep=delimiter).join(scores))
    result = service.result("checks", pair, expected=list(scores))
    assert result["rows_differing"] == case["rows_unlike_source_model"]
    assert result["passed"] == (result["rows_differing"] == 0)


def test_a_forest_that_lost_its_gap_directions_skips_those_rows(service, shared):
    folder = shared / "zoo/skl_rf_nan"
    names = json.loads((folder / "case.json").read_text())["metadata"]["feature_names"]
    pair = service.pair((folder / "model.onnx").read_bytes(), (folder / "data.csv").read_bytes(), feature_names=names)
    effect = service.effect(pair, feature="Fare")
    assert effect["rows_skipped"] == pd.read_csv(folder / "data.csv").Age.isna().sum() > 0
    assert "'Age'" in effect["warnings"][0]["detail"]
