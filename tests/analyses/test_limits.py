import pytest

from tests.support.graphs import formula
from tests.support.oracle import assert_problem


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
