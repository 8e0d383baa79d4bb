"""One contract for both pools and both stores, on real processes."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import redis as redis_client

from tests.support.graphs import formula, from_text, looping
from tests.support.oracle import assert_problem
from tests.support.processes import FRESH, Node, Redis, Service, refusal, wait_for

ASYNC = {"Prefer": "respond-async"}
SLOW_TABLE = {"a": np.arange(2000, 6000), "b": np.arange(4000) % 5}
TASK_SECONDS = 6


@pytest.fixture(scope="module", params=["local-directory", "celery-directory", "celery-bucket"])
def stack(request, needs_redis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    with ExitStack() as running:
        redis = running.enter_context(Redis(folder))
        settings = {"redis_url": redis.url, "task_seconds": TASK_SECONDS, "worker_memory_bytes": 2 << 30}
        if "bucket" in request.param:
            settings |= {
                "storage": "s3://bucket/effectd",
                "AWS_ENDPOINT_URL": request.getfixturevalue("s3").endpoint,
            }
            settings |= {"sources": '{"lake": "s3://bucket/lake"}'}
        node = None
        if "celery" in request.param:
            settings["broker_url"] = redis.url
            node = running.enter_context(Node(folder, **settings))
        service = running.enter_context(Service(folder, "--demo", **settings))
        service.pool, service.settings = node or service, settings
        yield service


def on_directory(test):
    """Faults in workers do not depend on the store."""
    return pytest.mark.parametrize("stack", ["local-directory", "celery-directory"], indirect=True)(test)


def busy_workers(stack):
    workers = stack.pool.workers()
    before = [sum(worker.cpu_times()[:2]) for worker in workers]
    time.sleep(0.2)
    return [
        worker for worker, start in zip(workers, before, strict=True) if sum(worker.cpu_times()[:2]) - start > 0.025
    ]


def settle(stack):
    def is_calm():
        try:
            return len(stack.pool.workers()) == 2 and not busy_workers(stack) and stack.metric("workers") == 2
        except psutil.NoSuchProcess:
            return False

    wait_for(is_calm, what="idle workers")


def test_every_analysis_gives_what_the_plain_service_gives(stack, service):
    random = np.random.default_rng(0)
    table = {"a": random.random(3000), "b": random.normal(size=3000), "c": random.choice(["x", "y"], 3000)}
    (baseline, earlier), _ = (
        each.pair(formula("a - b"), table | {"a": table["a"] ** 2}).values() for each in (stack, service)
    )
    asked = [
        ("effects", {"method": ["ice", "ale"], "confidence": 0.9, "center": "mean", "group_by": "c", "filter": "b<2"}),
        ("summary", {}),
        ("regions", {"feature": "a"}),
        ("surfaces", {"feature": ["a", "c"], "method": ["pdp", "ale"]}),
        ("interactions", {"sample_size": 50}),
        ("checks", {"expected": "b"}),
        ("comparisons", {"baseline_model": baseline, "method": ["pdp", "ale"], "confidence": 0.9}),
        ("comparisons", {"baseline_dataset": earlier}),
        ("monotonicity", {"increasing": "a"}),
        ("marginals", {"target": "b", "exposure": "a"}),
        ("whatif", {"rows": [{"a": 1, "b": 2, "c": "y"}]}),
        ("effects", {"feature": "a", "format": "csv"}),
        ("effects", {"feature": "a", "weight": "b"}),
    ]
    pair, _ = (
        each.pair(formula("a * b + c * log(b + 3)"), table, categories={"c": ["x", "y"]}) for each in (stack, service)
    )
    for route, parameters in asked:
        assert (answer := stack.ask(route, pair, **parameters)).content == service.ask(
            route, pair, **parameters
        ).content
        assert answer.is_success != ("weight" in parameters)
    assert stack.ask("effects", pair, format="png").content.startswith(b"\x89PNG")
    assert stack.http.get("/v1/features", params=pair).json() == service.http.get("/v1/features", params=pair).json()


def test_the_registry_contract(stack, request):
    assert stack.http.get("/v1/models/demo").is_success
    created = stack.upload("dataset", b"z\n1\n", "näme with spaces")
    assert (created.status_code, stack.upload("dataset", b"z\n1\n").status_code) == (201, 200)
    assert created.json() in stack.http.get("/v1/datasets").json()["items"]
    assert_problem(stack.upload("model", b"junk"), 422, "invalid_model")
    assert stack.http.delete("/v1/datasets/näme with spaces").status_code == 204
    assert_problem(stack.http.get(f"/v1/datasets/{created.json()['id']}"), 404, "dataset_not_found")
    if "sources" in stack.settings:
        request.getfixturevalue("s3").store.put("lake/t.csv", b"z\n1\n")
        assert stack.http.post("/v1/datasets", data={"source": "lake:t.csv"}).json()["id"] == created.json()["id"]
        assert_problem(stack.http.post("/v1/datasets", data={"source": "lake:none.csv"}), 422, "invalid_source")


def test_concurrent_changes_never_give_a_500_or_the_wrong_curve(stack):
    dataset, deadline = stack.register("dataset", b"a\n1\n"), time.monotonic() + 2.5
    slopes = {stack.register("model", formula(f"a * {slope}")): slope for slope in (2, 3)}

    def act(role):
        answers = 0
        while time.monotonic() < deadline:
            if role == "delete":
                response = stack.http.delete("/v1/models/contested")
                time.sleep(0.1)
            elif role in (2, 3):
                response = stack.upload("model", formula(f"a * {role}"), "contested")
            else:
                response = stack.ask(
                    "effects", {"model": "contested", "dataset": dataset}, FRESH if role == "fresh" else None
                )
                if response.is_success:
                    answers += 1
                    assert response.json()["effects"][0]["values"] == [slopes[response.json()["model"]["id"]]]
            assert response.status_code in ((200, 201) if role in (2, 3) else (200, 204, 404)), response.text
        return answers

    with ThreadPoolExecutor(5) as threads:
        assert sum(threads.map(act, ["delete", 2, 3, "fresh", "cached"])) > 0


@on_directory
def test_200_identical_requests_are_one_computation(stack):
    pair, before = stack.pair(looping(20_000), SLOW_TABLE), stack.metric("computations_total")
    with ThreadPoolExecutor(200) as threads:
        bodies = set(
            threads.map(lambda _: stack.ask("effects", pair, feature="a").raise_for_status().content, range(200))
        )
    assert len(bodies) == 1 and stack.metric("computations_total") - before == 1


@on_directory
@pytest.mark.parametrize("when", ["idle", "mid-task"])
def test_killed_workers_do_not_change_the_answer(stack, when):
    pair = stack.pair(looping(5_000 if when == "idle" else 60_000), SLOW_TABLE)
    settle(stack)
    restarts = stack.metric("worker_restarts_total")
    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(
            lambda: time.sleep(0.05 * (when == "idle")) or stack.ask("effects", pair, FRESH, feature="a")
        )
        # One large request keeps every worker busy.
        for worker in (
            stack.pool.workers() if when == "idle" else wait_for(lambda: (busy := busy_workers(stack))[1:] and busy)
        ):
            worker.kill()
        (effect,) = answer.result().raise_for_status().json()["effects"]
    assert effect["values"] == pytest.approx(2 * np.array(effect["grid"]))
    assert when == "idle" or stack.metric("worker_restarts_total") >= restarts + 2


@on_directory
def test_a_looping_model_times_out_once_and_harms_no_other_request(stack):
    stuck, small = stack.pair(looping(2**60), SLOW_TABLE), stack.pair(formula("a + 1"), {"a": [1]})
    settle(stack)
    url = stack.ask("effects", stuck, ASYNC, feature="a").headers["location"]
    wait_for(lambda: len(busy_workers(stack)) == 2)
    assert stack.ask("effects", small, FRESH).json()["effects"][0]["values"] == [2]
    assert stack.http.get(url).json()["status"] == "running"
    job = wait_for(lambda: (job := stack.http.get(url).json())["status"] != "running" and job)
    assert (job["status"], job["error"]["code"]) == ("failed", "task_timeout")
    assert_problem(
        stack.ask("effects", stuck, {"Prefer": "wait=0"}, feature="a"), 422, "task_timeout", "EFFECTD_TASK_SECONDS"
    )
    settle(stack)


@pytest.mark.parametrize("stack", ["local-directory"], indirect=True)
def test_a_model_that_hangs_on_load_is_refused(stack):
    products = "\n".join(f"m{step + 1} = MatMul (m{step}, m{step})" for step in range(3000))
    model = from_text(f"""g (float[N,1] x) => (float[N,1] y) {{
        shape = Constant <value = int64[2] {{2000, 2000}}> ()
        m0 = ConstantOfShape (shape)
        {products}
        total = ReduceSum (m3000)
        y = Add (x, total) }}""")
    response = stack.upload("model", model)
    assert response.status_code == 422 and response.json()["code"] in ("task_timeout", "out_of_memory")
    settle(stack)


@on_directory
@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit needs Linux")
def test_a_model_that_exhausts_memory_is_refused(stack):
    model = from_text("""g (float[N,1] x) => (float[N,1] y) {
        shape = Constant <value = int64[2] {1, 4000000}> ()
        wide = Expand (x, shape)
        y = ReduceMax <keepdims = 1> (wide, axes)
        axes = Constant <value = int64[1] {1}> () }""")
    assert_problem(stack.upload("model", model), 422, "out_of_memory", "EFFECTD_WORKER_MEMORY_BYTES")
    assert stack.effect(stack.pair(formula("a + 2"), {"a": [1]}))["values"] == [3]


@on_directory
def test_cancelling_frees_the_workers(stack):
    pair = stack.pair(looping(2**59), SLOW_TABLE)
    settle(stack)
    url = stack.ask("effects", pair, ASYNC, feature="a").headers["location"]
    wait_for(lambda: len(busy_workers(stack)) == 2)
    stuck = busy_workers(stack)
    assert stack.http.delete(url).json()["status"] == "cancelled"
    assert not psutil.wait_procs(stuck, TASK_SECONDS / 2)[1]
    assert_problem(stack.http.get(f"{url}/result"), 409, "job_cancelled")
    settle(stack)


def test_without_workers_or_broker_only_cached_answers_are_served(needs_redis, tmp_path):
    with ExitStack() as running:
        broker = running.enter_context(Redis(tmp_path))
        service = running.enter_context(Service(tmp_path, ready=False, broker_url=broker.url))

        def assert_unavailable(pair):
            wait_for(lambda: service.http.get("/health/ready").status_code == 503)
            assert service.effect(pair)["values"] == [2]
            assert_problem(refused := service.ask("effects", pair, FRESH), 503, "no_workers")
            assert refused.headers["retry-after"]

        assert_problem(service.upload("model", formula("a + 1")), 503, "no_workers")
        with Node(tmp_path, broker_url=broker.url, workers=1):
            wait_for(lambda: service.http.get("/health/ready").is_success, 120)
            service.effect(pair := service.pair(formula("a + 1"), {"a": [1]}))
            with Redis(tmp_path) as primary, redis_client.from_url(broker.url) as admin:
                admin.replicaof("127.0.0.1", primary.port)
                assert_unavailable(pair)
                assert "read only replica" in service.log.read_text()
            broker.kill()
            assert_unavailable(pair)
            running.enter_context(Redis(tmp_path, broker.port))
            wait_for(lambda: service.ask("effects", pair, FRESH).is_success, 60)
        assert_unavailable(pair)


def test_a_node_of_one_process_gets_a_spare_beside_a_looping_model(redis, tmp_path):
    with Node(tmp_path, broker_url=redis.url, workers=1), Service(tmp_path, broker_url=redis.url) as service:
        small, stuck = service.pair(formula("a + 2"), {"a": [1]}), service.pair(looping(2**60), {"a": [2000], "b": [1]})
        url = service.ask("effects", stuck, ASYNC).headers["location"]
        for _ in range(3):
            assert service.ask("effects", small, FRESH).json()["effects"][0]["values"] == [3]
        assert service.http.get(url).json()["status"] == "running" and service.metric("worker_restarts_total") == 0


def test_a_node_whose_workers_cannot_start_ends_with_the_reason(redis, tmp_path):
    code, message = refusal(tmp_path, "worker", broker_url=redis.url, storage="s3://")
    assert code == 1 and "A worker failed to start" in message and "s3://" in message


def test_a_node_that_dies_hands_its_tasks_to_another(redis, tmp_path):
    with (
        Node(tmp_path, broker_url=redis.url, workers=1) as doomed,
        Node(tmp_path, broker_url=redis.url, workers=1),
        Service(tmp_path, broker_url=redis.url) as service,
    ):
        wait_for(lambda: service.metric("workers") == 2, 60)
        pair, service.pool = service.pair(looping(100_000), SLOW_TABLE), doomed
        with ThreadPoolExecutor(1) as threads:
            answer = threads.submit(service.effect, pair, feature="a")
            wait_for(lambda: busy_workers(service))
            doomed.kill()
            assert answer.result()["values"] == pytest.approx(2 * np.array(answer.result()["grid"]))
