"""Finds a feature's best split of some rows, exactly, without sorting them all.

Rows are summed into buckets of values. Only a bucket within which a cut could be the best is opened.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from effectd.arrays import Array, Floats, Indices, Mask, level_positions
from effectd.stats.disagreement import BUCKETS, Disagreement, Histogram
from effectd.stats.grids import bin_ends, count_below, distinct_counts
from effectd.stats.moments import ratio

MISSING_BUCKET = BUCKETS - 1
VALUES_FOR_EDGES = 8192


@dataclass(frozen=True)
class Split:
    feature: str
    goes_left: Mask
    threshold: float | None
    """For a number: rows go left up to here. Infinite if the split sets missing values apart."""


class Cut(NamedTuple):
    gain: float
    keys: Floats
    """Of the buckets."""
    last_key: float
    """What goes left has a key up to this. An opened bucket's rows have their values as keys."""


NO_CUT = Cut(0.0, np.zeros(0), 0.0)


@dataclass(frozen=True)
class Node:
    """Rows to split. Their vectors are centred."""

    disagreement: Disagreement
    rows: Indices
    min_rows: int

    def best_cut(self, histogram: Histogram, keys: Floats, opened: Indices, values: Floats) -> Cut:
        """`opened` rows stand for themselves, at their `values`. Any other bucket is one row for each cell."""
        own, (buckets, cells) = self.disagreement, np.nonzero(histogram.weights)
        weights, is_first = histogram.weights[buckets, cells], np.diff(buckets, prepend=-1) > 0
        parts = Disagreement(
            np.concatenate([histogram.sums[buckets, cells] / weights[:, None], own.vectors[opened]]),
            np.concatenate([cells, own.cells[opened]]),
            np.concatenate([weights, own.weights[opened]]),
        )
        order = np.argsort(ordered := np.concatenate([keys[buckets], values]))
        ordered = ordered[order]
        left = np.cumsum(np.concatenate([histogram.counts[buckets] * is_first, np.ones(len(opened), np.intp)])[order])
        is_cut = (left >= self.min_rows) & (len(self.rows) - left >= self.min_rows)
        is_cut[:-1] &= ordered[:-1] != ordered[1:]
        gains = parts.gains(order) * is_cut
        return Cut(float(gains.max()), keys, ordered[np.argmax(gains >= gains.max() * (1 - 1e-9))])


def _better(best: Cut, other: Cut) -> Cut:
    return other if other.gain > best.gain * (1 + 1e-9) else best


class NumericCandidate:
    def __init__(self, name: str, values: Floats) -> None:
        self._name, self._values = name, values
        some = values[:: -(-len(values) // VALUES_FOR_EDGES)]
        edges, repeats = distinct_counts(bin_ends(np.sort(np.append(some[~np.isnan(some)], 0)), MISSING_BUCKET - 1))
        # A frequent value gets a bucket to itself, which need never be opened.
        edges = np.union1d(edges, np.nextafter(edges[repeats > 1], -np.inf))
        self._edges = np.pad(edges, (0, BUCKETS - len(edges)), constant_values=np.finfo(np.float64).max)
        self._has_range = np.append(True, self._edges[:-1] < np.nextafter(self._edges[1:], -np.inf))
        self._buckets = count_below(edges, values).astype(np.uint8)
        self._buckets[np.isnan(values)] = MISSING_BUCKET

    def buckets(self, rows: Indices) -> Array | None:
        """A bucket for every row."""
        return self._buckets

    def best_cut(self, node: Node, histogram: Histogram, bar: float) -> Cut:
        """The node's best cut on this feature. It is exact if it gains more than `bar`."""
        best = NO_CUT
        for missing_key in (np.inf, -np.inf)[: 1 + bool(histogram.counts[MISSING_BUCKET])]:
            keys = np.append(self._edges[:-1], missing_key)
            order = np.argsort(keys, kind="stable")
            order = order[histogram.counts[order] > 0]
            bounds = histogram.bounds(order)
            if bounds.max() < bar:
                continue
            cut = node.best_cut(histogram, keys, node.rows[:0], keys[:0])
            is_open = np.zeros(BUCKETS, bool)
            is_open[order] = bounds >= max(bar, cut.gain) * (1 - 1e-6)
            is_open &= self._has_range & np.isfinite(keys)
            if is_open.any():
                opened = node.rows[is_open[self._buckets[node.rows]]]
                closed = histogram._replace(weights=histogram.weights * ~is_open[:, None])
                cut = node.best_cut(closed, keys, opened, self._values[opened])
            best = _better(best, cut)
        return best

    def split(self, rows: Indices, cut: Cut) -> Split:
        """The cut of these rows as a split, with a readable threshold."""
        keys = np.where(np.isnan(self._values), cut.keys[MISSING_BUCKET], self._values)
        own, goes_left = keys[rows], keys <= cut.last_key
        low, high = np.where(own <= cut.last_key, own, -np.inf).max(), np.where(own > cut.last_key, own, np.inf).min()
        return Split(self._name, goes_left, _readable(low, high))


class CategoricalCandidate:
    def __init__(self, name: str, values: Floats) -> None:
        self._name, self._levels = name, level_positions(values).astype(np.int32) + 1

    def buckets(self, rows: Indices) -> Array | None:
        """A bucket for each level among these rows, unless there are too many."""
        occurs = np.bincount(self._levels[rows], minlength=self._levels.max() + 1) > 0
        return (np.cumsum(occurs) - 1).astype(np.uint8)[self._levels] if 1 < occurs.sum() <= BUCKETS else None

    def best_cut(self, node: Node, histogram: Histogram, bar: float) -> Cut:
        """Tries the levels along the main directions in which their mean effects differ."""
        found, best = np.count_nonzero(histogram.counts), NO_CUT
        roots = np.sqrt(histogram.weights[:found].sum(axis=1, keepdims=True))
        if ratio((histogram.sums[:found] ** 2).sum(axis=2), histogram.weights[:found]).sum() < bar:
            return best
        directions, sizes, _ = np.linalg.svd(ratio(histogram.sums[:found].reshape(found, -1), roots), False)
        for direction in (directions / roots).T[: min(2, np.count_nonzero(sizes > 1e-6 * sizes[0]))]:
            # A fixed sign, so that the same levels go left whatever the output's sign.
            sign = np.sign(direction[np.argmax(np.abs(direction) * histogram.counts[:found])])
            ranks = np.argsort(np.argsort(direction * sign)).astype(np.float64)
            best = _better(best, node.best_cut(histogram, ranks, node.rows[:0], ranks[:0]))
        return best

    def split(self, rows: Indices, cut: Cut) -> Split:
        """The cut of these rows as a split."""
        left = np.flatnonzero(np.bincount(self._levels[rows]))[cut.keys <= cut.last_key]
        return Split(self._name, np.isin(self._levels, left), None)


def _readable(low: float, high: float) -> float:
    """The shortest number in [low, high): a whole `low` itself, else one near the middle."""
    if np.isinf(low) or np.isinf(high):
        return float(low if np.isinf(low) else high)
    if low == np.floor(low):
        return float(low)
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
    return next((number for number in rounded if low <= number < high), float(low))
