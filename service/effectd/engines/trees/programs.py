"""Plans a sweep of shallow trees as a list of table lookups.

A leaf is reached by a mask of rows (an AND of tests on other columns) at a set of points (tests on the swept
ones). It adds its value where that set of points starts and takes it away where it stops, so a running sum
over the points gives each row's exact curve. Call each such step a term.

A row is in one leaf of a tree at a time. So of the terms that start at one point in one tree a row has one at
most, and likewise of those that stop. Up to 15 of them are then one lookup by a 4-bit code, and fewer leave
bits over for another tree's.
"""

from typing import Any, NamedTuple

import numpy as np

from effectd.arrays import Array, Floats
from effectd.engines.simd import ONE, WORDS, bit_count, edges_of, lowest_bit, zeros
from effectd.engines.trees.flat_forest import FlatForest
from effectd.engines.trees.lookups import CODE_BITS, CODES
from effectd.jit import compiled

# Trees are taken in groups whose masks stay in the CPU's cache.
GROUP_MASKS = 4096
NO_ROWS, ALL_ROWS = 0, WORDS
TERM = np.dtype([("weight", np.float64), ("key", np.uint32), ("mask", np.uint32), ("tree", np.uint32)], align=True)


class Program(NamedTuple):
    """A mask or a test is given by the position of its first word."""

    tests: Array
    """Which of the forest's are needed."""
    splits: Array
    """[mask, test]: the k-th in a group makes masks 2k+2 and 2k+3."""
    lookups: Array
    """For each: target × points + point, and then the mask of each code from 1 on."""
    tables: Floats
    """For each lookup: what each code adds. A row in several masks has the OR of their codes."""
    groups: Array
    """[end of splits, end of lookups]"""
    mask_count: int


def plan(flat: FlatForest, sides: Array, count: int, all_points: Any, stepped: Any) -> Program:
    """The lookups for `count` points. `sides` holds, for each test, the points that go left and right.

    Only the steps to the `stepped` points are planned. The step to the first point is the whole sum there.
    """
    splits, is_used = np.empty((len(flat.splits) + 1, 2), np.uint32), np.zeros(len(sides), np.bool_)
    groups, trees = np.empty((len(flat.ends), 2), np.uint32), np.empty(len(flat.ends), np.uint32)
    masks, reached = np.empty(len(flat.votes), np.uint32), np.empty(len(flat.votes), np.uint64)
    group_count, mask_count = _reach(flat, sides, all_points, splits, is_used, groups, trees, masks, reached)
    groups, sums = groups[:group_count], len(flat.base) * count
    terms = _terms(flat, trees, masks, reached, count, stepped)
    lookups, tables = _pack(_sorted(terms, 2 * sums * group_count), groups, sums)
    return Program(np.flatnonzero(is_used), splits, lookups, tables, groups, mask_count)


@compiled
def _reach(
    flat: FlatForest,
    sides: Array,
    all_points: Any,
    splits: Array,
    is_used: Array,
    groups: Array,
    group_of_tree: Array,
    vote_masks: Array,
    vote_points: Array,
) -> tuple[int, int]:
    """Finds the rows and the points that reach each vote. No branch depends on a node."""
    masks, reached = np.empty(2 * len(splits), np.uint32), np.empty(2 * len(splits), np.uint64)
    masks[0], reached[0] = ALL_ROWS, all_points
    first_split = first_vote = kept = group_start = np.uint64(0)
    group_count = mask_count = 0
    for tree in range(len(flat.ends)):
        for split in range(first_split, np.uint64(flat.ends[tree, 0])):
            place, test = flat.splits[split, 0], flat.splits[split, 1]
            mask, here, left = masks[place], reached[place], np.uint64(2 * (split - first_split) + 1)
            reached[left], reached[left + ONE] = here & sides[test, 0], here & sides[test, 1]
            parts_rows = (sides[test, 0] == sides[test, 1]) & (here != 0)
            splits[kept, 0], splits[kept, 1] = mask, test * WORDS
            is_used[test] |= parts_rows
            kept += np.uint64(parts_rows)
            made = np.uint32(2 * WORDS * (kept - group_start))
            masks[left] = made if parts_rows else mask
            masks[left + ONE] = made + WORDS if parts_rows else mask
        for vote in range(first_vote, np.uint64(flat.ends[tree, 1])):
            vote_masks[vote], vote_points[vote] = masks[flat.votes[vote, 0]], reached[flat.votes[vote, 0]]
        first_split, first_vote = np.uint64(flat.ends[tree, 0]), np.uint64(flat.ends[tree, 1])
        group_of_tree[tree] = group_count
        if 2 * (kept - group_start) >= GROUP_MASKS or tree == len(flat.ends) - 1:
            mask_count = max(mask_count, 2 * int(kept - group_start) + 2)
            groups[group_count, 0] = group_start = kept
            group_count += 1
    return group_count, mask_count


@compiled
def _terms(flat: FlatForest, group_of_tree: Array, masks: Array, reached: Array, count: int, stepped: Any) -> Array:
    """A term's key is (group × sums + sum) × 2, and 1 more if it stops."""
    sums, most = len(flat.base) * count, 0
    for points in reached:
        most += bit_count(edges_of(points, stepped))
    terms, latest = np.empty(most + 1, TERM), zeros(sums, np.uint32)
    terms[0].mask = NO_ROWS
    first, size = np.uint64(0), ONE
    for tree in range(len(flat.ends)):
        keys = 2 * sums * group_of_tree[tree]
        for vote in range(first, np.uint64(flat.ends[tree, 1])):
            edges, mask, weight = edges_of(reached[vote], stepped), masks[vote], flat.weights[vote]
            while edges:
                point = lowest_bit(edges)
                edges &= edges - ONE
                stops = ~reached[vote] >> np.uint64(point) & ONE
                total = np.uint64(flat.votes[vote, 1] * count + point)
                # Leaves parted by a swept test alone have the same rows, and make one term.
                before = terms[latest[total]]
                if (before.mask == mask) & (before.tree == tree):
                    before.weight += -weight if stops else weight
                    continue
                term, latest[total] = terms[size], size
                term.weight, term.key = -weight if stops else weight, keys + 2 * np.int64(total) + np.int64(stops)
                term.mask, term.tree = mask, tree
                size += ONE
        first = np.uint64(flat.ends[tree, 1])
    return terms[1:size]


@compiled
def _sorted(terms: Array, keys: int) -> Array:
    """A stable counting sort."""
    starts, ordered = zeros(keys, np.uint32), np.empty(len(terms), TERM)
    for term in terms:
        starts[term.key] += 1
    end = 0
    for key in range(keys):
        starts[key], end = end, end + starts[key]
    for term in terms:
        ordered[starts[term.key]] = term
        starts[term.key] += 1
    return ordered


@compiled
def _pack(terms: Array, groups: Array, sums: int) -> tuple[Array, Floats]:
    """Also sets where each group's lookups end."""
    # Each lookup but a sum's last takes a term for each bit, at least.
    most = min(len(terms), len(terms) // CODE_BITS + len(groups) * sums)
    lookups, tables = np.empty(most * CODES, np.uint32), np.empty(most * CODES)
    groups[:, 1] = 0
    position = start = 0
    while position < len(terms):
        total, bits = terms[position].key >> 1, 0
        for code in range(CODES):
            lookups[start + code], tables[start + code] = NO_ROWS, 0.0
        while bits < CODE_BITS and position < len(terms) and terms[position].key >> 1 == total:
            head, step = terms[position], 1 << bits
            code = step
            while code < CODES and position < len(terms):
                term = terms[position]
                if (term.key != head.key) | (term.tree != head.tree):
                    break
                lookups[start + code] = term.mask
                for earlier in range(start, start + step):
                    tables[code + earlier] = tables[earlier] + term.weight
                code += step
                position += 1
            while 1 << bits < code:
                bits += 1
        lookups[start] = total % sums
        start += CODES
        groups[total // sums, 1] = start // CODES
    for group in range(1, len(groups)):
        groups[group, 1] = max(groups[group, 1], groups[group - 1, 1])
    return lookups[:start].copy(), tables[:start].copy()
