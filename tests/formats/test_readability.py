"""Every chart and file says what it is, and stays readable."""

from urllib.parse import unquote

import numpy as np
import pytest

from effectd.formats.wording import group_label, point_name, rounded, warnings_of
from tests.formats.test_formats import marks, texts
from tests.formats.test_workbooks import EVERY
from tests.support.graphs import formula


def drawn(service, route, pair, **asked):
    return " ".join(texts(service.ask(route, pair, format="svg", **asked).raise_for_status().text))


def panels(service, route, pair, **asked):
    return service.result(route, pair, format="vega-lite", **asked)["concat"]


def x_of(panel):
    return panel["vconcat"][0]["layer"][-1]["encoding"]["x"]


@pytest.mark.parametrize("route", EVERY)
def test_a_chart_names_what_it_shows(service, demo, route):
    asked = EVERY[route] | {"filter": "hour>2", "weight": "humidity", "sample_size": 40, "group_by": None}
    text = drawn(service, route, demo, **asked)
    for phrase in "Model demo on dataset demo", "Output: rentals", "Scale: response", "hour>2", "Weight: humidity":
        assert phrase in text
    assert ("of 5,000 rows" in text) == (route != "whatif")
    assert ("uncertainty from training" in text) == ("confidence" in asked)


def test_a_download_is_named_after_its_content(service):
    name = 'größe"; a=\r\n../年'
    pair = service.pair(formula("a"), {"a": range(9), name: 1})
    header = service.ask("effects", pair, format="png", method="ale", group_by=name).headers["content-disposition"]
    start = f"{pair['model'][:10]}-{pair['dataset'][:10]}-effects-a-ale-by-"
    assert unquote(header) == f"inline; filename=\"{start}groe_a_.png\"; filename*=UTF-8''{start}größe_a_年.png"
    assert "content-disposition" not in service.ask("effects", pair).headers


def test_a_feature_of_0_and_1_is_two_levels(service, demo):
    for panel in panels(service, "effects", demo, feature="working_day", method=["pdp", "ale"]):
        assert (x_of(panel)["type"], x_of(panel)["scale"]["domain"]) == ("nominal", ["0", "1"])
    assert "working_day = 0" in drawn(service, "effects", demo, feature="hour", group_by="working_day")
    regions = service.result("regions", demo, feature="hour", max_depth=1)["regions"]
    assert [region["description"] for region in regions] == ["working_day = 0", "working_day = 1"]
    assert [region["conditions"][0]["op"] for region in regions] == ["<=", ">"]


def test_a_negligible_effect_headlines_no_share(service):
    random = np.random.default_rng(0)
    pair = service.pair(formula("a + a * b / 1000"), {"a": random.normal(size=200), "b": random.normal(size=200)})
    assert service.effect(pair, feature="b")["heterogeneity"]["share"] > 0.9
    slight, large = (drawn(service, "effects", pair, feature=name) for name in "ba")
    assert "negligible" in slight and "differs" not in slight and "differs" in large
    assert not service.effect(pair, feature="a", method="derivative")["negligible"]


def test_a_warning_names_its_group(service):
    table = {"a": np.arange(400) % 20, "b": [1] * 200 + [1] * 50 + [-1] * 100 + [1] * 50, "g": [0] * 200 + [1] * 200}
    pair, asked = service.pair(formula("a * b"), table), {"feature": "a", "group_by": "g"}
    assert "The average hides opposite effects (g = 1)." in drawn(service, "effects", pair, **asked)
    assert dict(warnings_of(service.result("effects", pair, **asked)))["average_hides_effect"].startswith("For g = 1:")


def test_many_levels_have_room_and_one_order(service):
    levels, random = [f"level {number}" for number in range(41)], np.random.default_rng(0)
    codes = np.arange(820) % 41
    table = {"a": np.take(levels, codes), "b": random.permutation(41)[codes]}
    pair = service.pair(formula("a + b"), table, categories={"a": levels})
    assert service.effect(pair, feature="a", method="ale")["grid"] != levels
    for method in "pdp", "ale":
        (panel,) = panels(service, "effects", pair, feature="a", method=method)
        assert x_of(panel)["scale"]["domain"] == levels
    assert np.diff(marks(service.ask("effects", pair, feature="a", format="svg").text)[:, 0]).min() > 13
    assert "two figures differ" in drawn(service, "effects", pair, feature="a", method="ale")


def test_many_groups_get_panels_of_distinct_colours_on_one_scale(service, demo):
    found = panels(service, "effects", demo, feature="wind", group_by="hour", group_bins=24, sample_size=20)
    encodings = [panel["vconcat"][0]["layer"][-1]["encoding"] for panel in found]
    scales = [encoding["color"]["scale"] for encoding in encodings]
    assert [name for scale in scales for name in scale["domain"]] == [f"hour = {hour}" for hour in range(24)]
    assert all(len(set(scale["range"])) == len(scale["domain"]) for scale in scales)
    assert len({tuple(encoding["y"]["scale"]["domain"]) for encoding in encodings}) == 1


def test_a_long_condition_is_shown_whole(service):
    levels = [f"a-rather-long-level-{number}" for number in range(24)]
    table = {"a": np.arange(960) // 24, "b": levels * 40}
    pair = service.pair(formula("a * where(b > 11, 1, -1)"), table, categories={"b": levels})
    titles = [" ".join(panel["title"]["text"]) for panel in panels(service, "regions", pair, feature="a")]
    assert sorted(titles) == [f"b in {{{', '.join(half)}}}" for half in (levels[:12], levels[12:])]


def test_numbers_are_rounded_for_people():
    values = [0, -0.0, 12345.678, 0.000123456, -12.345, 999.96, 1e-9, 1e20]
    assert list(map(rounded, values)) == ["0", "0", "12,346", "0.000123", "-12.3", "1,000", "1e-09", "1e+20"]
    assert [point_name(2019.0), point_name(20.23571, [19.7, 20.23571])] == ["2019", "20.2"]
    assert group_label("(0.123456789, 0.98765432]", "a") == "(0.1235, 0.9877]"
    assert group_label("(1.00000011, 1.00000024]", "a") == "(1.00000011, 1.00000024]"
