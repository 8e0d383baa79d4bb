"""Runs a program of table lookups on rows held as bits, a tile at a time."""

import numpy as np

from effectd.arrays import Array, Floats
from effectd.engines.simd import LANES, TILE, WORDS, aligned, split_masks
from effectd.engines.trees.flat_forest import FlatForest
from effectd.engines.trees.lookups import CODE_BITS, CODES, lookup_adder, slice_codes
from effectd.engines.trees.programs import ALL_ROWS, Program
from effectd.engines.trees.tiles import pass_tests
from effectd.jit import compiled

# Codes are sliced a few lookups ahead, so that the CPU need not wait for them to be stored.
BATCH = 16
IN_ORDER = np.arange(BATCH * CODE_BITS)
add_entries = lookup_adder(CODE_BITS)


@compiled
def _add_steps(program: Program, passed: Array, masks: Array, words: int, sums: Floats) -> None:
    splits, lookups, tables = program.splits, program.lookups, program.tables
    planes = aligned(BATCH * CODE_BITS * WORDS, np.uint64)
    first_split = first_lookup = 0
    for group in range(len(program.groups)):
        last_split, last_lookup = int(program.groups[group, 0]), int(program.groups[group, 1])
        own = splits[first_split:last_split]
        for split in range(len(own)):
            split_masks(masks, own[split, 0], passed, own[split, 1], 2 * WORDS * (split + 1))
        for batch in range(first_lookup, last_lookup, BATCH):
            size = min(BATCH, last_lookup - batch)
            for index in range(size):
                slice_codes(planes, index * CODE_BITS * WORDS, masks, lookups, (batch + index) * CODES)
            for index in range(size):
                start = (batch + index) * CODES
                add_entries(sums, lookups[start] * TILE, planes, IN_ORDER, index * CODE_BITS, words, tables, start)
        first_split, first_lookup = last_split, last_lookup


@compiled
def _accumulate(sums: Floats, base: Floats, curves: Floats, first: int, count: int, start: int, size: int) -> None:
    """From a tile's steps to its curves. Also clears the sums for the next tile."""
    running = np.empty(size)
    for output in range(len(base)):
        for row in range(size):
            running[row] = base[output]
        for point in range(count):
            step, curve = sums[(output * count + point) * TILE :], curves[output, first + point, start:]
            for row in range(size):
                curve[row] = running[row] = running[row] + step[row]
                step[row] = 0.0


@compiled
def run(flat: FlatForest, program: Program, first: int, count: int, values: Array, curves: Floats) -> None:
    """Fills `curves[:, first : first + count]` for the rows in `values`, shaped [columns, rows]."""
    passed = aligned(len(flat.tests.nodes) * WORDS, np.uint64)
    masks = aligned(program.mask_count * WORDS, np.uint64)
    masks[ALL_ROWS : ALL_ROWS + WORDS] = ~np.uint64(0)
    sums = aligned(len(flat.base) * count * TILE, np.float64)
    for start in range(0, values.shape[1], TILE):
        size = min(TILE, values.shape[1] - start)
        pass_tests(flat.tests, program.tests, values, start, size, passed, WORDS)
        _add_steps(program, passed, masks, (size + LANES - 1) // LANES, sums)
        _accumulate(sums, flat.base, curves, first, count, start, size)
