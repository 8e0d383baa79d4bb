"""What a caller may ask of each analysis. GET and POST take the same names."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, StrictBool

Method = Literal["pdp", "ice", "ale", "derivative", "rhale"]
Center = Literal["none", "mean", "start"]
Scale = Literal["response", "logit", "log"]
Format = Literal["json", "rows", "csv", "vega-lite", "svg", "png"]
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
Count = Annotated[int, Field(ge=1)]
SampleSize = Annotated[Count | Literal["all"], BeforeValidator(_explain_sample_size)]
SAMPLE_SIZE = (
    "Rows used, or `all`, drawn after any `filter` and for each group. The same rows serve every feature and method."
)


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
    weight: str | None = Field(None, description="A column of row weights, none negative.")
    scale: Scale = Field("response", description="Applied to each prediction, before any averaging.")
    format: Format = Field("json", description="`rows` and `csv` are flat records; the others are charts.")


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
    grid: Annotated[tuple[StrictBool | FiniteFloat | str, ...], ONE_OR_MANY] = Field(
        (), max_length=1000, description="Your own points, levels or ALE edges, for one feature."
    )
    center: Center | None = Field(
        None, description="`start` puts each curve at 0 on the first point. Default: `mean` for ALE, else `none`."
    )
    ice_lines: int = Field(50, ge=0, le=1_000_000, description="Lines returned. Statistics cover every row used.")
    confidence: float | None = Field(
        None, gt=0, lt=1, description="A level such as 0.95: adds pointwise `lower` and `upper`."
    )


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
