"""XGBoost's files against XGBoost's own predictions."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from effectd.models.onnx.graph import attribute
from tests.models.importers import native
from tests.models.importers.native import NUMBERS, assert_close, assert_refused, assert_served, convert, run_onnx

TABLE, TARGET = native.customers()
TARGETS = {
    "real": TARGET,
    "positive": np.exp(TARGET / 3),
    "share": 1 / (1 + np.exp(2 - TARGET)),
    "binary": np.median(TARGET) < TARGET,
    "classes": native.thirds(TARGET),
    "two_real": np.c_[TARGET, TABLE.balance],
    "two_binary": np.c_[TARGET > 2, TABLE.balance > 0],
}
OBJECTIVES = [
    *((name, "real", {}) for name in ("reg:squarederror", "reg:pseudohubererror", "reg:absoluteerror")),
    *((name, "positive", {}) for name in ("reg:squaredlogerror", "count:poisson", "reg:gamma", "reg:tweedie")),
    *(
        (name, "binary", {})
        for name in ("binary:logistic", "binary:logitraw", "rank:pairwise", "rank:ndcg", "rank:map")
    ),
    ("reg:expectileerror", "real", {"expectile_alpha": 0.3}),
    ("reg:normal", "real", {}),
    ("survival:cox", "positive", {}),
    ("survival:aft", "positive", {}),
    ("reg:logistic", "share", {}),
    ("reg:quantileerror", "real", {"quantile_alpha": [0.1, 0.9]}),
    ("reg:quantileerror", "real", {"quantile_alpha": [0.49, 0.5, 0.51]}),
    ("multi:softprob", "classes", {"num_class": 3}),
    ("multi:softprob", "classes", {"num_class": 3, "multi_strategy": "multi_output_tree"}),
    ("reg:squarederror", "two_real", {}),
    ("reg:squarederror", "two_real", {"multi_strategy": "multi_output_tree"}),
    ("binary:logistic", "two_binary", {}),
]


def train(table=TABLE, target="real", rounds=6, **parameters):
    labels = TARGETS[target]
    bounds = {"label_lower_bound": labels, "label_upper_bound": labels} if target == "positive" else {}
    matrix = xgboost.DMatrix(table, labels, enable_categorical=True, **bounds)
    return xgboost.train({"nthread": 1, "max_depth": 4, "verbosity": 0} | parameters, matrix, rounds)


def saved(model, form="json"):
    return bytes((model if isinstance(model, xgboost.Booster) else model.get_booster()).save_raw(form))


def predict(booster, frame):
    return booster.predict(xgboost.DMatrix(frame, enable_categorical=True))


def awkward_rows(booster, table=TABLE):
    model = json.loads(saved(booster))["learner"]["gradient_booster"]
    thresholds = {}
    for tree in model.get("gbtree", model)["model"]["trees"]:
        for column, value in zip(tree["split_indices"], tree["split_conditions"], strict=True):
            thresholds.setdefault(table.columns[column % table.shape[1]], []).append(float(np.float32(value)))
    return native.with_unseen_levels(native.awkward_rows(table, thresholds))


def assert_same(booster, table=TABLE, form="json"):
    rows, frame = awkward_rows(booster, table)
    found, expected = run_onnx(convert(saved(booster, form)), rows), native.as_matrix(predict(booster, frame))
    assert expected.std() > 0
    assert_close(found[:, -expected.shape[1] :], expected)


@pytest.mark.parametrize(("objective", "target", "parameters"), OBJECTIVES)
def test_every_objective(objective, target, parameters):
    table = TABLE[NUMBERS] if "multi_strategy" in parameters else TABLE
    assert_same(train(table, target, objective=objective, **parameters), table, "ubj")


@settings(max_examples=25)
@given(
    st.sampled_from(["json", "ubj"]),
    st.fixed_dictionaries(
        {
            "seed": st.integers(0, 1000),
            "booster": st.sampled_from(["gbtree", "dart"]),
            "rate_drop": st.just(0.4),
            "tree_method": st.sampled_from(["hist", "approx", "exact"]),
            "max_depth": st.integers(1, 8),
            "gamma": st.sampled_from([0, 8]),
            "max_cat_to_onehot": st.sampled_from([1, 8, 100]),
            "num_parallel_tree": st.integers(1, 2),
            "subsample": st.just(0.8),
        }
    ),
)
def test_any_way_to_grow_trees(form, parameters):
    table = TABLE[NUMBERS] if parameters["tree_method"] == "exact" else TABLE
    assert_same(train(table, **parameters), table, form)


def test_quantiles_that_would_cross_are_sorted_only_if_the_files_version_does_so(service):
    booster = train(objective="reg:quantileerror", quantile_alpha=[0.49, 0.5, 0.51])
    rows, frame = awkward_rows(booster)
    unsorted = booster.predict(xgboost.DMatrix(frame, enable_categorical=True), output_margin=True)
    assert (np.diff(unsorted) < -0.01).any()
    assert_served(service, saved(booster), rows, predict(booster, frame))
    earlier = json.loads(saved(booster)) | {"version": [3, 3, 0]}
    assert_close(run_onnx(convert(json.dumps(earlier).encode()), rows), unsorted)


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softmax"])
def test_the_tree_engine_serves_a_classifier_that_stopped_early(service, objective):
    target = TARGETS["binary" if "binary" in objective else "classes"]
    model = xgboost.XGBClassifier(
        objective=objective, learning_rate=0.9, early_stopping_rounds=3, enable_categorical=True, n_jobs=1
    ).fit(TABLE[:300], target[:300], eval_set=[(TABLE[300:], target[300:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    rows, frame = awkward_rows(model)
    described = assert_served(service, saved(model), rows, model.predict_proba(frame))
    assert described["classifier"]
    assert [feature["name"] for feature in described["features"]] == list(TABLE)
    assert {feature["name"]: feature["levels"] for feature in described["features"]}["plan"] == native.PLANS


@pytest.mark.parametrize(
    ("objective", "target", "scale"), [("binary:logistic", "binary", "logit"), ("reg:gamma", "positive", "log")]
)
def test_a_scale_is_the_margin_even_where_float32_cannot_hold_the_response(service, objective, target, scale):
    booster = train(
        TABLE,
        target,
        objective=objective,
        base_score=1e-12 if scale == "log" else 1e-6,
        rounds=3,
        max_delta_step=1,
        min_child_weight=0,
    )
    pair = {
        "model": service.register("model", saved(booster)),
        "dataset": service.register("dataset", native.as_csv(TABLE)),
    }
    margins = booster.predict(xgboost.DMatrix(TABLE.assign(age=40.0), enable_categorical=True), output_margin=True)
    effect = service.effect(pair, feature="age", grid=[40], scale=scale, method="pdp")
    assert effect["values"] == pytest.approx([margins.mean()], abs=1e-4)
    assert not any("clip" in warning["code"] for warning in effect["warnings"])


@pytest.mark.parametrize("base", [1e-9, 0.99999, 1])
def test_a_base_probability_near_its_limits(base):
    booster = train(TABLE, "binary", objective="binary:logistic", base_score=base, learning_rate=0)
    (trees,) = (
        node for node in onnx.load_from_string(convert(saved(booster)).onnx).graph.node if "Tree" in node.op_type
    )
    margins = booster.predict(xgboost.DMatrix(TABLE, enable_categorical=True), output_margin=True)
    assert attribute(trees, "base_values") == pytest.approx(margins[:1], abs=1e-5)


def test_codes_in_an_array_are_rounded_as_xgboost_rounds_them(service):
    codes = pd.DataFrame({"age": TABLE.age, "city": TABLE.city.cat.codes.replace(-1, np.nan)})
    matrix = xgboost.DMatrix(codes.to_numpy(), TARGET, feature_types=["q", "c"], enable_categorical=True)
    booster = xgboost.train({"nthread": 1}, matrix, 5)
    rows = codes.assign(city=codes.city + np.resize([0, 0, 0.5, -0.5, 100, -50, 1e9], len(codes)))
    assert_served(service, saved(booster), rows, booster.inplace_predict(rows.to_numpy()), feature_names=list(codes))
    assert_refused(saved(booster), "does not name its 2 features", "`feature_names`")
    assert_refused(saved(booster), "uses the code", feature_names=list(codes), categories={"city": ["a", "b"]})


def test_labels_that_are_not_ascii_are_read_or_if_garbled_asked_for_and_checked():
    labels = ["Zürich", "Genève", "Bern"]
    table = TABLE.assign(plan=TABLE.plan.cat.rename_categories(labels)).rename(columns={"age": "âge"})
    booster = train(table)
    for form in ("json", "ubj"):
        assert_close(run_onnx(convert(saved(booster, form)), table), predict(booster, table))

    # As XGBoost 3.3 saves them: counted in characters, as signed bytes.
    document, text = json.loads(saved(booster)) | {"version": [3, 3, 0]}, "".join(labels)
    document["learner"]["gradient_booster"]["model"]["cats"]["enc"][list(table).index("plan")] = {
        "offsets": [0, 6, 12, 16],
        "values": np.frombuffer(text.encode()[: len(text)], np.int8).tolist(),
    }
    content = json.dumps(document).encode()
    assert_refused(content, "garbles", "'plan'", "`categories`")
    assert_refused(content, "does not fit", categories={"plan": sorted(labels)})
    assert_close(run_onnx(convert(content, categories={"plan": labels}), table), predict(booster, table))


def test_a_frames_labels_are_asked_for_where_the_version_saved_none():
    booster = train(TABLE[["age", "store"]])
    document = json.loads(saved(booster)) | {"version": [2, 1, 4]}
    del document["learner"]["gradient_booster"]["model"]["cats"]
    content = json.dumps(document).encode()
    assert_refused(content, "'store'", "`categories`")
    found = run_onnx(convert(content, categories={"store": native.STORES}), TABLE)
    assert_close(found, predict(booster, TABLE[["age", "store"]]))
    assert_close(run_onnx(convert(content, categorical=["store"]), TABLE.assign(store=TABLE.store.cat.codes)), found)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integer_labels_of_any_type(dtype):
    labels = np.array([np.iinfo(dtype).min, 5, min(np.iinfo(dtype).max, 2**53)], dtype)
    table = TABLE[["age", "plan"]].assign(plan=TABLE.plan.cat.rename_categories(labels))
    booster = train(table)
    for form in ("json", "ubj"):
        assert_close(run_onnx(convert(saved(booster, form)), table), predict(booster, table))


def test_a_wrappers_saved_missing_value_is_missing(service):
    rows = TABLE[NUMBERS]
    model = xgboost.XGBRegressor(n_estimators=5, missing=0.0, n_jobs=1).fit(rows, TARGET)
    model.get_booster().set_attr(scikit_learn=json.dumps({"missing": 0.0}))
    assert_served(service, saved(model), rows, model.predict(rows))


@pytest.mark.parametrize(("option", "value"), [("objective", "binary:hinge"), ("booster", "gblinear")])
def test_what_is_not_handled_is_refused_by_name(option, value):
    assert_refused(saved(train(TABLE[NUMBERS], "binary", **{option: value})), option, value)


def test_several_expectiles_are_refused():
    assert_refused(saved(train(objective="reg:expectileerror", expectile_alpha=[0.1, 0.9])), "expectile_alpha")


def test_a_normal_distribution_has_named_outputs(service):
    model = service.register("model", saved(train(objective="reg:normal")))
    assert service.http.get(f"/v1/models/{model}").json()["outputs"] == ["mean", "log_variance"]
