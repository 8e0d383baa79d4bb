"""Splits one spec over the workers and merges what comes back."""

import asyncio
import math
import random
from collections import defaultdict
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from effectd.analyses.scheduler import Scheduler, Ticket
from effectd.effects.moments import Moments
from effectd.errors import Code, EffectdError
from effectd.models.recipe import Recipe
from effectd.workers.messages import KEPT_ROWS, Measurement, Part, Screen, Spec, Tally, Task, Track
from effectd.workers.tallies import merge_tallies

T = TypeVar("T")
TASK_SECONDS = 0.2
"""What a task should take, so that other jobs get their turn and progress moves."""
WORTH_SPLITTING_SECONDS = 0.001
MOST_PARTS = 1024
SCREENINGS = 5
SECONDS_PER_VALUE = 2e-9


def estimate_seconds(recipe: Recipe, rows: int, points: int, is_sweep: bool) -> float:
    predictions = recipe.cost.per_row * (1 if is_sweep else points) + recipe.cost.per_point * points
    return rows * (predictions * recipe.seconds_per_row + points * len(recipe.description.outputs) * SECONDS_PER_VALUE)


async def all_of(awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """As gather, but the first failure cancels the rest."""
    awaitables = list(awaitables)
    if len(awaitables) == 1:
        return [await awaitables[0]]
    futures = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*futures)
    finally:
        for future in futures:
            future.cancel()


@dataclass(frozen=True)
class Measured:
    """One group's plan, and the sums over its rows."""

    track: Track
    tally: Tally

    def moments(self, output: int) -> dict[str, Moments]:
        return {name: Moments(data)[output] for name, data in self.tally.items() if name != KEPT_ROWS}


class Computation:
    def __init__(self, scheduler: Scheduler, ticket: Ticket, siblings: int) -> None:
        """`siblings` counts the computations that the same request starts."""
        self.progress = 0.0
        self.screen = Screen()
        self._scheduler, self._ticket, self._siblings = scheduler, ticket, siblings

    @property
    def has_started(self) -> bool:
        return self._ticket.started is not None

    def _part_count(self, seconds: float, siblings: int) -> int:
        workers = self._scheduler.pool.capacity
        if seconds < WORTH_SPLITTING_SECONDS or (seconds < TASK_SECONDS and siblings >= 4 * workers):
            return 1
        return min(workers * math.ceil(seconds / TASK_SECONDS / workers), MOST_PARTS)

    async def run_parts(
        self, task: Task[Part[Spec], Measurement], specs: list[Spec], count: int, share: float
    ) -> list[list[Measurement]]:
        """Each spec's parts, all on the same rows. `share` is how much of the whole computation this is."""

        async def run_part(spec: Spec, plan_id: str, index: int) -> Measurement:
            part = Part(spec, self.screen, plan_id, index, count)
            measurement = await self._scheduler.run(task, part, self._ticket)
            self.progress = min(self.progress + share * measurement.share / len(specs), 0.99)
            return measurement

        for _ in range(SCREENINGS):
            planned = [(spec, f"{random.getrandbits(128):x}") for spec in specs]
            parts = await all_of(run_part(*plan, index) for plan in planned for index in range(count))
            unscorable = {row for part in parts for row in part.unscorable}
            if not unscorable:
                return [parts[start : start + count] for start in range(0, len(parts), count)]
            # Grids and weights depend on the rows used, so the work starts again without these.
            left_out = tuple(sorted(unscorable.union(self.screen.rows))) if self.screen.own_predictions else ()
            self.screen = Screen(own_predictions=True, rows=left_out)
        raise EffectdError(
            Code.NO_USABLE_ROWS,
            "The model gives no finite prediction for many rows on this grid. Give a narrower `grid`.",
        )

    async def measure(
        self, task: Task[Part[Spec], Measurement], specs: list[Spec], seconds_each: float, share: float = 1.0
    ) -> list[list[Measured]]:
        """For each spec, each group."""
        count = self._part_count(seconds_each, self._siblings * len(specs))
        return [merge_parts(parts) for parts in await self.run_parts(task, specs, count, share)]


def merge_parts(parts: list[Measurement]) -> list[Measured]:
    by_group: dict[int, list[Tally]] = defaultdict(list)
    for part in parts:
        for group, tally in part.tallies:
            by_group[group].append(tally)
    return [Measured(track, merge_tallies(by_group[group])) for group, track in enumerate(parts[0].tracks)]
