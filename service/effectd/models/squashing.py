"""Sigmoid and softmax in one pass. Through NumPy they took as long as the trees before them."""

import math

import numpy as np

from effectd.arrays import Floats, for_kernel
from effectd.jit import fused, inlined

# ln 2 in two parts, the first with trailing zeros, so that a multiple of it is exact.
LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
LN2_LOW = -4.2009150726810846e-11
TAYLOR = tuple(1 / math.factorial(power) for power in range(14))
SMALLEST_EXPONENT = -708.0
CHUNK = 512


@inlined
def _decay(x: float) -> float:
    """exp(x) for x ≤ 0 or NaN, to the last digit. Unlike a call to the C library, it can be vectorised."""
    twos = np.rint((x if x > SMALLEST_EXPONENT else 0.0) * (1 / math.log(2)))
    rest, series = x - twos * LN2_HIGH - twos * LN2_LOW, TAYLOR[13]
    series = series * rest + TAYLOR[12]
    # Three terms a step, so that fewer steps wait for each other.
    for order in range(9, -1, -3):
        series = series * (rest * rest * rest) + (TAYLOR[order] + rest * (TAYLOR[order + 1] + rest * TAYLOR[order + 2]))
    power: float = np.int64(np.int64(np.int32(twos) + 1023) << 52).view(np.float64)
    return 0.0 if x <= SMALLEST_EXPONENT else series * power


@fused
def _sigmoid(values: Floats) -> None:
    for index in range(len(values)):
        small = _decay(-abs(values[index]))
        values[index] = (1.0 if values[index] > 0 else small) / (1 + small)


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
                own[index] = _decay(own[index] - largest[index])
                total[index] += own[index]
        for index in range(size):
            total[index] = 1 / total[index]
        for column in range(len(values)):
            own = values[column, start:]
            for index in range(size):
                own[index] *= total[index]


def sigmoid(raw: Floats) -> Floats:
    """May overwrite `raw`."""
    values = for_kernel(raw)
    _sigmoid(values.reshape(-1))
    return values


def softmax(raw: Floats) -> Floats:
    """Over the first axis. May overwrite `raw`."""
    values = for_kernel(raw)
    _softmax(values.reshape(len(values), -1))
    return values


def warm_kernels() -> None:
    softmax(sigmoid(np.zeros((1, 1))))
