"""Prometheus metrics. No label holds a model, dataset or feature, so their number stays small."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 25, 100, 600)


@dataclass(eq=False)
class _RestartCount(Collector):
    read: Callable[[], int]

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("effectd_worker_restarts", "Workers that died or were stopped", value=self.read())


class Metrics:
    def __init__(self, restarts: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        registry.register(_RestartCount(restarts))
        ProcessCollector(namespace="effectd", registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"effectd_{name}", about, labels, registry=registry)

        def histogram(name: str, about: str, *labels: str) -> Histogram:
            return Histogram(f"effectd_{name}", about, labels, registry=registry, buckets=SECONDS)

        self.requests = counter("requests", "HTTP requests", "route", "method", "status")
        self.request_seconds = histogram("request_seconds", "Time to answer a request", "route")
        self.queue_seconds = histogram("queue_wait_seconds", "Time from a job's start to its first task")
        self.compute_seconds = histogram("compute_seconds", "Time from a job's first task to its end", "engine")
        self.computations = counter("computations", "Curves and other cache units computed")
        self.jobs = counter("jobs", "Jobs that ended", "status")
        # An alert sees a rise only in a series that was there before, so these start at 0.
        failures = counter("failures", "Requests that failed unexpectedly or met a full disk", "status")
        self.failures = {status: failures.labels(status) for status in (500, 507)}
        for status in "succeeded", "failed", "cancelled":
            self.jobs.labels(status)
        lookups = counter("cache_lookups", "Requests by what the cache held", "result")
        self.cache = {result: lookups.labels(result) for result in ("hit", "miss", "partial", "bypass")}

    def gauge(self, name: str, about: str, read: Callable[[], float]) -> None:
        Gauge(f"effectd_{name}", about, registry=self.registry).set_function(read)
