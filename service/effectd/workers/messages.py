"""What crosses to a worker and back: ids and row ranges one way, small arrays the other. Never models or tables."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from effectd.arrays import Array
from effectd.models.recipe import Recipe
from effectd.schemas.registry import DatasetMetadata, FeatureInfo, ModelMetadata
from effectd.schemas.requests import Center, Method, Scale
from effectd.tables.conditions import Rule
from effectd.tables.table import TableLayout

Spec = TypeVar("Spec")
Order = TypeVar("Order")
Outcome = TypeVar("Outcome")
Tally = dict[str, Array]
"""The data of Moments, which merge. Only `KEPT_ROWS` holds rows, which are joined end to end."""
KEPT_ROWS = "kept rows"


@dataclass(frozen=True)
class Subset:
    label: str | None
    rules: tuple[Rule, ...]


@dataclass(frozen=True)
class Scope:
    """Which rows of which table, and which outputs of which model."""

    model: str
    dataset: str
    outputs: tuple[int, ...]
    scale: Scale
    rules: tuple[Rule, ...]
    weight: str | None
    sample_size: int | None
    seed: int
    group_by: str | None
    group_bins: int
    subsets: tuple[Subset, ...] = ()
    """Groups given outright, in place of `group_by`."""


@dataclass(frozen=True)
class CurveSpec:
    """One feature by one method, with nothing left to resolve. Its digest is the cache key."""

    scope: Scope
    feature: str
    method: Method
    grid_size: int
    bins: int
    grid: tuple[str, ...]
    center: Center
    ice_lines: int
    confidence: float | None
    anchors: tuple[tuple[tuple[float, ...], ...], ...] = ()
    """For a band around a mean-centred PDP: the curve itself, by group and output."""

    @property
    def is_local(self) -> bool:
        return self.method in ("ale", "rhale")


@dataclass(frozen=True)
class SurfaceSpec:
    scope: Scope
    features: tuple[str, str]
    is_local: bool
    grid_size: int
    bins: int


@dataclass(frozen=True)
class DependenceSpec:
    """Partial dependence on some features, at each row's own values."""

    scope: Scope
    features: tuple[str, ...]


@dataclass(frozen=True)
class CheckSpec:
    scope: Scope
    expected: tuple[str, ...]
    tolerance: float


@dataclass(frozen=True)
class RegionSpec:
    curve: CurveSpec
    max_depth: int
    min_rows: int | None
    min_gain: float


@dataclass(frozen=True)
class Screen:
    """Rows to leave out because a prediction for them was not finite."""

    own_predictions: bool = False
    rows: tuple[int, ...] = ()


@dataclass(frozen=True)
class Part(Generic[Spec]):
    spec: Spec
    screen: Screen
    plan_id: str
    """Shared by the parts of one spec in one pass, so that a worker plans once for them, and never for two passes."""
    index: int
    count: int


@dataclass(frozen=True)
class Axis:
    points: Array
    """Numbers, or positions among the feature's levels."""
    labels: list[str] | None


def _nothing() -> Array:
    return np.zeros(0)


@dataclass
class Track:
    """What is known about one group's result before its rows are measured."""

    group: str | None
    rows_used: int
    rows_skipped: int
    warnings: list[tuple[str, str]]
    weight: float = 0.0
    axes: list[Axis] = field(default_factory=list)
    counts: Array = field(default_factory=_nothing)
    totals: Array = field(default_factory=_nothing)
    """As `counts`, in weight."""
    gap_count: int | None = None
    prediction_std: Array = field(default_factory=_nothing)
    line_rows: Array = field(default_factory=_nothing)
    positions: Array = field(default_factory=_nothing)
    """For dependence: each row's position among the points."""


@dataclass
class Measurement:
    share: float = 1.0
    """How much of the work this part was."""
    tracks: list[Track] = field(default_factory=list)
    """From the first part only."""
    tallies: list[tuple[int, Tally]] = field(default_factory=list)
    """Each segment's group and sums."""
    subsets: list[Subset] = field(default_factory=list)
    """The regions found."""
    unscorable: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class ModelUpload:
    upload: str
    external_data: dict[str, str]
    metadata: ModelMetadata


@dataclass(frozen=True)
class DatasetUpload:
    upload: str
    table: str
    metadata: DatasetMetadata
    source: str | None = None
    """Read in place of the upload: a source that is sampled where it lies."""
    earlier: str | None = None
    """The id of the same file in storage format 1. If both read alike, the answer is that one's layout."""


@dataclass(frozen=True)
class Task(Generic[Order, Outcome]):
    """Names a function in `effectd.tasks`, which the web process must not import."""

    function: str
    order_type: type[Order]
    outcome_type: type[Outcome]


INSPECT_MODEL = Task("registration:inspect_model", ModelUpload, Recipe)
CONVERT_DATASET = Task("registration:convert_dataset", DatasetUpload, TableLayout)
DESCRIBE_FEATURES = Task("registration:describe_features", tuple[str, str], list[FeatureInfo])
MEASURE_LINES = Task("lines:measure", Part[CurveSpec], Measurement)
MEASURE_STEPS = Task("steps:measure", Part[CurveSpec], Measurement)
MEASURE_SURFACE = Task("surfaces:measure", Part[SurfaceSpec], Measurement)
MEASURE_DEPENDENCE = Task("dependence:measure", Part[DependenceSpec], Measurement)
MEASURE_CHECK = Task("checks:measure", Part[CheckSpec], Measurement)
FIND_REGIONS = Task("regions:find", Part[RegionSpec], Measurement)
DRAW_CHART = Task("drawing:draw", tuple[bytes, str], bytes)
TASKS: dict[str, Task[Any, Any]] = {task.function: task for task in list(globals().values()) if isinstance(task, Task)}
