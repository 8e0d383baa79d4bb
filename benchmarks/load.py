"""A mixed load on loopback, which stops by itself: python -m benchmarks.load [--seconds 300] [--clients 64]"""

import argparse
import http.client
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measuring import hardware, heading, memory_mb, ms, row
from tests.support.graphs import formula
from tests.support.processes import Redis, Service

FEATURES = ["hour", "working_day", "temperature", "feels_like", "humidity", "wind", "weather"]
MOST_REQUESTS = 100_000
"""For each client."""
MIX = {
    "cached": (60, "effects?feature={one}"),
    "fresh": (20, "effects?feature={one}&method=ice&method=ale&sample_size=2000&seed={seed}"),
    "summary": (4, "summary?sample_size=1000&seed={seed}"),
    "regions": (3, "regions?feature={one}&sample_size=2000&seed={seed}"),
    "surface": (3, "surfaces?feature={one}&feature={other}&grid_size=12&sample_size=1000&seed={seed}"),
    "interactions": (1, "interactions?sample_size=200&seed={seed}"),
    "chart": (1, "effects?feature={one}&format=png&sample_size=500&seed={seed}"),
    "bad request": (6, "effects?feature=nothing"),
    "register and delete": (2, ""),
}


def get(connection, path):
    connection.request("GET", path)
    response = connection.getresponse()
    response.read()
    return response.status


def act(service, number, deadline):
    chance, outcomes = random.Random(number), Counter()
    connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)
    while time.monotonic() < deadline and outcomes.total() < MOST_REQUESTS:
        (kind,) = chance.choices(list(MIX), [weight for weight, _ in MIX.values()])
        (one, other), seed = chance.sample(FEATURES, 2), chance.getrandbits(31)
        if query := MIX[kind][1].format(one=one, other=other, seed=seed):
            is_expected = get(connection, f"/v1/{query}&model=demo&dataset=demo") == (
                422 if kind == "bad request" else 200
            )
        else:
            pair = service.pair(formula(f"a * {seed}"), b"a\n1\n%d\n" % (seed + 2))
            is_right = service.effect(pair, grid=[1])["values"] == [seed]
            is_expected = is_right and all(service.http.delete(f"/v1/{part}s/{pair[part]}").is_success for part in pair)
        outcomes[kind, is_expected] += 1
    return outcomes


def probe_liveness(port, seconds, results):
    """In a process of its own, so that the clients' threads do not delay it."""
    connection, times, deadline = http.client.HTTPConnection("127.0.0.1", port), [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        started = time.perf_counter()
        assert get(connection, "/health/live") == 200
        times.append(time.perf_counter() - started)
        time.sleep(0.05)
    results.put(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--clients", type=int, default=64)
    arguments = parser.parse_args()
    print(f"{hardware()}. {arguments.clients} clients for {arguments.seconds:g} s, with Redis.")
    with (
        tempfile.TemporaryDirectory() as folder,
        Redis(folder) as redis,
        Service(folder, "--demo", redis_url=redis.url) as service,
    ):
        results = multiprocessing.Queue()
        multiprocessing.Process(
            target=probe_liveness, args=(service.port, arguments.seconds, results), daemon=True
        ).start()
        deadline = time.monotonic() + arguments.seconds
        with ThreadPoolExecutor(arguments.clients) as threads:
            clients = [threads.submit(act, service, number, deadline) for number in range(arguments.clients)]
            heading("Seconds", "Web process, MB", "Largest worker, MB")
            for step in range(1, 6):
                time.sleep(arguments.seconds / 5)
                workers = max(memory_mb(worker.pid, "RssAnon") for worker in service.workers())
                row(
                    f"{step * arguments.seconds / 5:g}",
                    f"{memory_mb(service.process.pid, 'RssAnon'):.0f}",
                    f"{workers:.0f}",
                )
            outcomes = sum((client.result() for client in clients), Counter())
        heading("Request", "As expected", "Unexpected")
        for kind in MIX:
            row(kind, f"{outcomes[kind, True]:,}", outcomes[kind, False])
        slow = statistics.quantiles(results.get(timeout=30), n=100)[-1]
        print(
            f"\n/health/live: {ms(slow)} ms at the 99th percentile. "
            f"Worker restarts: {service.metric('worker_restarts_total'):g}."
        )
    sys.exit(any(outcomes[kind, False] for kind in MIX))


if __name__ == "__main__":
    main()
