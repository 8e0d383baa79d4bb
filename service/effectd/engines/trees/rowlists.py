"""Sweeps deep trees by sending lists of rows down together, each with the set of points that it holds for."""

from typing import Any

import numpy as np

from effectd.arrays import Array, Floats
from effectd.engines.simd import ONE, edges_of, going_left, lowest_bit
from effectd.engines.trees.forest import Forest
from effectd.jit import compiled, inlined


@inlined
def _partition(node: Any, members: Floats, values: Floats, offset: Any, rows: Array, start: Any, end: Any) -> Any:
    """Moves the rows that go left to the front, without a branch that depends on the data."""
    middle = start
    if node.count == 0 and not node.missing_goes_left:
        for position in range(start, end):
            row = rows[position]
            rows[position], rows[middle] = rows[middle], row
            middle += np.uint64(values[offset + row] <= node.threshold)
        return middle
    for position in range(start, end):
        row = rows[position]
        value = values[offset + row]
        goes_left = (node.count == 0) & (value <= node.threshold) | (node.missing_goes_left != 0) & (value != value)
        for member in range(node.first, node.first + node.count):
            goes_left |= value == members[member]
        rows[position], rows[middle] = rows[middle], row
        middle += np.uint64(goes_left)
    return middle


@compiled
def run(
    forest: Forest,
    swept: Array,
    points: Floats,
    all_points: Any,
    first: int,
    count: int,
    matrix: Floats,
    curves: Floats,
) -> None:
    """Fills `curves[:, first : first + count]` for the rows in `matrix`, shaped [columns, rows]."""
    size = np.uint64(matrix.shape[1])
    values, sums = matrix.reshape(-1), curves.reshape(-1)
    curves[:, first : first + count] = 0.0
    rows = np.empty(size, np.uint32)
    stack = np.empty((forest.depth + 1, 4), np.uint64)

    for root in forest.roots:
        for row in range(size):
            rows[row] = row
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = root, 0, size, all_points
        height = 1
        while height:
            height -= 1
            node = forest.nodes[stack[height, 0]]
            start, end, reached = stack[height, 1], stack[height, 2], stack[height, 3]
            while node.column >= 0:
                left = right = reached
                left_end, right_start = end, start
                if swept[node.column] >= 0:
                    left = reached & going_left(node, forest.members, points, swept[node.column])
                    right = reached & ~left
                else:
                    offset = np.uint64(node.column) * size
                    left_end = right_start = _partition(node, forest.members, values, offset, rows, start, end)
                has_left, has_right = (left != 0) & (left_end > start), (right != 0) & (end > right_start)
                stack[height, 0], stack[height, 1], stack[height, 2], stack[height, 3] = (
                    node.right,
                    right_start,
                    end,
                    right,
                )
                height += has_left & has_right
                node = forest.nodes[np.uint32(node.left if has_left else node.right)]
                start, end = (start if has_left else right_start), (left_end if has_left else end)
                reached = left if has_left else right

            for vote in range(node.first, node.first + node.count):
                edges = edges_of(reached, all_points)
                while edges:
                    point = lowest_bit(edges)
                    edges &= edges - ONE
                    weight = forest.weights[vote] if reached >> np.uint64(point) & ONE else -forest.weights[vote]
                    offset = np.uint64(forest.targets[vote] * curves.shape[1] + first + point) * size
                    for position in range(start, end):
                        sums[offset + rows[position]] += weight

    for output in range(len(forest.base)):
        for point in range(first, first + count):
            curve, before = curves[output, point], curves[output, max(point - 1, first)]
            for row in range(size):
                curve[row] += before[row] if point > first else forest.base[output]
