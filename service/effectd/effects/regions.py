"""Grows a shallow tree over the other features, within whose leaves rows' local effects agree.

Each row has a cell and a vector: its centred ICE line in the only cell, or its ALE steps in its own bin.
Disagreement is the weighted sum of squares of the vectors about their cell's mean.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from effectd.arrays import Array, Floats, Indices, Mask
from effectd.effects.moments import ratio
from effectd.jit import prefetch, vectorised

MOST_LEVELS = 256
ROWS_AHEAD = 12


@dataclass(frozen=True)
class Split:
    feature: str
    gain: float
    goes_left: Mask
    threshold: float | None
    """For a number: rows go left up to here. Infinite if the split parts gaps from values."""


Gains = Callable[[Indices], Floats]
Path = list[tuple[Split, bool]]
"""The splits on the way to a leaf, and whether it lies to the left of each."""


@dataclass(frozen=True)
class Disagreement:
    vectors: Floats
    """[rows, length]"""
    cells: Indices
    weights: Floats

    def centre(self, rows: Indices) -> float:
        """Takes each cell's mean from these rows' vectors, in place, and gives their sum of squares."""
        return float(_centre(self.vectors, self.cells, self.weights, rows))

    def gains_among(self, rows: Indices) -> Gains:
        """For centred rows: a function from an order of them to what a cut after each position removes."""
        totals, counts = (
            np.bincount(self.cells[rows], self.weights[rows]).astype(np.float64),
            np.bincount(self.cells[rows]),
        )
        return lambda order: _gains(self.vectors, self.cells, self.weights, order, totals, counts)


@vectorised
def _centre(vectors: Floats, cells: Indices, weights: Floats, rows: Indices) -> float:
    sums, totals = np.zeros((cells.max() + 1, vectors.shape[1])), np.zeros(cells.max() + 1)
    for row in rows:
        totals[cells[row]] += weights[row]
        for index in range(vectors.shape[1]):
            sums[cells[row], index] += weights[row] * vectors[row, index]
    squares = 0.0
    for row in rows:
        share = 1 / totals[cells[row]]
        for index in range(vectors.shape[1]):
            vectors[row, index] -= sums[cells[row], index] * share
            squares += weights[row] * vectors[row, index] ** 2
    return squares


@vectorised
def _gains(vectors: Floats, cells: Indices, weights: Floats, order: Indices, totals: Floats, counts: Indices) -> Floats:
    sums, remaining = np.zeros((len(totals), vectors.shape[1])), counts.copy()
    left, removed = np.zeros(len(totals)), np.zeros(len(totals))
    gains, gain = np.empty(len(order)), 0.0
    for position in range(len(order)):
        # Rows come in a feature's order, which is all over memory.
        row, coming = order[position], order[min(position + ROWS_AHEAD, len(order) - 1)]
        prefetch(cells, coming)
        prefetch(weights, coming)
        for index in range(0, vectors.shape[1] + 7, 8):
            prefetch(vectors, coming * vectors.shape[1] + index)
        cell, weight, squares = cells[row], weights[row], 0.0
        running, vector = sums[cell], vectors[row]
        for index in range(len(vector)):
            running[index] += weight * vector[index]
            squares += running[index] ** 2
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
    one.gains_among(one.cells)(one.cells)


class Grower:
    def __init__(
        self, disagreement: Disagreement, features: Mapping[str, tuple[Floats, bool]], min_rows: int, min_gain: float
    ) -> None:
        """`features` gives each candidate's values, and whether it is categorical."""
        self._disagreement, self._features, self._min_rows = disagreement, features, min_rows
        self._min_gain = min_gain
        self._orders = {
            name: np.argsort(values).astype(np.int32) for name, (values, is_level) in features.items() if not is_level
        }

    def leaves(self, depth: int, floor: float) -> list[Path]:
        """`floor` is the disagreement per row that rounding alone can make."""
        weights = self._disagreement.weights
        total = self._disagreement.centre(np.arange(len(weights)))
        if total <= floor**2 * weights.sum():
            return [[]]
        least = max(self._min_gain * total, floor**2 * weights.sum(), 1e-12 * total)
        return self._grow(np.ones(len(weights), bool), depth, least)

    def _grow(self, inside: Mask, depth: int, least: float) -> list[Path]:
        rows = np.flatnonzero(inside)
        if depth == 0 or len(rows) < 2 * self._min_rows or self._disagreement.centre(rows) < least:
            return [[]]
        best, gains_in = None, self._disagreement.gains_among(rows)
        for name in self._features:
            # The margin keeps the first of two equal splits, whatever the output's scale.
            if (split := self._best_split(name, inside, rows, gains_in)) and split.gain > (
                best.gain * (1 + 1e-6) if best else least
            ):
                best = split
        if best is None:
            return [[]]
        return [
            [(best, is_left), *path]
            for is_left in (True, False)
            for path in self._grow(inside & (best.goes_left == is_left), depth - 1, least)
        ]

    def _best_split(self, name: str, inside: Mask, rows: Indices, gains_in: Gains) -> Split | None:
        values, is_categorical = self._features[name]
        gaps = np.isnan(values)
        if is_categorical:
            levels = np.where(gaps, -1, values)
            candidates = [(keys, rows[np.argsort(keys[rows])]) for keys in self._level_keys(levels, rows)]
        else:
            order = self._orders[name].astype(np.intp)
            order = order if len(rows) == len(order) else order.compress(inside.take(order))
            candidates = [(values, order)]
            if gap_count := np.count_nonzero(gaps & inside):
                ends = (np.inf, order), (-np.inf, np.roll(order, gap_count))
                candidates = [(np.where(gaps, end, values), arranged) for end, arranged in ends]
        best = None
        for keys, order in candidates:
            ordered = keys[order]
            first, last = self._min_rows - 1, len(order) - self._min_rows
            gains = gains_in(order)[first:last] * (ordered[first:last] != ordered[first + 1 : last + 1])
            if not gains.max() > 0:
                continue
            cut = first + np.argmax(gains >= gains.max() * (1 - 1e-9))
            if best is None or gains.max() > best.gain * (1 + 1e-9):
                threshold = None if is_categorical else _readable(ordered[cut], ordered[cut + 1])
                best = Split(name, float(gains.max()), keys <= ordered[cut], threshold)
        return best

    def _level_keys(self, levels: Floats, rows: Indices) -> list[Array]:
        """Orders in which to try cutting levels: along the main directions in which their mean effects differ."""
        found, positions, counts = np.unique(levels[rows], return_inverse=True, return_counts=True)
        if not 1 < len(found) <= MOST_LEVELS:
            return []
        own = self._disagreement
        cells, weights = int(own.cells.max()) + 1, own.weights[rows]
        slots = positions * cells + own.cells[rows]
        sums = np.stack([np.bincount(slots, weights * column[rows], len(found) * cells) for column in own.vectors.T], 1)
        totals: Array = np.bincount(positions, weights)[:, None]
        directions, sizes, _ = np.linalg.svd(ratio(sums.reshape(len(found), -1), np.sqrt(totals)), full_matrices=False)
        orders = []
        for direction in (directions / np.sqrt(totals)).T[: min(2, np.count_nonzero(sizes > 1e-6 * sizes[0]))]:
            # A fixed sign, so that the same levels go left whatever the output's sign.
            ranks = np.argsort(np.argsort(direction * np.sign(direction[np.argmax(np.abs(direction) * counts)])))
            keys = np.full(len(levels), np.inf)
            keys[rows] = ranks[positions]
            orders.append(keys)
        return orders


def _readable(low: float, high: float) -> float:
    """The shortest number in [low, high): a whole `low` itself, else one near the middle."""
    if np.isinf(low) or np.isinf(high):
        return float(low if np.isinf(low) else high)
    if low == np.floor(low):
        return float(low)
    rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
    return next((number for number in rounded if low <= number < high), float(low))
