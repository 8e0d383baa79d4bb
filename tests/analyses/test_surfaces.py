import numpy as np
import pandas as pd
import pytest

from effectd.schemas import results
from tests.support.graphs import formula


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
