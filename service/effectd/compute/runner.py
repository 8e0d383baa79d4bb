"""Runs one shard of a measurement.

Rows are cut into segments by their number alone, and a shard is a run of segments. So the sums, and the order in
which they merge, are the same for any number of workers.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, cast

from effectd.arrays import Indices, blocks_of
from effectd.compute.selection import Group, Selection
from effectd.compute.skipping import Unscorable
from effectd.compute.worker_cache import WorkerCache
from effectd.messages import Measurement, ShardResult
from effectd.stats.sums import PartialSums

Handlers = dict[Any, Callable[[WorkerCache, Any], Any]]
"""For each class of task, the function that does it."""

VALUES_IN_ALL_SEGMENTS = 1_600_000
MOST_SEGMENTS = 1024


class Aggregator[Facts, Sums: PartialSums]:
    """A measurement, prepared: a subclass picks its groups and grids once, and then sums up blocks of rows."""

    selection: Selection
    groups: list[Group]
    points = 1
    """Predictions held at once for each row."""
    cells = 1
    """Sums kept for each output."""

    def facts(self, group: int) -> Facts:
        """What is known about the group at this position without predicting its rows, such as its grid, if any."""
        return cast(Facts, None)

    def sums(self, group: int, rows: Indices) -> Sums:
        """The partial sums over some of that group's rows. May raise Unscorable."""
        raise NotImplementedError

    @property
    def block_rows(self) -> int:
        return min(predictor.block_rows(self.points) for predictor in self.selection.predictors)

    def segments(self, group: int) -> Iterator[Indices]:
        """A group's rows, cut into the runs that are summed on their own."""
        rows, size = self.groups[group].rows, self.block_rows
        sums = self.cells * len(self.selection.spec.outputs) * len(self.groups)
        count = min(-(-len(rows) // size), max(2, min(VALUES_IN_ALL_SEGMENTS // sums, MOST_SEGMENTS)))
        # An even number shares out better. Bitsets want whole words of 64 rows.
        count += count % 2 if len(rows) > min(size // 4, 1024) else 0
        length = math.ceil(len(rows) / count / 64) * 64 if len(rows) > 64 * count else -(-len(rows) // count)
        return blocks_of(rows, length)


def run_shard[M: Measurement[Any, Any], Facts, Sums: PartialSums](
    prepare: Callable[[Selection, M], Aggregator[Facts, Sums]], cache: WorkerCache, task: M
) -> ShardResult[Facts, Sums]:
    """Sums up a task's shard of the rows, with the aggregator that `prepare` makes."""
    shard = task.shard

    def prepared() -> Aggregator[Facts, Sums]:
        return prepare(cache.selection(task.rows, shard.excluded), task)

    # Only a worker that may get another shard of this pass keeps the aggregator.
    aggregator = cache.aggregator(shard.run, prepared) if shard.count > 1 else prepared()
    segments = [(group, rows) for group in range(len(aggregator.groups)) for rows in aggregator.segments(group)]
    first, last = (len(segments) * index // shard.count for index in (shard.index, shard.index + 1))

    result: ShardResult[Facts, Sums] = ShardResult(share=(last - first) / len(segments))
    for group, segment in segments[first:last]:
        total: Sums | None = None
        for rows in blocks_of(segment, aggregator.block_rows):
            try:
                sums = aggregator.sums(group, rows)
                total = sums if total is None else sums.merge([total, sums])
            except Unscorable as failure:
                result.unscorable += failure.rows
        if total is not None:
            result.sums.append((group, total))
    if shard.index == 0 and not result.unscorable:
        result.groups = [(group.info, aggregator.facts(index)) for index, group in enumerate(aggregator.groups)]
    return result
