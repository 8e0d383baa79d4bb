"""Sweeps shallow trees with rows as bits.

A leaf is reached by a set of rows (an AND of tests on other columns) at a set of points (tests on the swept
ones). It adds its value where that set of points starts and takes it away where it stops, so a running
sum over the points gives each row's exact line. The trees are first flattened into a list of such steps.
"""

from typing import Any, NamedTuple

import numpy as np

from effectd.arrays import Array, Floats
from effectd.jit import compiled
from effectd.models.engines.forest import Forest
from effectd.models.engines.lanes import (
    LANES,
    ONE,
    TILE,
    WORDS,
    add_where,
    aligned,
    at_most,
    edges_of,
    going_left,
    lowest_bit,
    split_masks,
)

# Trees are taken in groups whose masks stay in the CPU's cache.
GROUP_MASKS = 1024


class Tests(NamedTuple):
    """Splits repeat across trees. Each distinct one is evaluated once."""

    of_node: Array
    nodes: Array


class Program(NamedTuple):
    splits: Array
    """[parent mask, test]: the k-th in a group makes masks 2k+1 and 2k+2. Mask 0 is all rows."""
    runs: Array
    """[target × points + point, end]: consecutive terms that add to one sum."""
    groups: Array
    """[end of splits, end of runs]"""
    term_masks: Array
    term_weights: Floats
    is_used: Array
    mask_count: int


def distinct_tests(forest: Forest) -> Tests:
    nodes = forest.nodes
    splits = np.flatnonzero(nodes["column"] >= 0)
    own = nodes[splits]
    keys = np.stack([own["threshold"], own["gap_goes_left"], np.where(own["count"], splits, -1), own["column"]])
    order = np.lexsort(keys)
    is_new = np.ones(len(order), bool)
    is_new[1:] = (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)
    of_node = np.zeros(len(nodes), np.int32)
    of_node[splits[order]] = np.cumsum(is_new) - 1
    return Tests(of_node, own[order[is_new]])


@compiled
def flatten(forest: Forest, tests: Tests, swept: Array, points: Floats, count: int, all_points: Any) -> Program:
    """`swept[column]` is where that column's values start in `points`, or -1."""
    nodes, sums = forest.nodes, len(forest.base) * count
    splits = np.empty((len(nodes), 2), np.int32)
    groups = np.empty((len(forest.roots), 2), np.int32)
    is_used = np.zeros(len(tests.nodes), np.bool_)
    stack_nodes = np.empty((forest.depth + 1, 2), np.int32)
    stack_points = np.empty(forest.depth + 1, np.uint64)
    # A term is [group × sums + sum, mask]. `latest` finds a neighbouring leaf's term to merge with.
    terms = np.empty((2 * len(forest.weights) + LANES, 2), np.int32)
    weights = np.empty(len(terms))
    latest = np.full(sums, -1)
    split_count = term_count = group_count = group_start = mask_count = 0

    for tree in range(len(forest.roots)):
        stack_nodes[0, 0], stack_nodes[0, 1], stack_points[0] = forest.roots[tree], 0, all_points
        height = 1
        while height:
            height -= 1
            position, mask, reached = stack_nodes[height, 0], stack_nodes[height, 1], stack_points[height]
            node = nodes[position]
            if node.column < 0:
                while term_count + node.count * LANES > len(terms):
                    terms, weights = np.concatenate((terms, terms)), np.concatenate((weights, weights))
                edges = edges_of(reached, all_points)
                while edges:
                    point = lowest_bit(edges)
                    edges &= edges - ONE
                    sign = 1.0 if reached >> np.uint64(point) & ONE else -1.0
                    for vote in range(node.first, node.first + node.count):
                        total = forest.targets[vote] * count + point
                        if latest[total] < 0 or terms[latest[total], 1] != mask * WORDS:
                            latest[total] = term_count
                            terms[term_count, 0], terms[term_count, 1] = (group_count * sums + total, mask * WORDS)
                            weights[term_count] = 0.0
                            term_count += 1
                        weights[latest[total]] += sign * forest.weights[vote]
                continue
            left_mask = right_mask = mask
            left = right = reached
            if swept[node.column] >= 0:
                left = reached & going_left(node, forest.members, points, swept[node.column])
                right = reached & ~left
            else:
                splits[split_count, 0], splits[split_count, 1] = mask, tests.of_node[position]
                is_used[tests.of_node[position]] = True
                split_count += 1
                right_mask = 2 * (split_count - group_start)
                left_mask = right_mask - 1
            if right:
                stack_nodes[height, 0], stack_nodes[height, 1], stack_points[height] = (node.right, right_mask, right)
                height += 1
            if left:
                stack_nodes[height, 0], stack_nodes[height, 1], stack_points[height] = (node.left, left_mask, left)
                height += 1
        if 2 * (split_count - group_start) >= GROUP_MASKS or tree == len(forest.roots) - 1:
            mask_count = max(mask_count, 2 * (split_count - group_start) + 1)
            groups[group_count, 0] = group_start = split_count
            group_count += 1
            latest[:] = -1

    runs, term_masks, term_weights = _sort_terms(terms[:term_count], weights, groups[:group_count], sums)
    return Program(splits[:split_count], runs, groups[:group_count], term_masks, term_weights, is_used, mask_count)


@compiled
def _sort_terms(terms: Array, weights: Floats, groups: Array, sums: int) -> tuple[Array, Array, Floats]:
    """A counting sort by group and sum. Also sets where each group's runs end."""
    starts = np.zeros(len(groups) * sums, np.int32)
    for term in range(len(terms)):
        starts[terms[term, 0]] += 1
    runs = np.empty((len(starts), 2), np.int32)
    run_count = end = 0
    for key in range(len(starts)):
        size, starts[key] = starts[key], end
        end += size
        if size:
            runs[run_count, 0], runs[run_count, 1] = key % sums, end
            run_count += 1
        groups[key // sums, 1] = run_count
    masks, ordered = np.empty(len(terms), np.int32), np.empty(len(terms))
    for term in range(len(terms)):
        place = starts[terms[term, 0]]
        starts[terms[term, 0]] += 1
        masks[place], ordered[place] = terms[term, 1], weights[term]
    return runs[:run_count], masks, ordered


@compiled
def _pass_tests(tests: Array, is_used: Array, members: Floats, tile: Floats, passed: Array) -> None:
    gaps = np.empty(len(tile) // LANES, np.uint64)
    for word in range(len(gaps)):
        gaps[word] = ~at_most(tile, word * LANES, np.inf)
    for test in range(len(tests)):
        node, first = tests[test], np.uint64(test * WORDS)
        if not is_used[test]:
            continue
        if node.count:
            for word in range(WORDS):
                passed[test * WORDS + word] = going_left(node, members, tile, node.column * TILE + word * LANES)
            continue
        # The common case, with nothing else in its loop.
        column, threshold = np.uint64(node.column * WORDS), node.threshold
        gap_mask = ~np.uint64(0) if node.gap_goes_left else np.uint64(0)
        for word in range(np.uint64(WORDS)):
            passed[first + word] = (
                at_most(tile, (column + word) * np.uint64(LANES), threshold) | gaps[column + word] & gap_mask
            )


@compiled
def run(forest: Forest, tests: Tests, program: Program, values: Floats, lines: Floats, first: int, count: int) -> None:
    """Fills `lines[:, first : first + count]` for the rows in `values`, shaped [columns, rows]."""
    width, rows = values.shape
    tile = aligned(width * TILE, np.float64)
    passed = aligned(len(tests.nodes) * WORDS, np.uint64)
    masks = aligned(program.mask_count * WORDS, np.uint64)
    masks[:WORDS] = ~np.uint64(0)
    sums = aligned(len(forest.base) * count * TILE, np.float64)
    term_masks, term_weights = program.term_masks, program.term_weights
    kept_words, kept_weights = np.empty(len(term_masks), np.uint64), np.empty(len(term_masks))

    for start in range(0, rows, TILE):
        size = min(TILE, rows - start)
        words = (size + LANES - 1) // LANES
        for column in range(width):
            source, target = values[column, start:], tile[column * TILE :]
            for row in range(size):
                target[row] = source[row]
        _pass_tests(tests.nodes, program.is_used, forest.members, tile, passed)

        sums[:] = 0.0
        first_split = first_run = term = 0
        for group in range(len(program.groups)):
            for split in range(first_split, program.groups[group, 0]):
                parent, test = program.splits[split, 0] * WORDS, program.splits[split, 1] * WORDS
                split_masks(masks, parent, passed, test, (2 * (split - first_split) + 1) * WORDS)
            for index in range(first_run, program.groups[group, 1]):
                total, end = program.runs[index, 0] * TILE, program.runs[index, 1]
                for word in range(np.uint64(words)):
                    # Most leaves are small, so many words are empty. Leaving them out needs no branch.
                    kept = np.uint64(0)
                    for own in range(np.uint64(term), np.uint64(end)):
                        bits = masks[np.uint64(term_masks[own]) + word]
                        kept_words[kept], kept_weights[kept] = bits, term_weights[own]
                        kept += np.uint64(bits != 0)
                    add_where(sums, total + np.int64(word) * LANES, kept_words, kept_weights, kept)
                term = end
            first_split, first_run = program.groups[group, 0], program.groups[group, 1]

        for output in range(len(forest.base)):
            running = sums[output * count * TILE :]
            for row in range(size):
                running[row] += forest.base[output]
            for point in range(count):
                step, line = sums[(output * count + point) * TILE :], lines[output, first + point, start:]
                if point:
                    for row in range(size):
                        running[row] += step[row]
                for row in range(size):
                    line[row] = running[row]
