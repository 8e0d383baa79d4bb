import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.graphs import linear, looping
from tests.support.processes import Service

HOSTILE = "<img src=x onerror=document.title='run'>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the security policy, or a request that leaves loopback."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1:", "blob:", "data:")) or faults.append(request.url),
    )
    yield page
    page.close()
    assert not faults


def test_from_ranking_to_regions_by_keyboard_and_back(service, page):
    page.goto(f"{service.url}/?model=demo&dataset=demo")
    expect(page.locator("#view svg")).to_have_count(2)
    expect(page.locator("#ranking li").first).to_contain_text("hour")
    page.get_by_role("link", name="working_day").press("Enter")
    expect(page.locator("#feature-title")).to_be_focused()
    expect(page.locator(".warning")).to_contain_text("opposite directions")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#view")).to_contain_text("The effect of working_day depends on hour")
    page.reload()
    expect(page.locator("#view")).to_contain_text("depends on hour")
    page.get_by_role("link", name="Interactions").click()
    expect(page.locator("#view")).to_contain_text("working_day × hour: PDP")
    page.go_back()
    expect(page.locator("#view")).to_contain_text("depends on hour")


def test_controls_downloads_and_the_api_call_on_a_narrow_screen(service, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{service.url}/?model=demo&dataset=demo&feature=temperature")
    page.get_by_label("Group by").select_option("weather")
    page.get_by_label("Centring").select_option("start")
    figure = page.locator("figure").first
    expect(figure.locator("pre")).to_contain_text("center=start&group_by=weather")
    expect(figure.locator("svg")).to_contain_text("cloudy")
    assert len(service.http.get(figure.locator("pre").text_content().split("'")[1]).json()["effects"]) == 3
    with page.expect_download() as download:
        figure.get_by_role("button", name="Download PNG").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_a_first_visit_with_a_key_uploads_and_a_hostile_name(tmp_path, page):
    (tmp_path / "table.csv").write_text(f"{HOSTILE},b\n" + "".join(f"{n},{n % 3}\n" for n in range(40)))
    (tmp_path / "net.onnx").write_bytes(linear([[0, 0.01, 0], [0.1, 0, 0.2]]))
    with Service(tmp_path, api_keys="right") as service:
        page.goto(service.url)
        for key in "wrong", "right":
            expect(page.locator("#key-reason")).to_have_text("That key was not accepted." if key == "right" else "")
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
        page.get_by_label("CSV, TSV").set_input_files(tmp_path / "table.csv")
        page.get_by_role("button", name="Upload dataset").click()
        expect(page.locator("#upload-dataset")).to_contain_text("40 rows")
        page.get_by_label("ONNX file").set_input_files(tmp_path / "net.onnx")
        page.get_by_role("button", name="Upload model").click()
        expect(page.get_by_role("alert")).to_contain_text("feature_names")
        for name in "b", HOSTILE:
            page.get_by_role("button", name=name, exact=True).click()
        page.get_by_role("button", name="Upload model").click()
        expect(page.locator("#feature-title")).to_have_text(HOSTILE)
        page.get_by_label("Output").select_option("y_2")
        expect(page.locator("#view svg").first).to_contain_text("Prediction (y_2)")
        for view, text in ("Why rows disagree", "No simple rule"), ("Interactions", "Friedman"):
            page.get_by_role("link", name=view).click()
            expect(page.locator("#view")).to_contain_text(text)
        assert page.locator("img[src=x]").count() == 0 and page.title() == f"{HOSTILE} · effectd"


def test_progress_and_errors(service, page):
    pair = service.pair(looping(100_002), {"a": range(2000, 10_000), "b": [1, 2] * 4000})
    page.goto(f"{service.url}/?model={pair['model']}&dataset={pair['dataset']}")
    expect(page.locator("progress[value]")).to_be_visible()
    expect(page.locator("#ranking li")).to_have_count(2)
    page.goto(f"{service.url}/?model=demo&dataset={pair['dataset']}")
    expect(page.get_by_role("alert")).to_contain_text("no column for the model's feature(s) 'hour'")


def test_the_api_docs_load_from_the_service_alone(service, page):
    page.goto(f"{service.url}/docs")
    expect(page.locator("#operations-analyses-get_effects")).to_contain_text("/v1/effects")
