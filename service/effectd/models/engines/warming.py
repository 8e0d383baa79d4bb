"""Compiles every engine's kernels, or loads them from the cache, so that no request pays for that."""

import numpy as np

from effectd.models.engines import distances, hinges, symmetric
from effectd.models.engines.forest import NODE, Forest
from effectd.models.engines.lanes import LANES
from effectd.models.engines.neighbours import find_nearest
from effectd.models.engines.sweepers import Bitsets, RowLists, Stretch, Sweeper, Symmetric


def _full_tree(levels: int) -> Forest:
    nodes, positions = np.zeros(2 ** (levels + 1) - 1, NODE), np.arange(2 ** (levels + 1) - 1)
    nodes["left"], nodes["right"] = 2 * positions + 1, 2 * positions + 2
    nodes["column"][nodes["left"] >= len(nodes)] = -1
    nothing = np.zeros(0)
    return Forest(nodes, np.zeros(1, np.int32), nothing, np.zeros(0, np.int32), nothing, np.zeros(1), levels + 1)


def warm_kernels() -> None:
    forest = _full_tree(symmetric.FEWEST_LEVELS)
    sweepers: list[Sweeper] = [RowLists(forest), *map(Symmetric, filter(None, [symmetric.as_symmetric(forest)]))]
    for dtype in np.dtype(np.float32), np.dtype(np.float64):
        sweepers.append(Bitsets(forest, dtype))
        row, matrix = np.zeros(LANES, dtype), np.zeros((LANES, LANES), dtype)
        seconds, thirds = hinges.in_slices(matrix), hinges.in_slices(matrix[:1])
        hinges.run(matrix[:1], row, row, seconds, matrix, matrix, thirds, np.zeros((1, 1, 1), dtype))
    for sweeper in sweepers:
        plan = sweeper.prepare(Stretch.of(1, np.zeros(0, np.intp), np.zeros((0, 1)), 0))
        plan.fill(np.zeros((1, 1), sweeper.dtype), np.zeros((1, 1, 1)))
    distances.warm_kernels()
    find_nearest(np.zeros((1, 2)), np.zeros((1, 2)), 1, np.ones(3))
