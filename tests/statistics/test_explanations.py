"""Summaries, regions, surfaces and interactions."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from effectd.schemas import results
from tests.support.graphs import formula
from tests.support.oracle import assert_problem


@pytest.fixture(scope="module")
def uniform():
    return pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (2000, 3)), columns=["x1", "x2", "x3"])


def test_a_pure_interaction_ranks_high(service, uniform):
    pair = service.pair(formula("5 * x1 * x2 - x3", also=["x4"]), uniform.assign(x4=range(2000)))
    rows = results.SummaryResult(**service.result("summary", pair)).features
    assert {row.feature for row in rows[:2]} == {"x1", "x2"}
    assert [(row.feature, row.monotonicity) for row in rows[2:]] == [("x3", "decreasing"), ("x4", "flat")]
    assert rows[0].importance < rows[2].importance


@pytest.mark.parametrize("method", ["pdp", "ale"])
def test_regions_find_the_switch_whatever_the_scale(service, uniform, method):
    found = [
        service.result(
            "regions",
            service.pair(formula(f"{scale} * (sign(x2) * x1**2 + exp(x3))"), uniform),
            feature="x1",
            method=method,
        )
        for scale in (1, 1e-7, -3e6)
    ]
    result = results.RegionsResult(**found[0])
    (below,), (above,) = (region.conditions for region in result.regions)
    assert (below.feature, below.op, above.op) == ("x2", "<=", ">") and abs(below.value) < 0.01
    assert result.heterogeneity_after < 1e-6 * result.heterogeneity_before
    assert all(
        [region["filter"] for region in other["regions"]] == [r.filter for r in result.regions] for other in found
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("method", ["pdp", "ale"])
def test_an_additive_feature_has_one_region(service, uniform, method, dtype):
    pair = service.pair(formula("100 * sign(x2) * x1**2 + exp(x3)", dtype), uniform)
    (region,) = service.result("regions", pair, feature="x3", method=method, min_gain=0.001)["regions"]
    assert (region["conditions"], region["filter"], region["rows"]) == ([], [], 2000)


def test_depth_size_and_gain_bound_the_regions(service, uniform):
    pair = service.pair(formula("x1 * (x2 + x3)"), uniform)

    def sizes(**settings):
        return [region["rows"] for region in service.result("regions", pair, feature="x1", **settings)["regions"]]

    assert (len(sizes(max_depth=1)), len(sizes(max_depth=3, min_gain=0)), len(sizes(min_gain=0.9))) == (2, 8, 1)
    assert min(sizes(max_depth=6, min_gain=0, min_rows=400)) >= 400


def assert_filters_give_the_curves(service, pair, result, **asked):
    for region in result["regions"]:
        effect = service.effect(pair, filter=region["filter"], grid=region["effect"]["grid"], **asked)
        assert effect["rows_used"] == region["rows"]
        assert effect["values"] == pytest.approx(region["effect"]["values"], rel=1e-12)


@pytest.mark.parametrize("method", ["pdp", "ale"])
def test_regions_split_on_levels_and_gaps(service, uniform, method):
    random = np.random.default_rng(0)
    table = uniform.assign(x2=uniform.x2.mask(random.random(2000) < 0.4), x3=random.integers(4, size=2000))
    model = formula("x1 * (where(isnan(x2), 3, -3) + (-1) ** x3)")
    labelled = table.assign(x3=np.array(["a b", "<c>", 'd"', "e"])[table.x3])
    pair = service.pair(model, labelled, categories={"x3": ["a b", "<c>", 'd"', "e"]})
    result = service.result("regions", pair, feature="x1", method=method, min_gain=0.02)
    assert {region["conditions"][0]["op"] for region in result["regions"]} == {"is missing", "is not missing"}
    assert {frozenset(region["conditions"][1]["value"]) for region in result["regions"]} == {
        frozenset(["a b", 'd"']),
        frozenset(["<c>", "e"]),
    }
    assert sum(region["rows"] for region in result["regions"]) == 2000
    assert_filters_give_the_curves(service, pair, result, feature="x1", method=method)


def test_the_hour_splits_on_working_days(service, shared):
    case = shared / "zoo/skl_gb_regressor"
    metadata = json.loads((case / "case.json").read_text())["metadata"]
    pair = service.pair((case / "model.onnx").read_bytes(), (shared / "tables/hour.csv").read_bytes(), **metadata)
    result = service.result("regions", pair, feature="hr", sample_size="all")
    assert {region["conditions"][0]["feature"] for region in result["regions"]} == {"workingday"}
    assert_filters_give_the_curves(service, pair, result, feature="hr", sample_size="all")


def test_a_pdp_surface_equals_its_closed_form(service, uniform):
    pair = service.pair(formula("x1 * x2**2 * (1 + x3)"), uniform)
    (surface,) = results.SurfacesResult(**service.result("surfaces", pair, feature=["x1", "x2"], grid_size=9)).surfaces
    np.testing.assert_allclose(
        surface.values, np.outer(surface.grid[0], np.square(surface.grid[1])) * (1 + uniform.x3.mean())
    )
    nearest = [
        np.abs(uniform[name].to_numpy()[:, None] - grid).argmin(axis=1)
        for name, grid in zip(surface.features, surface.grid, strict=True)
    ]
    assert surface.counts == pd.crosstab(*nearest).to_numpy().tolist()


@pytest.mark.parametrize("categorical", [[], ["b"], ["a", "b"]])
def test_an_ale_surface_keeps_only_the_joint_effect(service, categorical):
    a, b = (axis.ravel() for axis in np.meshgrid(range(5), range(4)))
    pair = service.pair(formula("a * b + exp(a) - b**3"), {"a": a, "b": b}, categorical=categorical)
    (surface,), (swapped,) = (
        service.result("surfaces", pair, feature=order, method="ale")["surfaces"] for order in (["a", "b"], ["b", "a"])
    )
    values, (first, second) = np.array(surface["values"]), (np.array(grid, float) for grid in surface["grid"])
    np.testing.assert_allclose(np.diff(np.diff(values, axis=0)), np.outer(np.diff(first), np.diff(second)), atol=1e-9)
    np.testing.assert_allclose(values.T, swapped["values"], atol=1e-9)
    # With the main effects gone, a product of independent features is the product of their deviations.
    centres = [
        own.mean() if name in categorical else (np.maximum(own, 1) - 0.5).mean() for name, own in (("a", a), ("b", b))
    ]
    np.testing.assert_allclose(values, np.outer(first - centres[0], second - centres[1]), atol=1e-9)


def test_h_on_iris_equals_hstats(service):
    """Fisher's iris data, as scikit-learn ships it. The expected values are from the tests of the R package hstats."""
    iris = load_iris()
    table = pd.DataFrame(iris.data, columns=["length", "width", "pl", "pw"]).assign(
        species=iris.target_names[iris.target]
    )
    second, third = iris.target == 1, iris.target == 2
    terms = ["1", "length", "pl", "pw", "species * (2 - species)", "species * (species - 1) / 2"]
    terms += [f"length * {term}" for term in terms[-2:]]
    design = np.column_stack(
        [np.ones(150), table.length, table.pl, table.pw, second, third, table.length * second, table.length * third]
    )
    weights = np.linalg.lstsq(design, table.width)[0]
    model = formula(" + ".join(f"({float(weight)!r}) * {term}" for weight, term in zip(weights, terms, strict=True)))
    pair = service.pair(model, table, categories={"species": iris.target_names.tolist()})
    result = results.InteractionsResult(**service.result("interactions", pair))
    overall = {row.feature: row.h for row in result.overall}
    assert overall == pytest.approx({"length": 0.4634029, "species": 0.4634029, "pl": 0, "pw": 0}, abs=1e-7)
    assert (set(result.pairs[0].features), result.pairs[0].h) == (
        {"length", "species"},
        pytest.approx(0.2624154, abs=1e-7),
    )
    assert [row.h for row in result.pairs[1:]] == [0] * 5


def test_h_takes_given_features_and_weights(service, uniform):
    table = uniform[:120].assign(w=np.arange(120) % 3)
    model = formula("x1 * x2 + x1 * x3**2")
    weighted = service.result("interactions", service.pair(model, table), feature=["x1", "x3"], weight="w")
    repeated = service.result(
        "interactions", service.pair(model, table.loc[table.index.repeat(table.w)]), feature=["x1", "x3"]
    )
    assert [row["features"] for row in weighted["pairs"]] == [["x1", "x3"]]
    for part in "overall", "pairs":
        assert [row["h"] for row in weighted[part]] == pytest.approx([row["h"] for row in repeated[part]])
    alone = service.result("interactions", service.pair(model, table), feature="x2")
    assert [row["features"] for row in alone["pairs"]] == [["x1", "x2"], ["x2", "x3"]]


@pytest.mark.parametrize(
    ("route", "parameters", "lower"),
    [
        ("interactions", {"sample_size": "all"}, "`sample_size`"),
        ("effects", {"feature": "a", "method": "ice", "ice_lines": 9000, "grid_size": 1000}, "`ice_lines`"),
        ("surfaces", {"feature": ["a", "b"], "grid_size": 1000, "group_by": "b"}, "`grid_size`"),
        ("surfaces", {"feature": ["a", "b"], "bins": 500, "method": "ale"}, "`bins`"),
        ("effects", {"feature": "a", "group_by": "id"}, "`filter`"),
    ],
)
def test_too_large_a_request_is_refused_with_the_limit(service, route, parameters, lower):
    pair = service.pair(formula("a * b"), {"a": range(9000), "b": range(9000), "id": [f"r{n}" for n in range(9000)]})
    assert_problem(service.ask(route, pair, **parameters), 422, "too_large", "limit", lower)
