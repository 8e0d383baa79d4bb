"""The views say what the API found, and the address holds them."""

import numpy as np
from playwright.sync_api import expect

from tests.support.graphs import formula, looping

DEMO = "model=demo&dataset=demo"


def query(pair):
    return f"model={pair['model']}&dataset={pair['dataset']}"


def test_from_the_ranking_to_a_region_by_keyboard_and_back(visit):
    page = visit()
    view = page.locator("#view")
    expect(page.locator("#ranking li").first).to_contain_text("hour")
    page.get_by_role("link", name="working_day").press("Enter")
    expect(page.locator(".warning")).to_contain_text("opposite directions")
    expect(page.get_by_role("link", name="working_day")).to_be_focused()
    page.get_by_role("link", name="Effect", exact=True).press("Tab")
    page.keyboard.press("Enter")
    expect(view).to_contain_text("The effect of working_day depends on hour")
    conditions = view.locator("code").first.text_content().split("\nand ")
    rows = view.locator(".subtitle").first.text_content().split()[0]
    page.get_by_role("link", name="Apply as filter").first.press("Enter")
    expect(page.locator("#settings .chip")).to_contain_text(conditions)
    expect(view.locator("figure").nth(1)).to_contain_text(f"{rows} ")
    page.go_back()
    expect(view).to_contain_text("depends on hour")
    expect(page.locator("#settings .chip")).to_have_count(0)


def test_the_controls_reach_the_api_and_survive_a_reload(visit, site):
    pair = site.pair(formula("a * b"), {"a": [1, 2, 4] * 3, "b": [1] * 3 + [2] * 3 + [9] * 3, "w": [3] * 3 + [1] * 6})
    page = visit(f"{query(pair)}&feature=a", phone=True)
    page.get_by_text("Output, scale and filter").tap()
    page.get_by_label("Filter", exact=True).fill("c<5")
    page.get_by_role("button", name="Add the filter").tap()
    expect(page.get_by_role("alert")).to_contain_text("“Filter”")
    expect(page.locator("#work")).to_be_hidden()
    page.get_by_role("button", name="Remove the filter").tap()
    expect(page.locator("#work")).to_be_visible()
    page.get_by_label("Filter", exact=True).fill("b<5")
    page.keyboard.press("Enter")
    for label, value in ("Weight", "w"), ("Scale", "log"), ("Confidence band", "0.95"):
        page.get_by_label(label, exact=True).select_option(value)
    page.reload()
    expect(page.locator("#view")).to_contain_text("leaves out the uncertainty of training")
    expect(page.locator("#settings summary")).to_contain_text("b<5")
    expect(page.locator(".chart .mark-area").first).to_be_attached()
    page.locator(".chart").first.press("End")
    expect(page.locator(".readout").first).to_contain_text(f"4: {np.log(4) + np.log(2) / 4:.4g}")


def test_a_weak_feature_has_its_own_strongest_partner_and_no_headline(visit, site):
    model = formula("100 * (a * b + b * c + c * d + d * e + e * a) + f * g + 0.1 * f * a")
    pair = site.pair(model, dict(zip("abcdefg", np.random.default_rng(0).normal(size=(7, 600)), strict=True)))
    page = visit(f"{query(pair)}&feature=f")
    view = page.locator("#view")
    expect(view).to_contain_text("This feature hardly matters")
    page.get_by_role("link", name="Interactions").click()
    expect(view).to_contain_text("The strongest partner of f is g")
    expect(view).to_contain_text("on 500 rows")
    expect(view).to_contain_text("only the 5 features")
    heat_map = page.locator(".panel", has=page.get_by_role("heading", name="f × g"))
    expect(heat_map.locator("svg")).to_be_visible()
    places = set()
    for key in "Home", "ArrowRight", "ArrowDown":
        heat_map.locator(".chart").press(key)
        places.add(heat_map.locator(".readout").text_content())
    assert len(places) == 3
    page.get_by_label("Rows", exact=True).select_option("all")
    expect(view).to_contain_text("on 600 rows")


def test_warnings_fold_and_name_their_group(visit, site):
    table = {"a": [*range(3)] * 41, "b": [1, -1] * 61 + [1], "kind": ["many"] * 120 + ["few"] * 3}
    page = visit(f"{query(site.pair(formula('a * b'), table))}&feature=a&group_by=kind")
    warning = page.locator(".warning")
    expect(warning).to_contain_text("In kind few: Part of a curve rests on under 10 rows")
    assert warning.bounding_box()["height"] < 80


def test_progress_and_errors(visit, site):
    pair = site.pair(looping(3_000_000), {"a": range(2000, 10_000), "b": [1, 2] * 4000})
    page = visit(query(pair))
    job = page.wait_for_event("request", lambda request: "/v1/jobs/" in request.url).url
    expect(page.locator("progress[value]")).to_be_visible()
    site.http.delete(job)
    expect(page.get_by_role("alert")).to_contain_text("cancelled")
    page.get_by_label("Model", exact=True).select_option("demo")
    expect(page.get_by_role("alert")).to_contain_text("no column for the model's feature(s) 'hour'")
