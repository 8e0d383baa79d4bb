import json
import subprocess
import sys

import psutil
import pytest

from tests.support.graphs import formula
from tests.support.openapi import COMMITTED
from tests.support.oracle import assert_problem
from tests.support.processes import FRESH, Service


def test_get_and_post_agree_and_echo_every_value(service, demo):
    asked = demo | {"feature": ["hour", "wind"], "method": "ale"}
    result = service.http.get("/v1/effects", params=asked).json()
    assert result == service.result("effects", asked)
    assert result["model"]["name"] == "demo" and result["model"]["id"].startswith("m_")
    defaults = {"sample_size": 10000, "seed": 0, "bins": 20, "center": "mean", "output": ["rentals"]}
    assert defaults.items() <= result["parameters"].items()


def test_cache_status_etag_and_shared_pieces(service):
    pair = service.pair(formula("a * b + 404"), {"a": [1, 2], "b": [3, 5]})

    def status(headers=None, **parameters):
        return service.ask("effects", pair, headers, **parameters).headers["cache-status"].removeprefix("effectd; ")

    assert [status(feature="a"), status(feature="a"), status(), status(feature="b"), status(FRESH)] == [
        "fwd=miss",
        "hit",
        "fwd=partial",
        "hit",
        "fwd=request",
    ]
    assert service.ask("summary", pair).headers["cache-status"] == "effectd; hit"
    answer = service.ask("effects", pair, FRESH)
    assert [part.partition(";")[0] for part in answer.headers["server-timing"].split(", ")] == ["queue", "compute"]
    known = {"If-None-Match": answer.headers["etag"]}
    assert [
        service.http.get("/v1/effects", params=pair | more, headers=known).status_code
        for more in ({}, {"seed": 1}, {"format": "csv"})
    ] == [304, 200, 200]
    assert service.ask("effects", pair, known).status_code == 200


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "application/json"])
def test_a_body_is_json_whatever_its_content_type(service, demo, content_type):
    headers = {"Content-Type": content_type} if content_type else {}
    assert service.http.post("/v1/summary", content=json.dumps(demo), headers=headers).json() == service.result(
        "summary", demo
    )
    for body in b"{", b"", b"[]", b'{"model": "\\ud800", "dataset": "demo"}':
        assert_problem(service.http.post("/v1/summary", content=body, headers=headers), 422, "invalid_parameter")


@pytest.mark.parametrize(
    ("query", "status", "code", "phrase"),
    [
        ("feature=huor", 422, "unknown_feature", "Did you mean 'hour'?"),
        ("feature=rentals", 422, "unknown_feature", "does not take it"),
        ("featur=hour", 422, "invalid_parameter", "Did you mean 'feature'?"),
        ("method=shap", 422, "invalid_parameter", "'ale'"),
        ("sample_size=0", 422, "invalid_parameter", "'all'"),
        ("seed=1&seed=2", 422, "invalid_parameter", "once"),
        ("grid=1", 422, "invalid_parameter", "one feature"),
        ("feature=hour&grid=nan", 422, "invalid_parameter", "no number"),
        ("feature=hour&grid=1e300", 422, "invalid_parameter", "cannot take"),
        ("feature=weather&grid=snow", 422, "invalid_parameter", "no level 'snow'"),
        ("feature=weather&method=derivative", 422, "invalid_parameter", "categorical"),
        ("output=x", 422, "invalid_parameter", "'rentals'"),
        ("weight=weather", 422, "column_mismatch", "`weight`"),
        ("filter=hour>99", 422, "no_usable_rows", "hour>99"),
        ("confidence=95", 422, "invalid_parameter", "less than 1"),
    ],
)
def test_a_bad_query_names_the_cause(service, query, status, code, phrase):
    assert_problem(service.http.get(f"/v1/effects?model=demo&dataset=demo&{query}"), status, code, phrase)


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"model": "demo", "dataset": "demo", "confidence": NaN}', b"\xff", b'{"model": "\\ud800"}']
)
def test_a_bad_body_is_never_a_500(service, body):
    assert_problem(service.http.post("/v1/effects", content=body), 422, "invalid_parameter")


def test_other_mistakes_are_problems_too(service):
    assert_problem(service.http.get("/v1/effects?model=dmeo&dataset=demo"), 404, "model_not_found", "'demo'")
    assert_problem(service.http.get("/v1/effects?model=demo"), 422, "invalid_parameter", "`dataset` is required")
    assert_problem(service.http.get("/v2/effects"), 404, "not_found")
    assert_problem(service.http.put("/v1/effects"), 405, "method_not_allowed", "GET, POST")
    assert_problem(
        service.http.get(f"/v1/regions?model=demo&dataset=demo&feature=hour&min_rows={2**64}"), 422, "invalid_parameter"
    )
    assert_problem(service.http.get("/v1/jobs/nope"), 404, "job_not_found")
    assert_problem(service.http.post("/v1/datasets"), 422, "invalid_parameter", "`file`")


def test_workers_and_splitting_change_nothing(service, demo, tmp_path):
    asked = {"method": ["ice", "ale", "rhale"], "confidence": 0.9, "group_by": "working_day"}
    table = {"a": range(30_000), "b": [number**0.5 for number in range(30_000)]}

    def results(running):
        pair = running.pair(formula("sin(a) * b"), table)
        return [
            running.effects(demo, **asked),
            running.effects(demo, feature="hour"),
            running.effects(pair, sample_size="all", feature="a"),
        ]

    for workers in 1, 3:
        with Service(tmp_path, "--demo", workers=workers) as other:
            assert len(other.workers()) == workers
            assert results(other) == results(service)


def test_the_web_process_loads_no_model_and_workers_send_no_telemetry(service, demo):
    service.effects(demo)
    if sys.platform == "linux":
        libraries = " ".join(found.path for found in psutil.Process(service.process.pid).memory_maps())
        assert "onnxruntime" not in libraries and "llvmlite" not in libraries
    program = (
        "import os; os.environ.pop('ORT_DISABLE_TELEMETRY'); import effectd; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"1"


def test_the_committed_openapi_document_is_current(service):
    assert service.http.get("/openapi.json").json() == json.loads(COMMITTED.read_text()), "run `make openapi`"


def test_no_generated_request_breaks_the_contract(tmp_path):
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"query.model" = "demo"\n"query.dataset" = "demo"\n"query.feature" = "hour"\n'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with Service(tmp_path, "--demo") as service:
        command = [sys.executable, "-m", "schemathesis.cli", "run", str(COMMITTED), f"--url={service.url}"]
        command += [f"--checks={checks}", "--phases=examples,fuzzing", "--exclude-method=DELETE"]
        command += ["--seed=1", "--max-examples=25", "--request-timeout=120"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-6000:] + run.stderr
        assert service.metric("computations_total") > 10
