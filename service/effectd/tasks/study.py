"""Runs one part of a computation.

Rows are cut into segments by their number alone, and a part is a run of segments. So the sums, and the order
in which they merge, are the same for any number of workers.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol, cast

from effectd.arrays import Floats, Indices
from effectd.tasks.selection import Group, Selection, are_scorable
from effectd.tasks.workspace import workspace
from effectd.workers.messages import Measurement, Part, Spec, Tally, Track
from effectd.workers.tallies import merge_tallies

MOST_BLOCK_ROWS, MOST_BLOCK_VALUES = 16_384, 2_000_000
VALUES_IN_ALL_SEGMENTS = 1_600_000
MOST_SEGMENTS = 1024


class Unscorable(Exception):
    def __init__(self, rows: Indices) -> None:
        self.rows: list[int] = rows.tolist()


def require_scorable(predictions: Floats, rows: Indices) -> None:
    if not (scorable := are_scorable(predictions)).all():
        raise Unscorable(rows[~scorable])


class Study(Protocol):
    """A plan for one spec, and the way to sum up a block of its rows."""

    selection: Selection
    groups: list[Group]
    points: int
    """Predictions held for each row."""
    cells: int
    """Sums per output."""

    def tracks(self) -> list[Track]: ...

    def tally(self, group: int, rows: Indices) -> Tally: ...


def run_part(kind: Callable[[Selection, Spec], Study], part: Part[Spec]) -> Measurement:
    spec: Any = part.spec
    space, key = workspace(), part.plan_id
    if (planned := space.studies.get(key)) is None:
        study = kind(space.selection(spec.scope, part.screen), spec)
        planned = study, [(group, rows) for group in range(len(study.groups)) for rows in _segments(study, group)]
        space.studies[key] = planned
    study, segments = cast("tuple[Study, list[tuple[int, Indices]]]", planned)
    first, last = (len(segments) * index // part.count for index in (part.index, part.index + 1))

    measurement = Measurement(share=(last - first) / len(segments))
    for group, segment in segments[first:last]:
        total: list[Tally] = []
        for rows in blocks_of(segment, block_rows(study)):
            try:
                total = [merge_tallies([*total, study.tally(group, rows)])]
            except Unscorable as failure:
                measurement.unscorable += failure.rows
        measurement.tallies += [(group, tally) for tally in total]
    if part.index == 0 and not measurement.unscorable:
        try:
            measurement.tracks = study.tracks()
        except Unscorable as failure:
            measurement.unscorable += failure.rows
    return measurement


def block_rows(study: Study) -> int:
    model = study.selection.pairing.model
    slots = sum(len(given.columns) for given in model.recipe.inputs)
    best = model.engine.block
    per_row = max(study.points * model.scores_for(study.selection.scope.outputs), slots, best.width)
    return max(1, min(max(best.rows, best.values // per_row), MOST_BLOCK_ROWS, MOST_BLOCK_VALUES // per_row))


def blocks_of(rows: Indices, size: int) -> Iterator[Indices]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _segments(study: Study, group: int) -> Iterator[Indices]:
    rows, size = study.groups[group].rows, block_rows(study)
    sums = study.cells * len(study.selection.scope.outputs) * len(study.groups)
    count = min(-(-len(rows) // size), max(2, min(VALUES_IN_ALL_SEGMENTS // sums, MOST_SEGMENTS)))
    # An even number shares out better. Bitsets want whole words of 64 rows.
    count += count % 2 if len(rows) > min(size // 4, 1024) else 0
    length = math.ceil(len(rows) / count / 64) * 64 if len(rows) > 64 * count else -(-len(rows) // count)
    return blocks_of(rows, length)
