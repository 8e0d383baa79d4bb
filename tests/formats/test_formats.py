import csv
import io
import json
import xml.etree.ElementTree as ElementTree

import numpy as np
import pandas as pd
import pytest
import vl_convert

from tests.support.graphs import formula

ASKED = {
    "effects": {"feature": ["hour", "weather"], "method": ["ice", "ale"], "confidence": 0.9, "ice_lines": 3},
    "summary": {"group_by": "working_day"},
    "regions": {"feature": "hour"},
    "surfaces": {"feature": ["hour", "weather"], "method": ["pdp", "ale"]},
    "interactions": {"sample_size": 50},
    "checks": {"expected": "rentals"},
}
HOSTILE = ["=1+1", "@SUM(A1)", "-2", "-2+3", '</text><script>alert("x")</script>\\', "a.b[0]\x07"]


def texts(svg):
    return ["".join(node.itertext()) for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("route", ASKED)
def test_every_analysis_comes_in_every_format(service, demo, route):
    answers = {
        form: service.ask(route, demo, format=form, **ASKED[route]).raise_for_status()
        for form in ("rows", "csv", "vega-lite", "svg", "png")
    }
    rows = answers["rows"].json()
    assert len({tuple(row) for row in rows}) == 1
    assert not any(isinstance(value, list | dict) for row in rows for value in row.values())
    assert list(csv.DictReader(io.StringIO(answers["csv"].text))) == [
        {name: "" if value is None else str(value) for name, value in row.items()} for row in rows
    ]
    assert (
        texts(vl_convert.vegalite_to_svg(answers["vega-lite"].text, allowed_base_urls=[]))
        == texts(answers["svg"].text)
        != []
    )
    assert answers["png"].content.startswith(b"\x89PNG")
    assert [answer.headers["content-type"].split(";")[0] for answer in answers.values()] == [
        "application/json",
        "text/csv",
        "application/json",
        "image/svg+xml",
        "image/png",
    ]


def test_records_and_charts_hold_the_curve(service, demo):
    asked = {"feature": "hour", "method": "ice", "ice_lines": 3, "confidence": 0.9}
    effect, frame = service.effect(demo, **asked), pd.DataFrame(service.result("effects", demo, format="rows", **asked))
    curve = frame[frame.series == "curve"]
    assert (list(curve.x), list(curve.value), list(curve.upper)) == (effect["grid"], effect["values"], effect["upper"])
    assert (
        frame[frame.series == "ice"].pivot(index="row_id", columns="x", values="value").to_numpy().tolist()
        == effect["ice"]["lines"]
    )
    svg = service.ask("effects", demo, format="svg", **asked).text
    assert {"hour", "Prediction (rentals)"} <= set(texts(svg))
    assert svg.count('class="mark-line') == 4 and svg.count('class="mark-area') == 1
    assert f"8: {effect['values'][8]:.4g}" in svg


def test_many_records_arrive_whole(service, demo):
    asked = {"feature": "temperature", "method": "ice", "ice_lines": 400}
    lines = service.effect(demo, **asked)["ice"]["lines"]
    as_rows = pd.DataFrame(service.result("effects", demo, format="rows", **asked))
    text = io.StringIO(service.ask("effects", demo, format="csv", **asked).text)
    for frame in as_rows, pd.read_csv(text):
        assert len(frame) > 15_000 and list(frame.value[frame.series == "ice"]) == list(np.ravel(lines))


def test_users_text_stays_text(service):
    name = HOSTILE[4]
    pair = service.pair(
        formula("-a - b"),
        {name: HOSTILE, "=b": range(6)},
        inputs={"a": [name], "b": ["=b"]},
        categories={name: HOSTILE},
    )
    rows = list(csv.DictReader(io.StringIO(service.ask("effects", pair, format="csv").text)))
    assert [row["level"] for row in rows[:6]] == ["'=1+1", "'@SUM(A1)", "-2", "'-2+3", *HOSTILE[4:]]
    assert rows[-1]["feature"] == "'=b" and float(rows[-1]["value"]) == -7.5
    for route, asked in {
        "effects": {"group_by": name},
        "summary": {},
        "interactions": {},
        "surfaces": {"feature": [name, "=b"]},
    }.items():
        svg = service.ask(route, pair, format="svg", **asked).raise_for_status().text
        assert "<script" not in svg and any("<script>" in text for text in texts(svg))
        assert service.ask(route, pair, format="png", **asked).is_success
    assert "url" not in json.dumps(service.result("effects", pair, format="vega-lite"))


@pytest.mark.parametrize("name", ["constructor", "toString", "__proto__", "valueOf"])
def test_the_names_of_javascripts_properties_are_drawn(service, name):
    table = {name: [name, "other"] * 6, "b": range(12), "score": 0}
    pair = service.pair(
        formula("a * b"), table, inputs={"a": [name], "b": ["b"]}, categories={name: [name, "other"]}, classes=[name]
    )
    for route, asked in {
        "effects": {"group_by": name, "method": ["ice", "ale"]},
        "summary": {"group_by": name},
        "regions": {"feature": name},
        "interactions": {},
        "surfaces": {"feature": [name, "b"]},
        "checks": {"expected": "score"},
    }.items():
        assert name in texts(service.ask(route, pair, format="svg", **asked).raise_for_status().text), route


def strip_of(chart):
    return [bar["rows"] for bar in chart["concat"][0]["vconcat"][1]["layer"][0]["data"]["values"]]


@pytest.mark.parametrize("method", ["pdp", "ale"])
@pytest.mark.parametrize("values", [np.arange(73), np.arange(1000), np.arange(9) * 100, np.arange(9) / 4 + 0.1])
def test_the_strip_of_an_even_column_is_even(service, values, method):
    pair = service.pair(formula("a"), {"a": values.repeat(8)})
    heights = strip_of(service.result("effects", pair, method=method, format="vega-lite"))
    # ALE's first bin holds both of its edges.
    even = heights[1:] if method == "ale" and len(values) < 10 else heights
    assert max(even) == pytest.approx(min(even), rel=0.02)


def marks(svg):
    """Where each point of the curve is drawn."""
    points = (node for node in ElementTree.fromstring(svg).iter() if node.get("aria-roledescription") == "point")
    return np.array([node.get("transform")[10:-1].split(",") for node in points], float)


@pytest.mark.parametrize("method", ["pdp", "ale"])
@pytest.mark.parametrize("far", [[1e6], [-999, 1e6]])
def test_far_ends_leave_most_of_a_chart_to_the_rest(service, method, far):
    pair = service.pair(formula("3 * a"), {"a": [*np.random.default_rng(0).random(1000), *far]})
    svg = service.ask("effects", pair, method=method, format="svg").text
    inner = np.ptp(marks(svg)[1:-1], axis=0)
    assert inner[0] > 0.65 * 360 and inner[1] > 0.65 * 240
    assert "1,000,000" in texts(svg) and "The shaded ends are not to scale." in svg


def test_a_groups_ale_is_drawn_only_where_it_has_rows(service):
    pair = service.pair(formula("a"), {"a": np.arange(400) / 7, "half": ["low"] * 200 + ["top"] * 200})
    assert len(marks(service.ask("effects", pair, method="ale", group_by="half", format="svg").text)) == 2 * 11
