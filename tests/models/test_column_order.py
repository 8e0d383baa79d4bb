"""A wrong order of feature names is noticed, and a right one is never doubted."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from effectd.models.column_order import TrainingRange, fitting_order
from effectd.models.onnx.landmarks import find_landmarks
from effectd.models.onnx.lineage import trace_columns
from effectd.models.onnx.parsing import parse_model
from effectd.models.onnx.signature import choose_output, read_inputs, scores_graph
from effectd.schemas.registry import ModelMetadata

MODELS = {
    "boosting": lambda: GradientBoostingRegressor(n_estimators=30, random_state=0),
    "random thresholds": lambda: ExtraTreesRegressor(5, max_depth=6, random_state=0),
    "scaled tree": lambda: make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=4, random_state=0)),
    "standard scaler": lambda: make_pipeline(StandardScaler(), Ridge()),
    "min-max scaler": lambda: make_pipeline(MinMaxScaler(), Ridge()),
    "support vectors": lambda: SVR(),
    "neighbours": lambda: KNeighborsRegressor(),
}
PUBLIC_TABLES = {"housing.csv": "ocean_proximity", "hour.csv": "yr", "day.csv": "yr", "penguins.csv": "year"}
PUBLIC_TABLES |= {"titanic.csv": "Embarked", "credit.csv": "purpose", "winequality-red.csv": "quality"}


def ranges_of(model, **metadata):
    graph = scores_graph(model, choose_output(model, None), None)
    inputs = read_inputs(graph, ModelMetadata(**metadata))
    names = [name for given in inputs for name in given.columns]
    landmarks = find_landmarks(trace_columns(graph, inputs))
    return {name: landmarks.training_range(slot) for slot, name in enumerate(names)}


def fitted_ranges(estimator, columns):
    rows = np.array(list(columns.values())).T
    target = np.tanh((rows - rows.mean(axis=0)) / rows.std(axis=0)).sum(axis=1)
    return ranges_of(to_onnx(estimator.fit(rows, target), rows[:1].astype("f")), feature_names=list(columns))


def people(count=400):
    random = np.random.default_rng(0)
    return {
        "income": random.lognormal(10, 0.5, count),
        "age": random.integers(18, 80, count).astype(float),
        "height": random.normal(1.7, 0.1, count),
        "year": random.integers(1990, 2025, count).astype(float),
        "debt": random.normal(-5000, 900, count),
    }


def named(names, ranges):
    return dict(zip(names, ranges.values(), strict=True))


def swaps(ranges, columns):
    for first, second in itertools.combinations(columns, 2):
        yield named([{first: second, second: first}.get(name, name) for name in ranges], ranges)


def drifts(columns):
    """The table shifted, scaled, filtered and cut short, as a whole and by each column."""
    values, random = np.array(list(columns.values())), np.random.default_rng(1)
    spread = np.nanstd(values, axis=1, keepdims=True)
    changed = {("same",): values}
    for target in [*range(len(values)), slice(None)]:
        chosen = np.zeros((len(values), 1))
        chosen[target] = 1
        changed |= {("shift", str(target), by): values + by * spread * chosen for by in (-3, -1, 1, 3)}
        changed |= {("scale", str(target), by): values * by**chosen for by in (0.01, 0.5, 1.5, 2, 100)}
    for column, share in itertools.product(range(len(values)), [(0, 0.1), (0, 0.5), (0.4, 0.6), (0.5, 1), (0.9, 1)]):
        low, high = np.nanquantile(values[column], share)
        changed["filter", column, share] = values[:, (values[column] >= low) & (values[column] <= high)]
    for draw in range(5):
        changed["shift each", draw] = values + random.uniform(-1, 1, spread.shape) * spread
        changed["scale each", draw] = values * 1.5 ** random.uniform(-1, 1, spread.shape)
        for count in (1, 2, 5, 10, 20, 50):
            changed["rows", count, draw] = random.choice(values, count, replace=False, axis=1)
    return {how: dict(zip(columns, table, strict=True)) for how, table in changed.items()}


def false_alarms(ranges, tables):
    return [how for how, table in tables.items() if fitting_order(ranges, table)]


@pytest.mark.parametrize("kind", MODELS)
def test_any_wrong_order_of_unlike_columns_is_put_right(kind):
    columns = people()
    ranges = fitted_ranges(MODELS[kind](), columns)
    names = list(columns)
    several = [named(order, ranges) for order in (names[::-1], sorted(names), names[1:] + names[:1])]
    for wrong in [*swaps(ranges, columns), *several]:
        assert fitting_order(wrong, columns) == names, list(wrong)
    assert false_alarms(ranges, drifts(columns)) == []


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("width", [2, 6])
@pytest.mark.parametrize("draw", ["normal", "uniform", "lognormal", "poisson"])
def test_columns_that_are_all_alike_are_never_doubted(kind, width, draw):
    values = getattr(np.random.default_rng(width), draw)(size=(width, 200)).astype(float)
    columns = {f"x{position}": column for position, column in enumerate(values)}
    assert false_alarms(fitted_ranges(MODELS[kind](), columns), drifts(columns)) == []


def test_ranges_are_in_the_columns_own_units_and_survive_json():
    columns = people()
    for name, known in fitted_ranges(MODELS["standard scaler"](), columns).items():
        mean, spread = columns[name].mean(), columns[name].std()
        assert known.inner == pytest.approx((mean, mean + spread), rel=1e-5)
        assert TrainingRange.model_validate_json(known.model_dump_json()) == known
    assert set(fitted_ranges(Ridge(), columns).values()) == {None}


def test_missing_values_and_columns_that_are_not_judged_keep_their_place():
    columns = people()
    ranges = fitted_ranges(MODELS["boosting"](), columns)
    columns["age"][::2], columns["income"][::7], columns["debt"][:] = np.nan, np.inf, np.nan
    del columns["height"]
    assert fitting_order(ranges, columns) is None
    assert fitting_order(named(["age", "income", "height", "year", "debt"], ranges), columns) == list(ranges)


def test_a_swap_is_found_among_thousands_of_columns():
    noise = np.random.default_rng(0).normal(size=(2000, 100))
    columns = {f"x{position}": values + 10 * (position % 50) for position, values in enumerate(noise)}
    ranges = {name: TrainingRange(inner=(v[0], v[0]), outer=(v.min(), v.max())) for name, v in columns.items()}
    names = list(columns)
    names[3], names[1999] = names[1999], names[3]
    assert fitting_order(named(names, ranges), columns) == list(columns)


def test_judging_needs_no_onnx():
    code = "import sys, effectd.models.column_order; sys.exit('onnx' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def numbers(table, names):
    return {name: table[name].to_numpy(float) for name in names if table[name].dtype.kind in "if"}


@pytest.fixture(scope="module")
def zoo(shared):
    """The ranges and columns of each model that takes a matrix and holds thresholds, means or rows."""
    found = {}
    for folder in sorted((shared / "zoo").iterdir()):
        case = json.loads((folder / "case.json").read_text())
        files = {name: (folder / name).read_bytes() for name in [case.get("external_data")] if name}
        ranges = ranges_of(parse_model((folder / "model.onnx").read_bytes(), files), **case["metadata"])
        if case["metadata"] and any(ranges.values()):
            found[folder.name] = ranges, numbers(pd.read_csv(folder / "data.csv", sep=case["delimiter"]), ranges)
    return found


def test_most_swaps_in_real_models_are_put_right(zoo):
    answers = [
        (fitting_order(wrong, columns), list(ranges))
        for ranges, columns in zoo.values()
        for wrong in swaps(ranges, columns)
    ]
    assert all(answer in (None, right) for answer, right in answers)
    assert np.mean([answer is not None for answer, _ in answers]) >= 0.75


@pytest.mark.parametrize("reorder", [reversed, sorted, lambda names: np.roll(names, 1).tolist()])
def test_most_wholly_wrong_orders_in_real_models_are_noticed(zoo, reorder):
    whole = [(ranges, columns) for ranges, columns in zoo.values() if len(ranges) == len(columns)]
    noticed = [fitting_order(named(reorder(list(ranges)), ranges), columns) is not None for ranges, columns in whole]
    assert np.mean(noticed) >= 0.75


def test_real_models_are_not_doubted_on_drifted_or_small_tables(zoo):
    assert [
        (name, how) for name, (ranges, columns) in zoo.items() for how in false_alarms(ranges, drifts(columns))
    ] == []


@pytest.mark.parametrize(("file", "group"), PUBLIC_TABLES.items())
def test_real_models_are_not_doubted_on_other_years_and_groups(zoo, shared, file, group):
    table = pd.read_csv(shared / "tables" / file, sep=";" if "wine" in file else ",")
    parts = {"all": table} | dict(list(table.groupby(group)))
    models = [ranges for ranges, _ in zoo.values() if set(ranges) <= set(table)]
    assert models
    for ranges in models:
        assert false_alarms(ranges, {key: numbers(part, ranges) for key, part in parts.items()}) == []
