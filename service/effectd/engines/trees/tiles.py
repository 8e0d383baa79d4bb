"""What the kernels that hold rows as bits share: tests on a tile of rows."""

from typing import Any, NamedTuple

import numpy as np

from effectd.arrays import Array, Floats
from effectd.engines.simd import LANES, TILE, WORDS, aligned, at_most, going_left, not_above
from effectd.engines.trees.forest import Forest
from effectd.jit import compiled


class Tests(NamedTuple):
    """Splits repeat across trees. These are the distinct ones, by column."""

    nodes: Array
    members: Floats


def distinct_tests(forest: Forest, dtype: np.dtype[Any]) -> tuple[Tests, Array]:
    """A forest's distinct tests for rows of this type, and each node's position among them (-1 for a leaf)."""
    positions = np.flatnonzero(forest.nodes["column"] >= 0)
    own = forest.nodes[positions]
    with np.errstate(over="ignore"):
        # Rounded down, a threshold parts the type's values just as it did.
        nearest = own["threshold"].astype(dtype)
        own["threshold"] = np.where(nearest > own["threshold"], np.nextafter(nearest, dtype.type(-np.inf)), nearest)
        members = np.where(forest.members.astype(dtype) == forest.members, forest.members, np.nan)
    keys = np.stack([own["threshold"], own["missing_goes_left"], np.where(own["count"], positions, -1), own["column"]])
    order = np.lexsort(keys)
    is_new = np.ones(len(order), bool)
    is_new[1:] = (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)
    test_of_node = np.full(len(forest.nodes), -1, np.int32)
    test_of_node[positions[order]] = np.cumsum(is_new) - 1
    return Tests(own[order[is_new]], members), test_of_node


@compiled
def points_by_side(tests: Tests, swept: Array, points: Floats, all_points: Any) -> Array:
    """[tests, 2]: the points that go left, and right. A test on a column that is not swept lets all go both ways."""
    sides = np.empty((len(tests.nodes), 2), np.uint64)
    for test in range(len(sides)):
        node = tests.nodes[test]
        sides[test, 0] = sides[test, 1] = all_points
        if swept[node.column] >= 0:
            sides[test, 0] &= going_left(node, tests.members, points, swept[node.column])
            sides[test, 1] ^= sides[test, 0]
    return sides


@compiled
def pass_tests(tests: Tests, used: Array, values: Array, start: int, size: int, passed: Array, stride: int) -> None:
    """Writes which of a tile's rows each used test sends left. The tests' masks start `stride` words apart."""
    tile, column = aligned(TILE, values.dtype), -1
    for test in used:
        node, first = tests.nodes[test], np.uint64(test * stride)
        if node.column != column:
            column = node.column
            for row in range(np.uint64(size)):
                tile[row] = values[np.uint64(column), np.uint64(start) + row]
        # The common cases have loops to themselves.
        threshold = node.threshold
        if node.count:
            for word in range(WORDS):
                passed[first + np.uint64(word)] = going_left(node, tests.members, tile, word * LANES)
        elif node.missing_goes_left:
            for word in range(WORDS):
                passed[first + np.uint64(word)] = not_above(tile, word * LANES, threshold)
        else:
            for word in range(WORDS):
                passed[first + np.uint64(word)] = at_most(tile, word * LANES, threshold)
