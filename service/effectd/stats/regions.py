"""Grows a shallow tree over the other features, within whose leaves rows' local effects agree."""

from collections.abc import Iterator, Mapping

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.stats.disagreement import BUCKETS, Disagreement, Histogram
from effectd.stats.splits import CategoricalCandidate, Node, NumericCandidate, Split

VALUES_IN_HISTOGRAMS = 500_000
Path = list[tuple[Split, bool]]
"""The splits on the way to a leaf, and whether it lies to the left of each."""
Candidate = NumericCandidate | CategoricalCandidate


class Grower:
    def __init__(
        self, disagreement: Disagreement, features: Mapping[str, tuple[Floats, bool]], min_rows: int, min_gain: float
    ) -> None:
        """`features` gives each candidate's values, and whether it is categorical."""
        self._disagreement, self._min_rows, self._min_gain = disagreement, min_rows, min_gain
        self._candidates: list[Candidate] = [
            (CategoricalCandidate if is_categorical else NumericCandidate)(name, values)
            for name, (values, is_categorical) in features.items()
        ]

    def leaves(self, depth: int, floor: float) -> list[Path]:
        """The path to each leaf of a tree of at most this depth. `floor` is what rounding alone can make."""
        weights = self._disagreement.weights
        total = self._disagreement.centre(rows := np.arange(len(weights)))
        if total <= floor**2 * weights.sum():
            return [[]]
        least = max(self._min_gain * total, floor**2 * weights.sum(), 1e-12 * total)
        return self._grow(rows, depth, least, total)

    def _grow(self, rows: Indices, depth: int, least: float, total: float | None = None) -> list[Path]:
        """Rows that come with their `total` are centred already."""
        if depth == 0 or len(rows) < 2 * self._min_rows or (total or self._disagreement.centre(rows)) < least:
            return [[]]
        node, best, bar = Node(self._disagreement, rows, self._min_rows), None, least
        for candidate, histogram in self._histograms(rows):
            if (cut := candidate.best_cut(node, histogram, bar)).gain > bar:
                # The margin keeps the first of two equal splits, whatever the output's scale.
                best, bar = (candidate, cut), cut.gain * (1 + 1e-6)
        if best is None:
            return [[]]
        split = best[0].split(rows, best[1])
        return [
            [(split, is_left), *path]
            for is_left in (True, False)
            for path in self._grow(rows.compress(split.goes_left[rows] == is_left), depth - 1, least)
        ]

    def _histograms(self, rows: Indices) -> Iterator[tuple[Candidate, Histogram]]:
        own = self._disagreement
        together = max(1, VALUES_IN_HISTOGRAMS // (BUCKETS * own.cell_count * own.vectors.shape[1]))
        for start in range(0, len(self._candidates), together):
            found = {candidate: candidate.buckets(rows) for candidate in self._candidates[start : start + together]}
            usable = {candidate: buckets for candidate, buckets in found.items() if buckets is not None}
            yield from zip(usable, own.histograms(rows, list(usable.values())), strict=True)
