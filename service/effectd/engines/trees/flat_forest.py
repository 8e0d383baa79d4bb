"""A forest of shallow trees as flat lists, so that a sweep can be planned without descending them."""

from typing import Any, NamedTuple

import numpy as np

from effectd.arrays import Array, Floats, Mask
from effectd.engines.trees.forest import Forest
from effectd.engines.trees.tiles import Tests, distinct_tests
from effectd.jit import compiled


class FlatForest(NamedTuple):
    """A tree's root has place 0, and its k-th split makes places 2k+1 and 2k+2."""

    tests: Tests
    splits: Array
    """[place, test], each after its parent."""
    votes: Array
    """[place, target], from left to right."""
    weights: Floats
    ends: Array
    """For each tree: [end of its splits, end of its votes]."""
    base: Floats

    def reading(self, columns: Array) -> Mask:
        """Which trees split on any of these columns."""
        splits = np.flatnonzero(np.isin(self.tests.nodes["column"], columns)[self.splits[:, 1]])
        return np.bincount(np.searchsorted(self.ends[:, 0], splits, "right"), minlength=len(self.ends)) > 0

    def only(self, trees: Mask) -> FlatForest:
        """Some of the trees."""
        sizes = np.diff(self.ends, axis=0, prepend=0)
        splits, votes = (np.flatnonzero(trees.repeat(own)) for own in sizes.T)
        ends = sizes[trees].cumsum(axis=0).astype(np.uint32)
        return FlatForest(self.tests, self.splits[splits], self.votes[votes], self.weights[votes], ends, self.base)


def flatten(forest: Forest, dtype: np.dtype[Any]) -> FlatForest:
    """The forest as flat lists, with its thresholds rounded for rows of this type."""
    tests, test_of_node = distinct_tests(forest, dtype)
    return FlatForest(tests, *_descend(forest, test_of_node), forest.base)


@compiled
def _descend(forest: Forest, test_of_node: Array) -> tuple[Array, Array, Floats, Array]:
    splits, ends = np.empty((len(forest.nodes), 2), np.uint32), np.empty((len(forest.roots), 2), np.uint32)
    votes, weights = np.empty((len(forest.weights), 2), np.uint32), np.empty(len(forest.weights))
    stack = np.empty((forest.depth + 1, 2), np.int32)
    split_count = vote_count = 0
    for tree in range(len(forest.roots)):
        stack[0, 0], stack[0, 1] = forest.roots[tree], 0
        height, first_split = 1, split_count
        while height:
            height -= 1
            position, place = stack[height, 0], stack[height, 1]
            node = forest.nodes[position]
            if node.column < 0:
                for vote in range(node.first, node.first + node.count):
                    votes[vote_count, 0], votes[vote_count, 1] = place, forest.targets[vote]
                    weights[vote_count] = forest.weights[vote]
                    vote_count += 1
                continue
            splits[split_count, 0], splits[split_count, 1] = place, test_of_node[position]
            split_count += 1
            stack[height, 0], stack[height, 1] = node.right, 2 * (split_count - first_split)
            stack[height + 1, 0], stack[height + 1, 1] = node.left, 2 * (split_count - first_split) - 1
            height += 2
        ends[tree, 0], ends[tree, 1] = split_count, vote_count
    return splits[:split_count], votes[:vote_count], weights[:vote_count], ends
