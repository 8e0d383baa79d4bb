"""Sums over a block of ICE lines, in one kernel. Workers use this; `pdp` finishes what it gives."""

import numpy as np

from effectd.arrays import Floats, for_kernel
from effectd.effects.moments import FIELDS
from effectd.effects.pdp import origin
from effectd.jit import difference, larger, smaller, vectorised


@vectorised
def _moments(values: Floats, minus: Floats, weights: Floats) -> Floats:
    data = np.empty((FIELDS, values.shape[0], values.shape[1]))
    # Sums are taken about the heaviest row. It is never far enough from the mean for the squares to cancel.
    weight, heaviest = weights.sum(), weights.argmax()
    for series in range(values.shape[0]):
        for cell in range(values.shape[1]):
            own, shift = values[series, cell], minus[series, 0]
            total = absolute = squares = 0.0
            low = high = pivot = own[heaviest] - shift[heaviest]
            for row in range(len(own)):
                value = difference(own[row], shift[row])
                distance = difference(value, pivot)
                total += weights[row] * distance
                squares += weights[row] * distance * distance
                absolute += weights[row] * abs(value)
                low, high = smaller(low, value), larger(high, value)
            mean, squares = pivot + total / weight, max(squares - total * (total / weight), 0.0)
            for field, found in enumerate((weight, mean, squares, absolute, low, high)):
                data[field, series, cell] = found
    return data


def over_rows(values: Floats, weights: Floats, minus: Floats | None = None) -> Floats:
    """The data of the Moments of finite [series, cells, rows], less `minus`, shaped [series, 1, rows]."""
    minus = np.zeros((len(values), 1, len(weights))) if minus is None else minus
    return _moments(for_kernel(values), for_kernel(minus), weights)


@np.errstate(invalid="ignore", over="ignore")
def tally_lines(lines: Floats, shares: Floats, weights: Floats, is_slope: bool) -> dict[str, Floats]:
    """A slope has no level to take away."""
    levels = origin(lines, shares, "none" if is_slope else "mean")
    return {"centred": over_rows(lines, weights, levels), "levels": over_rows(levels, weights)}


def tally_band(shown: Floats, weights: Floats) -> dict[str, Floats]:
    """`shown` holds what each row adds to the curve as returned."""
    return {"shown": over_rows(shown, weights), "shown_twice": over_rows(shown, weights**2)}


def warm_kernels() -> None:
    over_rows(np.zeros((1, 1, 1)), np.ones(1))
