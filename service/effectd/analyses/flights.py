"""Computations in progress, by cache key, so that requests which overlap compute each piece once."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from effectd.analyses.computation import Computation
from effectd.analyses.metrics import Metrics
from effectd.analyses.plan import Piece
from effectd.storage.cache import Cache


@dataclass
class Flight:
    computation: Computation
    task: asyncio.Task[bytes]
    passengers: int = 0

    @property
    def progress(self) -> float:
        return 1.0 if self.task.done() else self.computation.progress


class Flights:
    def __init__(self, cache: Cache, cache_seconds: float, metrics: Metrics) -> None:
        self._cache, self._cache_seconds, self._metrics = cache, cache_seconds, metrics
        self._flights: dict[str, Flight] = {}

    def board(self, key: str, piece: Piece, computation: Callable[[], Computation]) -> Flight:
        if key not in self._flights or self._flights[key].task.done():
            own = computation()
            self._flights[key] = Flight(own, asyncio.create_task(self._compute(key, piece, own)))
        self._flights[key].passengers += 1
        return self._flights[key]

    def leave(self, key: str, flight: Flight) -> None:
        """The work stops when no job wants it any more."""
        flight.passengers -= 1
        if not flight.passengers:
            if not flight.task.cancel() and not flight.task.cancelled():
                flight.task.exception()  # Its jobs have reported it.
            if self._flights.get(key) is flight:
                del self._flights[key]

    async def _compute(self, key: str, piece: Piece, computation: Computation) -> bytes:
        content = await piece.compute(computation)
        self._metrics.computations.inc()
        await self._cache.post(key, content, self._cache_seconds)
        return content
