"""Partial dependence (Friedman 2001), and how much its ICE curves disagree (Goldstein et al. 2015)."""

import math

import numpy as np

from effectd.arrays import Array, Floats
from effectd.schemas.results import Monotonicity
from effectd.stats.curve import Curve, Origin, noise_by_point, noise_floor, share_of
from effectd.stats.moments import Moments, weighted_std
from effectd.stats.sums import KeptRows, Maximum, PartialSums

ROUNDED_SPREAD = 8
"""The range of many rounding errors is up to this many noise floors."""


class BandSums(PartialSums):
    """The moments of what each row adds to a curve, by its weight and by its weight squared."""

    once: Moments
    twice: Moments

    def error(self, rows: int | Array) -> Floats:
        """The standard error of the mean over this many rows."""
        squares = self.twice.squares_about(self.once.mean)
        return np.asarray(np.sqrt(squares * rows / np.maximum(rows - 1, 1)) / self.once.weight)


class IceSums(PartialSums):
    """Sums over rows' ICE curves, or over their slopes."""

    centred: Moments
    """Of each curve less its offset, at each point."""
    offsets: Moments
    """Of each curve's own weighted mean. Slopes have none."""
    slope_magnitude: Maximum | None = None
    """At each point: the size of the predictions over the width of the window."""
    moves: Maximum | None = None
    """[outputs, 3, points]: the most that any curve has risen by each point, has fallen, and is from 0."""
    missing: Moments | None = None
    """Of the predictions with the feature missing."""
    curves: KeptRows | None = None
    band: BandSums | None = None

    @property
    def average(self) -> Floats:
        return self.centred.mean + self.offsets.mean

    def noise(self, rounding: float) -> Floats:
        """At each point: how much rounding alone can move a curve."""
        own = self.slope_magnitude
        return noise_floor(self.centred.magnitude + self.offsets.magnitude if own is None else own.data, rounding)


def point_shares(totals: Floats) -> Floats:
    """The weights w: each point's share of the rows' weight, or equal if fewer than two points hold rows."""
    return totals / totals.sum() if np.count_nonzero(totals) > 1 else np.full(len(totals), 1 / len(totals))


def origin(curves: Floats, shares: Floats, center: Origin) -> Floats:
    """What centring takes from curves shaped [outputs, points, rows], as [outputs, 1, rows]."""
    if center == "mean":
        return (shares @ curves)[:, None]
    return np.zeros_like(curves[:, :1]) if center == "none" else curves[:, center, None]


def finish(sums: IceSums, shares: Floats, rows: int, center: Origin, rounding: float) -> tuple[Curve, float]:
    """The curve from one output's sums over this many rows, and what centring took from it."""
    centred, values, noise = sums.centred, sums.average, sums.noise(rounding)
    shift = float(origin(values[None, :, None], shares, center).item())

    is_slope = sums.slope_magnitude is not None
    importance = math.sqrt(shares @ values**2) if is_slope else weighted_std(centred.mean, shares)
    importance *= importance > math.sqrt(shares @ noise**2)

    std, spread = np.sqrt(centred.variance), centred.high - centred.low
    disagrees = (std > noise) | (spread > ROUNDED_SPREAD * noise)
    score = math.sqrt(shares @ (std * disagrees) ** 2)
    moved = float(shares @ (centred.absolute / centred.weight)) if score else 0.0
    curve = Curve(
        values=values - shift,
        std=std * disagrees,
        spread=spread * disagrees,
        importance=importance,
        score=score,
        share=share_of(score**2, score**2 + importance**2),
        cancellation=share_of(moved - float(shares @ np.abs(centred.mean)), moved),
        has_effect=bool((centred.magnitude > noise).any()),
        error=sums.band.error(rows) if sums.band else None,
    )
    return curve, shift


def monotonicity(sums: IceSums, rounding: float) -> Monotonicity | None:
    """Which way one output's ICE curves go along the grid. None where the grid has no order."""
    if sums.moves is None:
        return None
    rise, fall, magnitude = sums.moves.data
    noise = 2 * noise_by_point(magnitude, rounding)  # A move has two ends.
    rises, falls = (rise > noise).any(), (fall > noise).any()
    if not (rises and falls):
        return "increasing" if rises else "decreasing" if falls else "flat"
    average = sums.centred.mean
    rises = (average - np.minimum.accumulate(average) > noise).any()
    falls = (np.maximum.accumulate(average) - average > noise).any()
    return "mixed" if rises == falls else "increasing_on_average" if rises else "decreasing_on_average"
