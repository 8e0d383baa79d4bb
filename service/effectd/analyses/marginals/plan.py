"""Plans a cache unit for each column, and finishes its bands."""

from dataclasses import dataclass, replace

import numpy as np

from effectd.analyses.base import Analysis, Plan, Workers, finish_in_thread, listed_under, provenance
from effectd.analyses.context import Context
from effectd.analyses.effects.plan import centring_for, grid_texts
from effectd.analyses.effects.specs import Centring
from effectd.analyses.marginals.views import VIEW
from effectd.arrays import Array, Floats
from effectd.errors import Code, EffectdError
from effectd.formats import Json
from effectd.messages import GroupResult, Measurement, Warnings
from effectd.schemas.requests import MarginalsRequest
from effectd.schemas.results import MarginalsResult
from effectd.stats.curve import normal_band
from effectd.stats.moments import Moments
from effectd.stats.pdp import BandSums
from effectd.stats.sums import PartialSums

ARRAYS_PER_ENTRY = 9


@dataclass(frozen=True)
class BandFacts:
    grid: list[float | str]
    edges: list[float | str] | None
    counts: Array
    """The rows in each band, and last those that lack the column."""
    base: int | None
    warnings: Warnings


class MarginalSums(PartialSums):
    predicted: Moments
    """For each band, and last for the rows that lack the column."""
    observed: BandSums | None
    pdp: Moments | None


class MarginalSpec(Measurement[BandFacts, MarginalSums], frozen=True):
    column: str
    target: str | None
    positive: str | None
    grid: tuple[str, ...]
    grid_size: int
    bins: int
    centring: Centring
    confidence: float | None


def plan(context: Context, request: MarginalsRequest) -> Plan[MarginalSpec]:
    rows = context.rows(request)
    columns = list(dict.fromkeys(context.variable(name, "feature") for name in request.feature)) or context.features()
    target = None if request.target is None else context.column(request.target, "target")
    is_one_class = len(rows.outputs) == 1 or (context.manifest.description.classifier and request.positive is None)
    if request.positive is not None and target is None:
        raise EffectdError(Code.INVALID_PARAMETER, "`positive` names a label in `target`. Give that column too.")
    if target and not is_one_class:
        raise EffectdError(Code.INVALID_PARAMETER, "This `target` can match only one output. Name it in `output`.")
    if target and request.scale in ("log", "logit"):
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"An outcome of 0 has no {request.scale}, so `target` has no place on that scale. Use `ratio`.",
        )
    if request.scale == "ratio":
        rows = replace(rows, scale="response")  # Ratios of means, as observed ones must be.

    grid, bases, size = grid_texts(request.grid, columns), context.bases(request.base), context.size(rows)
    lengths = (request.grid_size if context.is_categorical(name) else request.bins for name in columns)
    bands = len(grid) or sum(map(context.most_points, columns, lengths, strict=True))
    context.check_size(
        size.rows * (bands + len(columns)), bands * size.groups * size.outputs * ARRAYS_PER_ENTRY, "`bins`"
    )
    units = [
        MarginalSpec(
            *(name, target, request.positive, grid, request.grid_size, request.bins),
            centring=centring_for(request, bases.get(name), "none"),
            confidence=request.confidence,
            rows=rows,
        )
        for name in columns
    ]
    return Plan(context.parameters(request, rows, feature=columns, target=target), units)


async def compute(context: Context, spec: MarginalSpec, workers: Workers) -> bytes:
    bands = len(spec.grid) or context.most_points(
        spec.column, spec.grid_size if context.is_categorical(spec.column) else spec.bins
    )
    groups = await workers.measure(spec, context.seconds(spec.rows, bands, True) + context.seconds(spec.rows, 1, False))
    outputs = list(enumerate(context.output_names(spec.rows)))
    return await finish_in_thread(lambda: [_entry(spec, group, *output) for output in outputs for group in groups])


@np.errstate(all="ignore")
def _entry(spec: MarginalSpec, group: GroupResult[BandFacts, MarginalSums], position: int, output: str) -> Json:
    facts, sums, counts = group.facts, group.sums[position], group.facts.counts

    def relative(values: Floats, to: Floats, rows: int = 1) -> Floats:
        """Against `to` in the base band. NaN, which is sent as null, for a band of too few rows."""
        values = np.where(counts >= rows, values, np.nan)
        if facts.base is None:
            return values
        level = to[facts.base] if counts[facts.base] else np.nan
        return np.asarray(values / level if spec.centring.is_ratio else values - level)

    predicted, observed, pdp = relative(sums.predicted.mean, sums.predicted.mean), None, None
    band: list[Floats | None] = [None, None]
    if sums.observed:
        means = sums.observed.once.mean
        observed = relative(means, means)
        if spec.confidence is not None:
            band = [
                relative(end, means, 2)[:-1] for end in normal_band(means, sums.observed.error(counts), spec.confidence)
            ]
    if sums.pdp:
        pdp = spec.centring.shown(sums.pdp.mean - (0 if facts.base is None else sums.pdp.mean[facts.base]))
    missing = {"count": counts[-1], "predicted": predicted[-1], "observed": None if observed is None else observed[-1]}
    entry = {
        "feature": spec.column,
        "kind": "categorical" if isinstance(facts.grid[0], str) else "numeric",
        "output": output,
        "group": group.info.label,
        "edges": facts.edges,
        "grid": facts.grid,
        "counts": counts[:-1],
        "weights": group.info.weights(sums.predicted.weight[:-1]),
        "predicted": predicted[:-1],
        "observed": None if observed is None else observed[:-1],
        "lower": band[0],
        "upper": band[1],
        "pdp": pdp,
        "missing": missing if counts[-1] else None,
    }
    return entry | provenance(group.info, facts.warnings)


MARGINALS = Analysis(MarginalsRequest, MarginalsResult, VIEW, plan, compute, listed_under("marginals"))
