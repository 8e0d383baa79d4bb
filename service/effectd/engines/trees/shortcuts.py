"""Sweeps that start from each row's own score, which is found once and serves every feature."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.engines.simd import LANES
from effectd.engines.trees.kernels import Bitsets, TreeKernel
from effectd.engines.trees.sweeps import TreeSweep

FEWEST_WIDE_COLUMNS = 32
Shortcut = Callable[[Array, Callable[[], Floats]], Floats | None]
"""From rows and the way to their own scores, [outputs, 1, rows], to their curves. None if it cannot serve them."""


def find_shortcut(kernel: TreeKernel, sweep: TreeSweep) -> Shortcut | None:
    """A quicker way than the kernel's to make this sweep, if there may be one."""
    if not isinstance(kernel, Bitsets):
        return None
    if not len(sweep.changed):
        return lambda _, own_scores: own_scores().repeat(sweep.values.shape[1], axis=1)
    if sweep.width >= FEWEST_WIDE_COLUMNS and (few := kernel.few_reading(sweep.changed)):
        return _by_few_trees(few, sweep)
    return _from_own_point(kernel, sweep) if sweep.values.shape[1] <= LANES else None


def _by_few_trees(few: Bitsets, sweep: TreeSweep) -> Shortcut:
    """In a wide table few trees may read the feature. The others add to every point what they add to the own score."""
    at_points, as_they_are = sweep.filler(few), sweep.unchanged().filler(few)
    return lambda rows, own_scores: at_points(rows) + (own_scores() - as_they_are(rows))


def _from_own_point(kernel: Bitsets, sweep: TreeSweep) -> Shortcut:
    """If a row's own value is among the points, as with levels and counts, its own score fixes its curve's height."""
    relative = cache(partial(sweep.filler, kernel.relative()))

    def fill(rows: Array, own_scores: Callable[[], Floats]) -> Floats | None:
        if (at := _positions(sweep.values, rows[sweep.changed])) is None:
            return None
        curves = relative()(rows)
        curves += own_scores() - np.take_along_axis(curves, at[None, None], axis=1)
        return curves

    return fill


@np.errstate(invalid="ignore")
def _positions(points: Array, rows: Array) -> Indices | None:
    """Each row's position among the points, both shaped [columns, …], or None if some row is not found."""
    # A weighted sum tells apart the values of one column, and those of a one-hot encoding.
    weights = np.arange(1.0, len(points) + 1)
    order = np.argsort(keys := weights @ points)
    for some in rows[:, :LANES], rows:  # The first rows turn most continuous features away.
        at = order.take(np.searchsorted(keys[order], weights @ some), mode="clip")
        if not np.array_equal(points[:, at], some):
            return None
    return np.asarray(at)
