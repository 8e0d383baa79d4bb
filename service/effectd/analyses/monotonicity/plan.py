"""For each feature: finds the points to try, follows every row along them, and looks at the worst rows again."""

from dataclasses import dataclass

import numpy as np

from effectd.analyses.base import Analysis, Plan, Workers, as_part, entries_in, provenance
from effectd.analyses.context import Context
from effectd.analyses.monotonicity.views import VIEW
from effectd.arrays import Array, Floats
from effectd.errors import Code, EffectdError
from effectd.formats import Json
from effectd.messages import Measurement, RowSpec, Task
from effectd.schemas.requests import MonotonicityRequest
from effectd.schemas.results import MonotonicityResult
from effectd.stats.moments import Moments
from effectd.stats.sums import KeptRows, PartialSums

WORST_ROWS = 10
DRAWN_POINTS = 100
DIRECTIONS = ("decreasing", "increasing")
"""In the order of what violates each: a rise, and a fall."""


class PointsSpec(Task[tuple[Array, bool]], frozen=True):
    """Gives the values to try, ascending, and whether the prediction is constant from each to the next."""

    rows: RowSpec
    feature: str
    grid_size: int


class ViolationSums(PartialSums):
    ends: Moments
    """Of the predictions at the first and the last point."""
    violating: Moments
    """Of 1 for a row that rises, and for one that falls."""
    worst: KeptRows
    """For the rises and then for the falls: a row's id and its move, which is 0 within the tolerance."""


class ViolationSpec(Measurement[None, ViolationSums], frozen=True):
    feature: str
    points: Array
    tolerance: float | None


class ExamplesSpec(Task[list[Json]], frozen=True):
    """Gives a `Violation` for each example: a row's id, the position of an output, and one in DIRECTIONS."""

    rows: RowSpec
    feature: str
    points: Array
    examples: list[tuple[int, int, int]]


@dataclass(frozen=True)
class RuleUnit:
    points: PointsSpec
    directions: tuple[str, ...]
    """Empty for the PDP's own."""
    tolerance: float | None


def plan(context: Context, request: MonotonicityRequest) -> Plan[RuleUnit]:
    rows = context.rows(request)
    asked = {own: context.features(names) if (names := getattr(request, own)) else [] for own in DIRECTIONS[::-1]}
    named = list(dict.fromkeys(name for names in asked.values() for name in names))
    features = named or [name for name in context.features() if not context.is_categorical(name)]
    if not features or (unordered := next(filter(context.is_categorical, features), None)):
        name = f"{unordered!r} is" if features else "All of the model's features are"
        raise EffectdError(Code.INVALID_PARAMETER, f"{name} categorical, and monotonicity needs a numeric feature.")
    size = context.size(rows)
    values = len(features) * size.groups * size.outputs * WORST_ROWS * 2 * DRAWN_POINTS
    context.refuse_above("max_response_values", values, "numbers in its answer", "the number of features or groups")
    units = [
        RuleUnit(
            PointsSpec(rows, name, request.grid_size),
            tuple(own for own in asked if name in asked[own]),
            request.tolerance,
        )
        for name in features
    ]
    return Plan(context.parameters(request, rows, **asked), units)


async def compute(context: Context, unit: RuleUnit, workers: Workers) -> bytes:
    rows, feature = unit.points.rows, unit.points.feature
    points, is_exact = await workers.run(unit.points)
    what = f"predictions, for {len(points):,} values of {feature!r}"
    context.refuse_above("max_predictions", context.size(rows).rows * len(points), what, "`sample_size`")
    # A sweep's cost by the row comes again with every 64 points.
    seconds = context.seconds(rows, min(len(points), 64), is_sweep=True) * -(-len(points) // 64)
    groups = await workers.measure(ViolationSpec(feature, points, unit.tolerance, rows=rows), seconds)

    rules: list[Json] = []
    examples: list[tuple[int, int, int]] = []
    for position, output in enumerate(context.output_names(rows)):
        for group in groups:
            sums = group.sums[position]
            for direction in unit.directions or [_overall_direction(sums)]:
                way = DIRECTIONS.index(direction)
                ids, moves = sums.worst.data[:, 2 * way : 2 * way + 2].T
                worst = [int(ids[at]) for at in np.argsort(-moves, kind="stable")[:WORST_ROWS] if moves[at]]
                examples += [(row, position, way) for row in worst]
                rule: Json = {"feature": feature, "direction": direction, "output": output, "group": group.info.label}
                rule |= {"passed": not worst, "exact": is_exact, "points": len(points), "worst": worst}
                rules.append(rule | {"rows_violating": round(sums.violating.absolute[way])} | provenance(group.info))

    found = iter(await workers.run(ExamplesSpec(rows, feature, points, examples)) if examples else [])
    return as_part([rule | {"worst": [next(found) for _ in rule["worst"]]} for rule in rules])


def _overall_direction(sums: ViolationSums) -> str:
    """Where the PDP ends, against where it starts."""
    ends: Floats = sums.ends.mean
    return DIRECTIONS[int(ends[1] >= ends[0])]


def verdict(parts: list[bytes]) -> bytes:
    """From the features' parts to the fields `passed` and `rules`."""
    rules = entries_in(parts)
    return as_part({"passed": all(rule["passed"] for rule in rules), "rules": rules})


MONOTONICITY = Analysis(MonotonicityRequest, MonotonicityResult, VIEW, plan, compute, verdict)
