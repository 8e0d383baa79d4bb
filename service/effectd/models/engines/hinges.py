"""Sweeps one input of a ReLU network.

Along the sweep each first-layer unit switches at most once. Between switches the second layer's input is an
offset plus a slope, so it is updated at each switch instead of being multiplied out at each point.
"""

import numpy as np

from effectd.arrays import Array
from effectd.jit import vectorised


@vectorised
def run(
    first: Array, direction: Array, steps: Array, second: Array, offsets: Array, slopes: Array, third: Array, out: Array
) -> None:
    """At step t, a row's first layer holds `first[row] + t * direction`. Steps ascend from 0.

    `offsets` and `slopes` describe the second layer at step 0. `out[point, row]` gets that layer or, if
    `third` (shaped [outputs, units]) has any rows, their products with its ReLU.
    """
    zero = first.dtype.type(0)
    units, width, count = len(direction), second.shape[1], len(steps)
    positions = np.empty(units, np.int32)
    switches = np.empty(units, first.dtype)
    heads, links = np.empty(count + 1, np.int32), np.empty(units, np.int32)
    for row in range(len(first)):
        start, offset, slope = first[row], offsets[row], slopes[row]
        for unit in range(units):
            will_switch = (start[unit] > 0) != (direction[unit] > 0)
            switches[unit] = -start[unit] / direction[unit] if will_switch and direction[unit] != 0 else np.inf
            positions[unit] = 0
        for step in steps:
            for unit in range(units):
                positions[unit] += np.int32(step <= switches[unit])
        heads[:] = -1
        for unit in range(units):
            links[unit] = heads[positions[unit]]
            heads[positions[unit]] = unit

        for point in range(count):
            unit = heads[point]
            while unit >= 0:
                gain = abs(direction[unit])
                shift = gain * switches[unit]
                for index in range(width):
                    offset[index] -= shift * second[unit, index]
                    slope[index] += gain * second[unit, index]
                unit = links[unit]
            step = steps[point]
            if len(third) == 0:
                for index in range(width):
                    out[point, row, index] = offset[index] + step * slope[index]
            for output in range(len(third)):
                total = zero
                for index in range(width):
                    total += max(offset[index] + step * slope[index], zero) * third[output, index]
                out[point, row, output] = total
