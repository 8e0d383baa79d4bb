"""Runs a program of table lookups on rows held as bits, a tile at a time."""

import numpy as np

from effectd.arrays import Array, Floats
from effectd.jit import compiled
from effectd.models.engines.lanes import (
    CODE_BITS,
    CODES,
    LANES,
    TILE,
    WORDS,
    add_looked_up,
    aligned,
    at_most,
    going_left,
    not_above,
    slice_codes,
    split_masks,
)
from effectd.models.engines.outline import Outline
from effectd.models.engines.programs import ALL_ROWS, Program

# Codes are sliced a few lookups ahead, so that the CPU need not wait for them to be stored.
BATCH = 16
PLANES = CODE_BITS * WORDS


@compiled
def _pass_tests(outline: Outline, used: Array, values: Array, start: int, size: int, passed: Array) -> None:
    tile, column = aligned(TILE, values.dtype), -1
    for test in used:
        node, own = outline.tests[test], passed[test * WORDS :]
        if node.column != column:
            column = node.column
            for row in range(np.uint64(size)):
                tile[row] = values[np.uint64(column), np.uint64(start) + row]
        # The common cases have loops to themselves.
        threshold = node.threshold
        if node.count:
            for word in range(WORDS):
                own[word] = going_left(node, outline.members, tile, word * LANES)
        elif node.gap_goes_left:
            for word in range(WORDS):
                own[word] = not_above(tile, word * LANES, threshold)
        else:
            for word in range(WORDS):
                own[word] = at_most(tile, word * LANES, threshold)


@compiled
def _add_steps(program: Program, passed: Array, masks: Array, words: int, sums: Floats) -> None:
    splits, lookups, tables, planes = (
        program.splits,
        program.lookups,
        program.tables,
        aligned(BATCH * PLANES, np.uint64),
    )
    first_split = first_lookup = 0
    for group in range(len(program.groups)):
        last_split, last_lookup = int(program.groups[group, 0]), int(program.groups[group, 1])
        own = splits[first_split:last_split]
        for split in range(len(own)):
            split_masks(masks, own[split, 0], passed, own[split, 1], 2 * WORDS * (split + 1))
        for batch in range(first_lookup, last_lookup, BATCH):
            size = min(BATCH, last_lookup - batch)
            for index in range(size):
                slice_codes(planes, index * PLANES, masks, lookups, (batch + index) * CODES)
            for index in range(size):
                start = (batch + index) * CODES
                add_looked_up(sums, lookups[start] * TILE, planes, index * PLANES, words, tables, start)
        first_split, first_lookup = last_split, last_lookup


@compiled
def _accumulate(sums: Floats, base: Floats, lines: Floats, first: int, count: int, start: int, size: int) -> None:
    """Also clears the sums for the next tile."""
    running = np.empty(size)
    for output in range(len(base)):
        running[:] = base[output]
        for point in range(count):
            step, line = sums[(output * count + point) * TILE :], lines[output, first + point, start:]
            for row in range(size):
                line[row] = running[row] = running[row] + step[row]
                step[row] = 0.0


@compiled
def run(outline: Outline, program: Program, values: Array, lines: Floats, first: int, count: int) -> None:
    """Fills `lines[:, first : first + count]` for the rows in `values`, shaped [columns, rows]."""
    passed = aligned(len(outline.tests) * WORDS, np.uint64)
    masks = aligned(program.mask_count * WORDS, np.uint64)
    masks[ALL_ROWS : ALL_ROWS + WORDS] = ~np.uint64(0)
    sums = aligned(len(outline.base) * count * TILE, np.float64)
    for start in range(0, values.shape[1], TILE):
        size = min(TILE, values.shape[1] - start)
        _pass_tests(outline, program.tests, values, start, size, passed)
        _add_steps(program, passed, masks, (size + LANES - 1) // LANES, sums)
        _accumulate(sums, outline.base, lines, first, count, start, size)
