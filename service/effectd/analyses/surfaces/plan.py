"""Plans a cache unit for each method, and finishes its surfaces."""

import math
from dataclasses import dataclass

from effectd.analyses.base import Analysis, Plan, Workers, finish_in_thread, listed_under, provenance
from effectd.analyses.context import Context
from effectd.analyses.effects.specs import Centring
from effectd.analyses.surfaces.views import VIEW
from effectd.arrays import Array
from effectd.errors import Code, EffectdError
from effectd.formats import Json
from effectd.messages import Axis, GroupResult, Measurement
from effectd.schemas.requests import SurfacesRequest
from effectd.schemas.results import SurfacesResult
from effectd.stats import surfaces
from effectd.stats.moments import Moments
from effectd.stats.sums import PartialSums

MOST_ALE_CELLS = 101 * 101
"""Filling empty cells takes time in the square of this."""


@dataclass(frozen=True)
class SurfaceFacts:
    axes: list[Axis]
    counts: Array
    """The rows in each cell, [first's points, second's points]."""
    totals: Array
    """As `counts`, in weight."""


class SurfaceSums(PartialSums):
    cells: Moments
    """Of the predictions or, for ALE, of the cross differences."""


class SurfaceSpec(Measurement[SurfaceFacts, SurfaceSums], frozen=True):
    features: tuple[str, ...]
    is_ale: bool
    grid_size: int
    bins: int
    centrings: tuple[Centring, ...]
    """Of each feature. The surface is 0 where both are at their base."""


def _size(context: Context, spec: SurfaceSpec) -> tuple[int, int]:
    """The most cells, and the predictions for each row."""
    has_bins = [spec.is_ale and not context.is_categorical(name) for name in spec.features]
    lengths = (spec.bins + 1 if own else spec.grid_size for own in has_bins)
    cells = math.prod(map(context.most_points, spec.features, lengths, strict=True))
    return cells, math.prod(3 - own for own in has_bins) if spec.is_ale else cells


def plan(context: Context, request: SurfacesRequest) -> Plan[SurfaceSpec]:
    rows, features = context.rows(request), tuple(context.features(request.feature))
    if len(features) != 2:
        raise EffectdError(Code.INVALID_PARAMETER, "A surface needs two different features in `feature`.")
    methods, size = dict.fromkeys(request.method), context.size(rows)
    bases = context.bases(request.base)
    has_base = request.scale == "ratio" or bool(bases.keys() & features)
    centrings = tuple(
        Centring("base" if has_base else "none", bases.get(name), request.scale == "ratio") for name in features
    )
    specs = [
        SurfaceSpec(features, method == "ale", request.grid_size, request.bins, centrings, rows=rows)
        for method in methods
    ]
    for spec in specs:
        cells, points = _size(context, spec)
        if spec.is_ale and cells > MOST_ALE_CELLS:
            raise EffectdError(
                Code.TOO_LARGE,
                f"The limit for an ALE surface is {MOST_ALE_CELLS:,} cells, not {cells:,}. "
                "Lower `bins` or `grid_size`.",
            )
        values = 2 * cells * size.groups * size.outputs
        context.check_size(size.rows * points, values, "`bins`" if spec.is_ale else "`grid_size`")
    return Plan(context.parameters(request, rows, feature=features), specs)


async def compute(context: Context, spec: SurfaceSpec, workers: Workers) -> bytes:
    groups = await workers.measure(spec, context.seconds(spec.rows, _size(context, spec)[1], is_sweep=not spec.is_ale))
    return await finish_in_thread(_entries, context, spec, groups)


def _entries(context: Context, spec: SurfaceSpec, groups: list[GroupResult[SurfaceFacts, SurfaceSums]]) -> list[Json]:
    entries = []
    for position, output in enumerate(context.output_names(spec.rows)):
        for group in groups:
            axes, cells = group.facts.axes, group.sums.cells[position]
            is_categorical = [axis.labels is not None for axis in axes]
            values = cells.mean.reshape(group.facts.counts.shape)
            if spec.is_ale:
                values = surfaces.finish(cells, group.facts.totals, [axis.points for axis in axes], is_categorical)
            if axes[0].base is not None:
                values = spec.centrings[0].shown(values - values[axes[0].base, axes[1].base])
            entry = {
                "features": spec.features,
                "kinds": ["categorical" if flag else "numeric" for flag in is_categorical],
                "method": "ale" if spec.is_ale else "pdp",
                "output": output,
                "group": group.info.label,
                "grid": [axis.as_list() for axis in axes],
                "values": values,
                "counts": group.facts.counts,
                "weights": group.info.weights(group.facts.totals),
            }
            entries.append(entry | provenance(group.info, axes[0].warnings + axes[1].warnings))
    return entries


SURFACES = Analysis(SurfacesRequest, SurfacesResult, VIEW, plan, compute, listed_under("surfaces"))
