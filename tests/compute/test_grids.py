import numpy as np
import pytest

from tests.support.graphs import formula, from_text
from tests.support.oracle import assert_problem, codes

WHOLE = [*range(100)]
COLUMNS = {
    "whole": WHOLE,
    "whole with gaps": WHOLE + [None] * 7,
    "ten missing": [*np.linspace(0.5, 9.25, 90), *[None] * 10],
    "mostly zero": [0] * 4800 + [*range(1, 201)],
    "true or false": [True, False] * 30,
    "zero or one": [0, 1] * 30,
    "constant": [3] * 40,
    "tiny": np.linspace(1e-9, 5e-9, 300),
    "timestamps": 1.7e9 + np.arange(3600),
}


def curves(service, name):
    a = COLUMNS[name]
    table = {"a": a, "b": np.random.default_rng(0).random(len(a))}
    return service.effects(service.pair(formula("2 * a + b"), table), feature="a", method=["pdp", "ale"])


@pytest.mark.parametrize("name", [name for name in COLUMNS if name != "constant"])
def test_the_slope_is_two_on_distinct_points(service, name):
    for effect in curves(service, name):
        steps = np.diff([{"false": 0, "true": 1}.get(point, point) for point in effect["grid"]])
        assert len(steps) and (steps > 0).all()
        assert np.diff(effect["values"]) / steps == pytest.approx(2, rel=1e-4)
        assert "no_effect" not in codes(effect)


@pytest.mark.parametrize("name", ["whole", "whole with gaps"])
def test_whole_numbers_get_whole_points(service, name):
    assert all(point == int(point) for effect in curves(service, name) for point in effect["grid"])


def test_rows_that_lack_the_feature_serve_only_the_pdp(service):
    pdp, ale = curves(service, "ten missing")
    assert (pdp["rows_used"], pdp["rows_skipped"], sum(pdp["counts"]), pdp["missing"]) == (100, 0, 90, None)
    assert (ale["rows_used"], ale["rows_skipped"]) == (90, 10)


def test_a_dominant_value_does_not_swallow_the_grid(service):
    pdp, ale = curves(service, "mostly zero")
    assert (len(pdp["grid"]), pdp["grid"][0], pdp["grid"][-1]) == (50, 0, 200)
    assert len(ale["grid"]) > 10 and "tied_values" in codes(ale)


@pytest.mark.parametrize(
    ("name", "length"), [("true or false", 2), ("zero or one", 2), ("constant", 1), ("tiny", 50), ("timestamps", 50)]
)
def test_grid_lengths(service, name, length):
    pdp, ale = curves(service, name)
    assert (len(pdp["grid"]), len(ale["grid"])) == (length, min(length, 21))
    assert all(("constant_feature" in codes(effect)) == (length == 1) for effect in (pdp, ale))


def test_points_are_what_a_float32_model_really_gets(service):
    for effect in service.effects(
        service.pair(formula("a", np.float32), {"a": COLUMNS["timestamps"]}), method=["pdp", "ale"]
    ):
        assert effect["grid"] == np.unique(np.float32(effect["grid"])).tolist()


def test_an_integer_input_is_never_given_a_fraction(service):
    model = from_text("g (int64[N,1] a) => (double[N,1] y) { y = Cast <to = 11> (a) }")
    assert_problem(service.ask("effects", service.pair(model, {"a": [1, 9.9]})), 422, "column_mismatch", "9.9", "row 2")
    assert_problem(
        service.ask("effects", service.pair(model, {"a": [1, 9]}), grid=[1.5]), 422, "invalid_parameter", "1.5"
    )


def test_only_the_most_frequent_levels_are_shown(service):
    pair = service.pair(formula("a"), {"a": [5, 5, 5, 1, 2, 2, 10, 10]}, categorical=["a"])
    effect = service.effect(pair, grid_size=3)
    assert (effect["kind"], effect["grid"], effect["values"]) == (
        "categorical",
        ["2", "5", "10"],
        pytest.approx([2, 5, 10]),
    )
    assert "levels_truncated" in codes(effect)


@pytest.mark.parametrize("size", [2, 3, 4, 5, 50])
@pytest.mark.parametrize("name", ["whole", "ten missing", "mostly zero", "tiny", "timestamps"])
def test_the_grid_covers_every_row_within_its_size(service, name, size):
    known = [value for value in COLUMNS[name] if value is not None]
    grid = service.effect(service.pair(formula("a"), {"a": COLUMNS[name], "b": 0}), grid_size=size)["grid"]
    assert len(grid) <= size and (grid[0], grid[-1]) == (min(known), max(known))


def test_an_effect_on_the_youngest_few_rows_is_found(service):
    age = np.concatenate([np.arange(70) % 5 + 18, np.arange(9930) % 60 + 23])
    pair = service.pair(formula("0.225 - 0.15 * sign(age - 22.5)"), {"age": age})
    effect, (ranked,) = service.effect(pair), service.result("summary", pair)["features"]
    assert (effect["grid"][0], effect["values"][0], effect["values"][-1]) == pytest.approx((18, 0.375, 0.075))
    assert ranked["influence"] > 0.01 and ranked["monotonicity"] == "decreasing" and not ranked["warnings"]
