"""The application object: builds the parts, starts them, reports on them and stops them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version

from effectd.execution.answers import Answers
from effectd.execution.catalog import Catalog
from effectd.execution.jobs import Jobs
from effectd.execution.metrics import Metrics
from effectd.execution.pools import Pool
from effectd.execution.pools.local import LocalPool
from effectd.execution.preloading import Preloader
from effectd.execution.resolving import Resolver
from effectd.execution.scheduler import Scheduler
from effectd.execution.single_flight import SingleFlight
from effectd.logs import log, log_crash
from effectd.schemas.operations import Info, Readiness
from effectd.settings import Limits, Settings
from effectd.storage.records import FORMAT_VERSION
from effectd.storage.registry import Registry
from effectd.storage.result_cache import open_cache
from effectd.storage.stores import STORAGE_FAILURES, open_store

STORAGE_PATIENCE_SECONDS = 2.0
SWEEP_SECONDS = 6 * 3600


def open_pool(settings: Settings) -> Pool:
    if settings.broker_url is None:
        return LocalPool(settings)
    from effectd.execution.pools.distributed import CeleryPool  # Celery is an optional extra.

    return CeleryPool(settings)


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = Registry(open_store(settings.storage))
        self.cache = open_cache(settings.redis_url, settings.cache_bytes)
        self._pool = pool = open_pool(settings)
        self.scheduler = scheduler = Scheduler(pool, settings.task_seconds)
        self.metrics = metrics = Metrics(lambda: pool.restarts)
        self.resolver = Resolver(self.registry, settings)
        self.catalog = Catalog(self.registry, scheduler, Preloader(self.resolver, scheduler), settings)
        single_flight = SingleFlight(scheduler, self.cache, settings.cache_seconds, metrics)
        self.jobs = jobs = Jobs(settings, single_flight, self.cache, metrics)
        self.answers = Answers(self.cache, settings.cache_seconds, jobs, scheduler, metrics)
        self.started = asyncio.Event()
        self._housekeeping: asyncio.Task[None] | None = None
        self._is_cache_up = True
        metrics.gauge("workers", "Workers that are ready", lambda: pool.ready_workers)
        metrics.gauge("jobs_active", "Jobs queued or running", lambda: len(jobs.active))
        metrics.gauge("tasks_queued", "Tasks waiting for a worker", lambda: scheduler.queued_tasks)
        metrics.gauge("cache_up", "1 if the cache can be written and read", lambda: self._is_cache_up)

    def start(self, first_job: Callable[[Service], Awaitable[None]] | None = None) -> None:
        """Returns at once. The service is ready when its workers are warm and `first_job` is done."""
        self._housekeeping = asyncio.create_task(self._keep_house(first_job))

    async def _keep_house(self, first_job: Callable[[Service], Awaitable[None]] | None) -> None:
        await self._pool.start()
        while not self._pool.ready_workers:  # Celery's may come up later than the service.
            await asyncio.sleep(0.1)
        try:
            if first_job:
                await first_job(self)
        except Exception as error:
            log_crash("first_job_failed", error)
        self.started.set()
        log.info("started", workers=self._pool.ready_workers)
        while True:
            try:
                await asyncio.to_thread(self.registry.remove_orphans)
            except (*STORAGE_FAILURES, ValueError) as error:
                log_crash("orphan_sweep_failed", error)
            await asyncio.sleep(SWEEP_SECONDS)

    @property
    def failure(self) -> str | None:
        """Why the service can never compute, once that is known."""
        return self._pool.failure

    async def check_cache(self) -> bool:
        self._is_cache_up = await self.cache.is_healthy()
        return self._is_cache_up

    async def readiness(self) -> Readiness:
        """Asks the cache and storage, and says whether the service can compute."""
        has_storage, has_cache = False, await self.check_cache()
        with suppress(*STORAGE_FAILURES):
            has_storage = await asyncio.wait_for(
                asyncio.to_thread(self.registry.is_reachable), STORAGE_PATIENCE_SECONDS
            )
        readiness = Readiness(
            status="ok" if has_cache else "degraded",
            workers=self._pool.ready_workers,
            storage="ok" if has_storage else "down",
            cache="ok" if has_cache else "down",
        )
        if self.jobs.is_draining:
            readiness.status = "draining"
        elif not self.started.is_set():
            readiness.status = "starting"
        elif not (has_storage and readiness.workers):
            readiness.status = "unavailable"
        return readiness

    def info(self) -> Info:
        return Info(
            version=version("effectd"),
            versions={name: version(name) for name in ("numba", "numpy", "onnx", "onnxruntime")},
            storage_format=FORMAT_VERSION,
            pool=self._pool.kind,
            cache=self.cache.kind,
            limits=Limits(**self.settings.model_dump(include=set(Limits.model_fields))),
        )

    async def drain(self, seconds: float, at_least: float = 0, is_impatient: Callable[[], bool] = bool) -> float:
        """Takes no new work, lets jobs end within `seconds`, and fails the rest. Gives the time left.

        Even without jobs it takes `at_least` seconds, so that load balancers see the service unready.
        """
        self.jobs.is_draining = True
        began = time.monotonic()
        while time.monotonic() - began < (seconds if self.jobs.active else min(at_least, seconds)):
            if is_impatient():
                break
            await asyncio.sleep(0.05)
        await self.jobs.close()
        return began + seconds - time.monotonic()

    async def close(self) -> None:
        await self.drain(0)
        if self._housekeeping:
            self._housekeeping.cancel()
        await self.scheduler.close()
        await self.cache.close()
