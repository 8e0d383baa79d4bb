"""Axes that stay readable when a grid's ends lie far from the rest, and the density of the data along them."""

import math
from collections.abc import Sequence
from itertools import pairwise

from effectd.formats import Json

Span = tuple[float, float]

TICKS = 7
TAIL_SHARE = 0.14
"""The part of an axis that a far end gets."""


def bulk_of(grid: Sequence[float]) -> Span:
    """The range of a sorted grid without its far ends: those further from the inner points than these span."""
    outer = max(1, len(grid) // 20)
    if len(grid) < 2 * outer + 2:
        return grid[0], grid[-1]
    low, high = grid[outer], grid[-1 - outer]
    near = [point for point in grid if low - (high - low) <= point <= high + (high - low)]
    return near[0], near[-1]


def compressed_axis(whole: Span, bulk: Span, pixels: Span) -> Json:
    """The `scale` and `axis` of an encoding that gives most of its pixels to `bulk`. Empty if that is the whole."""
    if bulk == whole or bulk[0] == bulk[1]:
        return {}
    below, above = ([] if end == near else [_rounded(end, end - near)] for end, near in zip(whole, bulk, strict=True))
    shares = [0.0, TAIL_SHARE][: 1 + len(below)] + [1 - TAIL_SHARE, 1.0][1 - len(above) :]
    scale = {
        "domain": [*below, *bulk, *above],
        "range": [pixels[0] + share * (pixels[1] - pixels[0]) for share in shares],
        "nice": False,
        "zero": False,
    }
    room = (bulk[1] - bulk[0]) / 16  # For a far end's label.
    ticks = _ticks((bulk[0] + room * len(below), bulk[1] - room * len(above)))
    return {"scale": scale, "axis": {"values": [*below, *ticks, *above], "format": ",.12~r"}}


def _rounded(end: float, outwards: float) -> float:
    """A far end, moved outwards by under a tenth of its distance so that its label is short."""
    unit = 10.0 ** (math.floor(math.log10(abs(outwards))) - 1)
    return unit * (math.ceil if outwards > 0 else math.floor)(end / unit)


def _ticks(span: Span) -> list[float]:
    least = (span[1] - span[0]) / (TICKS - 1)
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
    return [step * count for count in range(math.ceil(span[0] / step), math.floor(span[1] / step) + 1)]


def cell_bounds(grid: Sequence[float]) -> list[float]:
    """The bounds of the values that are nearest to each point of a sorted grid."""
    return [grid[0], *((low + high) / 2 for low, high in pairwise(grid)), grid[-1]]


def cell_widths(grid: Sequence[float], has_bins: bool, has_all_values: bool) -> list[float]:
    """What to divide each point's count, or each bin's, by to get a density.

    On whole numbers that is how many the cell holds. If the grid `has_all_values` of the column, the first and the
    last stand for as much on their outer side as on their inner.
    """
    bounds = list(grid) if has_bins else cell_bounds(grid)
    if has_all_values and not has_bins:
        bounds[0], bounds[-1] = 2 * grid[0] - bounds[1], 2 * grid[-1] - bounds[-2]
    if all(point == math.floor(point) for point in grid):
        bounds = [math.ceil(bounds[0]) - 1, *map(math.floor, bounds[1:])]
    return [high - low or 1.0 for low, high in pairwise(bounds)]
