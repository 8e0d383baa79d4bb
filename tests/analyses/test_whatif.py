import numpy as np
import pytest
from pytest import approx

from tests.support.graphs import formula
from tests.support.oracle import assert_problem, codes

TABLE = {"age": [20, 30, 40, 50], "debt": [0, 1, 2, 3], "region": ["North", "South"] * 2}
ROW = {"age": 33.5, "debt": 20, "region": "South"}


@pytest.fixture(scope="module")
def pair(service):
    return service.pair(formula("age * debt + 5 * region"), TABLE, categories={"region": ["North", "South"]})


def test_each_row_gets_its_own_curves_with_its_own_value_on_the_grid(service, pair):
    result = service.result("whatif", pair, rows=[ROW, ROW | {"debt": 0, "name": "not read"}])
    assert [own["value"] for own in result["predictions"]] == [675, 5]
    assert [(own["row"], own["feature"]) for own in result["profiles"]] == [
        *[(0, name) for name in ("debt", "age", "region")],
        *[(1, name) for name in ("debt", "region", "age")],
    ]
    debt, age, region = result["profiles"][:3]
    assert (age["current"], age["grid"], age["values"]) == (33.5, [20, 30, 33.5, 40, 50], [405, 605, 675, 805, 1005])
    assert debt["values"] == approx(33.5 * np.array([0, 1, 2, 3, 20]) + 5)
    assert (region["current"], region["grid"], region["values"]) == ("South", ["North", "South"], [670, 675])


def test_a_stored_row_gets_its_ice_line(service, demo):
    effect = service.effect(demo, feature="temperature", method="ice", ice_lines=1)
    row = service.http.get("/v1/rows", params=demo | {"row": effect["ice"]["row_ids"][0]}).json()
    (profile,) = service.result("whatif", demo, rows=[row], feature="temperature")["profiles"]
    values = dict(zip(profile["grid"], profile["values"], strict=True))
    assert [values[point] for point in effect["grid"]] == approx(effect["ice"]["lines"][0], rel=1e-5)


def test_a_grid_stands_in_for_a_dataset(service, pair):
    alone = {"model": pair["model"], "rows": [ROW]}
    assert service.result("whatif", alone, feature="age", grid=[1, 2])["profiles"][0]["values"] == [25, 45, 675]
    assert service.result("whatif", alone, feature="region", grid=["North"])["profiles"][0]["values"] == [670, 675]
    assert_problem(service.ask("whatif", alone), 422, "invalid_parameter", "`dataset`")


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"age": "old"}, "takes a number"), ({"age": None}, "is missing"), ({"region": "West"}, "does not know")],
)
def test_an_error_names_the_row_the_column_and_the_cause(service, pair, change, cause):
    response = service.ask("whatif", pair, rows=[ROW, ROW | change])
    assert_problem(response, 422, "invalid_parameter", "row 1", repr(next(iter(change))), cause)


def test_an_absent_column_is_not_taken_for_a_missing_value(service):
    pair = service.pair(formula("where(isnan(age), 7, age)"), TABLE)
    result = service.result("whatif", pair, rows=[{"age": None}])
    assert (result["predictions"][0]["value"], result["profiles"][0]["current"], codes(result)) == (7, None, set())
    assert_problem(service.ask("whatif", pair, rows=[{"age": 1}, {}]), 422, "invalid_parameter", "row 1", "absent")


def test_the_rows_leave_no_trace(service, pair):
    secret = ROW | {"age": 987654.25}
    responses = [
        service.ask("whatif", pair, {"Prefer": "respond-async"}, rows=[row])
        for row in (secret, secret, secret | {"region": "987654"})
    ]
    assert [response.status_code for response in responses] == [200, 200, 422]
    assert responses[1].headers["Cache-Control"] == "no-store" and "ETag" not in responses[1].headers
    assert responses[1].headers.get("X-Cache") != "hit"
    files = [service.log, *(path for path in service.storage.rglob("*.json"))]
    assert not any(b"987654" in path.read_bytes() for path in files)
    assert service.http.get("/v1/whatif", params=pair).status_code == 405


@pytest.mark.parametrize("sent", [True, 1])
@pytest.mark.parametrize(("stored", "grid"), [([False, True], ["false", "true"]), ([0, 1], [0, 1])])
def test_a_flag_is_shown_as_the_table_spells_it(service, sent, stored, grid):
    (profile,) = service.result("whatif", service.pair(formula("3 * flag"), {"flag": stored}), rows=[{"flag": sent}])[
        "profiles"
    ]
    assert (profile["grid"], profile["current"], profile["values"]) == (grid, grid[1], [0, 3])
