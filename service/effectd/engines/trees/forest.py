"""One normal form for tree ensembles. Kernels check no bounds, so every index is checked here."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from effectd.arrays import Array, Floats, Mask
from effectd.engines import Unsupported

LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(8)
NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("column", np.int32),
        ("left", np.int32),
        ("right", np.int32),
        ("first", np.int32),
        ("count", np.int32),
        ("missing_goes_left", np.int32),
    ]
)


class Forest(NamedTuple):
    """A row goes left if its value is at most `threshold` or, where `count` > 0, is one of that many `members`.

    A leaf has column -1, and `count` entries in `targets` and `weights`. Both kinds start at `first`.
    """

    nodes: Array
    roots: Array
    members: Floats
    targets: Array
    weights: Floats
    base: Floats
    depth: int


@dataclass
class Nodes:
    """Trees as a reader finds them: an entry for each node, each leaf's vote and each member of a split's set."""

    modes: Array
    columns: Array
    values: Floats
    yes: Array
    no: Array
    missing_is_yes: Mask
    roots: Array
    vote_leaves: Array
    vote_targets: Array
    vote_weights: Floats
    member_nodes: Array
    member_values: Floats


def _check(raw: Nodes, width: int, targets: int) -> None:
    count = len(raw.modes)
    splits = raw.modes != LEAF
    bounded = [(raw.columns[splits], width), (raw.vote_targets, targets), (raw.roots, count)]
    if (
        any(len(values) != count for values in (raw.columns, raw.values, raw.yes, raw.no))
        or not len(raw.vote_leaves) == len(raw.vote_targets) == len(raw.vote_weights)
        or any(((values < 0) | (values >= end)).any() for values, end in bounded)
        or not len(raw.roots)
        or splits[raw.vote_leaves].any()
    ):
        raise ValueError
    if not np.isfinite(raw.vote_weights).all():
        raise Unsupported("a leaf's value is not finite")


def _merge_chains(raw: Nodes) -> None:
    """LightGBM writes `x in {a, b}` as a chain of equality tests that share one child. Make each one test."""
    is_equality = raw.modes == EQ
    heads = np.flatnonzero(is_equality)
    nodes, values = [raw.member_nodes, heads], [raw.member_values, raw.values[heads]]
    following = raw.no[heads]
    continues = np.zeros(len(raw.modes), bool)
    continues[heads] = (
        is_equality[following] & (raw.yes[following] == raw.yes[heads]) & (raw.columns[following] == raw.columns[heads])
    )
    heads = links = np.setdiff1d(np.flatnonzero(continues), raw.no[continues])
    after = raw.no.copy()
    for _ in range(len(raw.modes)):
        if not len(heads):
            break
        links = after[links]
        nodes.append(heads)
        values.append(raw.values[links])
        raw.missing_is_yes[heads] |= raw.missing_is_yes[links]
        raw.no[heads] = after[links]
        heads, links = heads[continues[links]], links[continues[links]]
    unequal = np.flatnonzero(raw.modes == NEQ)
    raw.member_nodes = np.concatenate([*nodes, unequal])
    raw.member_values = np.concatenate([*values, raw.values[unequal]])


def _depth(raw: Nodes) -> int:
    """Also proves that each node is reached once at most, so that a descent ends."""
    seen = np.zeros(len(raw.modes), bool)
    level, depth = raw.roots, 0
    while len(level):
        if seen[level].any() or not np.diff(np.sort(level)).all():
            raise Unsupported("its trees share nodes")
        seen[level] = True
        splits = level[raw.modes[level] != LEAF]
        level, depth = np.concatenate([raw.yes[splits], raw.no[splits]]), depth + 1
    return depth


def normal_form(raw: Nodes, width: int, base: Floats) -> Forest:
    """The forest of trees over `width` columns, whose sums start at `base`, [outputs]. May change `raw`.

    Raises ValueError if an index is out of range, and Unsupported for trees that the kernels cannot run.
    """
    _check(raw, width, len(base))
    _merge_chains(raw)
    count, modes = len(raw.modes), raw.modes
    is_leaf, is_set = modes == LEAF, np.isin(modes, (EQ, NEQ, MEMBER))
    if (
        np.isnan(raw.values[~is_leaf & (modes != MEMBER)]).any()
        or (raw.values[np.isin(modes, (LT, GTE))] == -np.inf).any()
    ):
        raise Unsupported("a threshold is not a number")
    is_swapped = np.isin(modes, (GT, GTE, NEQ))
    votes = np.flatnonzero(raw.vote_weights)
    votes = votes[np.argsort(raw.vote_leaves[votes], kind="stable")]
    vote_counts = np.bincount(raw.vote_leaves[votes], minlength=count)
    member_counts = np.bincount(raw.member_nodes, minlength=count)
    if (is_set & (member_counts == 0)).any():
        raise Unsupported("a split tests an empty set")

    nodes = np.zeros(count, NODE)
    # x < t is x <= the number just below t.
    nodes["threshold"] = np.where(np.isin(modes, (LT, GTE)), np.nextafter(raw.values, -np.inf), raw.values)
    nodes["column"] = np.where(is_leaf, -1, raw.columns)
    nodes["left"], nodes["right"] = (np.where(is_swapped, raw.no, raw.yes), np.where(is_swapped, raw.yes, raw.no))
    nodes["missing_goes_left"] = (raw.missing_is_yes | (modes == NEQ)) != is_swapped
    nodes["count"] = np.where(is_leaf, vote_counts, member_counts)
    nodes["first"] = np.where(is_leaf, np.cumsum(vote_counts), np.cumsum(member_counts)) - nodes["count"]
    return Forest(
        nodes=nodes,
        roots=raw.roots.astype(np.int32),
        members=raw.member_values[np.argsort(raw.member_nodes, kind="stable")],
        targets=raw.vote_targets[votes].astype(np.int32),
        weights=raw.vote_weights[votes],
        base=base,
        depth=_depth(raw),
    )


def joined(parts: Iterable[Forest], count: int) -> Forest:
    """One forest of the trees of several, which have the same base and `count` nodes in all."""
    nodes, lists, depth = np.empty(count, NODE), [], 0
    start = members = votes = 0
    for part in parts:
        own = nodes[start : start + len(part.nodes)]
        own[:] = part.nodes
        own["left"] += start
        own["right"] += start
        own["first"] += np.where(own["column"] < 0, votes, members)
        lists.append((part.roots + start, part.members, part.targets, part.weights))
        start, members, votes = start + len(own), members + len(part.members), votes + len(part.weights)
        depth = max(depth, part.depth)
    roots, all_members, targets, weights = map(np.concatenate, zip(*lists, strict=True))
    return Forest(nodes[:start], roots, all_members, targets, weights, part.base, depth)
