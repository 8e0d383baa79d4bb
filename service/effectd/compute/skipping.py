"""Why rows are left out of a computation, and how a warning says so."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from effectd.arrays import Floats, Indices, Mask
from effectd.errors import quoted
from effectd.messages import Warnings
from effectd.models.bound import BoundFeature
from effectd.tables.variables import Rows

LARGEST_PREDICTION = 1e150
"""Past this, squares overflow."""


@dataclass(frozen=True)
class SkipReason:
    """Something wrong with some of the sampled rows."""

    applies: Mask
    detail: str
    """Follows "3 row(s)" in a sentence."""
    code: str = "rows_skipped"
    skips: bool = True
    """If False, the rows are used, with a warning."""
    missing_feature: str | None = None
    """Set if all that is wrong is that the rows lack this feature."""


class Unscorable(Exception):
    """These rows got no finite prediction. The measurement starts again without them."""

    def __init__(self, rows: Indices) -> None:
        self.rows: list[int] = rows.tolist()


@np.errstate(all="ignore")
def are_scorable(predictions: Floats) -> Mask:
    """For predictions shaped [outputs, points, rows]: the rows whose own are all finite."""
    return np.asarray(np.abs(predictions.sum(axis=(0, 1))) < LARGEST_PREDICTION)


def require_scorable(predictions: Floats, rows: Indices) -> Floats:
    """Gives back the predictions, [outputs, points, rows], or raises Unscorable."""
    if not (scorable := are_scorable(predictions)).all():
        raise Unscorable(rows[~scorable])
    return predictions


def reasons_in(bound: BoundFeature, sample: Indices) -> list[SkipReason]:
    """What is wrong with a feature's values in the sampled rows."""
    if bound.is_clean:
        return []
    name, feature, values = bound.name, bound.feature, bound.values(sample)
    found = bound.problems(values)
    unknown = quoted((bound.variable.levels or [])[int(level)] for level in np.unique(values[found.unknown]))
    reasons = [
        SkipReason(found.out_of_range, f"have a {name!r} too large for the model's input"),
        SkipReason(
            found.unknown,
            f"have a value of {name!r} that the model does not know ({unknown})",
            "unknown_category",
            skips=not feature.scores_unknown,
        ),
    ]
    if not feature.accepts_missing:
        detail = f"lack {name!r}, and the model is not known to handle that (see `accepts_missing`)"
        reasons.append(SkipReason(found.missing, detail, missing_feature=name))
    return [reason for reason in reasons if reason.applies.any()]


def usable_rows(reasons: Iterable[SkipReason], count: int) -> Mask:
    """Which of `count` sampled rows none of the reasons skips."""
    usable = np.ones(count, bool)
    for reason in reasons:
        usable &= ~(reason.applies & reason.skips)
    return usable


def explain(reasons: Iterable[SkipReason], members: Rows, is_drawn: bool) -> Warnings:
    """A warning for each reason that applies to some of these positions in the sample, which may be all rows."""
    warnings, rows = [], "sampled row(s)" if is_drawn else "row(s)"
    for reason in reasons:
        if count := np.count_nonzero(reason.applies[members]):
            outcome = "They are skipped." if reason.skips else "It scores them as it does any unknown category."
            warnings.append((reason.code, f"{count} {rows} {reason.detail}. {outcome}"))
    return list(dict.fromkeys(warnings))
