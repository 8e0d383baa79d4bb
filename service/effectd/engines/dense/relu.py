"""Sweeps one input of a ReLU network.

Along the sweep each first-layer unit switches at most once. Between switches the second layer's input is an
offset plus a slope, so it is updated at each switch instead of being multiplied out at each point.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from effectd.arrays import Array
from effectd.engines.simd import LANES, ONE, Writer, aligned, at_most, bit_count, lowest_bit, operation
from effectd.jit import vectorised


def in_lanes(values: Array, dtype: np.dtype[np.floating], fill: float = 0.0) -> Array:
    """With the last axis padded to whole vectors, as the kernel needs."""
    padded = np.full((*values.shape[:-1], -(-values.shape[-1] // LANES) * LANES), fill, dtype)
    padded[..., : values.shape[-1]] = values
    return padded


@operation(types.none)
def _follow(
    write: Writer,
    offsets: Any,
    slopes: Any,
    start: Any,
    events: Any,
    event_count: Any,
    changes: Any,
    steps: Any,
    second: Any,
    third: Any,
    outputs: Any,
    results: Any,
) -> None:
    """Takes 64 second-layer units, held in registers, through a row's events.

    An event, [unit, point], switches the unit and then scores the point, so a point's last event gives its result:
    the products of the units' ReLU with `third` or, with no outputs, the units themselves.
    """
    builder, number = write.builder, start.type
    offset, slope = (cgutils.alloca_once_value(builder, write.load(array, start)) for array in (offsets, slopes))

    def element(array: Any, index: Any, times: int = 1, plus: int = 0) -> Any:
        return builder.load(builder.gep(array, [write.plus(builder.mul(index, number(times)), plus)]))

    with cgutils.for_range(builder, event_count) as event:
        unit, point = (element(events, event.index, 2, field) for field in (0, 1))
        weights = write.load(second, builder.mul(unit, number(LANES)))
        for field, state in enumerate((offset, slope)):
            builder.store(write.scaled_sum(builder.load(state), element(changes, unit, 2, field), weights), state)
        values = write.scaled_sum(builder.load(offset), element(steps, point), builder.load(slope))
        first = builder.mul(point, number(LANES))
        with builder.if_then(builder.icmp_signed("==", outputs, number(0))):
            write.store(values, results, first)
        zeros = ir.Constant(values.type, None)
        active = builder.select(builder.fcmp_ordered(">", values, zeros), values, zeros)
        with cgutils.for_range(builder, outputs) as output:
            total = write.dot(active, write.load(third, builder.mul(output.index, number(LANES))))
            builder.store(total, builder.gep(results, [builder.add(first, output.index)]))


@vectorised
def in_slices(matrix: Array) -> Array:
    """As [slices of 64 columns, rows, 64], with one more row of zeros."""
    rows = len(matrix) + 1
    sliced = aligned(rows * matrix.shape[1], matrix.dtype).reshape(matrix.shape[1] // LANES, rows, LANES)
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            sliced[column // LANES, row, column % LANES] = matrix[row, column]
    return sliced


@vectorised
def run(
    first: Array,
    direction: Array,
    steps: Array,
    seconds: Array,
    offsets: Array,
    slopes: Array,
    thirds: Array,
    out: Array,
) -> None:
    """At step t, a row's first layer holds `first[row] + t * direction`. Steps ascend from 0, and NaN pads them.

    `offsets` and `slopes` describe the second layer at step 0. `out[point, row]` gets that layer or, if the third
    (shaped [outputs, units]) has any rows, their products with its ReLU. Both layers' weights come `in_slices`.
    """
    units, width, count, dtype = len(direction), len(seconds) * LANES, len(out), first.dtype
    outputs = thirds.shape[1] - 1
    # A point at which nothing switches has an event for one more unit, whose weights are 0.
    switches, changes = aligned(units + LANES, dtype), np.zeros((units + 1, 2), dtype)
    switches[:], last = np.nan, steps[count - 1]
    found, events = np.empty((units, 3), np.uint32), np.empty((units + count, 2), np.int64)
    starts, results = np.zeros(count, np.uint32), aligned(count * LANES, dtype).reshape(count, LANES)
    for row in range(len(first)):
        for unit in range(units):
            value, gain = first[row, unit], direction[unit]
            step = abs(value / gain)
            switches[unit] = step if (step < last) & ((value > 0) != (gain > 0)) else switches[units]  # NaN: never
            changes[unit, 0], changes[unit, 1] = -abs(value), abs(gain)

        # A counting sort of the switches, by the first point after each. No branch depends on the points.
        starts[:], size = 0, np.uint64(0)
        for word in range(0, units, LANES):
            switching = at_most(switches, word, last)
            while switching:
                unit, point = word + lowest_bit(switching), 0
                switching &= switching - ONE
                for lane in range(0, count, LANES):
                    point += bit_count(at_most(steps, lane, switches[np.uint64(unit)]))
                found[size, 0], found[size, 1], found[size, 2] = unit, point, starts[np.uint64(point)]
                starts[np.uint64(point)] += 1
                size += ONE
        end = np.uint64(0)
        for point in range(count):
            events[end, 0], events[end, 1] = units, point
            starts[point], end = end, end + np.uint64(max(starts[point], 1))
        for index in range(size):
            place = np.uint64(starts[found[index, 1]] + found[index, 2])
            events[place, 0], events[place, 1] = found[index, 0], found[index, 1]

        for part in range(width // LANES):
            start, lane = row * width + part * LANES, part * LANES
            _follow(offsets, slopes, start, events, end, changes, steps, seconds[part], thirds[part], outputs, results)
            if outputs == 0:
                for point in range(count):
                    for index in range(min(LANES, out.shape[2] - lane)):
                        out[point, row, lane + index] = results[point, index]
            for output in range(outputs):
                for point in range(count):
                    out[point, row, output] = results[point, output] + (out[point, row, output] if part else 0)
