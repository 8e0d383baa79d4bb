"""What a curve's warnings and figures claim must be true."""

import numpy as np
import pytest

from tests.support.graphs import formula
from tests.support.oracle import codes

METHODS = ["pdp", "ale", "rhale", "derivative"]


def details(effect):
    return " ".join(warning["detail"] for warning in effect["warnings"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("method", ["pdp", "ale", "derivative"])
def test_an_additive_model_has_no_heterogeneity_at_all(service, uniform, method, dtype):
    pair = service.pair(formula("x1**2 + 30 * sin(x2) + exp(x3) + 1000", dtype), uniform)
    for effect in service.effects(pair, method=method):
        assert effect["heterogeneity"] == {"score": 0, "share": 0, "cancellation": 0, "peak_at": None}
        assert effect["importance"] > 0.1 and not any(effect["std"])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_says_when_its_average_hides_the_effect(service, uniform, method):
    hidden, plain = service.effects(service.pair(formula("x1 * x2 + x3"), uniform), feature=["x1", "x3"], method=method)
    assert "average_hides_effect" in codes(hidden) and not codes(plain)


@pytest.mark.parametrize("method", METHODS)
def test_a_feature_whose_absence_matters_is_not_ignored(service, uniform, method):
    table = uniform.assign(x1=uniform.x1.mask(uniform.index < 50))
    pair = service.pair(formula("where(isnan(x1), 10, 0) + x2"), table)
    effect = service.effect(pair, feature="x1", method=method)
    assert codes(effect) - {"rows_skipped"} == {"effect_off_grid"}
    assert "ignores" not in service.ask("effects", pair, feature="x1", method=method, format="svg").text


@pytest.mark.parametrize("asked", [{"grid": [-1, -0.5]}, {"grid_size": 2}, {"method": "ale", "bins": 1}])
def test_an_effect_between_or_beyond_the_points_is_not_ignored(service, uniform, asked):
    pair = service.pair(formula("relu(0.1 - abs(x1)) + x2"), uniform)
    assert codes(service.effect(pair, feature="x1", **asked)) == {"effect_off_grid"}


@pytest.mark.parametrize("method", METHODS)
def test_only_a_feature_that_is_flat_in_every_group_is_ignored(service, uniform, method):
    pair = service.pair(formula("x1 * on", also=["x2"]), uniform.assign(on=1 * (uniform.index >= 100)))

    def chart(feature):
        return service.ask("effects", pair, feature=feature, method=method, group_by="on", format="svg").text

    off, on = service.effects(pair, feature="x1", method=method, group_by="on")
    assert "no_effect" in codes(off) and "in the group '0'" in details(off) and "no_effect" not in codes(on)
    assert "ignores" not in details(off) + chart("x1") and "The model ignores" in chart("x2")


def test_a_flat_region_does_not_say_that_the_model_ignores_the_feature(service, uniform):
    pair = service.pair(formula("x1 * relu(sign(x2))"), uniform)
    flat, _ = (region["effect"] for region in service.result("regions", pair, feature="x1")["regions"])
    assert codes(flat) == {"no_effect"} and "ignores" not in details(flat)
