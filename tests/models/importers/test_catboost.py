"""CatBoost's files against CatBoost's own predictions."""

import json
import tempfile
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from effectd.engines.trees.symmetric import as_symmetric
from effectd.models.importers import hash_label
from effectd.models.onnx.engines.tree_reader import read_forest
from effectd.models.onnx.parsing import parse_model
from tests.models.importers import native
from tests.models.importers.native import NUMBERS, assert_close, assert_refused, assert_served, convert, run_onnx

FRAME, TARGET = native.customers()
LEVELS = ["city", "plan", "store"]
TABLE = FRAME.assign(
    city=FRAME.city.astype(object).fillna("nan"), plan=FRAME.plan.astype(object), store=FRAME.store.astype(object)
)
CATEGORIES = {"city": [*native.CITIES, "nan"], "plan": native.PLANS, "store": native.STORES}
CLASSES = np.array(["low", "mid", "high"])[native.thirds(TARGET)]
POSITIVE, PAIR = np.exp(TARGET / 3), np.c_[TARGET, TABLE.balance]
REGRESSORS = [
    *(
        (loss, TARGET)
        for loss in ("RMSE", "MAE", "Quantile", "Expectile:alpha=0.3", "Lq:q=3", "Huber:delta=1", "LogCosh")
    ),
    *((loss, POSITIVE) for loss in ("Poisson", "Tweedie:variance_power=1.5", "MAPE", "LogLinQuantile", "Cox")),
    *((loss, PAIR) for loss in ("MultiRMSE", "MultiRMSEWithMissingValues")),
    ("MultiQuantile:alpha=0.1,0.9", TARGET),
    ("SurvivalAft", np.c_[POSITIVE, POSITIVE + 1]),
]
CLASSIFIERS = [
    *((loss, TARGET > 2) for loss in ("Logloss", "Focal:focal_alpha=0.3;focal_gamma=2", "MultiClass")),
    *((loss, CLASSES) for loss in ("MultiClass", "MultiClassOneVsAll")),
    *((loss, (PAIR > 0.5).astype(int)) for loss in ("MultiLogloss", "MultiCrossEntropy")),
    ("CrossEntropy", 1 / (1 + POSITIVE)),
]


def pool(table, target=None, **options):
    return catboost.Pool(
        table, target, cat_features=[name for name in LEVELS if name in table], thread_count=1, **options
    )


def train(table=TABLE, target=TARGET, kind=catboost.CatBoostRegressor, **parameters):
    quick = {"iterations": 12, "depth": 4, "learning_rate": 0.4, "thread_count": 1, "border_count": 16}
    return kind(**quick | parameters, logging_level="Silent", allow_writing_files=False).fit(pool(table, target))


def saved(model, form="json", table=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        model.save_model(str(path), format=form, pool=None if table is None else pool(table))
        return path.read_bytes()


def predict(model, rows):
    method = model.predict_proba if isinstance(model, catboost.CatBoostClassifier) else model.predict
    return method(pool(rows), thread_count=1)


def awkward_rows(model, table=TABLE):
    rows = native.awkward_rows(table, {table.columns[at]: own for at, own in model.get_borders().items()})
    for offset, name in enumerate(name for name in LEVELS if name in rows):
        rows[name] = np.random.default_rng(offset).permutation(rows[name].mask(rows.index % 11 == offset, 55))
    return rows


def assert_same(model, content, table=TABLE, **metadata):
    rows, imported = awkward_rows(model, table), convert(content, **metadata)
    hashes = {
        name: [hash_label(str(label), known) for label in rows[name]]
        for name, known in imported.hashed_features.items()
    }
    assert_close(run_onnx(imported, rows.assign(**hashes)), predict(model, rows))
    return imported


@pytest.mark.parametrize(
    ("kind", "loss", "target"),
    [(catboost.CatBoostRegressor, *own) for own in REGRESSORS]
    + [(catboost.CatBoostClassifier, *own) for own in CLASSIFIERS],
)
def test_every_loss(kind, loss, target):
    model = train(TABLE, target, kind, loss_function=loss, iterations=5)
    assert_same(model, saved(model, "cbm"))
    if np.ndim(target) == 1:
        assert_same(model, saved(model, table=TABLE))


@pytest.mark.parametrize("loss", ["YetiRank", "PairLogit", "QueryRMSE", "QuerySoftMax", "LambdaMart"])
def test_rankers(loss):
    model = catboost.CatBoostRanker(
        iterations=3, loss_function=loss, thread_count=1, verbose=0, allow_writing_files=False
    )
    model.fit(pool(TABLE, native.thirds(TARGET) / 2, group_id=np.arange(len(TABLE)) // 10))
    assert_same(model, saved(model, table=TABLE))


STATISTICS = [
    ["Borders", "Counter"],
    ["Borders:TargetBorderCount=3:Prior=-1:Prior=2"],
    ["Buckets:TargetBorderCount=2"],
    ["BinarizedTargetMeanValue:TargetBorderCount=4"],
    ["Counter:Prior=30"],
]


@settings(max_examples=40)
@given(
    st.sampled_from(["pool", "categories", "nothing"]),
    st.sampled_from(["json", "cbm"]),
    st.sampled_from(STATISTICS),
    st.fixed_dictionaries(
        {
            "random_seed": st.integers(0, 1000),
            "grow_policy": st.sampled_from(["SymmetricTree", "SymmetricTree", "Depthwise", "Lossguide"]),
            "depth": st.integers(1, 6),
            "nan_mode": st.sampled_from(["Min", "Max"]),
            "one_hot_max_size": st.sampled_from([2, 3, 10, 100]),
            "max_ctr_complexity": st.sampled_from([1, 4, 4]),
            "model_size_reg": st.just(0),
        }
    ),
)
def test_any_way_to_grow_trees_and_encode_levels(labels, form, statistics, parameters):
    model = train(simple_ctr=statistics, combinations_ctr=statistics, **parameters)
    model.set_scale_and_bias(1.5, [-2])
    content = saved(model, form, TABLE if (labels, form) == ("pool", "json") else None)
    imported = assert_same(model, content, categories=CATEGORIES if labels == "categories" else {})
    assert not imported.hashed_features or labels == "nothing" or (labels, form) == ("pool", "cbm")


def test_combinations_of_every_kind_are_served(service):
    model = train(iterations=200, depth=6, one_hot_max_size=7, model_size_reg=0, nan_mode="Max")
    content, rows = saved(model, table=TABLE), awkward_rows(model)
    elements = {
        part["combination_element"] for own in json.loads(content)["features_info"]["ctrs"] for part in own["elements"]
    }
    assert elements == {"cat_feature_value", "cat_feature_exact_value", "float_feature"}
    assert_served(service, content, rows, predict(model, rows))


def test_levels_and_single_statistics_reach_the_symmetric_kernel(service):
    model = train(TABLE, CLASSES, catboost.CatBoostClassifier, one_hot_max_size=3, max_ctr_complexity=1, iterations=30)
    content, rows = saved(model, table=TABLE), awkward_rows(model)
    described = assert_served(service, content, rows, predict(model, rows))
    assert described["outputs"] == list(model.classes_)
    levels = {feature["name"]: feature["levels"] for feature in described["features"]}
    assert (set(levels["city"]), set(levels["plan"])) == (set(native.CITIES), set(native.PLANS))
    (node,) = (node for node in parse_model(convert(content).onnx, {}).graph.node if "Tree" in node.op_type)
    assert as_symmetric(read_forest(node, 1000))


def test_without_labels_the_inputs_take_hashes():
    model = train(max_ctr_complexity=1, iterations=30)
    imported = assert_same(model, saved(model, "cbm"))
    assert imported.hashed_features["city"] == set(map(hash_label, CATEGORIES["city"]))
    described = native.validated(imported).description
    assert described.engine == "trees"
    assert {own.name for own in described.features if own.dtype == "int64" and own.categorical} == set(LEVELS)


def test_labels_that_miss_a_known_level_are_not_used():
    model = train(iterations=30)
    assert_refused(saved(model), "1 level(s) of 'city'", categories={"city": CATEGORIES["city"][1:]})
    assert "city" in assert_same(model, saved(model, table=TABLE[:20])).hashed_features


def test_hashes_are_catboosts_for_labels_of_any_length():
    table = pd.DataFrame({"city": [("Zürich 0123456789" * 10)[:length] for length in range(150)]})
    stored = json.loads(saved(train(table, TARGET[:150], iterations=1), table=table))["features_info"][
        "cat_features_hash"
    ]
    assert {own["value"]: own["hash"] for own in stored} == {label: hash_label(label) % 2**32 for label in table.city}


def test_truth_values_match_however_they_are_spelled(service):
    table = pd.DataFrame({"plan": TARGET > 2, "age": TABLE.age})
    model = train(table)
    pair = {"model": service.register("model", saved(model), categories={"plan": [True, False]})}
    pair["dataset"] = service.register("dataset", native.as_csv(table.assign(expected=predict(model, table))))
    assert service.result("checks", pair, expected=["expected"])["max_difference"] < 1e-5


@pytest.mark.parametrize("columns", [LEVELS, NUMBERS])
def test_features_of_one_kind_only(service, columns):
    model = train(TABLE[columns], max_ctr_complexity=1)
    assert_served(service, saved(model, table=TABLE[columns]), TABLE, predict(model, TABLE[columns]))


def test_a_feature_that_no_tree_uses_needs_no_labels(service):
    model = train(ignored_features=["city", "income", "plan", "store"])
    assert not convert(saved(model)).hashed_features
    assert_served(service, saved(model), TABLE, predict(model, TABLE))


def test_a_sum_of_models_keeps_its_link():
    parts = [train(TABLE[NUMBERS], TARGET > 2, catboost.CatBoostClassifier, random_seed=seed) for seed in (1, 2)]
    model = catboost.to_classifier(catboost.sum_models(parts, [0.3, 0.7]))
    assert_same(model, saved(model, "cbm"), TABLE[NUMBERS])


def test_only_the_classes_that_training_saw_are_outputs():
    model = train(
        TABLE[NUMBERS],
        native.thirds(TARGET) * 2,
        catboost.CatBoostClassifier,
        classes_count=6,
        loss_function="MultiClass",
    )
    imported = convert(saved(model))
    assert imported.metadata.classes == ["0", "2", "4"]
    assert_close(run_onnx(imported, TABLE), predict(model, TABLE[NUMBERS])[:, ::2])


def test_an_arrays_columns_need_names():
    model = catboost.CatBoostRegressor(iterations=3, thread_count=1, verbose=0, allow_writing_files=False)
    content = saved(model.fit(TABLE[NUMBERS].to_numpy(), TARGET))
    assert_refused(content, "does not name its 3 features")
    assert_close(run_onnx(convert(content, feature_names=NUMBERS), TABLE), model.predict(TABLE[NUMBERS].to_numpy()))


def test_what_is_not_handled_is_refused_by_name():
    assert_refused(saved(train(loss_function="RMSEWithUncertainty")), "'RMSEWithUncertainty'")
    model = catboost.CatBoostClassifier(iterations=2, thread_count=1, verbose=0, allow_writing_files=False)
    model.fit(TABLE[["age", "city"]], TARGET > 2, text_features=["city"])
    assert_refused(saved(model, "cbm"), "'text_features'")
    vectors = catboost.Pool(
        pd.DataFrame({"age": TABLE.age, "pair": list(PAIR)}), TARGET > 2, embedding_features=["pair"]
    )
    assert_refused(saved(model.fit(vectors), "cbm"), "'embedding_features'")


@pytest.mark.parametrize(
    "make",
    [
        lambda: train(TABLE, PAIR, loss_function="MultiRMSE"),
        lambda: train(TABLE, PAIR, loss_function="MultiRMSE", grow_policy="Lossguide"),
        lambda: train(simple_ctr=["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=3"]),
        lambda: catboost.sum_models([train(), train(target=PAIR[:, 1])]),
    ],
)
def test_statistics_that_json_loses_are_read_from_cbm(make):
    model = make()
    assert_refused(saved(model), "JSON loses target statistics", "model.cbm")
    assert_same(model, saved(model, "cbm"))


def test_trees_without_splits():
    for policy in ("SymmetricTree", "Lossguide"):
        model = train(
            TABLE[NUMBERS], depth=0 if policy == "SymmetricTree" else 2, grow_policy=policy, min_data_in_leaf=1000
        )
        for form in ("json", "cbm"):
            assert_same(model, saved(model, form), TABLE[NUMBERS])
