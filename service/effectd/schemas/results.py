"""The answers of the analyses. What does not apply is null, and NaN never appears."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from effectd.schemas.registry import FeatureKind
from effectd.schemas.requests import Center, Method

Grid = list[float] | list[str]
Operator = Literal["==", "!=", "<", "<=", ">", ">=", "in", "not in", "is missing", "is not missing"]
Monotonicity = Literal["increasing", "decreasing", "increasing_on_average", "decreasing_on_average", "flat", "mixed"]
MONOTONICITY = "Which way the ICE lines go along the grid: all of them, or only on average. Null for levels."
LEVELS = "The grid's levels in a PDP's order, in which charts draw them."
NEGLIGIBLE = "Whether the effect is under 2% of the predictions' standard deviation. Its `share` then means little."
WEIGHTS = "As `counts`, in weight or exposure. Null without either."


class Notice(BaseModel):
    """A warning: a reason to read a result with care."""

    code: str = Field(examples=["average_hides_effect"])
    detail: str


class Reference(BaseModel):
    id: str
    name: str | None


class Result(BaseModel):
    model: Reference
    dataset: Reference
    classifier: bool = Field(False, description="Whether the outputs are classes.")
    dataset_rows: int | None = Field(None, description="All of the dataset's rows, before any filter or draw.")
    parameters: dict[str, Any] = Field(description="Every value used, defaults included.")


class Measured(BaseModel):
    output: str = Field(description="The class label or output name.")
    group: str | None = Field(description="The `group_by` value or bin.")
    rows_used: int
    rows_skipped: int = Field(description="Sampled rows that could not be used. A warning says why.")
    engine: str = Field(description="The path that ran. It changes the time, never the numbers.")
    warnings: list[Notice]


class Heterogeneity(BaseModel):
    score: float = Field(description="How much rows disagree, in the output's units.", examples=[2.5])
    share: float = Field(description="The part of the feature's effect that differs between rows, 0 to 1.")
    cancellation: float = Field(description="The part that the average erases, 0 to 1.")
    peak_at: float | str | None = Field(description="Where rows disagree most. Null if they agree.")


class MissingPoint(BaseModel):
    value: float = Field(description="The mean prediction with the feature missing.")
    count: int = Field(description="Used rows that lack the feature.")


class IceLines(BaseModel):
    row_ids: list[int] = Field(description="Positions in the dataset, from 0.")
    lines: list[list[float]]


class Effect(Measured):
    """One curve. Every per-point array has the grid's length."""

    feature: str = Field(examples=["x1"])
    kind: FeatureKind
    method: Method
    center: Center | Literal["base"]
    base: float | str | None = Field(description="The point at which the curve is 0, or 1 as a ratio.")
    grid: Grid = Field(description="Points, levels or ALE edges.", examples=[[-2, -1, 0, 1, 2]])
    levels: list[str] | None = Field(description=LEVELS)
    values: list[float] = Field(description="The curve.", examples=[[0, 0, 0, 0, 0]])
    std: list[float | None] = Field(description="Disagreement between rows; not a confidence band.")
    spread: list[float] | None = Field(description="Highest minus lowest centred line. Null for ALE.")
    counts: list[int] = Field(description="Used rows nearest each point, or in the bin that ends there.")
    weights: list[float] | None = Field(description=WEIGHTS)
    lower: list[float] | None = Field(description="With `confidence`: the band for sampling error in the rows.")
    upper: list[float] | None
    missing: MissingPoint | None
    ice: IceLines | None
    monotonicity: Monotonicity | None = Field(description=f"{MONOTONICITY} Null for ALE and slopes too.")
    importance: float = Field(description="Standard deviation of the curve over the data.")
    negligible: bool = Field(description=NEGLIGIBLE)
    heterogeneity: Heterogeneity


class EffectsResult(Result):
    effects: list[Effect] = Field(description="One entry per feature, method, output and group.")


class FeatureSummary(Measured):
    feature: str
    kind: FeatureKind
    influence: float = Field(description="√(importance² + score²): the sort key.")
    importance: float
    negligible: bool = Field(description=NEGLIGIBLE)
    heterogeneity: Heterogeneity
    monotonicity: Monotonicity | None = Field(description=MONOTONICITY)


class SummaryResult(Result):
    features: list[FeatureSummary] = Field(description="Most influential first.")


class Surface(Measured):
    features: list[str]
    kinds: list[FeatureKind]
    method: Literal["pdp", "ale"]
    grid: list[Grid]
    values: list[list[float]] = Field(description="`values[i][j]` is at `grid[0][i]` and `grid[1][j]`.")
    counts: list[list[int]] = Field(description="Used rows nearest each point, or in the cell that ends there.")
    weights: list[list[float]] | None = Field(description=WEIGHTS)


class SurfacesResult(Result):
    surfaces: list[Surface]


class Interaction(BaseModel):
    output: str
    group: str | None
    h: float = Field(description="Friedman's H, as the square root.")
    strength: float = Field(description="The root of H's numerator, in the output's units.")


class OverallInteraction(Interaction):
    feature: str


class PairInteraction(Interaction):
    features: list[str]


class InteractionsResult(Result):
    overall: list[OverallInteraction] = Field(description="Each feature with all others, strongest first.")
    pairs: list[PairInteraction] = Field(description="Greatest `strength` first.")
    rows_used: int
    rows_skipped: int
    engine: str
    warnings: list[Notice]


class Condition(BaseModel):
    feature: str
    op: Operator
    value: float | str | list[str] | None
    or_missing: bool = Field(description="Rows that lack the feature meet the condition too.")


class Region(BaseModel):
    conditions: list[Condition]
    filter: list[str] = Field(description="The conditions as `filter` values.")
    description: str = Field(description="The conditions for people to read.", examples=["working_day = 0"])
    rows: int
    effect: Effect
    other_outputs: list[Effect] = Field(description="With several outputs, the curves after the first.")


class RegionsResult(Result):
    feature: str
    regions: list[Region]
    heterogeneity_before: float = Field(description="`score` over all rows.")
    heterogeneity_after: float = Field(description="The same, with each row measured against its own region's curve.")


class Difference(BaseModel):
    row_id: int
    expected: float
    predicted: float | None = Field(description="Null if it is not finite.")


class Check(Measured):
    expected: str = Field(description="The column of scores.")
    passed: bool
    max_difference: float
    rows_differing: int
    worst: list[Difference] = Field(description="Up to 20 of the rows that differ, worst first.")


class ChecksResult(Result):
    passed: bool
    max_difference: float = Field(description="The largest over all checks.")
    rows_differing: int = Field(description="Rows that differ in any check.")
    checks: list[Check]


class Comparison(Measured):
    """`rows_used` and `rows_skipped` are the candidate's."""

    feature: str
    kind: FeatureKind
    method: Literal["pdp", "ale"]
    grid: Grid
    levels: list[str] | None = Field(description=LEVELS)
    values: list[float] = Field(description="The candidate's curve.")
    baseline: list[float] = Field(description="The baseline's curve.")
    difference: list[float] = Field(description="The first less the second.")
    lower: list[float] | None = Field(description="With `confidence`: the band for `difference`.")
    upper: list[float] | None
    counts: list[int]
    baseline_counts: list[int]
    weights: list[float] | None = Field(description=WEIGHTS)
    baseline_weights: list[float] | None
    heterogeneity: Heterogeneity
    baseline_heterogeneity: Heterogeneity
    shift: float = Field(description="The standard deviation of `difference` over the data.")
    row_shift: float | None = Field(description="For a PDP on one dataset: how far rows' centred lines moved.")
    relative_shift: float = Field(description="`row_shift`, or else `shift`, over the baseline's standard deviation.")
    psi: float | None = Field(description="For two datasets: the column's population stability index.")


class ComparisonsResult(Result):
    baseline_model: Reference
    baseline_dataset: Reference
    passed: bool | None = Field(description="Whether every shift is within `max_shift`. Null without one.")
    mean_shift: float = Field(description="The difference of mean predictions, over the baseline's standard deviation.")
    comparisons: list[Comparison] = Field(description="Largest `relative_shift` first.")


class Violation(BaseModel, validate_by_name=True, serialize_by_alias=True):
    row_id: int
    from_: float = Field(alias="from", description="The lower value of the feature.")
    to: float = Field(description="The higher value.")
    size: float = Field(description="How far the prediction moves the wrong way between them.")
    grid: list[float] = Field(description="Some of the points tried, with `from` and `to` among them.")
    values: list[float] = Field(description="The row's predictions there.")


class MonotonicityRule(Measured):
    feature: str
    direction: Literal["increasing", "decreasing"]
    passed: bool
    exact: bool = Field(description="Whether the verdict holds for every value in the column's range.")
    points: int = Field(description="How many values were tried.")
    rows_violating: int
    worst: list[Violation] = Field(description="Up to ten rows, largest violation first.")


class MonotonicityResult(Result):
    passed: bool
    rules: list[MonotonicityRule]


class MissingBand(BaseModel):
    count: int
    predicted: float | None
    observed: float | None


class Marginal(Measured):
    """Every per-band array has the grid's length, and holds null for a band without rows."""

    feature: str
    kind: FeatureKind
    edges: Grid | None = Field(description="One more than the bands. Null for levels and single values.")
    grid: Grid = Field(description="The column's mean in each band, or the level.")
    counts: list[int]
    weights: list[float] | None = Field(description=WEIGHTS)
    predicted: list[float | None] = Field(description="The mean prediction.")
    observed: list[float | None] | None = Field(description="The mean of `target`, per unit of any exposure.")
    lower: list[float | None] | None = Field(description="With `confidence`: the band for `observed`.")
    upper: list[float | None] | None
    pdp: list[float | None] | None = Field(description="Null for a column that the model does not read.")
    missing: MissingBand | None = Field(description="The rows that lack the column.")


class MarginalsResult(Result):
    marginals: list[Marginal] = Field(description="One entry per column, output and group.")


class Finding(BaseModel):
    topic: Literal["drivers", "heterogeneity", "correlation", "outcomes", "rules", "baseline"]
    needs_attention: bool
    text: str
    details: list[str]


class ReportResult(Result):
    baseline_model: Reference | None = Field(None, exclude_if=lambda own: own is None)
    baseline_dataset: Reference | None = Field(None, exclude_if=lambda own: own is None)
    verified: bool = Field(description="As in the model's description.")
    version: str = Field(description="Of effectd.")
    findings: list[Finding]
    top_features: list[str]
    left_out: list[str] = Field(description="Each ALE curve or search for regions that could not be had, and why.")
    parts: dict[str, list[dict[str, Any]]] = Field(description="For each analysis included: its results.")
    figures: list[dict[str, Any]] = Field(description="The drawn charts. Empty unless the format is `html`.")


class Prediction(BaseModel):
    row: int = Field(description="Its position in the request, from 0.")
    output: str
    value: float


class Profile(BaseModel):
    row: int
    feature: str
    kind: FeatureKind
    output: str
    current: float | str | None = Field(description="The row's own value. Null if it is missing.")
    grid: Grid = Field(description="It includes `current`.")
    values: list[float]


class WhatIfResult(Result):
    dataset: Reference | None  # type: ignore[assignment]
    predictions: list[Prediction]
    profiles: list[Profile] = Field(description="By row, and within a row by their range, largest first.")
    engine: str
    warnings: list[Notice]
