"""Plans one comparison of predictions with columns of scores, and lists the rows that differ most."""

import numpy as np

from effectd.analyses.base import Analysis, Plan, Workers, as_part, provenance
from effectd.analyses.checks.views import VIEW
from effectd.analyses.context import Context
from effectd.errors import Code, EffectdError, quoted
from effectd.formats import Json
from effectd.messages import Measurement
from effectd.schemas.requests import ChecksRequest
from effectd.schemas.results import ChecksResult
from effectd.stats.moments import Moments
from effectd.stats.sums import KeptRows, PartialSums

WORST_ROWS = 20


class CheckSums(PartialSums):
    distance: Moments
    differing: Moments
    """Of 1 for a row that differs: in this output, and then in any."""
    worst: KeptRows
    """Each row's rank (-1 if it does not differ), id, expected score and prediction."""


class CheckSpec(Measurement[None, CheckSums], frozen=True):
    expected: tuple[str, ...]
    tolerance: float


def plan(context: Context, request: ChecksRequest) -> Plan[CheckSpec]:
    if request.scale == "ratio" or (request.exposure and request.scale != "response"):
        raise EffectdError(
            Code.INVALID_PARAMETER, "Scores are no ratios, and with `exposure` they need `scale=response`."
        )
    expected = tuple(context.column(name, "expected") for name in request.expected)
    has_all = not request.output and len(expected) == len(context.outputs)
    rows = context.rows(request.model_copy(update={"output": tuple(context.outputs)}) if has_all else request)
    if len(expected) != len(rows.outputs):
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"`expected` names {len(expected)} column(s) for the outputs {quoted(context.output_names(rows))}. "
            "Give a column for each, or name the outputs in `output`.",
        )
    size = context.size(rows)
    context.check_size(size.rows, size.groups * size.outputs * 3 * WORST_ROWS)
    return Plan(
        context.parameters(request, rows, expected=expected), [CheckSpec(expected, request.tolerance, rows=rows)]
    )


async def compute(context: Context, spec: CheckSpec, workers: Workers) -> bytes:
    groups = await workers.measure(spec, context.seconds(spec.rows, 1, is_sweep=False))
    checks: list[Json] = []
    for position, output in enumerate(context.output_names(spec.rows)):
        for group in groups:
            sums = group.sums[position]
            worst = sums.worst.data[np.argsort(-sums.worst.data[:, 0], kind="stable")[:WORST_ROWS]]
            check = {
                "output": output,
                "group": group.info.label,
                "expected": spec.expected[position],
                "passed": not sums.differing.absolute[0],
                "max_difference": sums.distance.high[0],
                "rows_differing": round(sums.differing.absolute[0]),
                "worst": [
                    {"row_id": int(row), "expected": given, "predicted": found}
                    for rank, row, given, found in worst
                    if rank >= 0
                ],
            }
            checks.append(check | provenance(group.info))
    differing = sum(round(group.sums.differing.absolute[0, 1]) for group in groups)
    largest = max(check["max_difference"] for check in checks)
    return as_part({"passed": not differing, "max_difference": largest, "rows_differing": differing, "checks": checks})


CHECKS = Analysis(ChecksRequest, ChecksResult, VIEW, plan, compute)
