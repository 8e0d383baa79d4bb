import itertools
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.support.graphs import formula, looping
from tests.support.oracle import assert_problem
from tests.support.processes import Service, wait_for

ASYNC = {"Prefer": "respond-async"}
TABLE = {"a": np.arange(2000, 10_000), "b": np.arange(8000) % 5}


def slow(service, turns=50_000):
    return service.pair(looping(turns), TABLE) | {"feature": "a"}


def ended(service, url):
    return wait_for(lambda: (job := service.http.get(url).json())["status"] not in ("queued", "running") and job, 60)


def assert_right(response):
    (effect,) = response.raise_for_status().json()["effects"]
    assert effect["values"] == pytest.approx(2 * np.array(effect["grid"]))


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("jobs"), wait_seconds=0.3, max_jobs=2, job_seconds=2) as service:
        yield service


def test_long_work_gets_503_and_a_retry_finds_it(impatient):
    asked, before = slow(impatient), impatient.metric("computations_total")
    first = impatient.ask("effects", asked)
    assert_problem(first, 503, "still_running", first.json()["job_url"])
    assert first.headers["retry-after"]
    assert_right(wait_for(lambda: (again := impatient.ask("effects", asked)).status_code != 503 and again, 60))
    assert impatient.metric("computations_total") == before + 1


def test_a_job_reports_progress_gives_its_result_and_expires(impatient):
    asked = slow(impatient, 50_001)
    impatient.register("model", formula("a"))  # So that naming it later needs no worker, which the job would hold.
    impatient.register("model", looping(50_001), "pinned")
    accepted = impatient.ask("effects", asked | {"model": "pinned"}, ASYNC)
    url, seen = accepted.headers["location"], []
    assert accepted.status_code == 202 and url == f"/v1/jobs/{accepted.json()['id']}"
    impatient.register("model", formula("a"), "pinned")
    job = wait_for(
        lambda: seen.append(job := impatient.http.get(url).json()) or (job["status"] == "succeeded" and job), 60
    )
    shares = [job["progress"] for job in seen]
    assert shares == sorted(shares) and shares[-1] == 1 and any(0 < share < 0.99 for share in shares)
    assert_right(impatient.http.get(job["result_url"]))
    wait_for(lambda: impatient.http.get(url).status_code == 404, what="expiry")


def test_a_full_queue_is_a_429(impatient):
    asked = slow(impatient, 2**60)
    urls = [impatient.ask("effects", asked, ASYNC, seed=seed).headers["location"] for seed in (1, 2)]
    assert_problem(refused := impatient.ask("effects", asked, ASYNC, seed=3), 429, "queue_full")
    assert refused.headers["retry-after"] and impatient.ask("effects", asked, ASYNC, seed=1).status_code == 202
    assert impatient.http.get("/health/live").is_success
    assert [impatient.http.delete(url).json()["status"] for url in urls] == ["cancelled"] * 2


def test_a_small_request_overtakes_a_large_one(service):
    small = service.pair(formula("a * 7"), {"a": [1]})
    table = np.random.default_rng(0).random((200_000, 2))
    large = service.pair(
        formula(" + ".join(f"sin(a * b * {n})" for n in range(40))), {"a": table[:, 0], "b": table[:, 1]}
    )
    url = service.ask("effects", large, ASYNC, sample_size="all", grid_size=500).headers["location"]
    wait_for(lambda: service.http.get(url).json()["progress"] > 0)
    assert service.effect(small)["values"] == [7]
    assert service.http.delete(url).json()["progress"] < 0.5


def test_a_stream_of_small_requests_does_not_starve_a_larger_one(service, demo):
    small, seeds = service.pair(looping(30_000), {"a": [2000], "b": [1]}), itertools.count()
    with ThreadPoolExecutor(17) as threads:

        def keep_asking():
            while not larger.done() and (seed := next(seeds)) < 1000:
                service.effect(small, feature="a", seed=seed, sample_size="all", grid=[2000 + seed])

        larger = threads.submit(lambda: time.sleep(0.3) or (service.ask("interactions", demo, seed=77), next(seeds)))
        for stream in [threads.submit(keep_asking) for _ in range(16)]:
            stream.result()
    answer, asked_meanwhile = larger.result()
    assert answer.status_code == 200 and asked_meanwhile < 1000


def test_looping_jobs_together_leave_a_worker_free(service):
    small, stuck = service.pair(formula("a * b * 8"), {"a": [1], "b": [1]}), slow(service, 2**58)
    urls = [service.ask("effects", stuck, ASYNC, seed=seed).headers["location"] for seed in range(3)]
    assert [effect["values"] for effect in service.effects(small)] == [[8], [8]]
    assert [service.http.delete(url).json()["status"] for url in urls] == ["cancelled"] * 3


def test_any_replica_answers_for_a_job(redis, tmp_path):
    with Service(tmp_path, redis_url=redis.url) as owner, Service(tmp_path, redis_url=redis.url, workers=1) as other:
        url = owner.ask("effects", asked := slow(owner, 20_000), ASYNC).headers["location"]
        assert other.http.get(url).json()["status"] in ("queued", "running")
        assert_right(other.ask("effects", asked))
        assert_right(other.http.get(ended(other, url)["result_url"]))
        assert other.metric("computations_total") == 0

        url = owner.ask("effects", endless := slow(owner, 2**60), ASYNC).headers["location"]
        assert other.http.delete(url).json()["status"] == owner.http.get(url).json()["status"] == "cancelled"

        assert owner.ask("effects", endless, ASYNC).headers["location"] == url
        children = owner.children()
        owner.process.kill()
        assert ended(other, url)["error"]["code"] == "worker_lost"
        wait_for(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))


@pytest.mark.parametrize(("turns", "drain_seconds"), [(15_000, 60), (2**60, 1)])
def test_shutdown_drains_to_a_deadline_and_leaves_no_child(tmp_path, turns, drain_seconds):
    with (
        Service(tmp_path, drain_seconds=drain_seconds, unready_seconds=0, workers=1) as service,
        ThreadPoolExecutor(1) as threads,
    ):
        answer, children = threads.submit(service.ask, "effects", asked := slow(service, turns)), service.children()
        wait_for(lambda: service.metric("jobs_active"))
        service.process.send_signal(signal.SIGTERM)
        wait_for(lambda: service.http.get("/health/ready").json()["status"] == "draining")
        assert_problem(service.ask("effects", asked, seed=5), 503, "shutting_down")
        if drain_seconds > 1:
            assert_right(answer.result())
        else:
            assert_problem(answer.result(), 503, "shutting_down")
        assert service.process.wait(20) == 0
        time.sleep(0.3)
        assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
        assert '"level":"error"' not in service.log.read_text()


def test_a_shared_curve_runs_at_the_priority_of_its_most_urgent_waiter(service):
    names = [f"x{number}" for number in range(12)]
    model = formula(
        " + ".join(f"sin({one} * {other} * {n})" for n in (1, 2) for one, other in itertools.pairwise(names))
    )
    table = dict(zip(names, np.random.default_rng(0).random((12, 60_000)), strict=True))
    asked = service.pair(model, table) | {"sample_size": "all", "grid_size": 60}
    url = service.ask("summary", asked, ASYNC).headers["location"]
    wait_for(lambda: service.http.get(url).json()["progress"] > 0.1)
    answer = service.ask("effects", asked, feature=max(names))
    assert service.http.delete(url).json()["progress"] < 0.6
    assert float(answer.headers["server-timing"].split(",")[0].removeprefix("queue;dur=")) > 0
