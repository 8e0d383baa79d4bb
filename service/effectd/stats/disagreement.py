"""How much rows' local effects disagree, and how much of that a cut removes.

Each row has a cell and a vector: its centred ICE curve in the only cell, or its local effects in its own bin.
Disagreement is the weighted sum of squares of the vectors about their cell's mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.jit import vectorised
from effectd.stats.moments import ratio

BUCKETS = 256
VALUES_PER_PASS = 50_000


class Histogram(NamedTuple):
    """Weighted sums over the rows in each bucket."""

    sums: Floats
    """[buckets, cells, length]"""
    weights: Floats
    """[buckets, cells]"""
    squares: Floats
    counts: Indices

    def bounds(self, order: Indices) -> Floats:
        """For buckets in this order: what no cut within each can beat.

        Parting its rows from each other, and from those before and after, would remove at least as much.
        """
        bounds = self.squares[order]
        for way in slice(None), slice(None, None, -1):
            sums, weights = (np.cumsum(values[order[way][:-1]], axis=0) for values in (self.sums, self.weights))
            bounds[way][1:] += ratio(np.einsum("bcl,bcl->bc", sums, sums), weights).sum(axis=1)
        return bounds


@dataclass(frozen=True)
class Disagreement:
    vectors: Floats
    """[rows, length]"""
    cells: Indices
    weights: Floats

    @cached_property
    def cell_count(self) -> int:
        return int(self.cells.max()) + 1

    def centre(self, rows: Indices) -> float:
        """Takes each cell's mean from these rows' vectors, in place, and gives their sum of squares."""
        return float(_centre(self.vectors, self.cells, self.weights, rows, self.cell_count))

    def histograms(self, rows: Indices, buckets: Sequence[Array]) -> list[Histogram]:
        """One for each array of buckets, which has a byte for every row."""
        shape = BUCKETS, self.cell_count, self.vectors.shape[1]
        found = [
            Histogram(np.zeros(shape), np.zeros(shape[:2]), np.zeros(BUCKETS), np.zeros(BUCKETS, np.intp))
            for _ in buckets
        ]
        # A block of rows serves them all while it is in the CPU's cache.
        size = max(VALUES_PER_PASS // shape[2], 4 * BUCKETS)
        for start in range(0, len(rows), size):
            for own, histogram in zip(buckets, found, strict=True):
                _add_rows(self.vectors, self.cells, self.weights, rows[start : start + size], own, *histogram)
        return found

    def gains(self, order: Indices) -> Floats:
        """For centred rows, all in this order: what a cut after each position removes."""
        totals = np.bincount(self.cells, self.weights).astype(np.float64)
        return _gains(self.vectors, self.cells, self.weights, order, totals, np.bincount(self.cells))


@vectorised
def _centre(vectors: Floats, cells: Indices, weights: Floats, rows: Indices, cell_count: int) -> float:
    sums, totals = np.zeros((cell_count, vectors.shape[1])), np.zeros(cell_count)
    for position in range(len(rows)):
        row = np.uint64(rows[position])
        cell, weight = np.uint64(cells[row]), weights[row]
        totals[cell] += weight
        for index in range(vectors.shape[1]):
            sums[cell, index] += weight * vectors[row, index]
    means, squares = sums / totals.reshape(-1, 1), 0.0
    for position in range(len(rows)):
        row = np.uint64(rows[position])
        cell, size = np.uint64(cells[row]), 0.0
        for index in range(vectors.shape[1]):
            vectors[row, index] -= means[cell, index]
            size += vectors[row, index] ** 2
        squares += weights[row] * size
    return squares


@vectorised
def _add_rows(
    vectors: Floats,
    cells: Indices,
    weights: Floats,
    rows: Indices,
    buckets: Array,
    sums: Floats,
    totals: Floats,
    squares: Floats,
    counts: Indices,
) -> None:
    for position in range(len(rows)):
        row = np.uint64(rows[position])
        bucket, cell, weight, size = buckets[row], np.uint64(cells[row]), weights[row], 0.0
        for index in range(vectors.shape[1]):
            sums[bucket, cell, index] += weight * vectors[row, index]
            size += vectors[row, index] ** 2
        totals[bucket, cell] += weight
        squares[bucket] += weight * size
        counts[bucket] += 1


@vectorised
def _gains(vectors: Floats, cells: Indices, weights: Floats, order: Indices, totals: Floats, counts: Indices) -> Floats:
    sums, remaining = np.zeros((len(totals), vectors.shape[1])), counts.copy()
    left, removed = np.zeros(len(totals)), np.zeros(len(totals))
    gains, gain = np.empty(len(order)), 0.0
    for position in range(len(order)):
        row = order[position]
        cell, weight, squares = cells[row], weights[row], 0.0
        for index in range(vectors.shape[1]):
            sums[cell, index] += weight * vectors[row, index]
            squares += sums[cell, index] ** 2
        left[cell] += weight
        remaining[cell] -= 1
        right = totals[cell] - left[cell]
        now = squares * (1 / left[cell] + 1 / right) if remaining[cell] and right > 0 else 0.0
        gain += now - removed[cell]
        removed[cell], gains[position] = now, gain
    return gains


def warm_kernels() -> None:
    one = Disagreement(np.zeros((1, 1)), np.zeros(1, np.intp), np.ones(1))
    one.centre(one.cells)
    one.histograms(one.cells, [np.zeros(1, np.uint8)])
    one.gains(one.cells)
