"""Finds the values that may be within rounding of a forest's thresholds."""

import numpy as np

from effectd.arrays import Array, Floats, Mask
from effectd.engines.simd import zeros
from effectd.engines.trees.forest import Forest
from effectd.jit import compiled

INTERVALS = 1 << 15


def thresholds_of(forest: Forest, column: int) -> Floats:
    """The finite thresholds on a column, in ascending order."""
    numbers = forest.nodes["threshold"][forest.nodes["column"] == column]
    return np.unique(numbers[np.isfinite(numbers)])


@compiled
def mark_near(values: Array, thresholds: Floats, margin: float, is_near: Mask) -> None:
    """Sets `is_near` for each value within `margin` of a threshold, and for a few more that share its interval."""
    if not len(thresholds):
        return
    start = thresholds[0] - margin
    scale = INTERVALS / (thresholds[-1] + margin - start)
    if not 0 < scale < np.inf:
        is_near[:] = True
        return
    is_marked, end = zeros(INTERVALS + 1, np.bool_), 0
    for threshold in thresholds:
        first, end = max(int((threshold - margin - start) * scale), end), int((threshold + margin - start) * scale) + 1
        is_marked[first:end] = True
    for cell in range(len(values)):
        interval = (values[cell] - start) * scale
        if 0 <= interval < INTERVALS + 1:
            is_near[cell] |= is_marked[int(interval)]
