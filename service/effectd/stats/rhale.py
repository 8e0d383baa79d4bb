"""Chooses ALE's bins by trading the variance of slopes within a bin against its rows (Gkolemis et al. 2023)."""

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.stats.curve import FEWEST_ROWS
from effectd.stats.moments import Moments, ratio

DISCOUNT = 0.2
"""The paper's α: how much a bin's cost falls as it holds more of the rows."""
CANDIDATES_PER_BIN = 3
MOST_CANDIDATES = 300


def candidate_count(bins: int, rows: int) -> int:
    """How many narrow bins to measure, in order to choose at most `bins` wide ones."""
    return max(1, min(CANDIDATES_PER_BIN * bins, MOST_CANDIDATES, rows // FEWEST_ROWS))


def choose_edges(steps: Moments, counts: Array, edges: Floats, most_bins: int) -> Indices:
    """The candidate edges to keep, by dynamic programming on Σ (1 − α·share)·variance·width."""
    if len(edges) < 3:
        return np.arange(len(edges))
    slopes = steps.rescaled(ratio(np.ones(len(edges)), np.diff(edges, prepend=edges[0])))
    overall = np.array(slopes.weight @ slopes.mean / slopes.weight.sum())

    def between(values: Array) -> Floats:
        running = np.cumsum(values, dtype=np.float64)
        return running - running[:, None]

    weight = between(slopes.weight)
    offset = ratio(between(slopes.weight * (slopes.mean - overall)), weight)
    variance = np.maximum(ratio(between(slopes.squares_about(overall)), weight) - offset**2, 0)
    cost = (1 - DISCOUNT * weight / weight[0, -1]) * variance * (edges - edges[:, None])
    # A small price on each bin, so that rounding alone never buys one.
    cost += 1e-7 * (variance[0, -1] + overall**2) * np.ptp(edges)
    cost[between(counts) < min(FEWEST_ROWS, counts.sum())] = np.inf

    best, routes = cost[0], [[0, end] for end in range(len(edges))]
    for _ in range(min(most_bins, len(edges)) - 1):
        through = best[:, None] + cost
        is_better = through.min(axis=0) < best
        if not is_better.any():
            break
        routes = [
            [*routes[last], end] if is_better[end] else routes[end] for end, last in enumerate(through.argmin(axis=0))
        ]
        best = np.minimum(best, through.min(axis=0))
    return np.array(routes[-1])
