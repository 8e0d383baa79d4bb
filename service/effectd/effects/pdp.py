"""Partial dependence (Friedman 2001) and how much its lines disagree (Goldstein et al. 2015)."""

import math
from collections.abc import Mapping

import numpy as np

from effectd.arrays import Floats
from effectd.effects.curve import Curve, noise_floor, share_of
from effectd.effects.moments import Moments, weighted_std
from effectd.schemas.requests import Center


def point_shares(totals: Floats) -> Floats:
    """The weights w: each point's share of the rows, or equal if fewer than two points hold rows."""
    return totals / totals.sum() if np.count_nonzero(totals) > 1 else np.full(len(totals), 1 / len(totals))


def origin(lines: Floats, shares: Floats, center: Center) -> Floats:
    """What centring takes from each line. Lines are [outputs, points, rows]."""
    if center == "mean":
        return (shares @ lines)[:, None]
    return lines[:, :1] if center == "start" else np.zeros_like(lines[:, :1])


def uncentred(tally: Mapping[str, Moments]) -> Floats:
    return tally["centred"].mean + tally["levels"].mean


def finish(
    tally: Mapping[str, Moments], shares: Floats, rows: int, center: Center, rounding: float, is_slope: bool
) -> tuple[Curve, float]:
    """One output's curve, and what centring took from it."""
    centred, levels = tally["centred"], tally["levels"]
    values = uncentred(tally)
    shift = float(origin(values[None, :, None], shares, center).item())
    importance = float(np.sqrt(shares @ values**2)) if is_slope else weighted_std(centred.mean, shares)
    variance, magnitude = centred.variance, centred.magnitude
    score, floor = math.sqrt(shares @ variance), noise_floor(levels.magnitude + magnitude, rounding)
    has_effect = math.hypot(importance, score) > floor
    disagreement = float(shares @ (centred.absolute / centred.weight)) if has_effect else 0.0
    error = None
    if "shown" in tally:
        squares = tally["shown_twice"].squares_about(tally["shown"].mean)
        error = np.sqrt(squares * rows / max(rows - 1, 1)) / centred.weight
    curve = Curve(
        values=values - shift,
        std=np.sqrt(variance),
        spread=centred.high - centred.low,
        importance=importance * has_effect,
        score=score * has_effect,
        share=share_of(score**2, (score**2 + importance**2) * has_effect),
        cancellation=share_of(disagreement - float(shares @ np.abs(centred.mean)), disagreement),
        has_effect=has_effect or magnitude > floor,
        error=error,
    )
    return curve, shift
