import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression

from effectd.schemas.results import EffectsResult
from tests.support import oracle
from tests.support.exports import export
from tests.support.graphs import formula
from tests.support.oracle import codes


def normal_table(seed, rows=400, names="abc"):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=list(names))


def test_a_product_has_a_flat_pdp_and_opposite_lines(service):
    pair = service.pair(formula("x1 * x2"), {"x1": [1, -2, 2, -1], "x2": [2, 1, -1, -2]})
    result = service.result("effects", pair, feature="x1", method="ice", grid=[-2, -1, 0, 1, 2])
    (effect,) = result["effects"]
    assert EffectsResult.model_validate(result).model_dump() == result
    assert effect["values"] == [0] * 5
    assert effect["ice"] == {"row_ids": [0, 1, 2, 3], "lines": np.outer([2, 1, -1, -2], range(-2, 3)).tolist()}
    assert effect["std"] == pytest.approx([10**0.5, 2.5**0.5, 0, 2.5**0.5, 10**0.5])
    assert (effect["spread"], effect["counts"], effect["importance"]) == ([8, 4, 0, 4, 8], [1, 1, 0, 1, 1], 0)
    assert effect["heterogeneity"] == {"score": pytest.approx(2.5), "share": 1, "cancellation": 1, "peak_at": -2}
    assert codes(effect) == {"average_hides_effect"}


def test_a_logistic_regression_gets_no_warning(service):
    table = normal_table(0, 2000)
    model = LogisticRegression().fit(table.to_numpy(), table.a + table.b / 2 + normal_table(1, 2000).c > 0)
    effects = service.effects(service.pair(export(model, table), table, feature_names=list(table)))
    assert [codes(effect) for effect in effects] == [set()] * 3


@pytest.mark.parametrize(
    "model", [GradientBoostingRegressor(random_state=0), RandomForestClassifier(20, random_state=0)]
)
def test_pdp_and_ice_equal_scikit_learn(service, model):
    table = normal_table(2).astype(np.float32)
    model.fit(table.to_numpy(), np.digitize(table.a * table.b + table.c, [-0.5, 0.5]))
    pair = service.pair(export(model, table), table, feature_names=list(table))
    effects = service.effects(pair, feature="b", method="ice", ice_lines=400)
    expected = partial_dependence(
        model, table.to_numpy(), [1], custom_values={1: effects[0]["grid"]}, kind="both", method="brute"
    )
    assert effects[0]["engine"] == "trees"
    np.testing.assert_allclose([effect["values"] for effect in effects], expected["average"], atol=1e-6)
    np.testing.assert_allclose([effect["ice"]["lines"] for effect in effects], expected["individual"], atol=1e-6)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 3000), st.integers(2, 90), st.sampled_from(["none", "mean", "start"]))
def test_the_pdp_is_the_mean_of_its_lines_and_meets_each_definition(service, seed, rows, size, center):
    table = normal_table(seed, rows)
    pair = service.pair(formula("a * b + sin(a * c) + 1000"), table)
    effect = service.effect(pair, feature="a", method="ice", ice_lines=rows, grid_size=size, center=center)
    np.testing.assert_allclose(np.mean(effect["ice"]["lines"], axis=0), effect["values"], atol=1e-9)
    ice = oracle.lines(lambda t: t.a * t.b + np.sin(t.a * t.c) + 1000, table, "a", effect["grid"])
    expected = oracle.pdp(ice, table.a, effect["grid"])
    origin = {
        "none": 0,
        "start": expected["values"][0],
        "mean": np.average(expected["values"], weights=effect["counts"]),
    }
    if center != "mean" or np.count_nonzero(effect["counts"]) > 1:
        oracle.assert_matches(effect, expected | {"values": expected["values"] - origin[center]}, 1e-9)


def test_a_feature_that_the_model_ignores_is_reported(service):
    pair = service.pair(formula("a * b + 5", also="c"), normal_table(0))
    for effect in service.effects(pair, feature="c", method=["pdp", "ale"]):
        assert "no_effect" in codes(effect)
        assert [effect["importance"], *list(effect["heterogeneity"].values())[:3]] == [0, 0, 0, 0]


def test_sampling_is_seeded_and_the_grid_comes_from_the_whole_table(service):
    table = normal_table(3, 5000)
    pair = service.pair(formula("a * b + c"), table)
    asked = {"method": "ice", "sample_size": 100, "ice_lines": 100}
    a, b, _ = service.effects(pair, **asked)
    other = service.effect(pair, feature="a", seed=1, **asked)
    assert a["ice"]["row_ids"] == b["ice"]["row_ids"] != other["ice"]["row_ids"]
    assert a["grid"] == other["grid"] == pytest.approx(oracle.default_grid(table.a))
    rows = table.iloc[a["ice"]["row_ids"]]
    assert a["values"] == pytest.approx(np.array(a["grid"]) * rows.b.mean() + rows.c.mean())
    assert a["rows_used"] == 100
    assert a == service.ask("effects", pair, {"Cache-Control": "no-cache"}, feature="a", **asked).json()["effects"][0]


def test_rows_without_a_finite_prediction_are_skipped(service):
    table = normal_table(4).assign(b=lambda t: np.where(t.index < 30, -1, t.b.abs()))
    pair, kept = service.pair(formula("a * log(b)"), table), table[30:]
    pdp, ale = service.effects(pair, feature="a", method=["pdp", "ale"])
    assert (pdp["rows_used"], pdp["rows_skipped"], ale["rows_skipped"]) == (370, 30, 30)
    ice = oracle.lines(lambda t: t.a * np.log(t.b), kept, "a", pdp["grid"])
    oracle.assert_matches(pdp, oracle.pdp(ice, kept.a, pdp["grid"]), 1e-9)
    own = service.effect(pair, feature="b", method="ale")
    assert own["rows_skipped"] == 30 and own["grid"][0] == kept.b.min()
    assert service.effect(pair, feature="b")["grid"] == pytest.approx(oracle.default_grid(kept.b))
    oracle.assert_problem(service.ask("effects", pair, feature="b", grid=[-1, 1]), 422, "no_usable_rows", "finite")


def test_one_unscorable_value_outside_the_sample_does_not_spoil_the_grid(service):
    effect = service.effect(service.pair(formula("log(a)"), {"a": np.arange(5000)}), sample_size=100)
    assert (effect["rows_used"], effect["grid"][0]) == (100, 1) and effect["values"] == pytest.approx(
        np.log(effect["grid"])
    )


@pytest.mark.parametrize("method", ["ice", "derivative"])
@pytest.mark.parametrize("wild", ["b * 1e200 * a * (a * a - 1)", "log(10 - b * a * a) - log(10 - 0 * a)"])
def test_a_wild_prediction_at_a_point_without_rows_skips_its_row(service, wild, method):
    pair = service.pair(formula(f"3 * a + {wild}"), {"a": [-1, 0, 1, 1], "b": [0, 0, 1, 0]})
    effect = service.effect(pair, feature="a", grid=[-5, -1, 0, 1, 5], method=method)
    assert (effect["rows_skipped"], effect["ice"]["row_ids"]) == (1, [0, 1, 3])
    assert effect["values"] == pytest.approx([-15, -3, 0, 3, 15] if method == "ice" else [3] * 5)


def test_a_row_too_large_to_show_a_slope_is_skipped(service):
    pair = service.pair(formula("3 * a + b"), {"a": [-1, 0, 0, 1], "b": [0, 0, 1e200, 0]})
    effect = service.effect(pair, feature="a", method="derivative")
    assert (effect["rows_skipped"], effect["values"]) == (1, [3, 3, 3])


def test_slopes_are_right_in_float32_far_from_zero(service):
    table = pd.DataFrame({"a": np.random.default_rng(0).uniform(0, 100, 2000), "b": np.tile([1, 3], 1000)})
    pair = service.pair(formula("b * a**2", np.float32), table)
    effect = service.effect(pair, feature="a", method="derivative", grid=[10, 50, 90])
    assert effect["values"] == pytest.approx([40, 200, 360], rel=1e-4)
    assert effect["std"] == pytest.approx([20, 100, 180], rel=1e-4)
    assert np.shape(effect["ice"]["lines"]) == (50, 3)


def test_slopes_of_trees_add_up_to_their_rise(service):
    table = pd.DataFrame({"a": np.random.default_rng(0).uniform(0, 100, 2000)})
    model = GradientBoostingRegressor(max_depth=1).fit(table.to_numpy(), (table.a > 31.4) * 10)
    effect = service.effect(service.pair(export(model, table), table, feature_names=["a"]), method="derivative")
    assert sum(effect["values"]) * np.diff(effect["grid"])[1] == pytest.approx(10, rel=1e-3)


def test_slopes_beside_a_far_end_stay_narrow_and_the_end_covers_its_tail(service):
    a = [*np.random.default_rng(0).uniform(1, 2, 2000), 1000]
    smooth = service.effect(service.pair(formula("a**2"), {"a": a}), method="derivative")
    assert smooth["values"][1:-1] == pytest.approx(2 * np.array(smooth["grid"][1:-1]), rel=1e-2)
    step = service.effect(service.pair(formula("sign(a - 500)"), {"a": a}), method="derivative")
    assert step["values"] == pytest.approx([0] * 49 + [2 / (1000 - step["grid"][-2])])
