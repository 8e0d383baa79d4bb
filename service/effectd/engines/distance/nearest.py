"""Finds nearest neighbours along a sweep, starting each search from the last point's."""

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.engines.simd import LANES, ONE, lowest_bit, sums_at_most
from effectd.jit import compiled


@compiled
def find_nearest(by_row: Floats, by_point: Floats, count: int, rounding: Floats) -> tuple[Floats, Indices, Array]:
    """Distances and positions, [points × rows, count], and whether their order is clear, [points, rows].

    `rounding` holds the relative and the absolute error of a distance in the model's own type, and its largest.
    There must be more centres than `count`.
    """
    points, rows, centres = len(by_point), len(by_row), by_row.shape[1]
    found, positions = np.zeros((points * rows, count)), np.zeros((points * rows, count), np.intp)
    is_clear = np.zeros((points, rows), np.bool_)
    row_parts, point_parts = by_row.reshape(-1), by_point.reshape(-1)
    # One more than asked for shows whether the last is tied.
    best, nearest = np.empty(count + 1), np.arange(count + 1)
    for row in range(rows):
        for point in range(points):
            # No sweep moves far in one step, so the last neighbours give a tight bound.
            bound = 0.0
            for rank in range(count + 1):
                distance = by_row[row, nearest[rank]] + by_point[point, nearest[rank]]
                bound = bound if distance <= bound else distance
                if not distance < rounding[2]:
                    break
            if not bound < rounding[2]:
                continue
            size = 0
            for start in range(0, centres, LANES):
                if start + LANES <= centres:
                    close = sums_at_most(row_parts, row * centres + start, point_parts, point * centres + start, bound)
                else:
                    close = (ONE << np.uint64(centres - start)) - ONE
                while close:
                    centre = start + lowest_bit(close)
                    close &= close - ONE
                    distance = by_row[row, centre] + by_point[point, centre]
                    if not distance <= bound:
                        continue
                    rank, size = min(size, count), min(size + 1, count + 1)
                    while rank and best[rank - 1] > distance:
                        best[rank], nearest[rank] = best[rank - 1], nearest[rank - 1]
                        rank -= 1
                    best[rank], nearest[rank] = distance, centre
                    bound = best[count] if size > count else bound
            clear = True
            for rank in range(count):
                found[point * rows + row, rank], positions[point * rows + row, rank] = best[rank], nearest[rank]
                clear &= best[rank + 1] - best[rank] > rounding[0] * best[rank + 1] + rounding[1]
            is_clear[point, row] = clear
    return found, positions, is_clear
