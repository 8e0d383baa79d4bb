"""Friedman and Popescu's (2008) H: the part of a function that its two separate parts do not add up to."""

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.stats.moments import weighted_std


def h_statistic(whole: Floats, one: Floats, other: Floats, shares: Floats, floor: float) -> tuple[float, float]:
    """H and the root of its numerator, from values at each row. Both are 0 within rounding."""
    strength = weighted_std(whole - one - other, shares)
    size = weighted_std(whole, shares)
    return (strength / size, strength) if min(strength, size) > floor else (0.0, 0.0)


def distinct_points(values: Floats) -> tuple[Floats, Indices]:
    """The distinct columns of [features, rows], and each row's position among them.

    They come in strips of 64 that are close in the first feature and sorted by the last, which trees sweep fastest.
    """
    codes = np.stack([np.unique(feature, return_inverse=True)[1] for feature in values])
    distinct, firsts, positions = np.unique(codes, axis=1, return_index=True, return_inverse=True)
    order = np.lexsort((distinct[-1], np.arange(len(firsts)) // 64))
    return values[:, firsts[order]], np.argsort(order)[positions.ravel()]
