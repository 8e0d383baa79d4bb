import numpy as np
import pandas as pd
import pytest

from tests.support.graphs import formula, linear

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)).round(2), columns=["a", "b"])


def test_checks_catch_a_wrong_column_order(service):
    table = TABLE.assign(score=TABLE.a + 2 * TABLE.b)
    right, wrong = (
        service.result("checks", service.pair(linear([1, 2]), table, feature_names=list(order)), expected="score")
        for order in ("ab", "ba")
    )
    assert right["passed"] and right["max_difference"] < 1e-12
    gaps = (TABLE.a - TABLE.b).abs()
    assert (wrong["passed"], wrong["rows_differing"], wrong["max_difference"]) == (
        False,
        (gaps > 0).sum(),
        pytest.approx(gaps.max()),
    )
    assert wrong["checks"][0]["worst"][0]["row_id"] == gaps.idxmax()


def test_checks_count_a_row_with_no_prediction(service):
    result = service.result(
        "checks", service.pair(formula("sqrt(a)"), {"a": [4, -1], "score": [2, 0]}), expected="score"
    )
    assert (result["passed"], result["checks"][0]["worst"]) == (
        False,
        [{"row_id": 1, "expected": 0, "predicted": None}],
    )


def test_the_total_counts_each_differing_row_once_over_groups_and_outputs(service):
    a = np.arange(9000.0)
    table = {"a": a, "third": a % 3, "one": a + 50 * (a < 6000), "two": 2 * a + 50 * (a >= 5000) * (a < 7000)}
    pair = service.pair(linear([[1, 2]]), table, feature_names=["a"])
    result = service.result("checks", pair, expected=["one", "two"], group_by="third")
    assert [check["rows_differing"] for check in result["checks"]] == [2000, 2000, 2000, 667, 666, 667]
    assert result["rows_differing"] == 7000
