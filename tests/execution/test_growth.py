"""The web process stays small and responsive under wide tables and many features."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.support.graphs import from_text, linear
from tests.support.processes import Service, wait_for


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("growth")) as service:
        yield service


def test_memory_levels_off_over_many_pairs_of_model_and_dataset(fresh):
    header = ",".join(f"x{number}" for number in range(2000))
    datasets = [fresh.register("dataset", f"{header}\n{f'{n},' * 1999}1\n".encode()) for n in range(3)]
    models = [fresh.register("model", linear([n]), feature_names=["x0"]) for n in range(30)]
    sizes = []
    for model, dataset in itertools.product(models, datasets):
        fresh.effect({"model": model, "dataset": dataset})
        sizes.append(psutil.Process(fresh.process.pid).memory_info().rss)
    # Keeping every pair would take some 50 MB.
    assert sizes[-1] - sizes[len(sizes) // 3] < 15 << 20


def test_a_summary_of_300_features_neither_floods_the_queue_nor_stalls_the_service(fresh):
    names = [f"x{number}" for number in range(300)]
    table = dict(zip(names, np.random.default_rng(0).integers(0, 100, (300, 5000)), strict=True))
    model = from_text("""g (float[N,300] x) => (float[N,1] y) {
        waves = Sin (x)
        axes = Constant <value = int64[1] {1}> ()
        y = ReduceMax <keepdims = 1> (waves, axes) }""")
    pair = fresh.pair(model, table, feature_names=names)

    def start_and_cancel():
        url = fresh.ask("summary", pair, {"Prefer": "respond-async"}).headers["location"]
        queued = [wait_for(lambda: fresh.metric("tasks_queued"))]
        wait_for(lambda: queued.append(fresh.metric("tasks_queued")) or fresh.http.get(url).json()["progress"] > 0)
        assert fresh.http.delete(url).json()["status"] == "cancelled"
        wait_for(lambda: fresh.metric("tasks_queued") == 0)
        return max(queued)

    with ThreadPoolExecutor(1) as threads:
        job, waits = threads.submit(start_and_cancel), []
        while not job.done():
            waits.append(fresh.http.get("/health/live").elapsed.total_seconds())
            time.sleep(0.01)
    assert job.result() <= 2 * 300 and max(waits) < 0.5
