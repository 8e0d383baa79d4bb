"""`/v1/surfaces`: the joint effect of two features."""

import asyncio
from functools import partial

from effectd.analyses.computation import Computation, Measured, estimate_seconds
from effectd.analyses.entries import grid_of
from effectd.analyses.plan import Piece, Plan, as_list, check_size, digest, inner_json, provenance
from effectd.analyses.subject import Subject
from effectd.effects import surfaces
from effectd.errors import Code, EffectdError
from effectd.schemas.requests import SurfacesRequest
from effectd.workers.messages import MEASURE_SURFACE, SurfaceSpec

MOST_LOCAL_CELLS = 101 * 101
"""Filling empty cells takes time in the square of this."""


def plan_surfaces(subject: Subject, request: SurfacesRequest) -> Plan:
    scope, features = subject.scope(request), subject.features(request.feature)
    if len(features) != 2:
        raise EffectdError(Code.INVALID_PARAMETER, "A surface needs two different features in `feature`.")
    size, pieces = subject.size(scope), []
    for method in dict.fromkeys(request.method):
        spec = SurfaceSpec(scope, (features[0], features[1]), method == "ale", request.grid_size, request.bins)
        cells = points = 1
        for name in features:
            has_bins = spec.is_local and not subject.is_categorical(name)
            cells *= subject.most_points(name, request.bins + 1 if has_bins else request.grid_size)
            points = points * (3 - has_bins) if spec.is_local else cells
        if spec.is_local and cells > MOST_LOCAL_CELLS:
            raise EffectdError(
                Code.TOO_LARGE,
                f"The limit for an ALE surface is {MOST_LOCAL_CELLS:,} cells, not {cells:,}. "
                "Lower `bins` or `grid_size`.",
            )
        check_size(
            subject,
            size.rows * points,
            2 * cells * size.groups * size.outputs,
            "`bins`" if spec.is_local else "`grid_size`",
        )
        seconds = estimate_seconds(subject.recipe, size.rows, points, is_sweep=not spec.is_local)
        pieces.append(Piece(digest("surface", spec), partial(_compute, subject, spec, seconds)))
    return Plan(
        subject, request.with_defaults() | subject.used(scope) | {"feature": features}, pieces, as_list("surfaces")
    )


async def _compute(subject: Subject, spec: SurfaceSpec, seconds: float, computation: Computation) -> bytes:
    (groups,) = await computation.measure(MEASURE_SURFACE, [spec], seconds)
    return await asyncio.to_thread(_finish, subject, spec, groups)


def _finish(subject: Subject, spec: SurfaceSpec, groups: list[Measured]) -> bytes:
    entries = []
    for position, output in enumerate(spec.scope.outputs):
        for measured in groups:
            track, cells = measured.track, measured.moments(position)["cells"]
            is_categorical = [axis.labels is not None for axis in track.axes]
            values = cells.mean.reshape(track.counts.shape)
            if spec.is_local:
                values = surfaces.finish(cells, track.totals, [axis.points for axis in track.axes], is_categorical)
            entry = {
                "features": spec.features,
                "kinds": ["categorical" if flag else "numeric" for flag in is_categorical],
                "method": "ale" if spec.is_local else "pdp",
                "output": subject.outputs[output],
                "group": track.group,
                "grid": [grid_of(axis) for axis in track.axes],
                "values": values,
                "counts": track.counts,
            }
            entries.append(entry | provenance(subject, track))
    return inner_json(entries)
