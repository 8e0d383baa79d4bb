"""Splits one cache unit's measurements over the workers, and merges what comes back."""

import asyncio
import math
import uuid
from collections.abc import Sequence

from msgspec.structs import replace

from effectd.errors import Code, EffectdError
from effectd.execution.scheduler import Scheduler, Waiters
from effectd.messages import GroupResult, Measurement, Shard, ShardResult, Task
from effectd.stats.sums import PartialSums

TASK_SECONDS = 0.2
"""What a task should take, so that other jobs get their turn and progress moves."""
WORTH_SPLITTING_SECONDS = 0.001
MOST_SHARDS = 1024
MOST_PASSES = 5


class Computation:
    """The `Workers` that an analysis gets for one unit."""

    def __init__(self, scheduler: Scheduler, siblings: int) -> None:
        """`siblings` counts the computations that the same request starts."""
        self.progress, self.waiters = 0.0, Waiters(set())
        self.excluded: dict[object, tuple[int, ...]] = {}
        self._scheduler, self._siblings = scheduler, siblings

    async def run[Result](self, task: Task[Result]) -> Result:
        return await self._scheduler.run(task, self.waiters)

    async def measure[Facts, Sums: PartialSums](
        self, task: Measurement[Facts, Sums], seconds: float, share: float = 1.0
    ) -> list[GroupResult[Facts, Sums]]:
        return (await self.measure_all([task], seconds, share))[0]

    async def measure_all[Facts, Sums: PartialSums](
        self, tasks: Sequence[Measurement[Facts, Sums]], seconds: float, share: float = 1.0
    ) -> list[list[GroupResult[Facts, Sums]]]:
        count = self._shard_count(seconds, self._siblings * len(tasks))
        for _ in range(MOST_PASSES):
            results = await self._run_pass(tasks, count, share)
            if not (unscorable := {row for result in results for row in result.unscorable}):
                return [_merge(results[start : start + count]) for start in range(0, len(results), count)]
            # Grids and weights depend on the rows used, so the work starts again without these. The first time,
            # only rows whose own prediction is not finite go: their values may be what spoiled the others' grid.
            before = self.excluded.get(dataset := tasks[0].rows.dataset)
            self.excluded[dataset] = () if before is None else tuple(sorted(unscorable.union(before)))
        raise EffectdError(
            Code.NO_USABLE_ROWS,
            "The model gives no finite prediction for many rows on this grid. Give a narrower `grid`.",
        )

    def _shard_count(self, seconds: float, siblings: int) -> int:
        workers = self._scheduler.pool.capacity
        if seconds < WORTH_SPLITTING_SECONDS or (seconds < TASK_SECONDS and siblings >= 4 * workers):
            return 1
        return min(workers * math.ceil(seconds / TASK_SECONDS / workers), MOST_SHARDS)

    async def _run_pass[Facts, Sums: PartialSums](
        self, tasks: Sequence[Measurement[Facts, Sums]], count: int, share: float
    ) -> list[ShardResult[Facts, Sums]]:
        """Every shard of every task, in order. No more are queued at once than there are workers."""
        run, total = uuid.uuid4().hex, len(tasks) * count
        remaining, results = iter(range(total)), dict[int, ShardResult[Facts, Sums]]()

        async def take_shards() -> None:
            for position in remaining:
                number, index = divmod(position, count)
                shard = Shard(index, count, f"{run}/{number}", self.excluded.get(tasks[number].rows.dataset))
                result = results[position] = await self.run(replace(tasks[number], shard=shard))
                self.progress = min(self.progress + share * result.share / len(tasks), 0.99)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(total, self._scheduler.pool.capacity)):
                    group.create_task(take_shards())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [results[position] for position in range(total)]


def _merge[Facts, Sums: PartialSums](shards: list[ShardResult[Facts, Sums]]) -> list[GroupResult[Facts, Sums]]:
    parts: list[list[Sums]] = [[] for _ in shards[0].groups]
    for shard in shards:
        for group, sums in shard.sums:
            parts[group].append(sums)
    return [GroupResult(*group, own[0].merge(own)) for group, own in zip(shards[0].groups, parts, strict=True)]
