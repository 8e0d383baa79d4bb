"""What the user says completes a file, and may not contradict it."""

import catboost
import numpy as np
import pandas as pd
import pytest

from tests.models.importers import native, test_catboost, test_lightgbm
from tests.models.importers.native import PLANS, assert_refused, convert

FRAME, TARGET = native.customers()
TABLE = FRAME[["age", "plan", "income"]].rename(columns={"age": "age in years"})
REGRESSOR = test_lightgbm.train(TABLE)
CONTENT = test_lightgbm.saved(REGRESSOR)
POISSON = test_lightgbm.saved(test_lightgbm.train(TABLE, np.exp(TARGET), objective="poisson"))


def assert_predicts(service, content, table, expected, **metadata):
    pair = {"model": service.register("model", content, **metadata)}
    pair["dataset"] = service.register("dataset", native.as_csv(table.assign(expected=expected)))
    (check,) = service.result("checks", pair, expected=["expected"], tolerance=1e-5)["checks"]
    assert (check["passed"], check["rows_used"]) == (True, len(table))


@pytest.mark.parametrize(
    ("metadata", "phrase"),
    [
        ({"feature_names": ["income", "plan", "age in years"]}, "in that order"),
        ({"feature_names": ["years", "plan", "Age in years"]}, "in that order"),
        ({"feature_names": ["age", "plan"]}, "takes 3 features"),
        ({"categories": {"plan": sorted(PLANS)}}, "'free', 'basic', 'premium'"),
        ({"categories": {"plan": PLANS[:2]}}, "'free', 'basic', 'premium'"),
        ({"categories": {"plam": PLANS}}, "Did you mean 'plan'?"),
        ({"link": "sigmoid"}, "has the link 'exp'"),
        ({"inputs": {"x": ["a"]}}, "`inputs` is for ONNX"),
        ({"output_tensor": "y"}, "`output_tensor` is for ONNX"),
    ],
)
def test_a_contradiction_is_refused(metadata, phrase):
    assert_refused(POISSON, phrase, **metadata)


def test_repeating_the_file_changes_nothing():
    assert convert(POISSON, categories={"plan": PLANS}, categorical=["plan"], link="exp") == convert(POISSON)


def test_classes_keep_their_order():
    model = test_catboost.train(FRAME[native.NUMBERS], test_catboost.CLASSES, catboost.CatBoostClassifier)
    assert_refused(test_catboost.saved(model), "'high', 'low', 'mid'", classes=["low", "mid", "high"])


def test_features_and_levels_can_be_renamed(service):
    table = TABLE.assign(plan=TABLE.plan.cat.rename_categories(list("abc"))).set_axis(["age", "tier", "income"], axis=1)
    metadata = {"feature_names": list(table), "categories": {"tier": list("abc")}}
    assert_predicts(service, CONTENT, table, REGRESSOR.predict(TABLE), **metadata)


def test_a_link_is_added_to_a_model_that_has_none(service):
    assert_predicts(service, CONTENT, TABLE, np.exp(REGRESSOR.predict(TABLE)), link="exp")


def test_columns_that_the_user_encoded_take_labels(service):
    encoded = pd.get_dummies(TABLE, dtype=float).assign(store=FRAME.store.cat.codes)
    booster = test_lightgbm.train(encoded)
    metadata = {
        "one_hot": {"plan": {"columns": [f"plan_{plan}" for plan in PLANS]}},
        "categories": {"store": native.STORES},
    }
    table = TABLE.assign(store=FRAME.store)
    assert_predicts(service, test_lightgbm.saved(booster), table, booster.predict(encoded), **metadata)
