"""Sigmoid and softmax in one pass. Through NumPy they took as long as the trees before them."""

import math

import numpy as np

from effectd.arrays import Floats, for_kernel
from effectd.jit import fused, inlined

# ln 2 in two parts, the first with trailing zeros, so that a multiple of it is exact.
LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
LN2_LOW = -4.2009150726810846e-11
# The terms of the Padé approximant of degree 6, which is within 1e-18 of exp from -ln 2 / 2 to ln 2 / 2.
PADE = tuple(math.comb(6, power) / math.perm(12, power) for power in range(7))
# Here the power of two becomes 0, and infinity.
LOWEST, HIGHEST = -1023 * math.log(2), 1024 * math.log(2)
# Adding this rounds to a whole number, and leaves it in the last bits as a float64's exponent.
ROUNDER = 1.5 * 2**52 + 1023
CHUNK = 512


@inlined
def _exp_as_ratio(x: float) -> tuple[float, float]:
    """Unlike a call to the C library, this can be vectorised. NaN stays NaN."""
    x = LOWEST if x < LOWEST else x
    x = HIGHEST if x > HIGHEST else x
    rounded = x * (1 / math.log(2)) + ROUNDER
    twos = rounded - ROUNDER
    rest = x - twos * LN2_HIGH - twos * LN2_LOW
    square = rest * rest
    even = PADE[0] + square * (PADE[2] + square * (PADE[4] + square * PADE[6]))
    odd_over_rest = PADE[1] + square * (PADE[3] + square * PADE[5])
    power: float = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    return power * (even + rest * odd_over_rest), even - rest * odd_over_rest


@fused
def _sigmoid(values: Floats) -> None:
    for index in range(len(values)):
        above, below = _exp_as_ratio(-values[index])
        values[index] = below / (below + above)


@fused
def _softmax(values: Floats) -> None:
    largest, total = np.empty(CHUNK), np.empty(CHUNK)
    for start in range(0, values.shape[1], CHUNK):
        size = min(CHUNK, values.shape[1] - start)
        largest[:], total[:] = -np.inf, 0.0
        for column in range(len(values)):
            own = values[column, start:]
            for index in range(size):
                largest[index] = own[index] if own[index] > largest[index] else largest[index]
        for column in range(len(values)):
            own = values[column, start:]
            for index in range(size):
                above, below = _exp_as_ratio(own[index] - largest[index])
                own[index] = above / below
                total[index] += own[index]
        for index in range(size):
            total[index] = 1 / total[index]
        for column in range(len(values)):
            own = values[column, start:]
            for index in range(size):
                own[index] *= total[index]


def sigmoid(raw: Floats) -> Floats:
    """The logistic function of each value. May overwrite `raw`."""
    values = for_kernel(raw)
    _sigmoid(values.reshape(-1))
    return values


def softmax(raw: Floats) -> Floats:
    """The softmax over the first axis of scores shaped [classes, …]. May overwrite `raw`."""
    values = for_kernel(raw)
    _softmax(values.reshape(len(values), -1))
    return values
