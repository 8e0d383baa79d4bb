import numpy as np
import pandas as pd
import pytest
import xgboost
from pytest import approx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

from effectd import Client
from tests.models.test_zoo import load
from tests.support.exports import export
from tests.support.graphs import formula, random_trees, tree_model
from tests.support.oracle import Scorer, assert_problem, lines

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(600, 3)).round(3).astype(np.float32), columns=["income", "debt", "age"])
RISK = TABLE.debt - TABLE.income + TABLE.age * TABLE.income / 2 + RANDOM.normal(size=600)


def rules_of(service, pair, **parameters):
    return service.result("monotonicity", pair, **parameters)["rules"]


def boosted(service, **options):
    model = xgboost.XGBRegressor(n_estimators=30, max_depth=3, n_jobs=1, **options).fit(TABLE, RISK)
    return model, service.pair(bytes(model.get_booster().save_raw("json")), TABLE)


def test_a_model_trained_with_constraints_passes(service):
    pair = boosted(service, monotone_constraints={"income": -1, "debt": 1})[1]
    result = service.result("monotonicity", pair, decreasing="income", increasing="debt")
    assert result["passed"]
    assert [(rule["exact"], rule["rows_violating"], rule["worst"]) for rule in result["rules"]] == [(True, 0, [])] * 2
    assert not service.result("monotonicity", pair, increasing="income")["passed"]


def test_counts_and_examples_match_brute_force_at_every_threshold(service):
    model, pair = boosted(service)
    splits = model.get_booster().trees_to_dataframe().query("Feature == 'income'").Split.astype(np.float32)
    points = np.unique([TABLE.income.min(), *splits])
    curves = lines(model.predict, TABLE, "income", points)
    rises = (curves - np.minimum.accumulate(curves, axis=1)).max(axis=1)

    (rule,) = rules_of(service, pair, decreasing="income", tolerance=0.8)
    assert 0 < rule["rows_violating"] == (rises > 0.8).sum() < rule["rows_used"] == 600
    assert [example["size"] for example in rule["worst"]] == approx(np.sort(rises[rises > 0.8])[:-11:-1], abs=1e-5)
    for example in rule["worst"]:
        low, high = lines(model.predict, TABLE.loc[[example["row_id"]]], "income", [example["from"], example["to"]])[0]
        assert example["from"] < example["to"] and high - low == approx(example["size"], abs=1e-5)


@pytest.mark.parametrize(
    "steps",
    [
        (StandardScaler(), GradientBoostingRegressor(n_estimators=5)),
        (KBinsDiscretizer(9, encode="onehot-dense", strategy="uniform"), LinearRegression()),
    ],
)
def test_thresholds_are_found_behind_a_scaler_and_in_bins(service, steps):
    onnx = export(make_pipeline(*steps).fit(TABLE, np.sin(4 * TABLE.income) + TABLE.age), TABLE)
    (rule,) = rules_of(service, service.pair(onnx, TABLE, feature_names=list(TABLE)), increasing="income", grid_size=2)
    rows = TABLE.loc[[example["row_id"] for example in rule["worst"]]]
    score = Scorer(onnx, {"X": list(TABLE)})
    curves = lines(
        lambda table: score(table)[:, 0], rows, "income", np.linspace(TABLE.income.min(), TABLE.income.max(), 3000)
    )
    falls = (np.maximum.accumulate(curves, axis=1) - curves).max(axis=1)
    assert rule["exact"] and [example["size"] for example in rule["worst"]] == approx(falls, abs=1e-5)


@pytest.mark.parametrize("numbers", ["passthrough", SimpleImputer(), KBinsDiscretizer(6, encode="ordinal")], ids=str)
def test_trees_beside_an_encoder_of_another_column_are_exact(service, numbers):
    table = TABLE.assign(plan=np.resize(["a", "b", "c"], len(TABLE)))
    front = make_column_transformer((OneHotEncoder(sparse_output=False), ["plan"]), remainder=numbers)
    model = make_pipeline(front, GradientBoostingRegressor(n_estimators=20)).fit(table, np.sin(4 * table.income))
    with Client(service.url) as client:
        pair = client.register_model(model, sample=table), client.register_dataset(table)
        (rule,) = client.monotonicity(*pair, increasing="income", grid_size=2).rules
    rows, points = table.loc[[rule.worst[0].row_id]], np.linspace(table.income.min(), table.income.max(), 3000)
    curve = model.predict(rows.loc[rows.index.repeat(len(points))].assign(income=np.float32(points)))
    assert rule.exact and rule.worst[0].size == approx((np.maximum.accumulate(curve) - curve).max(), abs=1e-5)


@pytest.mark.parametrize("aggregate", ["SUM", "MAX"], ids=["tree engine", "general engine"])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_every_kind_of_split_is_tried_on_both_sides_of_its_threshold(service, mode, aggregate):
    cuts, table = np.float32([-1, 1, 2]), TABLE.where(TABLE.abs() > 0.5, 1)
    trees = random_trees(np.random.default_rng(1), trees=6, depth=3, width=3, modes=[mode], values=cuts)
    onnx = tree_model(*trees, 3, aggregate_function=aggregate)
    (rule,) = rules_of(
        service, service.pair(onnx, table, feature_names=list(TABLE)), increasing="income", tolerance=1e-4
    )
    score = Scorer(onnx, {"x": list(TABLE)})
    points = np.unique([cuts, np.nextafter(cuts, np.float32(9)), np.nextafter(cuts, np.float32(-9))])
    curves = lines(lambda rows: score(rows)[:, 0], table, "income", points)
    falls = (np.maximum.accumulate(curves, axis=1) - curves).max(axis=1)
    assert rule["exact"] and rule["rows_violating"] == (falls > 1e-4).sum()
    assert [own["size"] for own in rule["worst"]] == approx(np.sort(falls[falls > 1e-4])[:-11:-1], abs=1e-5)


def test_a_dip_one_value_wide_is_found(service):
    dip = formula("where(greater(x, 0.25), 2, 1) - where(equal(x, 0.7), deep, 0)")
    (rule,) = rules_of(service, service.pair(dip, {"x": [0, 0.1, 0.9, 1], "deep": [0, 0.5, 0, 0.25]}), increasing="x")
    assert (rule["exact"], rule["rows_violating"]) == (True, 2)
    assert [(own["row_id"], own["to"], own["size"]) for own in rule["worst"]] == [(1, 0.7, 0.5), (3, 0.7, 0.25)]


def test_small_steps_that_add_up_count_against_the_tolerance(service, uniform):
    pair = service.pair(formula("-x1 / 10"), uniform)
    (rule,) = rules_of(service, pair, increasing="x1", tolerance=0.1)
    assert (rule["exact"], rule["rows_violating"], rule["worst"][0]["size"]) == (
        False,
        2000,
        approx(np.ptp(uniform.x1) / 10),
    )
    assert rules_of(service, pair, increasing="x1", tolerance=0.2)[0]["passed"]


def test_without_rules_each_feature_is_tried_in_its_overall_direction(service, uniform):
    rules = rules_of(service, service.pair(formula("x1 * (x2 + 0.5) - 3 * x2"), uniform), group_by="x3", group_bins=2)
    assert [(rule["feature"], rule["direction"]) for rule in rules[::2]] == [("x1", "increasing"), ("x2", "decreasing")]
    assert [rules[at]["rows_violating"] + rules[at + 1]["rows_violating"] for at in (0, 2)] == [
        (uniform.x2 < -0.5).sum(),
        0,
    ]


def test_a_categorical_feature_is_refused(service, demo):
    assert_problem(service.ask("monotonicity", demo, increasing="weather"), 422, "invalid_parameter", "categorical")


@pytest.mark.parametrize("name", ["ebm_binary_pairs", "ebm_regressor", "skl_kbins_onehot_logreg"])
def test_no_fine_grid_finds_more_than_the_thresholds_of_a_real_export(service, shared, name):
    folder = shared / "slow" / name
    case, pair = load(service, folder)
    table, feature = pd.read_csv(folder / "data.csv"), case["numeric_feature"]
    score = Scorer(str(folder / "model.onnx"), case["inputs"], case["output"], case["metadata"].get("categories"))
    (rule,) = rules_of(service, pair, increasing=feature, sample_size=200)
    rows, points = (
        table.loc[[own["row_id"] for own in rule["worst"]]],
        np.linspace(*table[feature].agg(["min", "max"]), 500),
    )
    curves = lines(lambda rows: score(rows)[:, -1], rows, feature, points)
    falls, sizes = (np.maximum.accumulate(curves, axis=1) - curves).max(axis=1), [own["size"] for own in rule["worst"]]
    assert rule["exact"] and len(sizes) and (falls <= np.array(sizes) * 1.001).all()
