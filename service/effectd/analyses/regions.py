"""`/v1/regions`: one task finds the regions, and their curves are then measured like any groups'."""

import asyncio
from dataclasses import replace
from functools import partial

import numpy as np

from effectd.analyses.computation import Computation, Measured, merge_parts
from effectd.analyses.curves import check_curves, curve_spec, measure_curve, predictions_per_row, resolved_parameters
from effectd.analyses.entries import curve_entries
from effectd.analyses.plan import Entry, Piece, Plan, digest, inner_json, refuse_above
from effectd.analyses.subject import Subject
from effectd.schemas.requests import RegionsRequest
from effectd.tables.conditions import ORDERINGS, Rule
from effectd.workers.messages import FIND_REGIONS, CurveSpec, Measurement, RegionSpec


def plan_regions(subject: Subject, request: RegionsRequest) -> Plan:
    scope, (feature,) = subject.scope(request), subject.features(request.feature)
    curve = curve_spec(subject, request, scope, feature, request.method[0])
    spec = RegionSpec(curve, request.max_depth, request.min_rows, request.min_gain)
    size = subject.size(scope)
    held = size.rows * (predictions_per_row(subject, curve) * size.outputs + 2 * len(subject.features(())))
    refuse_above(
        subject, "max_held_values", held, "values held at once", "`sample_size` or `grid_size`, or name one `output`"
    )
    check_curves(subject, [curve], 2**request.max_depth)
    piece = Piece(digest("regions", spec), partial(_compute, subject, spec))
    return Plan(subject, resolved_parameters(subject, request, [curve]), [piece])


async def _compute(subject: Subject, spec: RegionSpec, computation: Computation) -> bytes:
    plain = replace(spec.curve, ice_lines=0, confidence=None)
    ((found,),) = await computation.run_parts(FIND_REGIONS, [replace(spec, curve=plain)], count=1, share=0.6)
    # Numbered, so that each curve finds its region again.
    subsets = tuple(replace(subset, label=str(number)) for number, subset in enumerate(found.subsets))
    curve = replace(spec.curve, scope=replace(spec.curve.scope, subsets=subsets))
    groups = await measure_curve(subject, curve, computation, share=0.4)
    return await asyncio.to_thread(_finish, subject, curve, plain, found, groups)


def _finish(subject: Subject, curve: CurveSpec, plain: CurveSpec, found: Measurement, groups: list[Measured]) -> bytes:
    regions = []
    for measured in groups:
        subset = found.subsets[int(measured.track.group or 0)]
        entries = curve_entries(subject, curve, [Measured(replace(measured.track, group=subset.label), measured.tally)])
        regions.append(
            {
                "conditions": [_condition(subject, rule) for rule in subset.rules],
                "filter": [str(rule) for rule in subset.rules],
                "rows": measured.track.rows_used,
                "effect": entries[0],
                "other_outputs": entries[1:],
            }
        )
    fields = {
        "feature": curve.feature,
        "regions": regions,
        "heterogeneity_before": _pooled_score(subject, plain, merge_parts([found])),
        "heterogeneity_after": _pooled_score(subject, plain, groups),
    }
    return inner_json(fields)


def _pooled_score(subject: Subject, spec: CurveSpec, groups: list[Measured]) -> float:
    """Squared scores are summed over outputs, and averaged over groups by their weight."""
    scores = np.reshape(
        [entry["heterogeneity"]["score"] for entry in curve_entries(subject, spec, groups)], (-1, len(groups))
    )
    return float(np.sqrt(np.average((scores**2).sum(axis=0), weights=[group.track.weight for group in groups])))


def _condition(subject: Subject, rule: Rule) -> Entry:
    value: object = None
    if rule.op in ("in", "not in"):
        value = rule.values
    elif rule.values:
        is_number = rule.op in ORDERINGS or not subject.is_categorical(rule.column)
        value = float(rule.values[0]) if is_number else rule.values[0]
    return {"feature": rule.column, "op": rule.op, "value": value, "or_missing": rule.or_missing}
