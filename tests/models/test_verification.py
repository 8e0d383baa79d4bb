"""Samples that verify a model, and tables that contradict one that is not verified."""

import json

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from xgboost import XGBRegressor

from effectd import Client
from tests.support import oracle
from tests.support.exports import export, without_directions
from tests.support.graphs import formula, random_trees, tree_model
from tests.support.oracle import assert_problem
from tests.support.processes import as_csv

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"age": RANDOM.uniform(18, 80, 400), "income": RANDOM.lognormal(10, 0.4, 400), "x": RANDOM.random(400)}
)
TARGET = TABLE.age / 20 + np.log(TABLE.income) + TABLE.x
SUM = TABLE.age / 50 + TABLE.x


def upload(service, content, sample, expected="score", name=None, **metadata):
    data = {"metadata": json.dumps(metadata), "expected": expected} | ({"name": name} if name else {})
    return service.http.post("/v1/models", files={"file": content, "sample": as_csv(sample)}, data=data)


def stored(service):
    return set(service.storage.rglob("*.json")) | set(service.storage.glob("blobs/*"))


def test_a_sample_verifies_a_model_that_is_there_already_and_is_not_kept(service):
    content = formula("age / 50 + x + 0")
    first, before = service.upload("model", content).json(), stored(service)
    assert (first["format"], first["verified"]) == ("onnx", False)
    assert_problem(upload(service, content, TABLE.assign(score=TARGET), name="never"), 422, "export_differs")
    assert not service.http.get(f"/v1/models/{first['id']}").json()["verified"]
    again = upload(service, content, TABLE.assign(score=SUM))
    assert (again.status_code, again.json()) == (200, first | {"verified": True})
    assert service.upload("model", content).json()["verified"] and stored(service) == before


@pytest.mark.parametrize(("noise", "status"), [(0.009, 201), (0.011, 422)])
def test_the_limit_is_a_hundredth_of_the_scores_deviation(service, noise, status):
    scores = SUM + noise * SUM.std(ddof=0) * np.resize([1, -1], 400)
    before = stored(service)
    assert upload(service, formula(f"age / 50 + x + 0 * {noise}"), TABLE.assign(score=scores)).status_code == status
    assert len(stored(service) - before) == (2 if status == 201 else 0)


@pytest.mark.parametrize(
    ("model", "scores", "phrase"),
    [
        ("age / 50 + x", np.exp(SUM), "Set `link` to 'exp'"),
        ("age / 50 + x", 1 / (1 + np.exp(-SUM)), "Set `link` to 'sigmoid'"),
        ("sigmoid(age / 50 + x)", SUM, "raw margins"),
        ("sigmoid(age / 50 + x)", 1 / (1 + np.exp(SUM)), "another class's"),
        ("age / 50 + x", SUM + 0.5, "by a constant"),
        ("x / 50 + age", SUM, "This one fits: 'x', 'age'"),
        ("age / 50 + x", SUM.mask(TABLE.index < 40, 0), "Most rows agree"),
        ("age / 50 + sqrt(x - 0.1)", SUM, "not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_differing_export_is_refused_with_its_likely_cause(service, model, scores, phrase):
    assert_problem(upload(service, formula(model), TABLE.assign(score=scores)), 422, "export_differs", phrase)


def test_a_forest_that_lost_the_direction_of_missing_values_is_refused(service):
    table = TABLE.assign(x=TABLE.x.mask(TABLE.x < 0.2))
    model = RandomForestRegressor(5, random_state=0).fit(table.to_numpy(), TARGET)
    sample = table.assign(score=model.predict(table.to_numpy()))
    content = without_directions(export(model, table))
    refusal = upload(service, content, sample, feature_names=list(table), accepts_missing=["x"])
    assert_problem(refusal, 422, "export_differs", "Only rows that lack 'x'")


def test_a_classifier_takes_the_second_class_or_all(service):
    model = LogisticRegression().fit(TABLE[["x"]].to_numpy(), TABLE.x + RANDOM.random(400) > 1)
    sample = TABLE.join(pd.DataFrame(model.predict_proba(TABLE[["x"]].to_numpy()), columns=["no", "yes"]))
    with Client(service.url) as client:
        for expected in "yes", ["no", "yes"]:
            assert client.register_model(
                export(model, TABLE[["x"]]), sample=sample, expected=expected, feature_names=["x"]
            ).verified


def test_a_sample_that_shows_nothing_is_refused(service):
    content = formula("age + 17")
    assert_problem(upload(service, content, TABLE.assign(score=1)), 422, "invalid_parameter", "same score")
    assert_problem(upload(service, content, TABLE, "scor"), 422, "invalid_parameter", "No column 'scor'")
    assert_problem(upload(service, content, TABLE, ["x", "age"]), 422, "invalid_parameter", "2 column(s)")
    assert_problem(upload(service, content, TABLE, []), 422, "invalid_parameter", "go together")


@pytest.mark.parametrize("form", ["onnx", "xgboost"])
def test_a_wrong_order_typed_by_hand_is_refused_until_a_sample_passes(service, form):
    model = (GradientBoostingRegressor() if form == "onnx" else XGBRegressor(n_estimators=20)).fit(
        TABLE.to_numpy(), TARGET
    )
    content = export(model, TABLE) if form == "onnx" else bytes(model.get_booster().save_raw("json"))
    names = ["income", "age", "x"]
    pair = service.pair(content, TABLE, feature_names=names)
    assert_problem(service.ask("summary", pair), 422, "column_mismatch", "'age', 'income', 'x'", "`sample`")
    assert service.ask("summary", service.pair(content, TABLE, feature_names=list(TABLE))).is_success
    mixed = TABLE.assign(age=TABLE.income, income=TABLE.age, score=model.predict(TABLE.to_numpy()))
    assert upload(service, content, mixed, feature_names=names).status_code == 200
    assert service.ask("summary", pair).is_success


def test_an_export_with_an_output_that_has_no_leaves_is_refused(service):
    nodes, leaves = random_trees(RANDOM, trees=3, depth=2, width=1, modes=["LEQ"], values=[0.5], targets=3)
    leaves["ids"] = [2 * (target > 0) for target in leaves["ids"]]
    assert_problem(service.upload("model", tree_model(nodes, leaves, 1)), 422, "invalid_model", "Output 1", "no leaves")


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_catboost_takes_its_labels_from_the_table(service, tmp_path, form):
    table = TABLE.assign(
        town=RANDOM.choice(["Zürich", "Rome", "nan", "Oslo"], 400), shop=RANDOM.choice([3, 70, 205], 400)
    )
    model = CatBoostRegressor(
        30, cat_features=["town", "shop"], one_hot_max_size=3, verbose=0, allow_writing_files=False
    )
    model.fit(table, TARGET + (table.town == "Rome") + 2 * (table.town == "nan") + table.shop / 100)
    model.save_model(tmp_path / "model", form)
    table.loc[:9, "town"] = "unseen"
    pair = service.pair((tmp_path / "model").read_bytes(), table)
    described = service.http.get(f"/v1/models/{pair['model']}").json()
    assert (described["format"], described["verified"]) == ("catboost", True)
    town, shop = service.effects(pair, feature=["town", "shop"])
    assert (town["grid"], shop["grid"], shop["rows_used"]) == (
        ["Oslo", "Rome", "unseen", "Zürich"],
        ["3", "70", "205"],
        400,
    )
    for effect, grid in (town, [*town["grid"], "nan"]), (shop, [3, 70, 205]):
        found = effect["values"] + ([effect["missing"]["value"]] if effect["missing"] else [])
        assert found == pytest.approx(
            oracle.lines(model.predict, table, effect["feature"], grid).mean(axis=0), abs=1e-4
        )
    assert service.http.delete(f"/v1/models/{pair['model']}").status_code == 204
