"""Runs a graph with steps on scores whose last digits differ from onnxruntime's, and says where that could matter."""

from collections.abc import Callable

import numpy as np

from effectd.arrays import Array, Indices
from effectd.models.onnx.session import Feed

SMALLEST_JUMP = 2e-6


def rounding_of_sum(terms: int, size: float) -> float:
    """A generous bound on the error of a float32 sum whose terms' sizes add up to `size`."""
    return float(min(terms, 4 * np.sqrt(terms)) * np.finfo(np.float32).eps / 2 * size)


def run_with_margin(run: Callable[[Feed], Array], feed: Feed, margins: dict[str, Array]) -> Array:
    """The output, [cells, columns], with NaN where moving the scores by their `margins`, [columns], makes it jump."""
    middle = run(feed)
    low, high = (run(feed | {name: feed[name] + sign * own for name, own in margins.items()}) for sign in (-1, 1))
    if len(moved := np.flatnonzero((low != middle) | (high != middle))):
        below, here, above = (own.ravel()[moved].astype(np.float64) for own in (low, middle, high))
        middle = middle.astype(np.float64, order="C")
        middle.ravel()[moved[~(np.abs(below + above - 2 * here) <= SMALLEST_JUMP * np.abs(here))]] = np.nan
    return middle


def changes(scores: list[Array]) -> tuple[Indices, Indices]:
    """For scores shaped [columns, points, rows]: the cells that differ from their row's last point.

    Also gives, shaped [points, rows], the position among those of each cell's latest equal.
    """
    is_new = np.zeros(scores[0].shape[1:], bool)
    is_new[0] = True
    for column in (column for own in scores for column in own):
        is_new[1:] |= column[1:] != column[:-1]
    cells, latest = np.flatnonzero(is_new), np.zeros(is_new.shape, np.intp)
    latest.ravel()[cells] = np.arange(len(cells))
    for point in range(1, len(latest)):
        np.maximum(latest[point - 1], latest[point], out=latest[point])
    return cells, latest
