"""Sweeps symmetric trees, such as CatBoost's, in which all splits of a level are one test.

A row's answers to the tests that are not swept are a code, so the whole tree is one lookup at each point where
a swept test changes its answer.
"""

from typing import Any, NamedTuple

import numpy as np

from effectd.arrays import Array, Floats
from effectd.engines.simd import LANES, ONE, TILE, WORDS, aligned, bit_count, edges_of, lowest_bit
from effectd.engines.trees.forest import Forest
from effectd.engines.trees.lookups import CODES, lookup_adder
from effectd.engines.trees.tiles import Tests, distinct_tests, pass_tests
from effectd.jit import compiled

FEWEST_LEVELS, MOST_LEVELS = 4, 16
# The rows that share the work of loading a table.
BAND, BAND_WORDS = 4 * TILE, 4 * WORDS
add_by_4, add_by_5, add_by_6, add_by_7, add_by_8, add_by_16 = (
    lookup_adder(bits, BAND_WORDS) for bits in (4, 5, 6, 7, 8, MOST_LEVELS)
)


class Trees(NamedTuple):
    tests: Tests
    depths: Array
    levels: Array
    """[trees, levels]: each level's test, and then -1."""
    leaves: Floats
    """Tree after tree, [outputs, 2**levels]. Bit k of a leaf's position is set if it lies to the left at level k."""
    base: Floats


class SymmetricProgram(NamedTuple):
    tests: Array
    """Which are needed."""
    levels: Array
    """As the trees', without the swept ones."""
    lookups: Array
    """[tree, bits in its code], point after point."""
    ends: Array
    """Of each point's lookups."""
    tables: Floats
    """Each lookup's, output after output."""


def as_symmetric(forest: Forest) -> Trees | None:
    """The forest as symmetric trees for float32 rows, or None if it is not symmetric."""
    depth = forest.depth - 1
    if not FEWEST_LEVELS <= depth <= MOST_LEVELS or not _starts_symmetric(forest):
        return None
    tests, test_of_node = distinct_tests(forest, np.dtype(np.float32))
    levels = np.full((len(forest.roots), MOST_LEVELS), -1, np.int32)
    leaves = np.zeros(np.count_nonzero(test_of_node < 0) * len(forest.base))
    if not _read(forest, test_of_node, levels, leaves):
        return None
    return Trees(tests, (levels >= 0).sum(axis=1), levels, leaves, forest.base)


def _starts_symmetric(forest: Forest) -> bool:
    """Turns most other forests away before their tests are sorted."""
    roots = forest.nodes[forest.roots]
    roots = roots[roots["column"] >= 0]
    return bool((forest.nodes["column"][roots["left"]] == forest.nodes["column"][roots["right"]]).all())


@compiled
def _read(forest: Forest, test_of_node: Array, levels: Array, leaves: Floats) -> bool:
    level, start = np.empty(1 << (forest.depth - 1), np.int32), 0
    for tree in range(len(forest.roots)):
        level[0], depth = forest.roots[tree], 0
        while True:
            test, size = test_of_node[level[0]], 1 << depth
            for index in range(size):
                if test_of_node[level[index]] != test:
                    return False
            if test < 0:
                break
            for index in range(size):
                node = forest.nodes[level[index]]
                level[index], level[size + index] = node.right, node.left
            levels[tree, depth] = test
            depth += 1
        for index in range(size):
            node = forest.nodes[level[index]]
            for vote in range(node.first, node.first + node.count):
                leaves[start + forest.targets[vote] * size + index] += forest.weights[vote]
        start += len(forest.base) * size
    return True


@compiled
def plan(trees: Trees, sides: Array, count: int, all_points: Any) -> SymmetricProgram:
    """The lookups for `count` points. `sides` holds, for each test, the points that go left and right."""
    outputs, is_used = len(trees.base), np.zeros(len(sides), np.bool_)
    kept, edges = np.full(trees.levels.shape, -1, np.int32), np.full(len(trees.levels), ONE)
    by_rows, depths = np.zeros(len(kept), np.int64), trees.depths
    # Counted by point, and then turned into where each point's start.
    next_lookup, next_entry = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    for tree in range(len(kept)):
        for level in range(depths[tree]):
            test = trees.levels[tree, level]
            if sides[test, 0] == sides[test, 1]:
                kept[tree, bit_count(by_rows[tree])], is_used[test] = test, True
                by_rows[tree] |= 1 << level
            else:
                edges[tree] |= edges_of(sides[test, 0], all_points)
        remaining = edges[tree]
        while remaining:
            next_lookup[lowest_bit(remaining) + 1] += 1
            next_entry[lowest_bit(remaining) + 1] += 1 << bit_count(by_rows[tree])
            remaining &= remaining - ONE
    next_lookup, next_entry = np.cumsum(next_lookup), np.cumsum(next_entry)

    # A small table is read as a whole one.
    lookups, tables = np.empty((next_lookup[-1], 2), np.int64), np.zeros(outputs * next_entry[-1] + CODES)
    start = 0
    for tree in range(len(kept)):
        remaining, free, size, before = edges[tree], by_rows[tree], 1 << depths[tree], 0
        while remaining:
            point, by_point = lowest_bit(remaining), 0
            remaining &= remaining - ONE
            for level in range(depths[tree]):
                if sides[trees.levels[tree, level], 0] >> np.uint64(point) & ONE:
                    by_point |= 1 << level
            by_point &= ~free
            for output in range(outputs):
                first, leaf, table = start + output * size, 0, output * next_entry[-1] + next_entry[point]
                for entry in range(table, table + (1 << bit_count(free))):
                    earlier = trees.leaves[np.uint64(first + leaf + before)] if point else 0.0
                    tables[np.uint64(entry)] = trees.leaves[np.uint64(first + leaf + by_point)] - earlier
                    leaf = (leaf - free) & free  # The next number made of these bits.
            lookups[next_lookup[point], 0], lookups[next_lookup[point], 1] = tree, bit_count(free)
            next_lookup[point] += 1
            next_entry[point] += 1 << bit_count(free)
            before = by_point
        start += outputs * size
    return SymmetricProgram(np.flatnonzero(is_used), kept, lookups, next_lookup[:-1], tables)


@compiled
def run(trees: Trees, program: SymmetricProgram, first: int, count: int, values: Array, curves: Floats) -> None:
    """Fills `curves[:, first : first + count]` for the rows in `values`, shaped [columns, rows]."""
    # Test -1 passes no row.
    padded = aligned((len(trees.tests.nodes) + 1) * BAND_WORDS, np.uint64)
    passed, sums = padded[BAND_WORDS:], aligned(BAND, np.float64)
    levels, tables = program.levels.reshape(-1), program.tables
    for start in range(0, values.shape[1], BAND):
        size = min(BAND, values.shape[1] - start)
        for tile in range(0, size, TILE):
            rows = min(TILE, size - tile)
            pass_tests(trees.tests, program.tests, values, start + tile, rows, passed[tile // LANES :], BAND_WORDS)
        words, table = (size + LANES - 1) // LANES, 0
        for output in range(len(trees.base)):
            sums[:] = trees.base[output]
            for point in range(count):
                for lookup in range(program.ends[point - 1] if point else 0, program.ends[point]):
                    own, bits = program.lookups[lookup, 0] * MOST_LEVELS, program.lookups[lookup, 1]
                    if bits <= 4:
                        add_by_4(sums, 0, passed, levels, own, words, tables, table)
                    elif bits == 5:
                        add_by_5(sums, 0, passed, levels, own, words, tables, table)
                    elif bits == 6:
                        add_by_6(sums, 0, passed, levels, own, words, tables, table)
                    elif bits == 7:
                        add_by_7(sums, 0, passed, levels, own, words, tables, table)
                    elif bits == 8:
                        add_by_8(sums, 0, passed, levels, own, words, tables, table)
                    else:
                        add_by_16(sums, 0, passed, levels, own, words, tables, table)
                    table += 1 << bits
                curve = curves[output, first + point, start:]
                for row in range(size):
                    curve[row] = sums[row]
