"""Sweeps one input of a ReLU network.

Along the sweep each first-layer unit switches at most once. Between switches the second layer's input is an
offset plus a slope, so it is updated at each switch instead of being multiplied out at each point.
"""

import numpy as np

from effectd.arrays import Array
from effectd.jit import vectorised
from effectd.models.engines.lanes import LANES, add_scaled, aligned, at_most, bit_count, relu_dot


def in_lanes(values: Array, dtype: np.dtype[np.floating], fill: float = 0.0) -> Array:
    """With the last axis padded to whole vectors, as the kernel needs."""
    padded = np.full((*values.shape[:-1], -(-values.shape[-1] // LANES) * LANES), fill, dtype)
    padded[..., : values.shape[-1]] = values
    return padded


@vectorised
def run(
    first: Array, direction: Array, steps: Array, second: Array, offsets: Array, slopes: Array, third: Array, out: Array
) -> None:
    """At step t, a row's first layer holds `first[row] + t * direction`. Steps ascend from 0, and NaN pads them.

    `offsets` and `slopes` describe the second layer at step 0. `out[point, row]` gets that layer or, if
    `third` (shaped [outputs, units]) has any rows, their products with its ReLU.
    """
    units, width, count, dtype = len(direction), second.shape[1], len(out), first.dtype
    switches, switching = np.empty(units, dtype), np.empty(units, np.uint32)
    heads, links = np.empty(count + 1, np.int32), np.empty(units, np.int32)
    offset, slope, weights = aligned(width, dtype), aligned(width, dtype), aligned(second.size, dtype)
    weights[:] = second.reshape(-1)
    last = steps[count - 1]
    for row in range(len(first)):
        start = first[row]
        for index in range(width):
            offset[index], slope[index] = offsets[row, index], slopes[row, index]
        for unit in range(units):
            switches[unit] = abs(start[unit] / direction[unit])
        found = np.uint64(0)
        for unit in range(units):
            switching[found] = unit
            found += np.uint64((switches[unit] < last) & ((start[unit] > 0) != (direction[unit] > 0)))
        # For each point, a linked list of the units that have just switched.
        for point in range(count):
            heads[point] = -1
        for index in range(found):
            unit, point = switching[index], 0
            for lane in range(0, count, LANES):
                point += bit_count(at_most(steps, lane, switches[unit]))
            links[unit], heads[point] = heads[point], unit

        for point in range(count):
            unit, step = heads[point], steps[point]
            while unit >= 0:
                gain = abs(direction[unit])
                for lane in range(0, width, LANES):
                    add_scaled(offset, lane, -gain * switches[unit], weights, unit * width + lane)
                    add_scaled(slope, lane, gain, weights, unit * width + lane)
                unit = links[unit]
            if len(third) == 0:
                for index in range(out.shape[2]):
                    out[point, row, index] = offset[index] + step * slope[index]
            for output in range(len(third)):
                total = relu_dot(offset, slope, 0, step, third, output * width)
                for lane in range(LANES, width, LANES):
                    total += relu_dot(offset, slope, lane, step, third, output * width + lane)
                out[point, row, output] = total
