"""The one form in which every reader gives its trees."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from effectd.arrays import Array, Floats, Indices, Mask
from effectd.models.importers.refusals import require

LEAF = -1


@dataclass(frozen=True)
class Votes:
    """What the leaves add to the scores: leaf `nodes[i]` adds `weights[i]` to score `scores[i]`."""

    nodes: Indices
    scores: Indices
    weights: Floats

    @classmethod
    def of_vectors(cls, nodes: Indices, weights: Floats) -> Votes:
        """For leaves that add to every score. `weights` is shaped [leaves, scores]."""
        width = weights.shape[1]
        return cls(nodes.repeat(width), np.tile(np.arange(width), len(nodes)), weights.ravel())


@dataclass(frozen=True)
class Sets:
    """The categorical splits, `nodes`. A row goes left at node `owners[i]` if its value is `members[i]`."""

    nodes: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    owners: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    members: Indices = field(default_factory=lambda: np.zeros(0, np.intp))


@dataclass(frozen=True)
class Trees:
    """All trees' nodes in one list, in any order. The arrays from `left` to `missing_left` are shaped [nodes].

    A row goes left if its value in `columns` is at most the threshold or, if `strict`, below it.
    """

    roots: Indices
    left: Indices
    """A node's position, or LEAF."""
    right: Indices
    columns: Indices
    thresholds: Floats
    missing_left: Mask
    votes: Votes
    sets: Sets = field(default_factory=Sets)
    strict: bool = False

    def walk(self) -> tuple[Indices, Indices]:
        """The nodes that the roots lead to, tree by tree with the root first, and the tree of each.

        Raises ValueError unless they are trees: no node may be reached twice.
        """
        count = len(self.left)
        require(all(len(own) == count for own in (self.right, self.columns, self.thresholds, self.missing_left)))
        tree_of, levels, reached = np.full(count, -1), [], 0
        level, trees = self.roots, np.arange(len(self.roots))
        while len(level):
            reached += len(level)
            require(reached <= count and is_within(level, count))
            tree_of[level] = trees
            levels.append(level)
            splits = level[self.left[level] != LEAF]
            level, trees = np.concatenate([self.left[splits], self.right[splits]]), np.tile(tree_of[splits], 2)
        require(0 < reached == np.count_nonzero(tree_of >= 0))
        nodes = np.concatenate(levels)
        nodes = nodes[np.argsort(tree_of[nodes], kind="stable")]
        return nodes, tree_of[nodes]

    def with_smaller_sets(self, level_counts: Indices) -> Trees:
        """Equal trees, in which a set of most of a column's levels is replaced by the rest, and its children swapped.

        `level_counts`, shaped [columns], is the number of codes that each can hold, or 0 if that is not known.
        """
        sets, totals = self.sets, level_counts[self.columns]
        is_flipped = (totals > 0) & (2 * np.bincount(sets.owners, minlength=len(totals)) > totals)
        sizes, dropped = np.where(is_flipped, totals, 0), is_flipped[sets.owners]
        require(is_within(sets.members[dropped], totals[sets.owners[dropped]]))
        is_outside = np.ones(sizes.sum(), bool)
        is_outside[starts_of(sizes)[sets.owners[dropped]] + sets.members[dropped]] = False
        owners = np.concatenate([sets.owners[~dropped], np.arange(len(sizes)).repeat(sizes)[is_outside]])
        return replace(
            self,
            left=np.where(is_flipped, self.right, self.left),
            right=np.where(is_flipped, self.left, self.right),
            missing_left=self.missing_left ^ is_flipped,
            sets=Sets(sets.nodes, owners, np.concatenate([sets.members[~dropped], places_in(sizes)[is_outside]])),
        )


def is_within(positions: Array, ends: Array | int) -> bool:
    """Whether every position is at least 0 and below its end."""
    return bool(((positions >= 0) & (positions < ends)).all())


def starts_of(sizes: Indices) -> Indices:
    """Where each of several runs starts, when runs of these sizes are laid end to end."""
    return np.cumsum(sizes) - sizes


def places_in(sizes: Indices) -> Indices:
    """Each item's place in its own run: sizes 2 and 3 give 0, 1, 0, 1, 2."""
    return np.arange(sizes.sum()) - starts_of(sizes).repeat(sizes)


def joined(parts: Iterable[Any], dtype: DTypeLike, sizes: Indices | None = None) -> Array:
    """Lists of numbers, or of their spellings, end to end. Each must have its length in `sizes`, if that is given."""
    lists = [part.tolist() if isinstance(part, np.ndarray) else part for part in parts]
    require(sizes is None or np.array_equal([len(part) for part in lists], sizes))
    return np.fromiter(chain.from_iterable(lists), dtype)
