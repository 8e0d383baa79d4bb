"""Sums over a block of ICE lines, in one kernel. Workers use this; `pdp` finishes what it gives."""

import numpy as np

from effectd.arrays import Floats, for_kernel
from effectd.effects.moments import FIELDS
from effectd.effects.pdp import origin
from effectd.jit import larger, smaller, vectorised


@vectorised
def _moments(values: Floats, minus: Floats, weights: Floats) -> Floats:
    data = np.empty((FIELDS, values.shape[0], values.shape[1]))
    weight = weights.sum()
    for series in range(values.shape[0]):
        for cell in range(values.shape[1]):
            own, shift = values[series, cell], minus[series, 0]
            total = absolute = squares = 0.0
            low = high = own[0] - shift[0]
            for row in range(len(own)):
                value = own[row] - shift[row]
                total += weights[row] * value
                absolute += weights[row] * abs(value)
                low, high = smaller(low, value), larger(high, value)
            mean = total / weight
            for row in range(len(own)):
                squares += weights[row] * (own[row] - shift[row] - mean) ** 2
            for field, found in enumerate((weight, mean, squares, absolute, low, high)):
                data[field, series, cell] = found
    return data


def over_rows(values: Floats, weights: Floats, minus: Floats | None = None) -> Floats:
    """The data of the Moments of finite [series, cells, rows], less `minus`, shaped [series, 1, rows]."""
    minus = np.zeros((len(values), 1, len(weights))) if minus is None else minus
    return _moments(for_kernel(values), for_kernel(minus), weights)


def tally_lines(lines: Floats, shares: Floats, weights: Floats, is_slope: bool) -> dict[str, Floats]:
    """A slope has no level to take away."""
    levels = origin(lines, shares, "none" if is_slope else "mean")
    return {"centred": over_rows(lines, weights, levels), "levels": over_rows(levels, weights)}


def tally_band(shown: Floats, weights: Floats) -> dict[str, Floats]:
    """`shown` holds what each row adds to the curve as returned."""
    return {"shown": over_rows(shown, weights), "shown_twice": over_rows(shown, weights**2)}


def warm_kernels() -> None:
    over_rows(np.zeros((1, 1, 1)), np.ones(1))
