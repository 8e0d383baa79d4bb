"""`/v1/checks`: does the ONNX file, bound to this table, give the source model's scores?"""

from functools import partial

import numpy as np

from effectd.analyses.computation import Computation, estimate_seconds
from effectd.analyses.plan import Entry, Piece, Plan, check_size, digest, inner_json, provenance
from effectd.analyses.subject import Subject
from effectd.errors import Code, EffectdError, quoted
from effectd.schemas.requests import ChecksRequest
from effectd.workers.messages import KEPT_ROWS, MEASURE_CHECK, CheckSpec
from effectd.workers.tallies import WORST_ROWS


def plan_checks(subject: Subject, request: ChecksRequest) -> Plan:
    expected = tuple(subject.column(name, "expected") for name in request.expected)
    has_all = not request.output and len(expected) == len(subject.outputs)
    scope = subject.scope(request.model_copy(update={"output": tuple(subject.outputs)}) if has_all else request)
    if len(expected) != len(scope.outputs):
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"`expected` names {len(expected)} column(s) for the outputs "
            f"{quoted(subject.outputs[output] for output in scope.outputs)}. "
            "Give a column for each, or name the outputs in `output`.",
        )
    spec, size = CheckSpec(scope, expected, request.tolerance), subject.size(scope)
    check_size(subject, size.rows, size.groups * size.outputs * 3 * WORST_ROWS)
    parameters = request.with_defaults() | subject.used(scope) | {"expected": expected}
    return Plan(subject, parameters, [Piece(digest("checks", spec), partial(_compute, subject, spec))])


async def _compute(subject: Subject, spec: CheckSpec, computation: Computation) -> bytes:
    seconds = estimate_seconds(subject.recipe, subject.size(spec.scope).rows, 1, is_sweep=False)
    (groups,) = await computation.measure(MEASURE_CHECK, [spec], seconds)
    checks: list[Entry] = []
    for position, output in enumerate(spec.scope.outputs):
        for measured in groups:
            differences = measured.moments(position)["differences"]
            worst = measured.tally[KEPT_ROWS][measured.tally[KEPT_ROWS][:, 0] == position]
            worst = worst[np.argsort(-np.abs(worst[:, 2] - worst[:, 3]), kind="stable")[:WORST_ROWS]]
            check = {
                "output": subject.outputs[output],
                "group": measured.track.group,
                "expected": spec.expected[position],
                "passed": not len(worst),
                "max_difference": differences.high[0],
                "rows_differing": round(differences.absolute[1]),
                "worst": [
                    {"row_id": int(row), "expected": given, "predicted": found} for _, row, given, found in worst
                ],
            }
            checks.append(check | provenance(subject, measured.track))
    totals = {name: max(check[name] for check in checks) for name in ("max_difference", "rows_differing")}
    return inner_json({"passed": not totals["rows_differing"], **totals, "checks": checks})
