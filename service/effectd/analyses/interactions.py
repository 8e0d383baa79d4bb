"""`/v1/interactions`: Friedman's H for each feature, then for pairs."""

from functools import partial
from itertools import combinations

import numpy as np

from effectd.analyses.computation import Computation, Measured, estimate_seconds
from effectd.analyses.plan import Entry, Piece, Plan, digest, inner_json, provenance, refuse_above
from effectd.analyses.subject import Subject
from effectd.arrays import Floats
from effectd.effects.curve import noise_floor
from effectd.effects.interactions import h_statistic
from effectd.schemas.requests import InteractionsRequest
from effectd.workers.messages import MEASURE_DEPENDENCE, DependenceSpec, Scope, Track

Dependence = dict[tuple[str, ...], list[Measured]]


def plan_interactions(subject: Subject, request: InteractionsRequest) -> Plan:
    scope, features = subject.scope(request), subject.features(request.feature)
    size = subject.size(scope)
    refuse_above(subject, "max_held_values", size.rows**2, "pairs of rows (rows²)", "`sample_size`")
    # One feature is paired with the strongest others, so all must be measured.
    measured = features if len(features) > 1 else subject.features(())
    paired = len(features) if len(request.feature) > 1 else min(request.top, len(measured))
    sets = len(measured) + paired * (paired - 1) // 2
    refuse_above(
        subject, "max_predictions", sets * size.rows**2, "predictions", "`sample_size` or `top`, or name fewer features"
    )
    refuse_above(
        subject,
        "max_held_values",
        sets * size.rows * size.outputs * 18,
        "values held at once",
        "`sample_size` or `top`",
    )
    compute = partial(_compute, subject, scope, features, measured, paired)
    parameters = request.with_defaults() | subject.used(scope) | {"feature": features}
    return Plan(subject, parameters, [Piece(digest("interactions", scope, features, paired), compute)])


async def _compute(
    subject: Subject, scope: Scope, reported: list[str], measured: list[str], paired: int, computation: Computation
) -> bytes:
    rows = subject.size(scope).rows
    seconds = estimate_seconds(subject.recipe, rows, rows, is_sweep=True)

    async def measure(sets: list[tuple[str, ...]]) -> Dependence:
        specs = [DependenceSpec(scope, features) for features in sets]
        found = await computation.measure(MEASURE_DEPENDENCE, specs, seconds, share=0.5) if sets else []
        return dict(zip(sets, found, strict=True))

    while True:
        dependence = await measure([(name,) for name in measured])
        screen = computation.screen
        overall: list[Entry] = [
            {"feature": name} | row for name in measured for row in _rows(subject, scope, dependence, (name,))
        ]
        overall.sort(key=lambda row: -row["h"])
        ranked = list(dict.fromkeys([*(reported if len(reported) == 1 else []), *(row["feature"] for row in overall)]))
        strongest = [name for name in measured if name in ranked[:paired]]
        pairs: list[tuple[str, ...]] = [pair for pair in combinations(strongest, 2) if set(pair) & set(reported)]
        dependence |= await measure(pairs)
        if computation.screen == screen:  # Otherwise the pairs had to leave out rows that the rest still has.
            break

    pair_rows: list[Entry] = [
        {"features": pair} | row for pair in pairs for row in _rows(subject, scope, dependence, pair)
    ]
    tracks = [group.track for group in dependence[(measured[0],)]]
    warnings = list(dict.fromkeys(warning for track in tracks for warning in track.warnings))
    whole = Track(None, sum(t.rows_used for t in tracks), sum(t.rows_skipped for t in tracks), warnings)
    fields = {
        "overall": [row for row in overall if row["feature"] in reported],
        "pairs": sorted(pair_rows, key=lambda row: -row["strength"]),
    }
    return inner_json(fields | provenance(subject, whole))


def _rows(subject: Subject, scope: Scope, dependence: Dependence, features: tuple[str, ...]) -> list[Entry]:
    def at_rows(names: tuple[str, ...], group: int, output: int) -> Floats:
        measured = dependence[names][group]
        return np.asarray(measured.moments(output)["these"].mean[measured.track.positions])

    rows = []
    for position, output in enumerate(scope.outputs):
        for group, measured in enumerate(dependence[features]):
            tally = measured.moments(position)
            own, joint = tally["own"], at_rows(features, group, position)
            if len(features) == 1:
                whole, parts = own.mean, [joint, tally["others"].mean]
            else:
                whole, parts = joint, [at_rows((name,), group, position) for name in features]
            floor = noise_floor(np.abs(own.mean).max(), max(subject.recipe.rounding, 1e-14))
            h, strength = h_statistic(whole, parts[0], parts[1], own.weight / own.weight.sum(), floor)
            rows.append(
                {"output": subject.outputs[output], "group": measured.track.group, "h": h, "strength": strength}
            )
    return rows
