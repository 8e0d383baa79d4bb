"""Where a feature is evaluated: PDP points, ALE edges, and the windows of slopes."""

import numpy as np

from effectd.arrays import Array, Floats, Indices, for_kernel, level_positions
from effectd.jit import compiled

SEARCHED_TOGETHER = 256


def distinct_counts(ordered: Floats) -> tuple[Floats, Indices]:
    """The distinct ones among sorted values, and how often each occurs."""
    starts = np.flatnonzero(np.concatenate([[len(ordered) > 0], ordered[1:] != ordered[:-1]]))
    return ordered[starts], np.diff(starts, append=len(ordered))


def is_whole(values: Floats) -> bool:
    return bool((np.floor(values) == values).all())


def quantiles(ordered: Floats, shares: Floats) -> Floats:
    """The quantiles of sorted values at these shares, interpolated as by NumPy's default."""
    positions = shares * (len(ordered) - 1)
    below, above = np.floor(positions).astype(np.intp), np.ceil(positions).astype(np.intp)
    return np.asarray(ordered[below] + (positions - below) * (ordered[above] - ordered[below]))


def _inner_grid(ordered: Floats, size: int) -> Floats:
    """The automatic grid without the far ends, for which it leaves room."""
    distinct, counts = distinct_counts(ordered)
    if len(distinct) <= size:
        return distinct
    if size <= 3:
        return np.unique(ordered[np.linspace(0, len(ordered) - 1, size).astype(np.intp)])
    if counts.max() * 2 > len(ordered):
        others = np.delete(distinct, counts.argmax())
        ranks = np.round(np.linspace(len(others) - 1, 0, size - 1)).astype(np.intp)
        return np.union1d(others[ranks], distinct[counts.argmax()])
    low, high = quantiles(ordered, np.array([0.01, 0.99]))
    points = np.linspace(low, high, size - int(low > ordered[0]) - int(high < ordered[-1]))
    return np.unique(np.round(points) if is_whole(distinct) else points)


def numeric_grid(ordered: Floats, size: int) -> Floats:
    """At most `size` points for a column's sorted, finite values. The minimum and the maximum are among them."""
    return np.union1d(_inner_grid(ordered, size), ordered[[0, -1]])


def frequent_levels(counts: Array, size: int) -> Indices:
    """The positions of the most frequent levels that occur, in their own order."""
    ranked = np.argsort(-counts, kind="stable")[:size]
    return np.sort(ranked[counts[ranked] > 0])


def bin_ends(ordered: Floats, bins: int) -> Floats:
    """The values of rank ⌈n·k/bins⌉ (Apley and Zhu 2020), repeats included."""
    return ordered[-(-len(ordered) * np.arange(1, bins + 1) // bins) - 1]


def rank_edges(ordered: Floats, bins: int) -> Floats:
    """The distinct edges of equally filled bins of sorted values."""
    return np.union1d(ordered[:1], bin_ends(ordered, bins))


def ale_edges(ordered: Floats, bins: int) -> tuple[Floats, bool]:
    """ALE's edges for sorted values, and whether ties forced extra ones from among the distinct values."""
    edges = rank_edges(ordered, bins)
    if 2 * (len(edges) - 1) >= bins:
        return edges, False
    widened = np.union1d(edges, rank_edges(distinct_counts(ordered)[0], bins - (len(edges) - 1)))
    return widened, len(widened) > len(edges)


@compiled
def _count_below(ordered: Floats, values: Floats, found: Indices) -> Indices:
    """As `np.searchsorted`, but ten times as fast: no branch depends on a value. `found` starts as zeros."""
    for start in range(0, len(values), SEARCHED_TOGETHER):
        own, low = values[start : start + SEARCHED_TOGETHER], found[start:]
        span = len(ordered) + 1
        while span > 1:
            half = span // 2
            for index in range(len(own)):
                low[index] += half * (ordered[np.uint64(low[index] + half - 1)] < own[index])
            span -= half
    return found


def warm_kernels() -> None:
    nearest_point(np.zeros(1), np.zeros(1))


def count_below(ordered: Floats, values: Floats) -> Indices:
    """For each value, how many of the sorted ones are below it. NaN gets 0."""
    return _count_below(for_kernel(ordered), for_kernel(values), np.zeros(len(values), np.intp))


def nearest_point(points: Floats, values: Floats) -> Indices:
    """The position of each value's nearest point. A tie goes to the lower one, and NaN gets -1."""
    return np.where(np.isnan(values), -1, count_below(points[:-1] / 2 + points[1:] / 2, values))


def bin_ending_at(edges: Floats, values: Floats) -> Indices:
    """The position of the edge that ends each value's bin. NaN and values outside get -1.

    Bins are (low, high], and the minimum joins the first.
    """
    is_inside = (values >= edges[0]) & (values <= edges[-1])
    return np.where(is_inside, np.maximum(count_below(edges, values), min(1, len(edges) - 1)), -1)


def level_point(points: Floats, level_count: int, values: Floats) -> Indices:
    """The position of each level among the grid's `points`. NaN and levels that are not on it get -1."""
    positions = np.full(level_count + 1, -1)
    positions[points.astype(np.intp)] = np.arange(len(points))
    return np.asarray(positions[level_positions(values)])


def slope_windows(points: Floats, ordered: Floats, size: int) -> tuple[Floats, Floats]:
    """Around each point, a window as wide as the automatic grid's step there.

    So windows leave no space in which a tree's split could hide, and are wide enough for float32.
    They stay within the data's range and, for whole numbers, on whole numbers.
    """
    automatic = _inner_grid(ordered, size)
    steps = np.diff(automatic) if len(automatic) > 1 else np.maximum(np.abs(automatic), 1.0) / 50
    before = np.clip(np.searchsorted(automatic, points) - 1, 0, len(steps) - 1)
    after = np.clip(np.searchsorted(automatic, points, side="right") - 1, 0, len(steps) - 1)
    half = np.maximum(np.maximum(steps[before], steps[after]) / 2, 1e-7 * np.abs(points))
    half = np.ceil(half) if is_whole(automatic) else half
    is_inside = (points >= ordered[0]) & (points <= ordered[-1]) & (len(automatic) > 1)
    ends = points - half, points + half
    low, high = (np.where(is_inside, np.clip(end, ordered[0], ordered[-1]), end) for end in ends)
    # The windows of the minimum and the maximum cover the tails.
    low = np.where(points == ordered[-1], np.minimum(low, automatic[-1]), low)
    return low, np.where(points == ordered[0], np.maximum(high, automatic[0]), high)
