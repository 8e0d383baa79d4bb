"""LightGBM's files against LightGBM's own predictions."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.importers import native
from tests.models.importers.native import NUMBERS, assert_close, assert_refused, assert_served, convert, run_onnx

TABLE, TARGET = native.customers()
POSITIVE, SHARE, CLASSES = np.exp(TARGET / 3), 1 / (1 + np.exp(2 - TARGET)), native.thirds(TARGET)
OBJECTIVES = [
    *(
        (name, TARGET - 2, {"reg_sqrt": sqrt})
        for name in ("l2", "l1", "huber", "fair", "quantile", "mape")
        for sqrt in (False, True)
    ),
    *((name, POSITIVE, {"reg_sqrt": True}) for name in ("poisson", "gamma", "tweedie")),
    *((name, SHARE, {}) for name in ("cross_entropy", "cross_entropy_lambda")),
    *((name, CLASSES, {}) for name in ("lambdarank", "rank_xendcg")),
    *((name, CLASSES, {"num_class": 3, "sigmoid": 0.7}) for name in ("multiclass", "multiclassova")),
    ("multiclass", CLASSES, {"num_class": 3, "linear_tree": True}),
    ("multiclass", CLASSES, {"num_class": 3, "boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}),
    ("binary", CLASSES > 0, {"sigmoid": 2.5}),
    ("binary", CLASSES > 0, {"sigmoid": 2.5, "linear_tree": True}),
    (lambda scores, data: (scores - data.get_label(), np.ones(len(scores))), TARGET, {}),
]


def train(table=TABLE, target=TARGET, categorical="auto", start=None, **parameters):
    quick = {"num_threads": 1, "verbose": -1, "num_leaves": 10, "min_data_in_leaf": 5, "learning_rate": 0.4}
    quick |= {"min_data_per_group": 5, "cat_smooth": 1}
    data = lightgbm.Dataset(table, target, group=[len(table)], categorical_feature=categorical)
    return lightgbm.train(quick | parameters, data, 6, init_model=start)


def saved(booster):
    return booster.model_to_string().encode()


def awkward_rows(booster, table=TABLE):
    thresholds = {}
    nodes = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    for node in nodes:
        if "threshold" in node:
            nodes += [node["left_child"], node["right_child"]]
            if node["decision_type"] == "<=":
                thresholds.setdefault(table.columns[node["split_feature"]], []).append(node["threshold"])
    return native.with_unseen_levels(native.awkward_rows(table, thresholds))


def assert_same(booster, table=TABLE, **metadata):
    rows, frame = awkward_rows(booster, table)
    found = run_onnx(convert(saved(booster), **metadata), rows)
    expected = native.as_matrix(booster.predict(frame, num_threads=1))
    assert_close(found[:, -expected.shape[1] :], expected)


@pytest.mark.parametrize(("objective", "target", "parameters"), OBJECTIVES)
def test_every_objective(objective, target, parameters):
    assert_same(train(TABLE, target, objective=objective, **parameters))


@settings(max_examples=30)
@given(
    st.fixed_dictionaries(
        {
            "seed": st.integers(0, 1000),
            "boosting": st.sampled_from(["gbdt", "dart", "rf"]),
            "bagging_freq": st.just(1),
            "bagging_fraction": st.just(0.8),
            "num_leaves": st.integers(2, 40),
            "use_missing": st.sampled_from([True, True, False]),
            "max_cat_to_onehot": st.sampled_from([1, 100]),
        }
    ),
    st.sampled_from([{}, {"zero_as_missing": True}, {"linear_tree": True}]),
)
def test_any_way_to_grow_trees(parameters, special):
    assert_same(train(**parameters, **special))


@pytest.mark.parametrize("parameters", [{}, {"zero_as_missing": True}, {"linear_tree": True}, {"reg_sqrt": True}])
def test_the_tree_engine_serves_it(service, parameters):
    booster = train(**parameters)
    rows, frame = awkward_rows(booster)
    assert_served(service, saved(booster), rows, booster.predict(frame, num_threads=1))


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(
    ("target", "parameters", "link"),
    [
        (CLASSES > 0, {"objective": "binary", "sigmoid": 2}, "binary"),
        (CLASSES, {"objective": "multiclass", "num_class": 3}, "softmax"),
        (CLASSES, {"objective": "multiclassova", "num_class": 3}, "sigmoid"),
        (POSITIVE, {"objective": "gamma"}, "exp"),
    ],
)
def test_registration_finds_the_link(target, parameters, link, linear):
    recipe = native.validated(convert(saved(train(TABLE, target, linear_tree=linear, **parameters))))
    assert (recipe.engine, recipe.graph_link) == ("trees", link)


def test_training_may_continue_with_other_options():
    assert_same(train(start=train(zero_as_missing=True)))
    assert_same(train(start=train(), linear_tree=True))


def test_a_model_without_splits_is_constant():
    assert_same(train(min_data_in_leaf=1000))


def test_linear_leaves_keep_their_precision_far_from_zero():
    table = TABLE.assign(age=TABLE.age + 1e6)
    booster = train(table, linear_tree=True)
    assert_close(run_onnx(convert(saved(booster)), table), booster.predict(table))


def test_integers_declared_categorical_are_their_own_codes(service):
    table = TABLE.assign(store=TABLE.store.astype(float).replace(3, 0))[["age", "store", "plan"]]
    booster = train(table, categorical=["store", "plan"])
    rows = table.assign(store=table.store + np.resize([0, 0, 0.5, -0.5, 1, -50, np.nan], len(table)))
    described = assert_served(service, saved(booster), rows, booster.predict(rows))
    assert [feature["categorical"] for feature in described["features"]] == [False, True, True]
    assert_refused(saved(booster), "uses the code 1000", categories={"store": native.STORES})


COLUMNS = {
    "flag": (TABLE.balance > 0).astype(int),
    "age": TABLE.age,
    "constant": pd.Categorical(["only"] * len(TABLE)),
    "zeros": 0,
    "plan": TABLE.plan,
    "ordered": TABLE.city.cat.as_ordered(),
    "store": TABLE.store,
}


@settings(max_examples=20)
@given(st.permutations(list(COLUMNS)), st.booleans())
def test_labels_reach_their_own_columns_in_any_order(names, declares_flag):
    table = pd.DataFrame(COLUMNS)[names]
    booster = train(table, categorical=["flag", "plan", "store", "constant"] if declares_flag else "auto")
    # A declared integer column beside an ordered category may be taken for it.
    assert_same(booster, table, categories={"ordered": native.CITIES} if declares_flag else {})


def test_labels_that_fit_two_columns_are_asked_for():
    table = pd.DataFrame({"band": CLASSES, "age": TABLE.age, "plan": TABLE.plan})
    booster = train(table, categorical=["band", "plan"])
    assert_refused(saved(booster), "'band', 'plan'", "'free'", "`categories`")
    assert_same(booster, table, categories={"plan": native.PLANS})
    assert_same(booster, table, categorical=["band"])


def test_an_arrays_columns_need_names():
    booster = train(TABLE[NUMBERS].to_numpy())
    assert_refused(saved(booster), "does not name its 3 features")
    assert_same(booster, TABLE[NUMBERS], feature_names=NUMBERS)


def test_a_file_saved_on_windows_is_the_same_model():
    content = saved(train())
    assert convert(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")) == convert(content)


def test_a_file_that_lost_its_labels_is_refused():
    content = saved(train())
    for end in (b"end of trees", b"feature_importances", b"parameters:", b"end of parameters", b'"premium"'):
        assert_refused(content[: content.index(end)], "cut short")


@pytest.mark.parametrize("objective", ["newfangled", "regression newfangled:1"])
def test_what_is_not_handled_is_refused_by_name(objective):
    assert_refused(saved(train()).replace(b"objective=regression", f"objective={objective}".encode()), "'newfangled'")
