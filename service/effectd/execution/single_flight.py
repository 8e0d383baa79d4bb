"""Computations in progress, by cache key, so that requests which overlap compute each unit once."""

import asyncio
from dataclasses import dataclass

from effectd.execution.computation import Computation
from effectd.execution.metrics import Metrics
from effectd.execution.resolving import ResolvedRequest
from effectd.execution.scheduler import Priority, Scheduler
from effectd.storage.result_cache import ResultCache


@dataclass(frozen=True)
class Shared:
    """A computation, and the asyncio task that gives its part of the answer."""

    computation: Computation
    part: asyncio.Task[bytes]

    @property
    def progress(self) -> float:
        return 1.0 if self.part.done() else self.computation.progress


class SingleFlight:
    def __init__(self, scheduler: Scheduler, cache: ResultCache, cache_seconds: float, metrics: Metrics) -> None:
        self._scheduler, self._cache, self._cache_seconds, self._metrics = scheduler, cache, cache_seconds, metrics
        self._shared: dict[str, Shared] = {}

    def join(self, request: ResolvedRequest, key: str, priority: Priority, siblings: int) -> Shared:
        """Makes a job wait for one of its request's units, which is computed unless it already is being."""
        if key not in self._shared or self._shared[key].part.done():
            computation = Computation(self._scheduler, siblings)
            self._shared[key] = Shared(computation, asyncio.create_task(self._compute(request, key, computation)))
        self._scheduler.add_waiter(self._shared[key].computation.waiters, priority)
        return self._shared[key]

    def leave(self, key: str, shared: Shared, priority: Priority) -> None:
        """The work stops when no job waits for it any more."""
        shared.computation.waiters.priorities.remove(priority)
        priority.queue.clear()
        if not shared.computation.waiters.priorities:
            if not shared.part.cancel() and not shared.part.cancelled():
                shared.part.exception()  # Its jobs have reported it.
            if self._shared.get(key) is shared:
                del self._shared[key]

    async def _compute(self, request: ResolvedRequest, key: str, computation: Computation) -> bytes:
        part = await request.analysis.compute(request.context, request.units[key], computation)
        self._metrics.computations.inc()
        await self._cache.set(key, part, self._cache_seconds)
        return part
