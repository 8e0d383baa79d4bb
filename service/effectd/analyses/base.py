"""What an analysis is made of, and what it may ask of the workers."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import orjson

from effectd.analyses.context import Context
from effectd.formats import Json
from effectd.formats.view import View
from effectd.messages import GroupInfo, GroupResult, Measurement, Task, Warnings
from effectd.schemas.requests import AnalysisRequest
from effectd.schemas.results import Result
from effectd.stats.sums import PartialSums

ALGORITHM_VERSION = 7
"""Raise it whenever a result changes, so that no cache serves the old one."""


class Workers(Protocol):
    """The worker pool, as one computation sees it."""

    excluded: dict[object, tuple[int, ...]]
    """For each dataset: the rows that this computation has had to leave out so far, as in `Shard`."""
    progress: float
    """From 0 to 1. Measurements move it themselves."""

    async def run[Outcome](self, task: Task[Outcome]) -> Outcome:
        """Has one worker do a task that is not split."""

    async def measure[Facts, Sums: PartialSums](
        self, task: Measurement[Facts, Sums], seconds: float, share: float = 1.0
    ) -> list[GroupResult[Facts, Sums]]:
        """Runs a measurement in shards, and gives each group's merged result.

        `seconds` estimates its time on one core. `share` is how far it moves the computation's progress.
        """

    async def measure_all[Facts, Sums: PartialSums](
        self, tasks: Sequence[Measurement[Facts, Sums]], seconds: float, share: float = 1.0
    ) -> list[list[GroupResult[Facts, Sums]]]:
        """As `measure`, for tasks of `seconds` each that must all use the same rows."""


@dataclass(frozen=True)
class Plan[Unit]:
    """A request with its names resolved and its size checked."""

    parameters: Json
    """Every value used, for the answer's `parameters`."""
    units: list[Unit]
    """Frozen specs that are computed and cached apart. Requests that have a unit in common share its result."""
    facts: Json = field(default_factory=dict)
    """Further fields of the answer that need no computing."""


@dataclass(frozen=True)
class Analysis[Request: AnalysisRequest, Unit]:
    request_type: type[Request]
    result_type: type[Result]
    view: View
    plan: Callable[[Context, Request], Plan[Unit]]
    compute: Callable[[Context, Unit, Workers], Awaitable[bytes]]
    """Gives a unit's part of the answer, from `as_part`."""
    assemble: Callable[[list[bytes]], bytes] = b",".join
    """From the units' parts to the answer's own fields, as JSON without the outer braces."""

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def is_private(self) -> bool:
        return self.view.is_private


def as_part(value: Json | list[Json]) -> bytes:
    """Fields or entries as JSON without the outer brackets, so that parts join without being parsed again."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY, default=lambda array: array.tolist())[1:-1]


def entries_in(parts: list[bytes]) -> list[Json]:
    """The entries of all these parts, parsed again, for an `assemble` that ranks or judges them."""
    return list(orjson.loads(b"[%b]" % b",".join(parts)))


async def finish_in_thread(finish: Callable[..., Json | list[Json]], *arguments: Any) -> bytes:
    """The part that `finish` gives. It runs in a thread, as a large one would hold up every other request."""
    return await asyncio.to_thread(lambda: as_part(finish(*arguments)))


def listed_under(field: str) -> Callable[[list[bytes]], bytes]:
    """An `assemble` that puts all the parts' entries in one list."""
    return lambda parts: b'"%b":[%b]' % (field.encode(), b",".join(parts))


def provenance(info: GroupInfo, warnings: Warnings | None = None) -> Json:
    """The fields that say which rows an entry rests on, with the group's warnings and any further ones."""
    return {
        "rows_used": info.rows_used,
        "rows_skipped": info.rows_skipped,
        "engine": info.engine,
        "warnings": [{"code": code, "detail": detail} for code, detail in info.warnings + (warnings or [])],
    }
