"""A finished curve for one output, whichever method made it."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from effectd.arrays import Floats

Origin = Literal["none", "mean"] | int
"""What a curve is measured from: nothing, its own mean, or its value at the point in this position."""

FEWEST_ROWS = 10
"""A bin, level or group with fewer is sparse."""
FINEST_ROUNDING = 1e-14
"""Sums of many float64 numbers are no more precise than this."""


@dataclass(frozen=True)
class Curve:
    """Each array has a value for each grid point. The manual's page on curves defines the fields."""

    values: Floats
    std: Floats
    """NaN where no row gives one."""
    importance: float
    score: float
    share: float
    cancellation: float
    has_effect: bool
    spread: Floats | None = None
    error: Floats | None = None
    """The standard error of each value."""

    @property
    def peak(self) -> int | None:
        """The first point where rows disagree most, or None if they agree. Rounding does not break a tie."""
        known = np.fmax(self.std, 0)
        return int((known >= known.max() * (1 - 1e-12)).argmax()) if known.any() else None

    def band(self, confidence: float) -> tuple[Floats, Floats]:
        """The lower and upper ends of a pointwise normal band."""
        return normal_band(self.values, np.zeros(1) if self.error is None else self.error, confidence)


def normal_band(values: Floats, error: Floats, confidence: float) -> tuple[Floats, Floats]:
    """The ends of a band around values that have these standard errors."""
    margin = -NormalDist().inv_cdf((1 - confidence) / 2) * error
    return values - margin, values + margin


def share_of(part: float, whole: float) -> float:
    """Their ratio, kept within 0 and 1."""
    return min(max(float(part / whole), 0.0), 1.0) if whole > 0 else 0.0


def noise_floor[Size: (float, Floats)](magnitude: Size, rounding: float) -> Size:
    """The largest effect that rounding alone can make, in predictions of this size and relative precision."""
    return 2 * max(rounding, FINEST_ROUNDING) * magnitude


def noise_by_point(magnitudes: Floats, rounding: float) -> Floats:
    """The noise floor at each grid point. A prediction near 0 may be a sum of larger terms, and rounded as they are."""
    return noise_floor(np.maximum(magnitudes, np.median(magnitudes)), rounding)
