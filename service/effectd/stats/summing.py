"""The kernels that sum over a block of ICE curves. Only workers import them; `pdp` finishes what they give."""

import numpy as np

from effectd.arrays import Floats, for_kernel
from effectd.jit import difference, larger, smaller, vectorised
from effectd.stats.moments import FIELDS, Moments
from effectd.stats.pdp import BandSums
from effectd.stats.sums import Maximum


@vectorised
def _moments(values: Floats, minus: Floats, weights: Floats, weight: float, heaviest: int) -> Floats:
    """Sums are taken about the heaviest row. It is never far enough from the mean for the squares to cancel."""
    data = np.empty((FIELDS, values.shape[0], values.shape[1]))
    for output in range(values.shape[0]):
        for cell in range(values.shape[1]):
            own, shift = values[output, cell], minus[output, 0]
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
                data[field, output, cell] = found
    return data


@vectorised
def _moves(curves: Floats) -> Floats:
    moves = np.empty((curves.shape[0], 3, curves.shape[1]))
    for output in range(curves.shape[0]):
        low, high = curves[output, 0].copy(), curves[output, 0].copy()
        for point in range(curves.shape[1]):
            own, rise, fall, size = curves[output, point], 0.0, 0.0, 0.0
            for row in range(len(own)):
                low[row], high[row] = smaller(low[row], own[row]), larger(high[row], own[row])
                rise, fall = larger(rise, own[row] - low[row]), larger(fall, high[row] - own[row])
                size = larger(size, abs(own[row]))
            moves[output, 0, point], moves[output, 1, point], moves[output, 2, point] = rise, fall, size
    return moves


@vectorised
def _follow(curves: Floats, state: Floats) -> None:
    for output in range(curves.shape[0]):
        low, high, rise, fall = state[output, 0], state[output, 1], state[output, 2], state[output, 3]
        for point in range(curves.shape[1]):
            own = curves[output, point]
            for row in range(len(own)):
                low[row], high[row] = smaller(low[row], own[row]), larger(high[row], own[row])
                rise[row], fall[row] = larger(rise[row], own[row] - low[row]), larger(fall[row], high[row] - own[row])


def follow_rows(curves: Floats, state: Floats | None) -> Floats:
    """Each row's lowest and highest value and its largest rise and fall so far, [outputs, 4, rows].

    `curves` is [outputs, points, rows]. `state` is the result for the points before these, and is changed in place.
    """
    if state is None:
        state = np.stack([curves[:, 0], curves[:, 0], *np.zeros((2, len(curves), curves.shape[2]))], axis=1)
    _follow(for_kernel(curves), state)
    return state


def over_rows(values: Floats, weights: Floats, minus: Floats | None = None) -> Moments:
    """The moments of finite values, [outputs, cells, rows], less `minus`, which is [outputs, 1, rows]."""
    minus = np.zeros((len(values), 1, len(weights))) if minus is None else minus
    return Moments(_moments(for_kernel(values), for_kernel(minus), weights, weights.sum(), int(weights.argmax())))


def band_sums(values: Floats, weights: Floats) -> BandSums:
    """The sums for a band around the mean of values shaped [outputs, cells, rows]."""
    return BandSums(over_rows(values, weights), over_rows(values, weights**2))


def largest_moves(curves: Floats) -> Maximum:
    """For curves shaped [outputs, points, rows]: the largest rise, fall and magnitude at each point."""
    return Maximum(_moves(for_kernel(curves)))


def warm_kernels() -> None:
    over_rows(largest_moves(np.zeros((1, 1, 1))).data, np.ones(1))
    follow_rows(np.zeros((1, 1, 1)), None)
