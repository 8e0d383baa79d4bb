"""Timing and memory, the same way for every benchmark."""

import http.client
import json
import os
import platform
import statistics
import time
from pathlib import Path


def once(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def timed(work, seconds=1.0, most=25):
    """The median of warm runs, and the last result.

    Work that takes over `seconds` runs twice, and the best counts. Past five times that, it runs once.
    """
    times = []
    while not times or (times[0] < 5 * seconds and sum(times[1:]) < seconds and len(times) <= most):
        taken, result = once(work)
        times.append(taken)
    return (min(times) if len(times) <= 2 else statistics.median(times[1:])), result


def best(work):
    """The shorter of two runs, or the only one if it takes over two seconds, and the result."""
    seconds, result = once(work)
    return (min(seconds, once(work)[0]) if seconds < 2 else seconds), result


class Caller:
    """Asks over HTTP with `no-cache`, and parses the answer."""

    def __init__(self, service):
        self._connection = http.client.HTTPConnection("127.0.0.1", service.port)
        self._used = time.monotonic()

    def __call__(self, route, pair, **parameters):
        if time.monotonic() - self._used > 30:  # The service closes idle connections.
            self._connection.close()
        self._used = time.monotonic()
        body = json.dumps({"sample_size": "all"} | pair | parameters).encode()
        self._connection.request("POST", f"/v1/{route}", body, {"Cache-Control": "no-cache"})
        response = self._connection.getresponse()
        content = response.read()
        assert response.status == 200, content
        return json.loads(content)


def memory_mb(pid, field):
    """`VmHWM` is the peak, mapped files included. `RssAnon` is what the process holds beyond mapped files, now."""
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def hardware():
    name = next(
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line or "CPU part" in line
    )
    return f"{name.partition(': ')[2]}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def ms(seconds):
    return f"{seconds * 1000:,.1f}" if seconds < 0.1 else f"{seconds * 1000:,.0f}"
