"""Measures the partial dependence on single features and on pairs, at each row's own values, and takes H from it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from effectd.analyses.base import Analysis, Plan, Workers, as_part, provenance
from effectd.analyses.context import Context
from effectd.analyses.interactions.views import VIEW
from effectd.arrays import Array, Floats
from effectd.formats import Json
from effectd.messages import GroupInfo, GroupResult, Measurement, RowSpec
from effectd.schemas.requests import InteractionsRequest
from effectd.schemas.results import InteractionsResult
from effectd.stats.curve import noise_floor
from effectd.stats.interactions import h_statistic
from effectd.stats.moments import Moments
from effectd.stats.sums import PartialSums


class DependenceSums(PartialSums):
    own: Moments
    """Each row's prediction."""
    others: Moments
    """At each row: the partial dependence on all the other features."""
    these: Moments
    """The partial dependence on these features, at each of their distinct values."""


class DependenceSpec(Measurement[Array, DependenceSums], frozen=True):
    """Its facts are each row's position among the features' distinct values."""

    features: tuple[str, ...]


@dataclass(frozen=True)
class InteractionsSpec:
    rows: RowSpec
    reported: list[str]
    measured: list[str]
    paired: int
    """How many of the strongest features are paired."""


Dependence = dict[tuple[str, ...], list[GroupResult[Array, DependenceSums]]]


def plan(context: Context, request: InteractionsRequest) -> Plan[InteractionsSpec]:
    rows, features = context.rows(request), context.features(request.feature)
    size = context.size(rows)
    context.refuse_above("max_held_values", size.group_rows**2, "pairs of rows (rows²)", "`sample_size`")

    # One feature is paired with the strongest others, so all must be measured.
    measured = features if len(features) > 1 else context.features()
    paired = len(features) if len(request.feature) > 1 else min(request.top, len(measured))
    sets, lower = len(measured) + paired * (paired - 1) // 2, "`sample_size` or `top`"
    predictions = sets * size.rows * size.group_rows
    context.refuse_above("max_predictions", predictions, "predictions", f"{lower}, or name fewer features")
    context.refuse_above("max_held_values", sets * size.rows * size.outputs * 18, "values held at once", lower)
    spec = InteractionsSpec(rows, features, measured, paired)
    return Plan(context.parameters(request, rows, feature=features), [spec])


async def compute(context: Context, spec: InteractionsSpec, workers: Workers) -> bytes:
    seconds = context.seconds(spec.rows, context.size(spec.rows).group_rows, is_sweep=True)

    async def measure(sets: list[tuple[str, ...]]) -> Dependence:
        tasks = [DependenceSpec(features, rows=spec.rows) for features in sets]
        return dict(zip(sets, await workers.measure_all(tasks, seconds, share=0.5), strict=True))

    while True:
        dependence = await measure([(name,) for name in spec.measured])
        excluded = dict(workers.excluded)
        overall: list[Json] = [
            {"feature": name} | row for name in spec.measured for row in _h(context, spec, dependence, (name,))
        ]
        overall.sort(key=lambda row: -row["h"])
        first = spec.reported if len(spec.reported) == 1 else []
        ranked = list(dict.fromkeys([*first, *(row["feature"] for row in overall)]))
        strongest = [name for name in spec.measured if name in ranked[: spec.paired]]
        pairs: list[tuple[str, ...]] = [pair for pair in combinations(strongest, 2) if set(pair) & set(spec.reported)]
        dependence |= await measure(pairs)
        if workers.excluded == excluded:  # Otherwise the pairs had to leave out rows that the rest still has.
            break

    pair_rows: list[Json] = [{"features": pair} | row for pair in pairs for row in _h(context, spec, dependence, pair)]
    groups = [group.info for group in dependence[(spec.measured[0],)]]
    used, skipped = sum(info.rows_used for info in groups), sum(info.rows_skipped for info in groups)
    warnings = list(dict.fromkeys(warning for info in groups for warning in info.warnings))
    fields = {
        "overall": [row for row in overall if row["feature"] in spec.reported],
        "pairs": sorted(pair_rows, key=lambda row: -row["strength"]),
    }
    return as_part(fields | provenance(GroupInfo(None, used, skipped, 0, groups[0].engine, warnings)))


def _h(context: Context, spec: InteractionsSpec, dependence: Dependence, features: tuple[str, ...]) -> list[Json]:
    """H for one feature or a pair, for each output and group."""

    def at_rows(names: tuple[str, ...], group: int, output: int) -> Floats:
        result = dependence[names][group]
        return np.asarray(result.sums.these.mean[output, result.facts])

    rows = []
    for position, output in enumerate(context.output_names(spec.rows)):
        for group, result in enumerate(dependence[features]):
            own, joint = result.sums.own[position], at_rows(features, group, position)
            if len(features) == 1:
                whole, parts = own.mean, [joint, result.sums.others.mean[position]]
            else:
                whole, parts = joint, [at_rows((name,), group, position) for name in features]
            noise = noise_floor(float(np.abs(own.mean).max()), context.manifest.rounding)
            h, strength = h_statistic(whole, parts[0], parts[1], own.weight / own.weight.sum(), noise)
            rows.append({"output": output, "group": result.info.label, "h": h, "strength": strength})
    return rows


INTERACTIONS = Analysis(InteractionsRequest, InteractionsResult, VIEW, plan, compute)
