"""A finished curve for one output, whichever method made it."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from effectd.arrays import Floats

FEWEST_ROWS = 10
"""A bin, level or group with fewer is sparse."""


@dataclass(frozen=True)
class Curve:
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
        """The first point where rows disagree most. Rounding does not break a tie."""
        known = np.fmax(self.std, -1)
        largest = known.max()
        return int((known >= largest * (1 - 1e-12)).argmax()) if largest >= 0 else None

    def band(self, confidence: float) -> tuple[Floats, Floats]:
        margin = -NormalDist().inv_cdf((1 - confidence) / 2) * (0 if self.error is None else self.error)
        return self.values - margin, self.values + margin


def share_of(part: float, whole: float) -> float:
    return min(max(float(part / whole), 0.0), 1.0) if whole > 0 else 0.0


def noise_floor(magnitude: float, rounding: float) -> float:
    """The size of an effect that rounding alone can make, in predictions this large."""
    return 2 * rounding * magnitude


def direction(values: Floats) -> str:
    """Of a curve. A move against the trend counts once it passes a billionth of the range."""
    steps, slack = np.diff(values), 1e-9 * np.ptp(values)
    rises, falls = (steps > slack).any(), (steps < -slack).any()
    return "mixed" if rises and falls else "increasing" if rises else "decreasing" if falls else "flat"
