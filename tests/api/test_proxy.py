"""The service under a path prefix, behind nginx as the manual sets it up, and its forms on /docs in a browser."""

import re
import shutil
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import sync_playwright

from effectd import Client
from tests.support.graphs import formula, looping
from tests.support.oracle import assert_problem
from tests.support.processes import Nginx, Service, free_port, wait_for

MANUAL = (Path(__file__).parents[2] / "docs/operations.md").read_text()


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """Its public name is not localhost, to which a browser would say which site a request comes from."""
    if not shutil.which("nginx"):
        pytest.skip("needs nginx")
    folder, port = tmp_path_factory.mktemp("proxied"), free_port()
    public_url = f"http://tools.test:{port}/effectd/"
    with Service(folder, workers=1, public_url=public_url) as service:
        locations = re.search(r"```nginx\n(.*?)```", MANUAL, re.S)[1].replace("http://127.0.0.1:8000", service.url)
        with Nginx(folder, port, locations):
            service.public_url, service.proxy = public_url, httpx.Client(base_url=f"http://127.0.0.1:{port}")
            yield service


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.skip("needs chromium")
    options = ["--disable-background-networking", "--host-resolver-rules=MAP tools.test 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=options)


def test_links_keep_the_prefix(proxied):
    proxy = proxied.proxy
    created = proxy.post("/effectd/v1/datasets", files={"file": b"a,b\n2000,1\n"})
    assert proxy.get(created.headers["location"]).json() == created.json()
    assert proxy.get("/effectd/openapi.json").json()["servers"] == [{"url": "/effectd"}]

    asked = {"model": proxied.register("model", looping(2000)), "dataset": created.json()["id"]}
    url = proxy.post("/effectd/v1/effects", json=asked, headers={"Prefer": "respond-async"}).headers["location"]
    result_url = wait_for(lambda: proxy.get(url).raise_for_status().json()["result_url"])
    assert proxy.get(result_url).json()["effects"] == proxied.effects(asked)
    assert Client(str(proxy.base_url.join("/effectd"))).effects(**asked, seed=1).effects[0].grid == [2000]

    asked["model"] = proxied.register("model", looping(2**60))
    late = proxy.post("/effectd/v1/effects", json=asked, headers={"Prefer": "wait=0"})
    assert_problem(late, 503, "still_running", late.headers["location"])
    assert proxy.delete(late.json()["job_url"]).json()["status"] == "cancelled"


def test_a_proxy_may_leave_the_prefix_on_and_other_sites_are_still_refused(proxied):
    assert proxied.http.get("/effectd/static/docs.js").content == proxied.http.get("/static/docs.js").content
    assert proxied.http.get("/effectd/v1/info", headers={"Host": "tools.test"}).is_success
    for http in proxied.http, proxied.proxy:
        response = http.post("/effectd/v1/datasets", files={"file": b"a\n1\n"}, headers={"Origin": "http://tools.test"})
        assert_problem(response, 403, "cross_site", "EFFECTD_PUBLIC_URL")


def test_the_forms_on_docs_work_as_they_are_prefilled(proxied, browser):
    page = browser.new_page()
    page.goto(f"{proxied.public_url}docs")
    for kind, content in ("model", formula("a + 19")), ("dataset", b"a\n1.500\n2.250\n"):
        form = page.locator(f"#operations-{kind}s-register_{kind}")
        form.locator(".opblock-summary-control").click()
        form.get_by_role("button", name="Try it out").click()
        form.locator("[data-property-name=file] input[type=file]").set_input_files(
            {"name": "upload", "mimeType": "application/octet-stream", "buffer": content}
        )
        with page.expect_response(f"{proxied.public_url}v1/{kind}s") as sent:
            form.get_by_role("button", name="Execute").click()
        assert sent.value.status == 201, sent.value.text()
        # The id covers the metadata, so the form has added none.
        assert (sent.value.json()["id"], sent.value.json()["names"]) == (proxied.register(kind, content), [])


def test_only_a_get_is_answered_with_304(proxied):
    pair = proxied.pair(formula("a"), {"a": [1]})
    known = {"If-None-Match": (first := proxied.ask("effects", pair)).headers["etag"]}
    assert proxied.proxy.get("/effectd/v1/effects", params=pair, headers=known).status_code == 304
    again = proxied.proxy.post("/effectd/v1/effects", json=pair, headers=known)
    assert (again.status_code, again.content) == (200, first.content)
