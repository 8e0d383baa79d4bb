"""Redis and the disk fail. Bounds on time here are promises of the service, far above its speed."""

import asyncio
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest
import redis as redis_client

from effectd.storage.result_cache import open_cache
from tests.support.graphs import formula
from tests.support.oracle import assert_problem
from tests.support.processes import Redis, Service, wait_for


def health(service):
    response = service.http.get("/health/ready")
    return response.status_code, response.json()["status"]


def test_answers_stay_right_and_readiness_honest_whatever_redis_does(redis, tmp_path):
    admin = redis_client.from_url(redis.url)
    with ExitStack() as running:
        service = running.enter_context(Service(tmp_path, redis_url=redis.url, workers=1))
        primary = running.enter_context(Redis(tmp_path))
        faults = {
            "read only replica": (
                lambda: admin.replicaof("127.0.0.1", primary.port),
                lambda: admin.replicaof("NO", "ONE"),
            ),
            "maxmemory": (lambda: admin.config_set("maxmemory", 1), lambda: admin.config_set("maxmemory", 0)),
            "TimeoutError": (
                lambda: redis.process.send_signal(signal.SIGSTOP),
                lambda: redis.process.send_signal(signal.SIGCONT),
            ),
            "ConnectionError": (redis.kill, lambda: running.enter_context(Redis(tmp_path, redis.port))),
        }
        for number, (reason, (spoil, mend)) in enumerate(faults.items()):
            service.effect(pair := service.pair(formula("3 * a"), {"a": [1, 2], "other": number}))
            spoil()
            for grid in [1, 2], [2, 3], [2, 3]:
                response = service.ask("effects", pair, grid=grid)
                assert response.json()["effects"][0]["values"] == [3 * point for point in grid]
                assert response.elapsed.total_seconds() < 0.5
            assert response.headers["cache-status"] == "effectd; hit"
            assert health(service) == (200, "degraded") and service.metric("cache_up") == 0
            assert service.log.read_text().count(reason) == 1
            mend()
            wait_for(lambda: health(service) == (200, "ok"))
            admin.flushall()
            service.effect(pair, grid=[7])
            assert admin.keys("effectd:result:*")


def test_values_of_any_size_are_stored_also_after_redis_drops_its_connections(redis):
    store = redis_client.from_url(redis.url)
    values = {str(key): bytes([key]) * size for key, size in enumerate([1, 60_000, 5, 2_000_000])}

    async def fill():
        cache = open_cache(redis.url, 1)
        for key, value in values.items():
            await cache.set(key, value, 60)
            assert await cache.get_many((key, "absent")) == [value, None]
            store.client_kill_filter(_type="normal")
        await cache.close()

    asyncio.run(fill())
    assert [store.get(f"effectd:{key}")[4:] for key in values] == list(values.values())


def test_results_outlive_the_service_and_corrupt_ones_are_recomputed(redis, tmp_path):
    store = redis_client.from_url(redis.url)
    with Service(tmp_path, redis_url=redis.url, workers=1) as first:
        expected = first.ask("effects", pair := first.pair(formula("3 * a"), {"a": [1, 2]})).content
    with Service(tmp_path, redis_url=redis.url, workers=1) as second:
        assert second.ask("effects", pair).headers["cache-status"] == "effectd; hit"
        (key,) = store.keys("effectd:result:*")
        assert store.ttl(key) > 0
        for spoil in (
            lambda: store.set(key, store.get(key).replace(b"6.0", b"7.0")),
            lambda: store.set(key, b""),
            lambda: store.delete(key) and store.lpush(key, 1),
        ):
            spoil()
            response = second.ask("effects", pair)
            assert (response.content, response.headers["cache-status"]) == (expected, "effectd; fwd=miss")


def test_a_kill_in_mid_upload_loses_nothing_acknowledged(tmp_path):
    acknowledged, large = [], b"a,b\n" + b"1.5,2.5\n" * 400_000
    with (
        Service(tmp_path, workers=1) as service,
        socket.create_connection(("127.0.0.1", service.port)) as half,
        ThreadPoolExecutor(2) as threads,
    ):
        half.sendall(
            b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 9999999\r\n\r\n"
        )
        half.sendall(b'--b\r\nContent-Disposition: form-data; name="file"; filename="t"\r\n\r\n' + large)

        def keep_uploading(table):
            with suppress(httpx.TransportError):
                for number in range(1000):
                    acknowledged.append(
                        service.register("dataset", table + b"%d,0\n" % number, f"n{len(table)}-{number}")
                    )

        uploads = [threads.submit(keep_uploading, table) for table in (b"a,b\n", large)]
        wait_for(lambda: len(acknowledged) > 20)
        service.kill()
        assert [upload.result() for upload in uploads] == [None, None]
    with Service(tmp_path, workers=1) as service:
        listed, model = (
            service.http.get("/v1/datasets?page_size=1000").json()["items"],
            service.register("model", formula("a")),
        )
        assert set(acknowledged) <= {entry["id"] for entry in listed if entry["name"]}
        for entry in listed:
            assert (
                service.effect({"model": model, "dataset": entry["id"]}, sample_size="all")["rows_used"]
                == entry["rows"]
                in (1, 400_001)
            )


def test_a_full_disk_stores_nothing_partial(service, tmp_path):
    """A limit on file size makes writes fail as a full disk does. `service` has already filled numba's cache."""
    with Service(
        tmp_path, workers=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    ) as cramped:
        pair = cramped.pair(formula("a"), {"a": [1]})
        before = set(cramped.storage.rglob("*"))
        assert 'effectd_failures_total{status="507"} 0.0' in cramped.http.get("/metrics").text
        # Too large for: the converted table, the stored upload, and the spool of the request.
        for rows in 30_000, 300_000, 3_000_000:
            assert_problem(cramped.upload("dataset", b"a\n" + b"1\n" * rows, "large"), 507, "storage_full")
        assert set(cramped.storage.rglob("*")) == before
        assert cramped.effect(pair)["values"] == [1] and cramped.metric("failures_total") == 3


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("fragile"), workers=1) as service:
        yield service


def test_an_unexpected_failure_is_a_problem_with_its_stack_in_the_log(fragile):
    assert 'effectd_failures_total{status="500"} 0.0' in fragile.http.get("/metrics").text
    fragile.register("dataset", b"a\n1\n", "spoiled")
    next(fragile.storage.glob("dataset-names/*")).write_text("not JSON")
    for path in "/v1/datasets", "/v1/effects?model=spoiled&dataset=spoiled":
        fragile.register("model", formula("a"), "spoiled")
        assert_problem(response := fragile.http.get(path), 500, "internal_error", response.headers["x-request-id"])
    wait_for(lambda: fragile.log.read_text().count("request_failed") == 2, 5, "both failures in the log")
    assert fragile.metric("failures_total") == 2


def test_without_storage_the_service_is_not_ready(fragile, tmp_path):
    fragile.storage.rename(tmp_path / "away")
    assert health(fragile) == (503, "unavailable") and fragile.http.get("/health/live").is_success
    assert_problem(fragile.http.get("/v1/models/any"), 503, "storage_unavailable")
    (tmp_path / "away").rename(fragile.storage)
    assert health(fragile) == (200, "ok")
