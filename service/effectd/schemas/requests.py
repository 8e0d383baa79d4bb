"""What a caller may ask of each analysis. GET and POST take the same names."""

from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    Strict,
    StrictBool,
    StrictInt,
    StrictStr,
)

from effectd.schemas.registry import Label

Method = Literal["pdp", "ice", "ale", "derivative", "rhale"]
Center = Literal["none", "mean", "start"]
Scale = Literal["response", "logit", "log"]
Format = Literal["json", "rows", "csv", "vega-lite", "svg", "png", "xlsx"]
MOST_PLAIN_NUMBERS = 12
"""A `group_by` column with more distinct numbers is binned."""


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _explain_sample_size(value: object) -> object:
    if value != "all" and not (str(value).isdecimal() and 0 < len(str(value)) < 19 and int(str(value)) > 0):
        raise ValueError("give a whole number above 0, or 'all'")
    return value


ONE_OR_MANY = BeforeValidator(_as_list)
Texts = Annotated[tuple[str, ...], ONE_OR_MANY]
Points = Annotated[tuple[StrictBool | FiniteFloat | str, ...], ONE_OR_MANY]
Confidence = Annotated[
    float | None, Field(gt=0, lt=1, description="A level such as 0.95: adds pointwise `lower` and `upper`.")
]
Bases = Annotated[
    Texts, Field(max_length=10_000, description="Points such as `age==45`, at which a curve is 0, or 1 as a ratio.")
]
Count = Annotated[int, Field(ge=1)]
SampleSize = Annotated[Count | Literal["all"], BeforeValidator(_explain_sample_size)]
SAMPLE_SIZE = (
    "Rows used, or `all`, drawn after any `filter` and for each group. The same rows serve every feature and method."
)
DEMO_ROW = {
    "hour": 8,
    "working_day": 1,
    "weather": "rain",
    "temperature": 12,
    "feels_like": 11,
    "humidity": 80,
    "wind": 9,
}


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    model: str = Field(min_length=1, description="A model's id or name.", examples=["demo"])
    dataset: str = Field(min_length=1, description="A dataset's id or name.", examples=["demo"])


class AnalysisRequest(Parameters):
    output: Texts = Field((), description="Class labels or output names. Default: the second class of two, else all.")
    sample_size: SampleSize = Field(10_000, description=SAMPLE_SIZE)
    seed: int = Field(0, ge=0, lt=2**32, description="Seed for drawing the rows.")
    filter: Texts = Field(
        (),
        max_length=100,
        description='Conditions that all rows must meet: `age>=30`, `city in ["a","b"]`, `age is missing`.',
    )
    group_by: str | None = Field(None, description="A column: one result per value, or per bin of a number.")
    group_bins: int = Field(
        4, ge=2, le=100, description=f"Bins for a `group_by` column of over {MOST_PLAIN_NUMBERS} numbers."
    )
    group_edges: Texts = Field((), max_length=1000, description="Your own cut points for `group_by`.")
    weight: str | None = Field(None, description="A column of row weights, none negative.")
    exposure: str | None = Field(None, description="A column that weighs rows, for a model that predicts a rate.")
    scale: Scale | Literal["ratio"] = Field(
        "response", description="Applied to each prediction, before any averaging. `ratio` is relative to `base`."
    )
    format: Format = Field("json", description="`rows`, `csv` and `xlsx` are flat records; the others are charts.")

    def references(self) -> dict[str, str]:
        """The id or name in each parameter that names a model or a dataset."""
        named = {name: getattr(self, name, None) for name in ("model", "dataset", "baseline_model", "baseline_dataset")}
        return {name: reference for name, reference in named.items() if reference}


class GridRequest(AnalysisRequest):
    feature: Texts = Field((), description="Features to explain. Default: every feature.")
    grid_size: int = Field(50, ge=2, le=1000, description="Most points on a PDP or ICE grid, and most levels.")
    bins: int = Field(20, ge=1, le=1000, description="Most ALE bins.")


class SummaryRequest(GridRequest):
    """Rank features by their influence."""


class EffectsRequest(GridRequest):
    """Effect curves and their heterogeneity."""

    method: Annotated[tuple[Method, ...], ONE_OR_MANY] = Field(
        ("pdp",), min_length=1, description="`ice` is the PDP with its lines."
    )
    grid: Points = Field((), max_length=1000, description="Your own points, levels or ALE edges, for one feature.")
    center: Center | None = Field(
        None, description="`start` puts each curve at 0 on the first point. Default: `mean` for ALE, else `none`."
    )
    ice_lines: int = Field(50, ge=0, le=1_000_000, description="Lines returned. Statistics cover every row used.")
    confidence: Confidence = None
    base: Bases = ()


class RegionsRequest(EffectsRequest):
    """Rules over the other features under which one feature's effect is consistent."""

    feature: Texts = Field(min_length=1, max_length=1, description="The one feature.", examples=[["hour"]])
    method: Annotated[tuple[Literal["pdp", "ice", "ale"], ...], ONE_OR_MANY] = Field(
        ("pdp",), min_length=1, max_length=1, description="Whose heterogeneity to lower."
    )
    max_depth: int = Field(2, ge=1, le=6, description="Most splits on the way to a region.")
    min_rows: int | None = Field(
        None, ge=1, le=10**12, description="Smallest region. Default: 5% of the rows, at least 10."
    )
    min_gain: float = Field(
        0.1, ge=0, le=1, description="Least share of the whole disagreement (variance) that a split must remove."
    )


class SurfacesRequest(GridRequest):
    """The joint effect of two features."""

    feature: Texts = Field(
        min_length=2, max_length=2, description="The two features.", examples=[["hour", "working_day"]]
    )
    method: Annotated[tuple[Literal["pdp", "ale"], ...], ONE_OR_MANY] = Field(
        ("pdp",), min_length=1, description="`ale` gives the pure second-order effect."
    )
    base: Bases = ()


class InteractionsRequest(AnalysisRequest):
    """Friedman's H statistics."""

    feature: Texts = Field((), description="Features to measure, with all their pairs. Default: every feature.")
    sample_size: SampleSize = Field(500, description=SAMPLE_SIZE + " The work grows with its square.")
    top: int = Field(
        5, ge=0, le=100, description="Unless several features are given, pairs are among this many strongest."
    )


class ChecksRequest(AnalysisRequest):
    """Compare the model's predictions with scores from the source model."""

    expected: Texts = Field(
        min_length=1, description="The column of scores, or one for each `output`.", examples=[["rentals"]]
    )
    sample_size: SampleSize = Field("all", description=SAMPLE_SIZE)
    tolerance: FiniteFloat = Field(
        1e-4, ge=0, description="A row differs past this share of the expected scores' mean magnitude."
    )


class ComparisonsRequest(GridRequest):
    """How far each feature's effect has moved from a baseline model or dataset."""

    baseline_model: str | None = Field(None, min_length=1, description="Default: `model`.", examples=["demo-retrained"])
    baseline_dataset: str | None = Field(None, min_length=1, description="Default: `dataset`.")
    method: Annotated[tuple[Literal["pdp", "ale"], ...], ONE_OR_MANY] = Field(
        ("pdp",), min_length=1, description="The curves to compare."
    )
    grid: Points = Field((), max_length=1000, description="Your own points, levels or ALE edges, for one feature.")
    confidence: Confidence = None
    base: Bases = ()
    max_shift: FiniteFloat | None = Field(
        None, ge=0, description="The largest shift that passes, in standard deviations of the baseline's predictions."
    )


class MonotonicityRequest(AnalysisRequest):
    """Whether any row's prediction ever moves the wrong way with a feature."""

    increasing: Texts = Field((), description="Numeric features with which no prediction may fall.")
    decreasing: Texts = Field((), description="Those with which none may rise. Default: every feature, either way.")
    tolerance: FiniteFloat | None = Field(
        None, ge=0, description="The largest move that is ignored. Default: rounding."
    )
    grid_size: int = Field(200, ge=2, le=1000, description="Points to try where the model has no thresholds.")
    sample_size: SampleSize = Field("all", description=SAMPLE_SIZE)


class MarginalsRequest(GridRequest):
    """Observed outcomes, mean predictions and the PDP, by band of a column."""

    feature: Texts = Field((), description="Columns, which need not be the model's. Default: every feature.")
    target: str | None = Field(None, description="The column of outcomes.", examples=["rentals"])
    positive: Label | None = Field(None, description="The label in `target` that counts, if it is not the class's.")
    bins: int = Field(10, ge=1, le=1000, description="Most bands of a number.")
    grid: Points = Field((), max_length=1000, description="Your own edges or levels, for one column.")
    confidence: Confidence = None
    base: Bases = ()
    sample_size: SampleSize = Field("all", description=SAMPLE_SIZE)


class ReportRequest(GridRequest):
    """A review of a model as one document: findings, the ranking, charts, and what reproduces them."""

    format: Literal["html", "xlsx", "json"] = Field("html", description="`json` has the findings and their numbers.")  # type: ignore[assignment]
    feature: Texts = Field((), description="Features to rank. Default: every feature.")
    top: int = Field(10, ge=1, le=100, description="How many of the most influential get charts.")
    sample_size: SampleSize | None = Field(  # type: ignore[assignment]
        None, description="Rows used, or `all`. Default: 10,000 for curves, and all for outcomes and rules."
    )
    confidence: float = Field(0.95, gt=0, lt=1, description="The level of the bands, and of the test for a miss.")
    base: Bases = ()
    target: str | None = Field(None, description="The column of outcomes, to find misses.", examples=["rentals"])
    positive: Label | None = Field(None, description="The label in `target` that counts, if it is not the class's.")
    increasing: Texts = Field((), description="Numeric features with which no prediction may fall.")
    decreasing: Texts = Field((), description="Those with which none may rise.")
    baseline_model: str | None = Field(None, min_length=1, description="A model to compare with.")
    baseline_dataset: str | None = Field(None, min_length=1, description="A dataset to compare with.")
    max_shift: FiniteFloat | None = Field(None, ge=0, description="The largest shift that passes, as in comparisons.")


Cell = StrictBool | StrictInt | Annotated[FiniteFloat, Strict()] | StrictStr | None


class WhatIfRequest(AnalysisRequest):
    """How the predictions of rows in the request would change with each feature."""

    dataset: str | None = Field(None, min_length=1, description="Supplies the grids.", examples=["demo"])  # type: ignore[assignment]
    rows: Annotated[tuple[dict[str, Cell], ...], ONE_OR_MANY] = Field(
        min_length=1,
        max_length=1000,
        repr=False,
        description="Objects of column to value, with null where it is missing. They are never stored.",
        examples=[[DEMO_ROW]],
    )
    feature: Texts = Field((), description="Features to vary. Default: every feature.")
    grid: Points = Field((), max_length=1000, description="Your own points or levels, for one feature.")
    grid_size: int = Field(50, ge=2, le=1000, description="Most points on a grid, besides the row's own.")
