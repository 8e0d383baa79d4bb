"""Plans a cache unit for each feature and one for the predictions as a whole, and ranks the features."""

import asyncio
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from effectd.analyses.base import Analysis, Plan, Workers, as_part, entries_in, finish_in_thread
from effectd.analyses.comparisons.entries import Pair, as_entries, flat_like
from effectd.analyses.comparisons.specs import PairedAleSpec, PairedIceSpec, PredictionSpec, SharedGridSpec, Side
from effectd.analyses.comparisons.views import VIEW
from effectd.analyses.context import Context
from effectd.analyses.effects import plan as effects
from effectd.analyses.effects.entries import Finished, finish_curves
from effectd.analyses.effects.specs import CurveSpec, IceSpec
from effectd.errors import Code, EffectdError, quoted
from effectd.formats import Json
from effectd.messages import GroupResult, ModelSpec, RowSpec
from effectd.schemas.requests import ComparisonsRequest, EffectsRequest
from effectd.schemas.results import ComparisonsResult
from effectd.stats.curve import noise_floor
from effectd.stats.pdp import point_shares
from effectd.tables.names import LabelIndex


@dataclass(frozen=True)
class FeatureUnit:
    curve: CurveSpec
    sides: tuple[Side, Side]
    """The candidate's and the baseline's."""


@dataclass(frozen=True)
class OverallUnit:
    rows: tuple[RowSpec, RowSpec]
    max_shift: float | None


def plan(context: Context, request: ComparisonsRequest) -> Plan[FeatureUnit | OverallUnit]:
    if not (request.baseline_model or request.baseline_dataset):
        raise EffectdError(Code.INVALID_PARAMETER, "Give `baseline_model`, `baseline_dataset` or both.")
    baseline, rows = context.baseline, context.rows(request)
    other = baseline.rows(request.model_copy(update={"output": ()}))
    other = replace(other, models=(ModelSpec(baseline.model.id, _matching_outputs(context, rows)),))
    names = _features(context, request.feature)
    grid = effects.grid_texts(request.grid, list(names))
    asked = EffectsRequest(**request.model_dump(include=set(EffectsRequest.model_fields)))

    units, bases = [], {side: side.bases(request.base) for side in (context, baseline)}
    for name, (own, theirs) in names.items():
        reader, side = (context, rows) if own else (baseline, other)
        for method in dict.fromkeys(request.method):
            curve = effects.curve_spec(reader, asked, side, name, method, grid, bases[reader].get(name))
            units.append(FeatureUnit(curve, (Side(rows, own), Side(other, theirs))))
    for position, reader in enumerate((context, baseline)):
        if curves := [_on_side(unit.curve, unit.sides[position]) for unit in units if unit.sides[position].feature]:
            effects.check_curves(reader, curves, 2)

    whole = [replace(side, group_by=None, group_edges=()) for side in (rows, other)]
    overall = OverallUnit((whole[0], whole[1]), request.max_shift)
    return Plan(context.parameters(request, rows, feature=list(names)), [overall, *units])


def _matching_outputs(context: Context, rows: RowSpec) -> tuple[int, ...]:
    """The baseline's outputs of the same names or, if each side has only one, that one."""
    own, theirs = context.manifest.description, context.baseline.manifest.description
    found = [LabelIndex(theirs.outputs).find(name) for name in context.output_names(rows)]
    if None not in found:
        return tuple(position for position in found if position is not None)
    if rows.outputs == own.default_outputs and len(rows.outputs) == len(theirs.default_outputs) == 1:
        return theirs.default_outputs
    raise EffectdError(
        Code.INVALID_PARAMETER,
        f"The model's outputs {quoted(context.output_names(rows))} do not match the baseline's, "
        f"{quoted(theirs.outputs)}. Name shared ones in `output`, or register one model with the other's `classes`.",
    )


def _features(context: Context, wanted: tuple[str, ...]) -> dict[str, tuple[str | None, str | None]]:
    """The wanted features, or all that either model reads, each with its name on both sides."""
    sides, found = (context, context.baseline), {}
    for name in wanted or [name for side in sides for name in side.features()]:
        own, theirs = (alike[0] if len(alike := side.alike(name)) == 1 else None for side in sides)
        found[own or theirs or context.features((name,))[0]] = own, theirs
    return found


def _on_side(curve: CurveSpec, side: Side) -> CurveSpec:
    return structs.replace(curve, rows=side.rows, feature=side.feature)


def _paired(one: RowSpec, other: RowSpec) -> RowSpec:
    return replace(one, models=one.models + other.models)


async def compute(context: Context, unit: FeatureUnit | OverallUnit, workers: Workers) -> bytes:
    rounding = max(context.manifest.rounding, context.baseline.manifest.rounding)
    if isinstance(unit, OverallUnit):
        return as_part([await _overall(context, unit, workers, rounding)])
    compare = _on_one_dataset if context.dataset_id == context.baseline.dataset_id else _on_two_datasets
    pairs, outputs = await compare(context, unit, workers, rounding), context.output_names(unit.sides[0].rows)
    return await finish_in_thread(as_entries, unit.curve, pairs, outputs, rounding)


async def _overall(context: Context, unit: OverallUnit, workers: Workers, rounding: float) -> Json:
    """For each output: the standard deviation by which shifts are measured, and the shift of the mean."""
    own, theirs = unit.rows
    seconds = max(side.seconds(rows, 1, is_sweep=False) for side, rows in ((context, own), (context.baseline, theirs)))
    specs = [_paired(own, theirs)] if own.dataset == theirs.dataset else [own, theirs]
    moments = [(await workers.measure(PredictionSpec(rows=rows), seconds))[0].sums.predictions for rows in specs]
    means, stds = np.hstack([own.mean for own in moments]), np.sqrt(np.hstack([own.variance for own in moments]))
    noise = noise_floor(np.abs(means).max(axis=1) + stds.max(axis=1), rounding)
    # A constant baseline has no deviation to measure by.
    units = np.where(stds[:, 1] > noise, stds[:, 1], np.where(stds[:, 0] > noise, stds[:, 0], 1))
    moved = means[:, 0] - means[:, 1]
    return {
        "max_shift": unit.max_shift,
        "units": dict(zip(context.output_names(own), units.tolist(), strict=True)),
        "mean_shift": max((np.where(np.abs(moved) > noise, moved, 0) / units).tolist(), key=abs),
    }


async def _on_one_dataset(context: Context, unit: FeatureUnit, workers: Workers, rounding: float) -> list[Pair]:
    curve = structs.replace(unit.curve, rows=_paired(unit.sides[0].rows, unit.sides[1].rows))
    seconds = sum(_seconds(context, unit))
    task = (PairedIceSpec if isinstance(curve, IceSpec) else PairedAleSpec)(curve, rows=curve.rows)
    groups: list[GroupResult[Any, Any]] = await workers.measure(task, seconds)

    def finish(part: str) -> list[Finished]:
        return finish_curves(curve, [replace(group, sums=getattr(group.sums, part)) for group in groups], rounding)

    curves = await asyncio.to_thread(
        lambda: list(zip(*map(finish, ("candidate", "baseline", "difference")), strict=True))
    )
    pairs = [Pair(own, theirs, moved.curve.error) for own, theirs, moved in curves]
    if isinstance(curve, IceSpec):
        for pair, group in zip(pairs, groups * len(curve.rows.outputs), strict=True):
            moved = group.sums.difference.centred[pair.candidate.output]
            pair.row_shift = math.sqrt(point_shares(group.facts.totals) @ (moved.variance + moved.mean**2))
    return pairs


def _seconds(context: Context, unit: FeatureUnit) -> list[float]:
    return [
        effects.curve_seconds(reader, _on_side(unit.curve, side))
        if side.feature
        else reader.seconds(side.rows, 1, False)
        for reader, side in zip((context, context.baseline), unit.sides, strict=True)
    ]


async def _on_two_datasets(context: Context, unit: FeatureUnit, workers: Workers, rounding: float) -> list[Pair]:
    shared = await workers.run(SharedGridSpec(unit.curve, unit.sides))
    curve = structs.replace(unit.curve, grid=shared.grid, centring=replace(unit.curve.centring, base=shared.base))

    async def measure(side: Side, seconds: float) -> dict[tuple[int, str | None], Any]:
        """By output and group: the finished curve or, if the model does not read the feature, its flat level."""
        side = replace(side, rows=replace(side.rows, group_edges=shared.group_edges))
        if side.feature is None:
            means = await workers.measure(PredictionSpec(rows=side.rows), seconds, 0.5)
            levels = ((group.info, *pair) for group in means for pair in enumerate(group.sums.predictions.mean[:, 0]))
            return {(output, info.label): (info, level) for info, output, level in levels}
        spec = _on_side(curve, side)
        groups: list[GroupResult[Any, Any]] = await workers.measure(spec, seconds, 0.5)
        return {
            (own.output, own.info.label): own for own in await asyncio.to_thread(finish_curves, spec, groups, rounding)
        }

    own, theirs = [await measure(*pair) for pair in zip(unit.sides, _seconds(context, unit), strict=True)]
    warnings = list(shared.warnings)
    if lone := dict.fromkeys(label for _, label in sorted(own.keys() ^ theirs.keys(), key=str)):
        warnings.append(("empty_group", f"Only one dataset has usable rows in {quoted(lone)}, which is left out."))
    pairs = []
    for key in sorted((key for key in own if key in theirs), key=lambda key: key[0]):
        one = own[key] if unit.sides[0].feature else flat_like(theirs[key], curve, *own[key])
        other = theirs[key] if unit.sides[1].feature else flat_like(one, curve, *theirs[key])
        pairs.append(Pair(one, other, psi=shared.psi.get(key[1]), warnings=warnings, shares_rows=False))
    if not pairs:
        raise EffectdError(Code.NO_USABLE_ROWS, "The two datasets have no group in common. Choose another `group_by`.")
    return pairs


def rank(parts: list[bytes]) -> bytes:
    """From the units' parts to the answer's fields. The first part is that of the predictions as a whole."""
    overall, *entries = entries_in(parts)
    for entry in entries:
        shift = entry["shift"] if entry["row_shift"] is None else entry["row_shift"]
        entry["relative_shift"] = shift / overall["units"][entry["output"]]
    entries.sort(key=lambda entry: -entry["relative_shift"])
    largest = max(abs(overall["mean_shift"]), entries[0]["relative_shift"])
    passed = None if overall["max_shift"] is None else largest <= overall["max_shift"]
    return as_part({"passed": passed, "mean_shift": overall["mean_shift"], "comparisons": entries})


COMPARISONS = Analysis(ComparisonsRequest, ComparisonsResult, VIEW, plan, compute, rank)
