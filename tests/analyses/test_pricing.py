"""Exposure, bases, ratios and group edges, on a Poisson model whose relativities are known."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.support.graphs import formula
from tests.support.oracle import assert_problem

RANDOM = np.random.default_rng(0)
REGIONS = ["East", "North", "South"]
TABLE = pd.DataFrame(
    {"age": RANDOM.uniform(18, 80, 500), "region": RANDOM.choice(REGIONS, 500), "years": RANDOM.uniform(0.1, 1, 500)}
)
TABLE.loc[TABLE.region == "South", "years"] *= 3
RATE = np.exp(-TABLE.age / 50 + TABLE.region.map(REGIONS.index) / 4)


@pytest.fixture(scope="module")
def pair(service):
    table = TABLE.assign(claims=RATE * TABLE.years)
    return service.pair(formula("exp(-age / 50 + region / 4)"), table, categories={"region": REGIONS})


@pytest.mark.parametrize("method", ["pdp", "ice", "ale"])
def test_relativities_come_in_one_call(service, pair, method):
    asked = {"scale": "ratio", "base": ["age==45", "region==North"], "exposure": "years", "confidence": 0.9}
    age, region = service.effects(pair, method=method, **asked)
    expected = np.exp((45 - np.array(age["grid"])) / 50)
    assert age["values"][age["grid"].index(45)] == 1
    assert age["values"] == approx(expected) and age["lower"] == approx(expected)
    assert dict(zip(region["grid"], region["values"], strict=True)) == approx(
        dict(zip(REGIONS, np.exp([-0.25, 0, 0.25]), strict=True))
    )
    assert dict(zip(region["grid"], region["weights"], strict=True)) == approx(
        TABLE.groupby("region").years.sum().to_dict()
    )
    if method == "ice":
        assert age["ice"]["lines"][0] == approx(expected)


def test_the_default_base_has_the_most_exposure(service, pair):
    effect = service.effect(pair, feature="region", scale="ratio", exposure="years")
    assert effect["values"] == approx(np.exp([-0.5, -0.25, 0]))
    assert service.effect(pair, feature="region")["weights"] is None


def test_a_weight_multiplies_the_exposure(service, pair):
    effect = service.effect(pair, feature="region", exposure="years", weight="age")
    assert effect["weights"] == approx((TABLE.years * TABLE.age).groupby(TABLE.region).sum().tolist())


def test_the_curve_and_each_line_are_zero_at_the_base(service, pair):
    effect = service.effect(pair, feature="age", method="ice", base="age==45")
    at = effect["grid"].index(45)
    assert {effect["values"][at], *(line[at] for line in effect["ice"]["lines"])} == {0}
    assert effect["values"][0] == approx(
        (RATE * np.exp(TABLE.age / 50)).mean() * (np.exp(-TABLE.age.min() / 50) - np.exp(-0.9))
    )


def test_a_surface_in_ratios_is_the_product_of_relativities(service, pair):
    result = service.result(
        "surfaces", pair, feature=["age", "region"], scale="ratio", base=["age==45", "region==North"]
    )
    (surface,) = result["surfaces"]
    ages = np.array(surface["grid"][0])
    assert np.array(surface["values"]) == approx(np.outer(np.exp((45 - ages) / 50), np.exp([-0.25, 0, 0.25])))


def test_group_edges_cut_where_the_caller_says(service, pair):
    effects = service.effects(pair, feature="region", group_by="age", group_edges=62)
    assert {own["group"]: own["rows_used"] for own in effects} == {
        "up to 62": (TABLE.age <= 62).sum(),
        "over 62": (TABLE.age > 62).sum(),
    }


def test_checks_accept_scores_that_include_the_exposure(service, pair):
    assert service.result("checks", pair, expected="claims", exposure="years")["passed"]
    assert not service.result("checks", pair, expected="claims")["passed"]


@pytest.mark.parametrize(
    ("asked", "phrase"),
    [
        ({"base": "region==West"}, "West"),
        ({"base": "age>45"}, "base"),
        ({"group_edges": 62}, "group_by"),
    ],
)
def test_terms_that_make_no_sense_are_refused(service, pair, asked, phrase):
    assert_problem(service.ask("effects", pair, **asked), 422, "invalid_parameter", phrase)
