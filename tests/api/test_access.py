import gzip
import json
import os
import sys

import httpx
import pytest

from tests.support.graphs import formula
from tests.support.oracle import assert_problem
from tests.support.processes import Process, Service, environment, free_port

TABLE = b"a\n1\n2\n"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (lake := folder / "lake/inner").mkdir(parents=True)
    (lake / "table.csv").write_bytes(TABLE)
    (lake / "large.csv").write_bytes(TABLE * 20_000)
    (folder / "outside.csv").write_bytes(TABLE)
    (lake / "link.csv").symlink_to(folder / "outside.csv")
    (lake / "up").symlink_to(folder)
    os.mkfifo(lake / "pipe")
    limits = {
        "max_upload_bytes": 50_000,
        "max_decompressed_bytes": 100_000,
        "max_rows": 100,
        "max_columns": 5,
        "max_predictions": 1000,
    }
    keys = {"api_keys": "full-secret, second-secret", "read_keys": "read-secret", "cors_origins": "http://app.test"}
    with Service(
        folder, key="full-secret", workers=1, sources=json.dumps({"lake": str(lake.parent)}), **keys, **limits
    ) as service:
        yield service


def test_keys(guarded):
    pair = guarded.pair(formula("a"), TABLE)
    reader = httpx.Client(base_url=guarded.url, auth=("anyone", "read-secret"))
    for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}, {"Authorization": "Basic ???"}:
        for path in "/v1/models", "/metrics", "/v1/effects", "/v1/jobs/x":
            assert_problem(httpx.get(guarded.url + path, headers=headers), 401, "unauthorized")
    assert reader.post("/v1/effects", json=pair).status_code == 200
    assert reader.post("/v1/whatif", json=pair | {"rows": [{"a": 1}]}).status_code == 200
    assert guarded.http.get("/v1/rows", params=pair | {"row": 1}).json() == {"a": 2}
    assert_problem(reader.get("/v1/rows", params=pair | {"row": 1}), 403, "read_only_key")
    assert_problem(reader.delete(f"/v1/models/{pair['model']}"), 403, "read_only_key")
    assert_problem(reader.post("/v1/datasets", files={"file": TABLE}), 403, "read_only_key")
    assert (
        httpx.get(f"{guarded.url}/v1/info", headers={"Authorization": "bearer second-secret"}).json()["limits"][
            "max_rows"
        ]
        == 100
    )
    assert all(httpx.get(guarded.url + path).is_success for path in ("/health/live", "/health/ready", "/", "/docs"))


def test_logs_are_json_with_request_ids_and_no_secrets(guarded):
    pair = guarded.pair(formula("a"), b"a,b\n1,private-cell\n")
    response = guarded.http.get(
        "/v1/effects", params=pair | {"filter": "b==private-cell"}, headers={"X-Request-ID": "trace-7"}
    )
    guarded.ask("effects", pair, weight="b")
    text = guarded.log.read_text()
    lines = [json.loads(line) for line in text.splitlines() if not line.startswith("effectd is ready")]
    assert response.headers["x-request-id"] == "trace-7"
    assert any(
        {"request_id": "trace-7", "route": "/v1/effects", "status": 200}.items() <= line.items() for line in lines
    )
    assert "secret" not in text and "private-cell" not in text
    assert pair["model"] not in guarded.http.get("/metrics").text


def test_without_keys_only_loopback_is_served(service, tmp_path):
    assert_problem(service.http.get("/v1/models", headers={"Host": "rebound.test"}), 403, "unknown_host")
    assert service.http.get("/v1/models", headers={"Host": "[::1]:80"}).is_success
    command = [sys.executable, "-m", "effectd", "serve", "--host", "0.0.0.0", "--port", str(free_port())]
    with Process(command, tmp_path / "log", environment(storage=tmp_path)) as refused:
        assert refused.process.wait(30) == 1 and "EFFECTD_API_KEYS" in refused.log.read_text()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://127.0.0.1:1"},
    ],
)
def test_other_sites_are_refused(service, headers):
    assert_problem(service.http.post("/v1/datasets", files={"file": TABLE}, headers=headers), 403, "cross_site")
    assert "access-control-allow-origin" not in service.http.get("/v1/models", headers=headers).headers
    assert service.http.get("/", headers=headers).is_success


def test_a_listed_origin_gets_cors(guarded):
    headers = {"Origin": "http://app.test", "Sec-Fetch-Site": "cross-site"}
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,prefer,content-type",
    }
    for response in (
        httpx.options(f"{guarded.url}/v1/effects", headers=headers | asking),
        guarded.http.get("/v1/models", headers=headers),
    ):
        assert response.is_success and response.headers["access-control-allow-origin"] == "http://app.test"


def test_a_source_is_copied_from_its_store(guarded):
    assert guarded.http.post("/v1/datasets", data={"source": "lake:inner/table.csv"}).json()["id"] == guarded.register(
        "dataset", TABLE
    )
    assert_problem(guarded.http.post("/v1/datasets", data={"source": "lake:inner/large.csv"}), 413, "upload_too_large")


@pytest.mark.parametrize(
    "source",
    [
        "lake:../outside.csv",
        "lake:{root}/outside.csv",
        "lake:inner/link.csv",
        "lake:inner/up/outside.csv",
        "lake:inner/*.csv",
        "lake:inner",
        "lake:inner/pipe",
        "lake:",
        "{root}/outside.csv",
        "{url}/health/live",
        "lake:{url}",
        "other:table.csv",
    ],
)
def test_a_source_cannot_leave_its_store(guarded, source):
    response = guarded.http.post(
        "/v1/datasets", data={"source": source.format(root=guarded.storage.parent, url=guarded.url)}
    )
    assert (response.status_code, response.json()["code"]) == (422, "invalid_source")


def test_each_limit_is_named_when_it_is_passed(guarded):
    def streamed():
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="t"\r\n\r\n'
        yield from [b"1\n" * 5000] * 8

    chunked = guarded.http.post(
        "/v1/datasets", content=streamed(), headers={"Content-Type": "multipart/form-data; boundary=b"}
    )
    assert_problem(chunked, 413, "upload_too_large", "50,000", "EFFECTD_MAX_UPLOAD_BYTES")
    assert_problem(guarded.upload("dataset", TABLE * 10_000), 413, "upload_too_large", "EFFECTD_MAX_UPLOAD_BYTES")
    assert_problem(
        guarded.upload("dataset", gzip.compress(TABLE * 10**6)),
        413,
        "upload_too_large",
        "EFFECTD_MAX_DECOMPRESSED_BYTES",
    )
    assert_problem(guarded.upload("dataset", b"a\n" + b"1\n" * 101), 422, "too_large", "EFFECTD_MAX_ROWS")
    assert_problem(guarded.upload("dataset", b"a,b,c,d,e,f\n1,2,3,4,5,6\n"), 422, "too_large", "EFFECTD_MAX_COLUMNS")
    assert_problem(
        guarded.ask("effects", guarded.pair(formula("a"), {"a": range(100)})),
        422,
        "too_large",
        "EFFECTD_MAX_PREDICTIONS",
        "`sample_size`",
    )
