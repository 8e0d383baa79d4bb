import html
import io
import json
import re
from html.parser import HTMLParser

import numpy as np
import openpyxl
import pandas as pd
import pytest

from effectd.client import Client
from tests.cli.test_command import run
from tests.support.graphs import formula, linear
from tests.support.processes import wait_for

HOSTILE = '</style></title><script>alert("x")</script><img src=x onerror=1>{{7*7}}'


class Document(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def findings(service, pair, topic, **asked):
    found = service.result("reports", pair, format="json", **asked)["findings"]
    return [finding for finding in found if finding["topic"] == topic]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.integers(0, 11, 2000) for name in ("a", "b", "c", "tiny", "unused")})
    frame["flag"], frame["twin"] = np.arange(2000) % 2, frame.c + random.normal(0, 0.1, 2000)
    frame["right"] = frame.eval("10 * a + b * (2 * flag - 1) - c + twin / 2") + random.normal(0, 3, 2000)
    return frame.assign(wrong=frame.right + 20 * (frame.b == 10))


@pytest.fixture(scope="module")
def pair(service, table):
    return service.pair(formula("10 * a + b * (2 * flag - 1) - c + twin / 2 + tiny / 1000 + 0 * unused"), table)


def test_the_findings_are_what_the_formula_says(service, pair):
    main, slight, ignored = findings(service, pair, "drivers")
    assert main["text"] == "The predictions depend most on a, followed by flag and b."
    low, high = map(
        float, re.search(r"As a .* rises from (\S+) \(at 0\) to (\S+) \(at 10\)", main["details"][0]).groups()
    )
    assert high - low == pytest.approx(100, abs=0.1)
    assert slight["text"] == "The effect of tiny is negligible." and "ignores unused" in ignored["text"]

    (hidden,) = (own for own in findings(service, pair, "heterogeneity") if own["needs_attention"])
    assert hidden["text"].startswith("The average hides the effect of b.")
    assert [detail.partition(" from")[0] for detail in hidden["details"]] == [
        "Where flag = 0 (1,000 rows), the prediction falls",
        "Where flag = 1 (1,000 rows), the prediction rises",
    ]
    assert findings(service, pair, "correlation")[0]["text"].startswith("For c and twin, read the ALE")


def test_a_miss_is_found_and_noise_is_none(service, pair):
    assert not findings(service, pair, "outcomes", target="right")[0]["needs_attention"]
    (missed,) = findings(service, pair, "outcomes", target="wrong", scale="log", filter="a>1")
    assert missed["needs_attention"] and missed["details"][0].startswith("Where b is over 8 and up to 10 ")


def test_a_band_without_events_is_no_miss_of_a_rare_outcome(service):
    rare = {"a": np.arange(1000) % 10, "y": np.arange(1000) < 5}
    found = findings(service, service.pair(formula("0.005 + a / 100000"), rare), "outcomes", target="y")
    assert not found[0]["needs_attention"]


def test_rules_and_the_baseline(service, pair):
    (rules,) = findings(service, pair, "rules", increasing=["a", "b"])
    assert rules["text"].endswith("asked for in b.") and "fails for 1,000 of 2,000 rows" in rules["details"][0]
    assert "falls by 10 between 0 and 10" in rules["details"][0] and "holds for all 2,000" in rules["details"][1]
    old = service.register("model", formula("10 * a - c + twin / 2"))
    (moved,) = findings(service, pair, "baseline", baseline_model=old, max_shift=0.05)
    assert "the effect of flag and b moved" in moved["text"] and "The comparison fails." in moved["text"]
    assert not findings(service, pair, "baseline", baseline_model=old, max_shift=9)[0]["needs_attention"]


def test_the_workbook_has_the_numbers_of_each_route(service, pair):
    common, rules = {"sample_size": 500, "weight": "a"}, {"decreasing": "b"}
    content = service.ask("reports", pair, format="xlsx", target="wrong", top=1, **common, **rules).content
    book = pd.read_excel(io.BytesIO(content), sheet_name=None, engine="openpyxl")
    assert list(book) == ["Findings", "Ranking", "Curves", "Outcomes", "Rules", "About"]
    for sheet, column, route, asked in [
        ("Ranking", "influence", "summary", {}),
        ("Curves", "value", "effects", {"feature": "a", "method": ["ice", "ale"], "ice_lines": 30}),
        ("Outcomes", "observed", "marginals", {"feature": "a", "target": "wrong"}),
        ("Rules", "size", "monotonicity", rules),
    ]:
        rows = service.result(route, pair, format="rows", **common, **asked)
        assert list(book[sheet][column]) == pytest.approx([row[column] for row in rows], rel=1e-14)
    about = dict(book["About"].to_numpy())
    assert (about["model id"], about["verified"], about["rows used: Ranking"]) == (
        pair["model"],
        False,
        "500 of 2,000 rows",
    )


def test_the_document_stands_alone_and_ends_with_its_request(service, pair):
    answer = service.http.get("/v1/reports", params=pair | {"top": 2, "filter": "a<9", "target": "right"})
    assert answer.headers["content-type"] == "text/html; charset=utf-8"
    page = Document(answer.text)
    assert not {"script", "link", "img", "iframe"} & set(page.tags) and "url(http" not in answer.text
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith(("href", "src")))
    assert re.findall(r"<h2>(.*?)</h2>", answer.text) == [
        *("Findings", "Ranking", "Feature by feature", "How to reproduce this report")
    ]
    assert re.findall(r"<h3>\d+\. (.*?)</h3>", answer.text) == ["a", "flag"] and page.tags.count("svg") >= 7
    assert "Filter: a<9" in page.text and "not verified" in page.text
    request = json.loads(html.unescape(re.search(r'id="request">(.*?)</code>', answer.text)[1]))
    assert service.ask("reports", request, {"Cache-Control": "no-cache"}).text == answer.text


def test_users_text_stays_text(service):
    levels = ["=1+1", HOSTILE]
    metadata = {"inputs": {"a": [HOSTILE], "b": ["=b"]}, "categories": {HOSTILE: levels}, "classes": [HOSTILE]}
    pair = service.pair(formula("(a - 0.5) * b"), {HOSTILE: levels * 40, "=b": np.arange(80) // 2}, **metadata)
    asked = {"filter": f"{json.dumps(HOSTILE)} is not missing"}
    page = Document(service.ask("reports", pair, **asked).raise_for_status().text)
    assert not {"script", "img"} & set(page.tags) and page.tags.count("style") == 1 and HOSTILE in page.text
    book = openpyxl.load_workbook(io.BytesIO(service.ask("reports", pair, format="xlsx", **asked).content))
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {"=1+1", "=b", HOSTILE} <= {cell.value for cell in cells} and "f" not in {cell.data_type for cell in cells}


def test_a_report_is_a_job_whose_progress_grows(service, demo):
    job = service.ask("reports", demo, {"Prefer": "respond-async"}, seed=77, top=3).json()
    seen = []

    def ended():
        seen.append(service.http.get(f"/v1/jobs/{job['id']}").json())
        return seen[-1]["status"] not in ("queued", "running")

    wait_for(ended)
    progress = [state["progress"] for state in seen]
    assert progress == sorted(progress) and len(set(progress)) > 2
    assert "Model demo on dataset demo" in service.http.get(seen[-1]["result_url"]).text


def test_a_curve_that_cannot_be_had_is_named_and_the_rest_stays(service):
    pair = service.pair(formula("a + b"), {"a": range(50), "b": range(50)})
    report = service.result("reports", pair, format="json", base="a==99")
    assert report["left_out"][0].startswith("The report has no ALE for a.") and len(report["parts"]["effects"]) == 2


@pytest.mark.parametrize(
    ("asked", "phrase"),
    [
        ({"target": "rental"}, "Did you mean 'rentals'?"),
        ({"increasing": "weather"}, "categorical"),
        ({"max_shift": 0.1}, "baseline_model"),
        ({"format": "png"}, "'html'"),
    ],
)
def test_a_wrong_request_is_refused_before_any_job(service, demo, asked, phrase):
    answer = service.ask("reports", demo, {"Prefer": "respond-async"}, **asked)
    assert answer.status_code == 422 and phrase in answer.json()["detail"]


def test_the_client_writes_reports_and_workbooks(service, tmp_path):
    with Client(service.url) as client:
        assert client.report("demo", "demo", "wind").startswith(b"<!doctype html>")
        client.report("demo", "demo", "wind", out=tmp_path / "review.xlsx")
        summary = client.summary("demo", "demo", "wind")
    for file in tmp_path / "review.xlsx", io.BytesIO(summary.to_xlsx()):
        sheets = pd.read_excel(file, sheet_name=None, engine="openpyxl")
        ranking = sheets["Ranking" if "Ranking" in sheets else "Summary"]
        assert ranking.influence[0] == pytest.approx(summary.features[0].influence)


def test_the_commands_write_reports_and_workbooks(service, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "m.onnx").write_bytes(linear([2, 3]))
    (tmp_path / "old/m.onnx").write_bytes(linear([2, 0]))
    (tmp_path / "d.csv").write_text("a,b\n1,5\n2,7\n")
    options = "--feature-names", "a,b", "--baseline-model", "old/m.onnx", "--out", "review.html"
    done = run(tmp_path, "report", "m.onnx", "d.csv", *options)
    assert (done.returncode, done.stderr) == (0, "")
    text = (tmp_path / "review.html").read_text()
    assert "Model m.onnx on dataset d.csv, against model baseline-m.onnx" in text and "the effect of b moved" in text
    run(tmp_path, "explain", "demo", "demo", "--feature", "hour", "--out", "x.xlsx", "--url", service.url)
    assert list(pd.read_excel(tmp_path / "x.xlsx", engine="openpyxl").x) == list(range(24))
