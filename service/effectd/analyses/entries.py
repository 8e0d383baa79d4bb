"""Turns a group's merged sums into the entries of an answer, one for each output."""

from dataclasses import replace

import numpy as np

from effectd.analyses.computation import Measured
from effectd.analyses.digits import to_15_digits
from effectd.analyses.plan import Entry, provenance
from effectd.analyses.subject import Subject
from effectd.arrays import Array
from effectd.effects import ale, pdp, rhale
from effectd.effects.curve import FEWEST_ROWS, Curve
from effectd.effects.moments import Moments, merge
from effectd.workers.messages import KEPT_ROWS, Axis, CurveSpec, Track

HIDDEN_CANCELLATION = 0.5
HIDDEN_SCORE_SHARE = 0.05


def curve_entries(subject: Subject, spec: CurveSpec, groups: list[Measured]) -> list[Entry]:
    entries = []
    for output in range(len(spec.scope.outputs)):
        tallies = [measured.moments(output) for measured in groups]
        kept = _rhale_edges(spec, groups, tallies)
        for measured, tally in zip(groups, tallies, strict=True):
            track = measured.track
            extras: Entry = {}
            if spec.is_local:
                curve, track, warnings = _local_curve(subject, spec, track, tally, kept)
            else:
                curve, extras, warnings = _line_curve(subject, spec, measured, tally, output)
            if not curve.has_effect and len(curve.values) > 1 and not (spec.method == "derivative" and spec.grid):
                warnings.append(("no_effect", f"The model ignores {spec.feature!r} here: no row's prediction changes."))
            entry = _entry(spec, subject.outputs[spec.scope.outputs[output]], track, curve)
            entries.append(entry | extras | provenance(subject, track, warnings))
    return entries


def grid_of(axis: Axis) -> list[float] | list[str]:
    return axis.labels or list(axis.points.tolist())


def _entry(spec: CurveSpec, output: str, track: Track, curve: Curve) -> Entry:
    grid, peak = grid_of(track.axes[0]), curve.peak
    lower, upper = (None, None) if spec.confidence is None else curve.band(spec.confidence)
    return {
        "feature": spec.feature,
        "kind": "categorical" if track.axes[0].labels else "numeric",
        "method": spec.method,
        "output": output,
        "group": track.group,
        "center": spec.center,
        "grid": grid,
        "values": curve.values,
        "std": curve.std,
        "spread": curve.spread,
        "counts": track.counts,
        "lower": lower,
        "upper": upper,
        "missing": None,
        "ice": None,
        "importance": curve.importance,
        "heterogeneity": {
            "score": curve.score,
            "share": curve.share,
            "cancellation": curve.cancellation,
            "peak_at": None if peak is None else grid[peak],
        },
    }


def _line_curve(
    subject: Subject, spec: CurveSpec, measured: Measured, tally: dict[str, Moments], output: int
) -> tuple[Curve, Entry, list[tuple[str, str]]]:
    track, is_slope = measured.track, spec.method == "derivative"
    shares = pdp.point_shares(track.totals)
    curve, shift = pdp.finish(tally, shares, track.rows_used, spec.center, subject.recipe.rounding, is_slope)
    extras: Entry = {}
    if "gap" in tally and np.isfinite(tally["gap"].mean[0]):
        extras["missing"] = {"value": tally["gap"].mean[0] - shift, "count": track.gap_count}
    if spec.method != "pdp":
        lines = to_15_digits(measured.tally[KEPT_ROWS][:, output]) if spec.ice_lines else np.zeros(0)
        extras["ice"] = {"row_ids": track.line_rows, "lines": lines}
    is_hidden = (
        curve.cancellation > HIDDEN_CANCELLATION and curve.score > HIDDEN_SCORE_SHARE * track.prediction_std[output]
    )
    detail = (
        f"Rows respond to {spec.feature!r} in opposite directions, and the average erases {curve.cancellation:.0%} of "
        "the effect. Look at the lines (`method=ice`), or ask /v1/regions which rows go which way."
    )
    return curve, extras, [("average_hides_effect", detail)] if is_hidden and not is_slope else []


def _rhale_edges(spec: CurveSpec, groups: list[Measured], tallies: list[dict[str, Moments]]) -> Array | None:
    """Chosen on all groups together, so that they share one grid."""
    axis = groups[0].track.axes[0]
    if spec.method != "rhale" or axis.labels:
        return None
    steps = merge([ale.step_moments(tally).data for tally in tallies])
    return rhale.choose_edges(steps, np.sum([group.track.counts for group in groups], axis=0), axis.points, spec.bins)


def _local_curve(
    subject: Subject, spec: CurveSpec, track: Track, tally: dict[str, Moments], kept: Array | None
) -> tuple[Curve, Track, list[tuple[str, str]]]:
    axis = track.axes[0]
    kept = np.arange(len(axis.points)) if kept is None else kept
    curve = ale.finish(tally, track.counts, spec.center, subject.recipe.rounding, kept, axis.points)
    counts = ale.sum_between(track.counts, kept)
    track = replace(track, axes=[Axis(axis.points[kept], axis.labels)], counts=counts)
    cells = counts if axis.labels else counts[1:]
    sparse, empty = int((cells < FEWEST_ROWS).sum()), int((cells == 0).sum())
    detail = (
        f"{sparse} of {len(cells)} {'levels' if axis.labels else 'bins'} rest on under {FEWEST_ROWS} rows"
        f"{f', and {empty} on none, which adds 0' if empty else ''}. "
        f"Use more rows{'' if axis.labels else ' or fewer `bins`'}."
    )
    return curve, track, [("sparse_data", detail)] if sparse else []
