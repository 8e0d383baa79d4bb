"""Rewrites LightGBM's linear leaves as plain trees that sum an intercept and slopes."""

from dataclasses import dataclass, replace

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.models.importers.booster import Booster, Encoded, Slopes
from effectd.models.importers.builder import GraphBuilder
from effectd.models.importers.trees import LEAF, Votes, places_in


@dataclass(frozen=True)
class LinearLeaves:
    """The first three arrays are shaped [linear leaves]. The others hold those leaves' terms, `sizes` for each."""

    votes: Indices
    """The position of the leaf's plain vote, which it gives if any of its columns is missing."""
    intercepts: Floats
    sizes: Indices
    columns: Indices
    slopes: Floats


@dataclass(frozen=True)
class MissingFlags:
    """1 where a value is missing, and 0 elsewhere."""

    columns: Indices

    @property
    def width(self) -> int:
        return len(self.columns)

    def write(self, graph: GraphBuilder, encoded: Encoded) -> str:
        return graph.cast(graph.add("IsNaN", graph.take(encoded.matrix, self.columns)), np.float64)


def with_linear_leaves(booster: Booster, leaves: LinearLeaves, origins: Floats) -> Booster:
    """The booster with these leaves made linear.

    Each becomes a chain of splits, one for each term, that lead to its plain vote if the term's column is missing.
    `origins`, shaped [features], lie near the features' values: measured from them, large terms do not cancel.
    """
    trees, plain, sizes = booster.trees, booster.trees.votes, leaves.sizes
    used, slot = np.unique(leaves.columns, return_inverse=True)
    stride, count, terms = 1 + len(used), len(trees.left), len(leaves.columns)
    leaf_of = np.arange(len(sizes)).repeat(sizes)
    nodes, scores = plain.nodes[leaves.votes], plain.scores[leaves.votes] * stride

    # Each term adds two nodes: where a row goes if it has the value, and where if not.
    present, absent = count + np.arange(terms), count + terms + np.arange(terms)
    tests = np.where(places_in(sizes) == 0, nodes[leaf_of], present - 1)
    ends = np.where(sizes > 0, count + np.cumsum(sizes) - 1, nodes)

    def extended(values: Array, fill: int, at_tests: Array | float) -> Array:
        longer = np.concatenate([values, np.full(2 * terms, fill, values.dtype)])
        longer[tests] = at_tests
        return longer

    others = np.setdiff1d(np.arange(len(plain.nodes)), leaves.votes)
    intercepts = leaves.intercepts + np.bincount(leaf_of, leaves.slopes * origins[leaves.columns], len(sizes))
    votes = Votes(
        nodes=np.concatenate([plain.nodes[others], absent, ends, ends[leaf_of]]),
        scores=np.concatenate([plain.scores[others] * stride, scores[leaf_of], scores, scores[leaf_of] + 1 + slot]),
        weights=np.concatenate(
            [plain.weights[others], plain.weights[leaves.votes][leaf_of], intercepts, leaves.slopes]
        ),
    )
    trees = replace(
        trees,
        left=extended(trees.left, LEAF, present),
        right=extended(trees.right, LEAF, absent),
        columns=extended(trees.columns, 0, leaves.columns),
        thresholds=extended(trees.thresholds, 0, np.inf),
        missing_left=extended(trees.missing_left, False, False),
        votes=votes,
    )
    slopes = Slopes(used, origins[used].astype(np.float64)) if terms else None
    return _with_flags(replace(booster, trees=trees, base=np.zeros(len(booster.base) * stride), slopes=slopes))


def _with_flags(booster: Booster) -> Booster:
    """Makes `value <= infinity` a test of a flag. Registration tries values at thresholds, and these would overflow."""
    trees = booster.trees
    asks_if_missing = (trees.thresholds == np.inf) & ~trees.missing_left & (trees.columns < len(booster.features))
    trees = replace(trees, thresholds=np.where(asks_if_missing, 0.5, trees.thresholds))
    return replace(booster, trees=trees).with_derived(np.flatnonzero(asks_if_missing), MissingFlags)
