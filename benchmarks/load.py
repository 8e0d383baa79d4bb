"""A mixed load on loopback, which stops by itself: python -m benchmarks.load [--seconds 900] [--clients 64]"""

import argparse
import http.client
import io
import json
import multiprocessing
import random
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.measuring import hardware, heading, memory_mb, ms, row
from tests.support.graphs import formula
from tests.support.processes import Redis, Service

FEATURES = ["hour", "working_day", "temperature", "feels_like", "humidity", "wind", "weather"]
MOST_REQUESTS = 100_000
"""For each client."""
MEMORY_CAP = 1280 << 20
"""For each process. Drawing a chart reserves about 1 GiB of it."""
JOB_SECONDS = 30
"""By default the records of ended jobs pile up for an hour, which in a shorter run would look like a leak."""
STEPS = 10
MOST_GROWTH = 1.05
"""Memory is flat if its peak in the last three steps is within this factor of its peak before them."""
SHARES = {
    "cached": 45,
    "fresh": 15,
    "summary": 3,
    "regions": 2,
    "surface": 2,
    "interactions": 1,
    "chart": 1,
    "bad request": 5,
    "own curve": 6,
    "comparison": 4,
    "monotonicity": 4,
    "marginals": 4,
    "what-if": 4,
    "register": 3,
    "register and delete": 1,
}
ON_THE_DEMO = {
    "cached": "effects?feature={one}",
    "fresh": "effects?feature={one}&method=ice&method=ale&sample_size=2000&seed={seed}",
    "summary": "summary?sample_size=1000&seed={seed}",
    "regions": "regions?feature={one}&sample_size=2000&seed={seed}",
    "surface": "surfaces?feature={one}&feature={other}&grid_size=12&sample_size=1000&seed={seed}",
    "interactions": "interactions?sample_size=200&seed={seed}",
    "chart": "effects?feature={one}&format=png&sample_size=500&seed={seed}",
    "bad request": "effects?feature=nothing",
}


def send(connection, path, body=None):
    connection.request("POST" if body else "GET", path, body and json.dumps(body).encode())
    response = connection.getresponse()
    return response.status, response.read()


class Caller:
    """One client. It has a model `slope * a + b * c` and a table of its own, and replaces both now and then."""

    def __init__(self, service, number):
        self.service, self.chance = service, random.Random(number)
        self.connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)
        self.own = self.register()
        self.earlier = self.register()

    def register(self):
        slope, table = self.chance.uniform(1, 2), io.BytesIO()
        cells = np.random.default_rng(self.chance.getrandbits(31)).integers(0, 50, (500, 40))
        header = ",".join(["a", "b", "c", *(f"x{number}" for number in range(37))])
        np.savetxt(table, cells, "%d", ",", header=header, comments="")
        return slope, self.service.pair(formula(f"{slope} * a + b * c"), table.getvalue())

    def ask(self, route, **parameters):
        seeded = {"sample_size": 300, "seed": self.chance.getrandbits(31)} if route != "whatif" else {}
        status, content = send(self.connection, f"/v1/{route}", self.own[1] | seeded | parameters)
        assert status == 200, content
        return json.loads(content)

    def do(self, kind):
        """Whether the answer is as expected. For the client's own model, that includes its numbers."""
        slope, on_a = self.own[0], {"feature": "a", "grid": [0, 1]}
        match kind:
            case "own curve":
                return np.allclose(np.diff(self.ask("effects", **on_a)["effects"][0]["values"]), slope)
            case "comparison":
                (entry,) = self.ask("comparisons", baseline_model=self.earlier[1]["model"], **on_a)["comparisons"]
                return np.allclose(np.diff(entry["difference"]), slope - self.earlier[0])
            case "monotonicity":
                rules = self.ask("monotonicity", increasing="a", decreasing="b")["rules"]
                return {rule["feature"]: rule["passed"] for rule in rules} == {"a": True, "b": False}
            case "marginals":
                (entry,) = self.ask("marginals", feature="a", target="a")["marginals"]
                return np.allclose(entry["observed"], entry["grid"])
            case "what-if":
                (entry,) = self.ask("whatif", rows=[{"a": 1, "b": 2, "c": 3}])["predictions"]
                return np.allclose(entry["value"], slope + 6)
            case "register" | "register and delete":
                old, self.earlier, self.own = self.earlier[1], self.own, self.register()
                doomed = [] if kind == "register" else old
                return all(self.service.http.delete(f"/v1/{part}s/{old[part]}").is_success for part in doomed)
        (one, other), seed = self.chance.sample(FEATURES, 2), self.chance.getrandbits(31)
        query = ON_THE_DEMO[kind].format(one=one, other=other, seed=seed)
        status, _ = send(self.connection, f"/v1/{query}&model=demo&dataset=demo")
        return status == (422 if kind == "bad request" else 200)


def act(service, number, deadline):
    caller, outcomes = Caller(service, number), Counter()
    while time.monotonic() < deadline and outcomes.total() < MOST_REQUESTS:
        (kind,) = caller.chance.choices(list(SHARES), list(SHARES.values()))
        try:
            outcomes[kind, bool(caller.do(kind))] += 1
        except AssertionError as error:
            print(f"{kind}: {error}", file=sys.stderr)
            outcomes[kind, False] += 1
    return outcomes


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))


def probe_liveness(port, seconds, results):
    """In a process of its own, so that the clients' threads do not delay it."""
    connection, times, deadline = http.client.HTTPConnection("127.0.0.1", port), [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        started = time.perf_counter()
        assert send(connection, "/health/live")[0] == 200
        times.append(time.perf_counter() - started)
        time.sleep(0.05)
    results.put(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=900)
    parser.add_argument("--clients", type=int, default=64)
    arguments = parser.parse_args()
    print(f"{hardware()}. {arguments.clients} clients for {arguments.seconds:g} s, with Redis.")
    print(f"Each process may use {MEMORY_CAP >> 20:,} MB.")
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis(folder, options=["--maxmemory", "256mb", "--maxmemory-policy", "allkeys-lru"]) as redis,
        Service(
            folder,
            "--demo",
            redis_url=redis.url,
            job_seconds=JOB_SECONDS,
            worker_memory_bytes=MEMORY_CAP,
            preexec_fn=cap_memory,
        ) as service,
    ):
        results = multiprocessing.Queue()
        multiprocessing.Process(
            target=probe_liveness, args=(service.port, arguments.seconds, results), daemon=True
        ).start()
        # The last sample must be under load too. Once workers are idle, a registration has them take scratch memory.
        deadline = time.monotonic() + arguments.seconds + 5
        with ThreadPoolExecutor(arguments.clients) as threads:
            clients = [threads.submit(act, service, number, deadline) for number in range(arguments.clients)]
            heading("Seconds", "Web process, MB", "Largest worker, MB")
            sizes = []
            for step in range(1, STEPS + 1):
                time.sleep(arguments.seconds / STEPS)
                workers = max(memory_mb(worker.pid, "RssAnon") for worker in service.workers())
                sizes.append((memory_mb(service.process.pid, "RssAnon"), workers))
                row(f"{step * arguments.seconds / STEPS:g}", *(f"{size:.0f}" for size in sizes[-1]))
            outcomes = sum((client.result() for client in clients), Counter())
        heading("Request", "As expected", "Unexpected")
        for kind in SHARES:
            row(kind, f"{outcomes[kind, True]:,}", outcomes[kind, False])
        slow = statistics.quantiles(results.get(timeout=30), n=100)[-1]
        restarts = service.metric("worker_restarts_total")
    growth = np.max(sizes[-3:], axis=0) / np.max(sizes[:-3], axis=0)
    pairs = 2 * arguments.clients + outcomes["register", True] + outcomes["register and delete", True]
    print(f"\n{pairs:,} distinct models, and as many tables. Worker restarts: {restarts:g}.")
    print(f"/health/live: {ms(slow)} ms at the 99th percentile.")
    print(f"Late growth of memory: {growth[0] - 1:.0%} in the web process, {growth[1] - 1:.0%} in the largest worker.")
    sys.exit(bool(restarts or growth.max() > MOST_GROWTH or any(outcomes[kind, False] for kind in SHARES)))


if __name__ == "__main__":
    main()
