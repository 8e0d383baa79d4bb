"""One worker finds the regions, and their curves are then measured like any groups'."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from effectd.analyses.base import Analysis, Plan, Workers, finish_in_thread
from effectd.analyses.context import Context
from effectd.analyses.effects import plan as effects
from effectd.analyses.effects.entries import Finished, as_entries
from effectd.analyses.effects.specs import CurveSpec
from effectd.analyses.regions.views import VIEW
from effectd.formats import Json
from effectd.formats.wording import region_name
from effectd.messages import GroupResult, Measurement, Subset
from effectd.schemas.requests import RegionsRequest
from effectd.schemas.results import RegionsResult
from effectd.stats.sums import PartialSums
from effectd.tables.conditions import Rule
from effectd.tables.names import as_number


@dataclass(frozen=True)
class RegionFacts:
    """One group's regions, and its squared `score`, summed over outputs, before and after it is cut into them."""

    regions: list[Subset]
    before: float
    after: float
    binary: list[str]
    """The columns in the regions' rules that hold only 0 and 1."""


class RegionSpec(Measurement[RegionFacts, PartialSums], frozen=True):
    curve: CurveSpec
    max_depth: int
    min_rows: int | None
    min_gain: float


def plan(context: Context, request: RegionsRequest) -> Plan[RegionSpec]:
    rows, (feature,) = context.rows(request), context.features(request.feature)
    grid, base = effects.grid_texts(request.grid, [feature]), context.bases(request.base).get(feature)
    curve, size = effects.curve_spec(context, request, rows, feature, request.method[0], grid, base), context.size(rows)
    held = size.group_rows * (effects.predictions_per_row(context, curve) * size.outputs + 2 * len(context.features()))
    lower = "`sample_size` or `grid_size`, or name one `output`"
    context.refuse_above("max_held_values", held, "values held at once", lower)
    effects.check_curves(context, [curve], 2**request.max_depth)
    spec = RegionSpec(curve, request.max_depth, request.min_rows, request.min_gain, rows=rows)
    return Plan(effects.curve_parameters(context, request, [curve]), [spec])


async def compute(context: Context, spec: RegionSpec, workers: Workers) -> bytes:
    groups = await workers.measure(spec, seconds=0, share=0.6)  # The search needs all rows, so it is never split.
    regions = [region for group in groups for region in group.facts.regions]
    # Numbered, so that each curve finds its region again.
    numbered = tuple(replace(region, label=str(number)) for number, region in enumerate(regions))
    curve = structs.replace(spec.curve, rows=replace(spec.rows, regions=numbered))
    curves = await effects.measure_curves(context, curve, workers, share=0.4)
    return await finish_in_thread(_finish, context, curve, groups, regions, curves)


def _finish(
    context: Context,
    spec: CurveSpec,
    groups: list[GroupResult[RegionFacts, PartialSums]],
    regions: list[Subset],
    curves: list[Finished],
) -> Json:
    numbers = [int(curve.info.label or 0) for curve in curves]
    for number, curve in zip(numbers, curves, strict=True):
        curve.info = replace(curve.info, label=regions[number].label)
    by_region: dict[int, list[Json]] = {}
    for number, entry in zip(numbers, as_entries(context, spec, curves), strict=True):
        by_region.setdefault(number, []).append(entry)

    squares = [(group.facts.before, group.facts.after) for group in groups]
    before, after = np.sqrt(np.average(squares, axis=0, weights=[group.info.weight for group in groups]))
    binary = {name for group in groups for name in group.facts.binary}
    listed = [
        {
            "conditions": [_condition(context, rule) for rule in regions[number].rules],
            "filter": [str(rule) for rule in regions[number].rules],
            "description": region_name([_condition(context, rule) for rule in regions[number].rules], binary)
            or "all rows",
            "rows": entries[0]["rows_used"],
            "effect": entries[0],
            "other_outputs": entries[1:],
        }
        for number, entries in by_region.items()
    ]
    return {"feature": spec.feature, "regions": listed, "heterogeneity_before": before, "heterogeneity_after": after}


def _condition(context: Context, rule: Rule) -> Json:
    value: object = None
    if rule.op in ("in", "not in"):
        value = rule.values
    elif rule.values:
        number = None if context.is_categorical(rule.column) else as_number(rule.values[0])
        value = rule.values[0] if number is None else number
    return {"feature": rule.column, "op": rule.op, "value": value, "or_missing": rule.or_missing}


REGIONS = Analysis(RegionsRequest, RegionsResult, VIEW, plan, compute)
