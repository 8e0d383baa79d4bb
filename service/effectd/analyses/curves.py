"""`/v1/effects` and `/v1/summary`. Both are made of one cached piece per feature and method."""

import asyncio
import math
from dataclasses import replace
from functools import partial

import numpy as np
import orjson

from effectd.analyses.computation import Computation, Measured, estimate_seconds
from effectd.analyses.entries import curve_entries
from effectd.analyses.plan import Entry, Piece, Plan, as_list, check_size, digest, inner_json
from effectd.analyses.subject import Subject
from effectd.effects.curve import direction
from effectd.effects.pdp import uncentred
from effectd.effects.rhale import CANDIDATES_PER_BIN
from effectd.errors import Code, EffectdError
from effectd.schemas.requests import EffectsRequest, Method, SummaryRequest
from effectd.schemas.results import FeatureSummary
from effectd.tables.names import spell
from effectd.workers.messages import MEASURE_LINES, MEASURE_STEPS, CurveSpec, Scope

ARRAYS_PER_ENTRY = 7
MOST_POINTS_FINISHED_AT_ONCE = 300


def curve_spec(subject: Subject, request: EffectsRequest, scope: Scope, feature: str, method: Method) -> CurveSpec:
    """What does not bear on the result is blanked, so that more requests share it."""
    is_local = method in ("ale", "rhale")
    return CurveSpec(
        scope=scope,
        feature=feature,
        method=method,
        grid_size=0 if is_local and not subject.is_categorical(feature) else request.grid_size,
        bins=request.bins if is_local else 0,
        grid=tuple(spell(point) if isinstance(point, float) else str(point) for point in request.grid),
        center=request.center or ("mean" if is_local else "none"),
        ice_lines=request.ice_lines if method in ("ice", "derivative") else 0,
        confidence=request.confidence,
    )


def grid_length(subject: Subject, spec: CurveSpec) -> int:
    wanted = spec.grid_size or spec.bins * (CANDIDATES_PER_BIN if spec.method == "rhale" else 1) + 1
    return len(spec.grid) or subject.most_points(spec.feature, wanted)


def predictions_per_row(subject: Subject, spec: CurveSpec) -> int:
    if spec.is_local:
        return 2 + subject.is_categorical(spec.feature)
    return grid_length(subject, spec) * (2 if spec.method == "derivative" else 1)


def check_curves(subject: Subject, specs: list[CurveSpec], curves_per_group: int = 1) -> None:
    size = subject.size(specs[0].scope)
    curves = size.groups * curves_per_group
    check_size(
        subject,
        predictions=sum(size.rows * predictions_per_row(subject, spec) for spec in specs),
        values=sum(
            size.outputs
            * grid_length(subject, spec)
            * (curves * ARRAYS_PER_ENTRY + min(curves * spec.ice_lines, size.rows))
            for spec in specs
        ),
        points="`bins`" if all(spec.is_local for spec in specs) else "`grid_size`",
    )


async def measure_curve(
    subject: Subject, spec: CurveSpec, computation: Computation, share: float = 1.0
) -> list[Measured]:
    task = MEASURE_STEPS if spec.is_local else MEASURE_LINES
    rows = subject.size(spec.scope).rows
    seconds = estimate_seconds(subject.recipe, rows, predictions_per_row(subject, spec), is_sweep=not spec.is_local)
    if spec.confidence is not None and spec.center == "mean" and not spec.is_local:
        # This band needs the curve itself first.
        share /= 2
        (groups,) = await computation.measure(task, [replace(spec, confidence=None, ice_lines=0)], seconds, share)
        curves = [[uncentred(group.moments(output)) for output in range(len(spec.scope.outputs))] for group in groups]
        spec = replace(spec, anchors=tuple(tuple(tuple(curve.tolist()) for curve in group) for group in curves))
    (groups,) = await computation.measure(task, [spec], seconds, share)
    return groups


async def _compute(subject: Subject, spec: CurveSpec, computation: Computation) -> bytes:
    groups = await measure_curve(subject, spec, computation)

    def finish() -> bytes:
        return inner_json(curve_entries(subject, spec, groups))

    # Long work would hold up every other request. A thread costs more than short work does.
    size = len(groups) * len(spec.scope.outputs) * grid_length(subject, spec)
    return (
        finish() if size <= MOST_POINTS_FINISHED_AT_ONCE and spec.ice_lines <= 1000 else await asyncio.to_thread(finish)
    )


def resolved_parameters(subject: Subject, request: EffectsRequest, specs: list[CurveSpec]) -> Entry:
    centers = {spec.method: spec.center for spec in specs}
    return (
        request.with_defaults()
        | subject.used(specs[0].scope)
        | {
            "feature": list(dict.fromkeys(spec.feature for spec in specs)),
            "center": specs[0].center if len(set(centers.values())) == 1 else centers,
        }
    )


def plan_effects(subject: Subject, request: EffectsRequest) -> Plan:
    scope, features = subject.scope(request), subject.features(request.feature)
    if request.grid and len(features) > 1:
        raise EffectdError(Code.INVALID_PARAMETER, "`grid` is for one feature. Name exactly one in `feature`.")
    pairs = [(feature, method) for feature in features for method in dict.fromkeys(request.method)]
    no_slope = [
        (feature, method) for feature, method in pairs if method == "derivative" and subject.is_categorical(feature)
    ]
    if no_slope and (request.feature or len(no_slope) == len(pairs)):
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"{no_slope[0][0]!r} is categorical, so it has no `derivative`. Use `pdp`, `ice` or `ale`.",
        )
    specs = [curve_spec(subject, request, scope, *pair) for pair in pairs if pair not in no_slope]
    check_curves(subject, specs)
    pieces = [Piece(digest("curve", spec), partial(_compute, subject, spec)) for spec in specs]
    return Plan(subject, resolved_parameters(subject, request, specs), pieces, as_list("effects"))


def plan_summary(subject: Subject, request: SummaryRequest) -> Plan:
    curves = plan_effects(subject, EffectsRequest(**request.model_dump()))
    parameters = {name: value for name, value in curves.parameters.items() if name in SummaryRequest.model_fields}
    return Plan(subject, parameters, curves.pieces, _rank)


def _rank(pieces: list[bytes]) -> bytes:
    rows = []
    for entry in orjson.loads(b"[%b]" % b",".join(pieces)):
        entry["influence"] = math.hypot(entry["importance"], entry["heterogeneity"]["score"])
        trend = direction(np.array(entry["values"])) if entry["importance"] > 1e-9 * entry["influence"] else "flat"
        entry["monotonicity"] = trend if entry["kind"] == "numeric" else None
        rows.append({"feature": entry["feature"]} | {name: entry[name] for name in FeatureSummary.model_fields})
    return inner_json({"features": sorted(rows, key=lambda row: -row["influence"])})
