"""Charts fit their frames, and give their values to a mouse, a finger and a keyboard."""

from itertools import combinations

import pytest
from playwright.sync_api import expect

from tests.support.graphs import formula, linear

DEMO = "model=demo&dataset=demo"


def boxes(locator):
    return locator.evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().toJSON())")


def note_at(chart, text):
    return chart.locator(f'.role-mark [aria-label^="{text}"]').first


def test_mouse_and_keyboard_read_a_curve_and_it_follows_the_window(visit, site):
    pair = site.pair(formula("3 * a + b"), {"a": [*range(10)] * 2, "b": [0] * 10 + [2] * 10})
    page = visit(f"model={pair['model']}&dataset={pair['dataset']}&feature=a")
    chart = page.locator(".chart").first
    readout = chart.locator(".readout")
    expect(chart.locator("svg")).to_be_visible()
    # Far above the curve, and not quite at the point.
    page.mouse.move(note_at(chart, "4:").bounding_box()["x"] + 10, chart.bounding_box()["y"] + 8)
    expect(readout).to_contain_text("4: 13 ")
    page.mouse.move(0, 0)
    expect(readout).to_be_empty()
    for key, text in ("ArrowRight", "0: 1 "), ("ArrowRight", "1: 4 "), ("End", "9: 28 "), ("ArrowLeft", "8: 25 "):
        chart.press(key)
        expect(readout).to_contain_text(text)

    page.set_viewport_size({"width": 1500, "height": 720})
    width = chart.evaluate("frame => frame.clientWidth")
    page.wait_for_function(
        "width => Math.abs(document.querySelector('.chart svg').getAttribute('width') - width) < 24", arg=width
    )
    page.get_by_label("Group by").select_option("b")
    expect(chart.locator(".role-legend")).to_be_visible()
    chart.press("End")
    expect(readout.locator("div")).to_contain_text(["9: 29 ", "9: 27 "])


def test_on_a_phone_panels_stack_and_a_touch_reads_them(visit, site, demo):
    page = visit(f"{DEMO}&feature=hour&view=regions", phone=True)
    regions = site.result("regions", demo, feature="hour")["regions"]
    expect(page.locator(".chart svg")).to_have_count(len(regions))
    drawn = boxes(page.locator(".chart svg"))
    assert len({box["left"] for box in drawn}) == 1 and all(290 < box["width"] <= 330 for box in drawn)
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    chart = page.locator(".chart").last
    chart.scroll_into_view_if_needed()
    page.touchscreen.tap(note_at(chart, "17:").bounding_box()["x"] + 3, chart.bounding_box()["y"] + 150)
    expect(chart.locator(".readout")).to_contain_text(f"17: {regions[-1]['effect']['values'][17]:.4g}")


def test_far_ends_and_many_levels_fit_a_phone(visit, site):
    levels = [f"country {number}" for number in range(41)]
    table = {"a": [*range(204), 100_000], "land": levels * 5}
    pair = site.pair(linear([1, 1]), table, feature_names=["a", "land"], categories={"land": levels})
    page = visit(f"model={pair['model']}&dataset={pair['dataset']}&feature=a", phone=True)
    svg = page.locator(".chart svg").first
    expect(svg).to_be_visible()
    assert float(svg.get_attribute("width")) < 335  # Drawn to fit, and not shrunk to fit.
    axis = boxes(svg.locator(".role-axis-domain"))
    assert boxes(svg.locator(".role-mark [aria-label]"))[-1]["left"] == pytest.approx(axis[0]["right"], abs=12)

    page.get_by_label("Feature", exact=True).select_option("land")
    expect(svg).to_contain_text("country 0")
    labels = boxes(svg.locator("text:not([opacity='0'])", has_text="country"))
    assert len(labels) >= 10
    for one, other in combinations(labels, 2):
        across = min(one["right"], other["right"]) - max(one["left"], other["left"])
        assert min(across, min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])) < 3


def test_a_download_and_the_api_call_hold_what_is_shown(visit, site):
    page = visit(f"{DEMO}&feature=temperature&group_by=weather&center=start")
    figure = page.locator("figure").first
    expect(figure.locator("svg")).to_contain_text("cloudy")
    effects = site.http.get(figure.locator("pre").text_content().split("'")[1]).json()["effects"]
    assert [(effect["group"], effect["values"][0]) for effect in effects] == [("clear", 0), ("cloudy", 0), ("rain", 0)]
    with page.expect_download() as download, page.expect_request("**/*format=csv") as download_address:
        figure.get_by_role("button", name="Download CSV").click()
    answer = site.http.get(download_address.value.url)
    assert f'"{download.value.suggested_filename}"' in answer.headers["content-disposition"]
    assert download.value.path().read_bytes() == answer.content
