"""What the web process sends to a worker, and what comes back.

A task holds ids and parameters, and a result holds small arrays. Models and stored tables never cross.
"""

from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
from msgspec import Struct

from effectd.arrays import Array
from effectd.schemas.requests import Scale
from effectd.stats.sums import PartialSums
from effectd.tables.conditions import Rule

Warnings = list[tuple[str, str]]
"""Each warning's code and detail."""


class Task[Result](Struct, frozen=True, kw_only=True, tag=True):
    """The arguments of some work for a worker. A subclass names its result's type, as in `Draw(Task[bytes])`."""

    @classmethod
    def result_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]


class DrawChart(Task[bytes], frozen=True):
    """Gives a Vega-Lite chart as `svg` or `png`."""

    chart: bytes
    form: str


@dataclass(frozen=True)
class ModelSpec:
    """A registered model's id, and the positions of the outputs to predict."""

    id: str
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class InlineTable:
    """A table that travels with its task, as each column's name and cells. Workers keep nothing of it."""

    columns: tuple[tuple[str, tuple[bool | int | float | str | None, ...]], ...]


@dataclass(frozen=True)
class Subset:
    """A labelled part of the rows: those that meet all the rules."""

    label: str | None
    rules: tuple[Rule, ...]


@dataclass(frozen=True)
class RowSpec:
    """Which rows of which table to predict with which models. A row is used only if every model can score it."""

    models: tuple[ModelSpec, ...]
    dataset: str | InlineTable
    scale: Scale = "response"
    rules: tuple[Rule, ...] = ()
    weight: str | None = None
    exposure: str | None = None
    sample_size: int | None = None
    seed: int = 0
    group_by: str | None = None
    group_bins: int = 4
    group_edges: tuple[str, ...] = ()
    regions: tuple[Subset, ...] = ()
    """If given, the sampled rows are grouped by these in place of `group_by`."""

    @property
    def outputs(self) -> tuple[int, ...]:
        """Of the first model."""
        return self.models[0].outputs


@dataclass(frozen=True)
class Shard:
    """Part `index` of `count` of a measurement's rows."""

    index: int = 0
    count: int = 1
    run: str = ""
    """The same for all shards of one pass, so that a worker prepares once for them."""
    excluded: tuple[int, ...] | None = None
    """Once a prediction has not been finite: rows to leave out, besides those whose own prediction is not."""


@dataclass(frozen=True)
class GroupInfo:
    """What every result says about a group's rows."""

    label: str | None
    rows_used: int
    rows_skipped: int
    weight: float
    engine: str
    warnings: Warnings
    weight_unit: float | None = None
    """Workers scale the weights, so that their squares stay finite. This undoes that. None if there are no weights."""

    def weights(self, totals: Array) -> Array | None:
        """Sums of a worker's weights, in the table's own units."""
        with np.errstate(over="ignore"):
            return None if self.weight_unit is None else np.nan_to_num(totals * self.weight_unit)


@dataclass
class ShardResult[Facts, Sums: PartialSums]:
    share: float = 1.0
    """How much of the measurement this shard was."""
    groups: list[tuple[GroupInfo, Facts]] = field(default_factory=list)
    """Sent by the first shard only."""
    sums: list[tuple[int, Sums]] = field(default_factory=list)
    """For each segment of rows: its group's position, and its partial sums."""
    unscorable: list[int] = field(default_factory=list)
    """Rows that got no finite prediction."""


class Measurement[Facts, Sums: PartialSums](Task[ShardResult[Facts, Sums]], frozen=True, kw_only=True):
    """A task that is split by rows. Each group of rows gives `Facts`, and `Sums` that merge across shards."""

    rows: RowSpec
    shard: Shard = Shard()

    @classmethod
    def result_type(cls) -> Any:
        return ShardResult.__class_getitem__(get_args(cls.__orig_bases__[0]))  # type: ignore[attr-defined]


@dataclass(frozen=True)
class GroupResult[Facts, Sums: PartialSums]:
    """A measurement of one group, over all shards."""

    info: GroupInfo
    facts: Facts
    sums: Sums


@dataclass(frozen=True)
class Axis:
    """A feature's grid: numbers, or positions among its levels with their `labels`."""

    points: Array
    labels: list[str] | None
    warnings: Warnings
    base: int | None = None
    """The position of the point at which curves are 0."""

    def as_list(self) -> list[float] | list[str]:
        return self.labels or list(self.points.tolist())
