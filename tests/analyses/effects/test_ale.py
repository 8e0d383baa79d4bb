import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import oracle
from tests.support.graphs import formula
from tests.support.oracle import codes


def test_ale_follows_the_data_where_the_pdp_leaves_it(service):
    random = np.random.default_rng(0)
    x = random.random(5000)
    pair = service.pair(formula("x1 * x2"), {"x1": x, "x2": x + random.normal(0, 0.02, 5000)})
    pdp, ale = service.effects(pair, feature="x1", method=["pdp", "ale"], center="start")
    assert ale["values"] == pytest.approx(np.square(ale["grid"]) / 2, abs=0.003)
    assert np.diff(np.diff(pdp["values"]) / np.diff(pdp["grid"])) == pytest.approx(0, abs=1e-12)
    (warning,) = pdp["warnings"]
    assert warning["code"] == "correlated_feature" and "'x2'" in warning["detail"] and "ALE" in warning["detail"]
    assert not ale["warnings"]


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(5, 20_000), st.integers(1, 40))
def test_ale_meets_each_definition(service, seed, rows, bins):
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=["a", "b"])
    bins = min(bins, rows)
    effect = service.effect(
        service.pair(formula("a * b + a**3"), table), feature="a", method="ale", bins=bins, sample_size="all"
    )
    ordered = sorted(table.a)
    assert effect["grid"] == sorted(
        {ordered[0], *(ordered[math.ceil(rows * k / bins) - 1] for k in range(1, bins + 1))}
    )
    oracle.assert_matches(
        effect, oracle.ale(lambda t: (t.a * t.b + t.a**3).to_numpy(), table, "a", effect["grid"]), 1e-9
    )
    peak = effect["grid"][1 + np.argmax(effect["std"][1:])] if any(effect["std"]) else None
    assert effect["heterogeneity"]["peak_at"] == peak


def test_on_given_edges_empty_bins_add_nothing_and_rows_outside_are_skipped(service):
    pair = service.pair(formula("2 * a"), {"a": [0.5, 0.6, 2.5, 9]})
    effect = service.effect(pair, method="ale", grid=[0, 1, 2, 3], center="start")
    assert (effect["values"], effect["counts"], effect["std"]) == ([0, 2, 2, 4], [0, 2, 0, 1], [None, 0, None, 0])
    assert effect["rows_skipped"] == 1 and "sparse_data" in codes(effect)


def test_levels_are_ordered_by_the_other_features(service):
    random = np.random.default_rng(0)
    codes_ = random.integers(4, size=900)
    table = pd.DataFrame({"c": np.array(list("wxyz"))[codes_], "b": random.normal(np.array([1, 3, 0, 2])[codes_] / 2)})
    pair = service.pair(formula("c**2 * b"), table, categories={"c": list("wxyz")})
    effect = service.effect(pair, feature="c", method="ale")
    assert effect["grid"] == list("xzwy")

    def predict(rows):
        return (rows.c.map("wxyz".index) ** 2 * rows.b).to_numpy(float)

    oracle.assert_matches(effect, oracle.categorical_ale(predict, table, "c", effect["grid"]), 1e-9)


def test_a_lone_categorical_input_has_an_ale_without_its_unused_levels(service):
    pair = service.pair(formula("c**2"), {"c": list("aabd")}, categories={"c": list("abcd")})
    assert service.effect(pair, method="ale")["values"] == [-2.5, -1.5, 6.5]
    effect = service.effect(pair, method="ale", grid=list("abcd"))
    assert effect["grid"] == list("abd") and "empty_level" in codes(effect)


def test_rhale_spends_its_bins_where_the_slope_changes(service):
    random = np.random.default_rng(0)
    table = {"a": random.uniform(-1, 1, 6000), "b": random.normal(size=6000)}
    kinked = service.effect(
        service.pair(formula("abs(a - 0.3) + b"), table), feature="a", method="rhale", center="start"
    )
    assert len(kinked["grid"]) <= 4 and min(abs(edge - 0.3) for edge in kinked["grid"]) < 0.03
    heights = np.abs(np.array(kinked["grid"]) - 0.3)
    assert kinked["values"] == pytest.approx(heights - heights[0])
    assert sum(kinked["counts"]) == 6000
    straight = service.effect(service.pair(formula("a * (2 + b)"), table), feature="a", method="rhale")
    assert len(straight["grid"]) == 2
    assert straight["std"][1] == pytest.approx(2 * table["b"].std(), rel=0.01)
    assert straight["importance"] == pytest.approx(2 * table["a"].std(), rel=0.03)


def test_curves_equal_those_from_r(service, shared):
    expected = json.loads((shared / "reference/expected.json").read_text())
    table = (shared / "tables" / expected["table"]).read_bytes()
    pair = service.pair((shared / "reference/model.onnx").read_bytes(), table, **expected["metadata"])
    for method in "ale", "pdp":
        for feature, curve in expected[method].items():
            effect = service.effect(pair, feature=feature, method=method, grid=curve["grid"] if method == "pdp" else [])
            found, wanted = (dict(zip(each["grid"], each["values"], strict=True)) for each in (effect, curve))
            assert found == pytest.approx(wanted, abs=1e-8)
    for surface in expected["ale_2d"]:
        (found,) = service.result("surfaces", pair, feature=surface["features"], method="ale", bins=6)["surfaces"]
        assert found["grid"] == surface["grid"]
        np.testing.assert_allclose(found["values"], surface["values"], atol=1e-8)
        (swapped,) = service.result("surfaces", pair, feature=surface["features"][::-1], method="ale", bins=6)[
            "surfaces"
        ]
        np.testing.assert_allclose(np.transpose(swapped["values"]), surface["values"], atol=1e-8)


def test_levels_with_an_order_of_their_own_keep_it(service):
    sizes = pd.Categorical.from_codes(np.arange(90) % 3, ["small", "medium", "large"], ordered=True)
    table = pd.DataFrame({"c": sizes, "b": np.array([0.0, 9, 1])[sizes.codes] + np.arange(90) / 90})
    pair = service.pair(formula("c + b"), table.to_parquet(), categories={"c": ["large", "medium", "small"]})
    for effect in service.effects(pair, feature="c", method=["pdp", "ale"], center="start"):
        assert (effect["grid"], effect["values"]) == (["small", "medium", "large"], pytest.approx([0, -1, -2]))
