import json

import numpy as np
import pandas as pd
import pytest

from effectd.schemas import results
from tests.support.graphs import formula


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


@pytest.mark.parametrize("group_by", [None, "half"])
def test_before_and_after_are_one_measure(service, uniform, group_by):
    # Where x2 is high, x1 is spread widely, so such a region's own score rests on other weights.
    table = uniform.assign(x1=uniform.x1 * np.where(uniform.x2 > 0.6, 1, 0.05), half=uniform.index % 2)
    pair = service.pair(formula("x1 * (sign(x2 - 0.6) + 3 * x3 * relu(sign(x2 - 0.6)))"), table)
    result = service.result("regions", pair, feature="x1", max_depth=1, min_gain=0, group_by=group_by)
    squares = {"before": 0, "after": 0}
    for effect in service.effects(pair, feature="x1", method="ice", ice_lines=2000, center="mean", group_by=group_by):
        curves, shares = np.array(effect["ice"]["lines"]), np.array(effect["counts"]) / effect["rows_used"]
        rows = table.iloc[effect["ice"]["row_ids"]]
        squares["before"] += len(rows) * shares @ curves.var(axis=0)
        for region in (region for region in result["regions"] if region["effect"]["group"] == effect["group"]):
            inside = rows.eval(" and ".join(region["filter"])).to_numpy()
            squares["after"] += inside.sum() * shares @ curves[inside].var(axis=0)
    for when, total in squares.items():
        assert result[f"heterogeneity_{when}"] == pytest.approx(np.sqrt(total / 2000))


@pytest.mark.parametrize("method", ["pdp", "ale"])
def test_regions_never_raise_the_disagreement(service, shared, method):
    case = shared / "zoo/skl_impute_onehot_gb"
    metadata = json.loads((case / "case.json").read_text())["metadata"]
    pair = service.pair((case / "model.onnx").read_bytes(), (case / "data.csv").read_bytes(), **metadata)
    for effect in service.effects(pair, method=method):
        result = service.result("regions", pair, feature=effect["feature"], method=method)
        assert result["heterogeneity_before"] == pytest.approx(effect["heterogeneity"]["score"], rel=1e-4)
        assert (result["heterogeneity_after"] < result["heterogeneity_before"]) == (len(result["regions"]) > 1)


def test_regions_can_be_grouped_by_ranges_of_dates(service, uniform):
    table = uniform.assign(day=pd.Timestamp("2026-01-01") + pd.to_timedelta(uniform.index % 40, "D"))
    regions = service.result("regions", service.pair(formula("x1 + x2"), table), feature="x1", group_by="day")[
        "regions"
    ]
    assert [region["rows"] for region in regions] == [500] * 4
    assert regions[0]["conditions"] == [{"feature": "day", "op": "<=", "value": "2026-01-10", "or_missing": False}]
