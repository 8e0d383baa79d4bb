"""Keys, a proxy in front of the service, and the API's documentation."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

DEMO = "model=demo&dataset=demo"


@pytest.fixture
def proxy(site):
    """The address of a proxy that serves the site under a path, and adds its key."""

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/tools/effectd/"):
                return self.send_error(404)
            answer = site.http.get(self.path.removeprefix("/tools/effectd"))
            self.send_response(answer.status_code)
            for name in "content-type", "content-security-policy":
                self.send_header(name, answer.headers[name])
            self.end_headers()
            return self.wfile.write(answer.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{server.server_port}/tools/effectd/"
        server.shutdown()


def test_a_key_can_be_declined_mistyped_changed_and_forgotten(visit):
    page = visit(f"{DEMO}&view=registry", key=None)

    def enter(key):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")

    def kept():
        return page.evaluate("() => sessionStorage.getItem('key')")

    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("needs a key")
    page.get_by_role("button", name="Key", exact=True).click()
    enter("read")
    page.get_by_role("button", name="Remove the dataset demo").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("dialog")).to_contain_text("read-only")
    enter("fulk")
    expect(page.get_by_role("dialog")).to_contain_text("not accepted")
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("read-only")
    assert kept() == "read"

    page.get_by_role("button", name="Key", exact=True).click()
    enter("full")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert kept() == "full"
    page.get_by_role("button", name="Key", exact=True).click()
    page.get_by_role("button", name="Forget my key").click()
    expect(page.get_by_role("dialog")).to_contain_text("needs a key")
    assert kept() is None


def test_the_page_and_the_api_docs_work_under_a_path_prefix(visit, proxy):
    page = visit(DEMO, key=None, url=proxy)
    expect(page.locator("#view svg")).to_have_count(2)
    expect(page.locator("#view pre").first).to_contain_text(f"curl '{proxy}v1/effects?")
    expect(page.get_by_role("button", name="Key", exact=True)).to_be_hidden()
    page.get_by_role("link", name="API docs").click()
    expect(page.locator("#operations-analyses-get_effects")).to_contain_text("/v1/effects")


def test_browsers_check_for_newer_files(site):
    assert {site.http.get(path).headers["cache-control"] for path in ("/", "/static/page.js")} == {"no-cache"}


def test_a_read_only_key_can_ask_what_if(visit):
    page = visit(f"{DEMO}&view=whatif", key="read")
    expect(page.locator("#prediction")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator("#view")).to_contain_text("may not read the dataset's rows")
