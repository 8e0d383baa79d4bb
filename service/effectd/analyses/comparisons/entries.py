"""Sets two finished curves side by side, and measures how far apart they are."""

from dataclasses import dataclass, field, replace

import numpy as np

from effectd.analyses.base import provenance
from effectd.analyses.effects.entries import Finished
from effectd.analyses.effects.specs import CurveSpec
from effectd.arrays import Floats, Indices
from effectd.errors import Code, EffectdError
from effectd.formats import Json
from effectd.messages import GroupInfo, Warnings
from effectd.stats.curve import Curve, noise_floor, normal_band
from effectd.stats.moments import weighted_std
from effectd.stats.pdp import point_shares
from effectd.tables.names import loose_label


@dataclass
class Pair:
    """Both sides' curves for one output and group."""

    candidate: Finished
    baseline: Finished
    error: Floats | None = None
    """Of their difference, where they share their rows."""
    row_shift: float | None = None
    psi: float | None = None
    warnings: Warnings = field(default_factory=list)
    shares_rows: bool = True


def flat_like(other: Finished, spec: CurveSpec, info: GroupInfo, level: float) -> Finished:
    """The curve, on the other side's grid, of a model that does not read the feature and predicts `level`."""
    zeros = np.zeros(len(other.counts))
    curve = Curve(zeros + level * (spec.centring.center == "none"), zeros, 0.0, 0.0, 0.0, 0.0, False, error=zeros)
    return replace(other, info=info, counts=zeros.astype(np.intp), totals=zeros, curve=curve, warnings=[])


def _common_points(feature: str, one: Finished, other: Finished) -> tuple[Indices, Indices]:
    """The positions of the points that both have. ALE leaves out the levels that a side has no rows for."""
    if not (one.axis.labels and other.axis.labels) or one.axis.labels == other.axis.labels:
        return np.arange(len(one.counts)), np.arange(len(other.counts))
    theirs = {loose_label(label): position for position, label in enumerate(other.axis.labels)}
    pairs = [(at, theirs[key]) for at, label in enumerate(one.axis.labels) if (key := loose_label(label)) in theirs]
    if not pairs:
        raise EffectdError(Code.NO_USABLE_ROWS, f"The datasets share no level of {feature!r} in some group. Use `pdp`.")
    own, matching = np.array(pairs).T
    return own, matching


def as_entries(spec: CurveSpec, pairs: list[Pair], outputs: list[str], rounding: float) -> list[Json]:
    """The entries for one feature and method, shaped as `Comparison` but without `relative_shift`."""
    return [_entry(spec, pair, outputs[pair.candidate.output], rounding) for pair in pairs]


def _entry(spec: CurveSpec, pair: Pair, output: str, rounding: float) -> Json:
    one, other, shown = pair.candidate, pair.baseline, spec.centring.shown
    own, theirs = _common_points(spec.feature, one, other)
    values, baseline = one.curve.values[own], other.curve.values[theirs]
    weights = one.info.weights(one.totals[own]), other.info.weights(other.totals[theirs])
    counts = one.counts[own], other.counts[theirs]
    shares = point_shares(
        np.sum([count if weight is None else weight for weight, count in zip(weights, counts, strict=True)], 0)
    )
    noise = noise_floor(2 * float(np.sqrt(shares @ (values**2 + baseline**2))), rounding)
    shift = weighted_std(values - baseline, shares)

    lower = upper = None
    if spec.confidence is not None and one.curve.error is not None and other.curve.error is not None:
        error = np.hypot(one.curve.error[own], other.curve.error[theirs]) if pair.error is None else pair.error
        lower, upper = (shown(end) - shown(baseline) for end in normal_band(values, error, spec.confidence))

    grid = one.axis.as_list()
    common = [grid[position] for position in own]
    entry = {
        "feature": spec.feature,
        "kind": "categorical" if one.axis.labels else "numeric",
        "method": spec.method,
        "output": output,
        "group": one.info.label,
        "grid": common,
        "levels": (levels := one.levels(spec)) and [level for level in levels if level in common],
        "values": shown(values),
        "baseline": shown(baseline),
        "difference": shown(values) - shown(baseline),
        "lower": lower,
        "upper": upper,
        "counts": counts[0],
        "baseline_counts": counts[1],
        "weights": weights[0],
        "baseline_weights": weights[1],
        "heterogeneity": one.heterogeneity,
        "baseline_heterogeneity": other.heterogeneity,
        "shift": shift * (shift > noise),
        "row_shift": pair.row_shift and pair.row_shift * (pair.row_shift > noise),
        "psi": pair.psi,
    }
    about_baseline = [warning for warning in other.warnings if warning not in one.warnings]
    about_baseline += [] if pair.shares_rows else other.info.warnings
    warnings = [(code, f"In the baseline: {detail}") for code, detail in about_baseline]
    return entry | provenance(one.info, one.warnings + warnings + pair.warnings)
