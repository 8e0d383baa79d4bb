"""Compiles every engine's kernels, or loads them from the cache, ahead of any model that needs them."""

import numpy as np

from effectd.engines.activations import sigmoid, softmax
from effectd.engines.dense import relu
from effectd.engines.distance.nearest import find_nearest
from effectd.engines.distance.sums import partial_distances
from effectd.engines.simd import LANES
from effectd.engines.trees import symmetric
from effectd.engines.trees.flat_forest import flatten
from effectd.engines.trees.forest import NODE, Forest
from effectd.engines.trees.kernels import Bitsets, GridChunk, RowLists, Symmetric, TreeKernel
from effectd.engines.trees.thresholds import mark_near


def _full_tree(levels: int) -> Forest:
    nodes, positions = np.zeros(2 ** (levels + 1) - 1, NODE), np.arange(2 ** (levels + 1) - 1)
    nodes["left"], nodes["right"] = 2 * positions + 1, 2 * positions + 2
    nodes["column"][nodes["left"] >= len(nodes)] = -1
    nothing = np.zeros(0)
    return Forest(nodes, np.zeros(1, np.int32), nothing, np.zeros(0, np.int32), nothing, np.zeros(1), levels + 1)


def warm_kernels() -> None:
    forest = _full_tree(symmetric.FEWEST_LEVELS)
    kernels: list[TreeKernel] = [RowLists(forest), *map(Symmetric, filter(None, [symmetric.as_symmetric(forest)]))]
    for dtype in np.dtype(np.float32), np.dtype(np.float64):
        kernels.append(Bitsets(flatten(forest, dtype), dtype))
        row, matrix = np.zeros(LANES, dtype), np.zeros((LANES, LANES), dtype)
        seconds, thirds = relu.in_slices(matrix), relu.in_slices(matrix[:1])
        relu.run(matrix[:1], row, row, seconds, matrix, matrix, thirds, np.zeros((1, 1, 1), dtype))
    for kernel in kernels:
        plan = kernel.prepare(GridChunk.of(1, np.zeros(0, np.intp), np.zeros((0, 1)), 0))
        plan.fill(np.zeros((1, 1), kernel.dtype), np.zeros((1, 1, 1)))
    mark_near(np.zeros(1, np.float32), np.zeros(1), 1.0, np.zeros(1, bool))
    softmax(sigmoid(np.zeros((1, 1))))
    partial_distances(np.zeros(1, np.intp), np.zeros((1, 1)), np.zeros((1, 1)), True)
    find_nearest(np.zeros((1, 2)), np.zeros((1, 2)), 1, np.ones(3))
