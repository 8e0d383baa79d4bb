"""Plans a cache unit for each feature and method, and has the workers measure it."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from effectd.analyses.base import Analysis, Plan, Workers, as_part, listed_under
from effectd.analyses.context import Context
from effectd.analyses.effects.entries import Finished, as_entries, finish_curves
from effectd.analyses.effects.specs import AleSpec, Centring, CurveSpec, IceSpec, SensitivitySpec
from effectd.analyses.effects.views import VIEW
from effectd.errors import Code, EffectdError
from effectd.formats import Json
from effectd.messages import GroupResult, RowSpec
from effectd.schemas.requests import AnalysisRequest, Center, EffectsRequest, Method
from effectd.schemas.results import EffectsResult
from effectd.stats.curve import noise_floor
from effectd.stats.rhale import CANDIDATES_PER_BIN
from effectd.tables.names import spell

ARRAYS_PER_ENTRY = 7
FEW_VALUES = 3000


def plan(context: Context, request: EffectsRequest) -> Plan[CurveSpec]:
    rows, features = context.rows(request), context.features(request.feature)
    grid, bases = grid_texts(request.grid, features), context.bases(request.base)
    if request.scale == "ratio" and "derivative" in request.method:
        raise EffectdError(Code.INVALID_PARAMETER, "A `derivative` is no ratio. Use `scale=log` for relative slopes.")
    pairs = [(feature, method) for feature in features for method in dict.fromkeys(request.method)]
    no_slope = [pair for pair in pairs if pair[1] == "derivative" and context.is_categorical(pair[0])]
    if no_slope and (request.feature or len(no_slope) == len(pairs)):
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"{no_slope[0][0]!r} is categorical, so it has no `derivative`. Use `pdp`, `ice` or `ale`.",
        )
    specs = [
        curve_spec(context, request, rows, *pair, grid, bases.get(pair[0])) for pair in pairs if pair not in no_slope
    ]
    check_curves(context, specs)
    return Plan(curve_parameters(context, request, specs), specs)


async def compute(context: Context, spec: CurveSpec, workers: Workers) -> bytes:
    curves = await measure_curves(context, spec, workers)
    return await finishing(context, spec, lambda: as_part(as_entries(context, spec, curves)))


EFFECTS = Analysis(EffectsRequest, EffectsResult, VIEW, plan, compute, listed_under("effects"))


def grid_texts(grid: tuple[bool | float | str, ...], features: list[str]) -> tuple[str, ...]:
    """A request's `grid` as text, which a worker reads as numbers or levels."""
    if grid and len(features) > 1:
        raise EffectdError(Code.INVALID_PARAMETER, "`grid` is for one feature. Name exactly one in `feature`.")
    return tuple(spell(point) if isinstance(point, float) else str(point) for point in grid)


def centring_for(request: AnalysisRequest, base: str | None, otherwise: Center) -> Centring:
    """A feature's curves are measured from its base if it has one, or if they are ratios."""
    is_ratio = request.scale == "ratio"
    return Centring("base", base, is_ratio) if is_ratio or base is not None else Centring(otherwise)


def curve_spec(
    context: Context,
    request: EffectsRequest,
    rows: RowSpec,
    feature: str,
    method: Method,
    grid: tuple[str, ...],
    base: str | None,
) -> CurveSpec:
    """One feature by one method. What does not bear on the result is blanked, so that more requests share it."""
    if method in ("ale", "rhale"):
        levels, centring = (
            request.grid_size * context.is_categorical(feature),
            centring_for(request, base, request.center or "mean"),
        )
        return AleSpec(feature, method, grid, levels, centring, request.confidence, request.bins, rows=rows)
    centring = centring_for(request, None if method == "derivative" else base, request.center or "none")
    curves = request.ice_lines * (method != "pdp")
    return IceSpec(feature, method, grid, request.grid_size, centring, request.confidence, curves, rows=rows)


def curve_parameters(context: Context, request: EffectsRequest, specs: list[CurveSpec]) -> Json:
    """The answer's `parameters`, with the features and the centring that the specs use."""
    centers = {spec.method: spec.centring.center for spec in specs if spec.centring.center != "base"}
    return context.parameters(
        request,
        specs[0].rows,
        feature=list(dict.fromkeys(spec.feature for spec in specs)),
        center=centers if len(set(centers.values())) > 1 else next(iter(centers.values()), None),
    )


def _grid_length(context: Context, spec: CurveSpec) -> int:
    wanted = spec.grid_size
    if isinstance(spec, AleSpec) and not wanted:
        wanted = spec.bins * (CANDIDATES_PER_BIN if spec.method == "rhale" else 1) + 1
    return (len(spec.grid) or context.most_points(spec.feature, wanted)) + (spec.centring.base is not None)


def predictions_per_row(context: Context, spec: CurveSpec) -> int:
    if isinstance(spec, AleSpec):
        return 2 + context.is_categorical(spec.feature)
    return _grid_length(context, spec) * (2 if spec.method == "derivative" else 1)


def curve_seconds(context: Context, spec: CurveSpec) -> float:
    """Roughly how long one core takes to measure it."""
    return context.seconds(spec.rows, predictions_per_row(context, spec), is_sweep=isinstance(spec, IceSpec))


def _value_count(context: Context, spec: CurveSpec, curves_per_group: int = 1) -> int:
    """A bound on the numbers in a spec's entries."""
    size = context.size(spec.rows)
    curves = size.groups * curves_per_group
    lines = min(curves * spec.ice_lines, size.rows) if isinstance(spec, IceSpec) else 0
    return size.outputs * _grid_length(context, spec) * (curves * ARRAYS_PER_ENTRY + lines)


def check_curves(context: Context, specs: list[CurveSpec], curves_per_group: int = 1) -> None:
    """Refuses curves that would pass a limit together."""
    context.check_size(
        predictions=context.size(specs[0].rows).rows * sum(predictions_per_row(context, spec) for spec in specs),
        values=sum(_value_count(context, spec, curves_per_group) for spec in specs),
        points="`bins`" if all(isinstance(spec, AleSpec) for spec in specs) else "`grid_size`",
    )


async def finishing[T](context: Context, spec: CurveSpec, work: Callable[[], T]) -> T:
    """Does some work on a spec's curves: in a thread, unless handing it over would take longer than the work."""
    is_one_curve = spec.rows.group_by is None and not spec.rows.regions and len(spec.rows.outputs) == 1
    return work() if is_one_curve and _value_count(context, spec) < FEW_VALUES else await asyncio.to_thread(work)


async def measure_curves(context: Context, spec: CurveSpec, workers: Workers, share: float = 1.0) -> list[Finished]:
    """The finished curve of each output and group. `share` is how far this moves the computation's progress."""
    seconds = curve_seconds(context, spec)
    if isinstance(spec, IceSpec) and spec.confidence is not None and spec.centring.center == "mean":
        # This band needs the curve itself first.
        share /= 2
        first = await workers.measure(replace(spec, confidence=None, ice_lines=0), seconds, share)
        spec = replace(spec, centred_pdp=tuple(tuple(map(tuple, group.sums.centred.mean.tolist())) for group in first))
    groups: list[GroupResult[Any, Any]] = await workers.measure(spec, seconds, share)
    curves = await finishing(context, spec, lambda: finish_curves(spec, groups, context.manifest.rounding))

    # A flat curve does not show that the model ignores a feature: values off the grid, or missing ones, may matter.
    if flat := [curve for curve in curves if curve.is_flat]:
        task = SensitivitySpec(spec.feature, float(flat[0].axis.points[0]), rows=spec.rows)
        measured = await workers.measure(task, context.seconds(spec.rows, 3, is_sweep=False), 0)
        by_label = {group.info.label: group.sums for group in measured}
        for curve in flat:
            if sums := by_label.get(curve.info.label):
                noise = noise_floor(2 * sums.magnitude.data[curve.output], context.manifest.rounding)
                curve.is_ignored = bool(sums.change.data[curve.output] <= noise)
    return curves
