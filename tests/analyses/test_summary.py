import numpy as np
import pytest

from effectd.schemas import results
from tests.support.graphs import formula


def test_a_pure_interaction_ranks_high(service, uniform):
    pair = service.pair(formula("5 * x1 * x2 - x3", also=["x4"]), uniform.assign(x4=range(2000)))
    rows = results.SummaryResult(**service.result("summary", pair)).features
    assert {row.feature for row in rows[:2]} == {"x1", "x2"}
    assert [(row.feature, row.monotonicity) for row in rows[2:]] == [("x3", "decreasing"), ("x4", "flat")]
    assert rows[0].importance < rows[2].importance


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("model", "verdict"),
    [
        ("x1 * (2 + x2) + x3", "increasing"),
        ("relu(x1) * relu(x2) + 100 * x3", "increasing"),
        ("x1 * (x2 - 2) + x3", "decreasing"),
        ("x1 * (0.5 + x2) + x3", "increasing_on_average"),
        ("x1 * (x2 - 0.99) + x3", "decreasing_on_average"),
        ("x1**2 + x2 + x3", "mixed"),
        ("x1 + x2 + x3 - x1", "flat"),
    ],
)
def test_a_direction_is_stated_only_if_no_row_goes_the_other_way(service, uniform, model, verdict, dtype):
    pair = service.pair(formula(model, dtype), uniform)
    assert service.result("summary", pair, feature="x1")["features"][0]["monotonicity"] == verdict


def test_rows_that_cancel_exactly_are_not_flat(service):
    pair = service.pair(formula("a * b"), {"a": [0, 1, 0, 1], "b": [1, 1, -1, -1]})
    assert service.result("summary", pair, feature="a")["features"][0]["monotonicity"] == "mixed"


def test_a_far_outlier_does_not_hide_the_other_rows_falls(service, uniform):
    table = uniform.assign(x1=uniform.x1.mask(uniform.index == 0, 1e9))
    pair = service.pair(formula("x1 + sin(6 * x1) * x2 / 3", np.float32), table)
    assert service.result("summary", pair, feature="x1")["features"][0]["monotonicity"] == "increasing_on_average"
