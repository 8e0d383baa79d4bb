"""One normal form for ONNX's tree operators. Kernels check no bounds, so every index is checked here."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices, Mask
from effectd.models.engines import Unsupported
from effectd.models.graph import attribute

LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(8)
MODES = {f"BRANCH_{name}": mode for mode, name in enumerate(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])} | {"LEAF": LEAF}
LARGEST_EXACT_MEMBER = 30
"""With a larger one, onnxruntime truncates a value before it tests a set, so that 2.5 is a member of {2, 40}."""
NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("column", np.int32),
        ("left", np.int32),
        ("right", np.int32),
        ("first", np.int32),
        ("count", np.int32),
        ("gap_goes_left", np.int32),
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
class _Nodes:
    """The operator's own description, with children as positions."""

    modes: Array
    columns: Array
    values: Floats
    yes: Array
    no: Array
    gap_is_yes: Mask
    roots: Array
    vote_leaves: Array
    vote_targets: Array
    vote_weights: Floats
    member_nodes: Array
    member_values: Floats


def read_forest(node: NodeProto, width: int) -> Forest:
    try:
        raw = _read_opset_5(node) if node.op_type == "TreeEnsemble" else _read_opset_1(node)
        targets = int(attribute(node, "n_targets"))
        base = np.zeros(targets) + np.asarray(attribute(node, "base_values", 0.0), np.float64)
        aggregate = attribute(node, "aggregate_function", "SUM")
        if aggregate not in ("SUM", "AVERAGE", 0, 1):
            raise Unsupported("its trees are combined by minimum or maximum")
        if aggregate in ("AVERAGE", 0):
            raw.vote_weights = raw.vote_weights / len(raw.roots)
        _check(raw, width, targets)
        return _normal_form(raw, base)
    except (ValueError, IndexError, KeyError, TypeError) as error:
        raise Unsupported("its tree attributes are inconsistent") from error


def _gap_flags(node: NodeProto, count: int) -> Mask:
    return np.full(count, attribute(node, "nodes_missing_value_tracks_true", 0), bool)


def _read_opset_1(node: NodeProto) -> _Nodes:
    trees, ids = attribute(node, "nodes_treeids"), attribute(node, "nodes_nodeids")
    modes = np.fromiter(map(MODES.__getitem__, attribute(node, "nodes_modes")), np.int8)
    if min(trees.min(), ids.min()) < 0 or max(trees.max(), ids.max()) >= 2**31:
        raise ValueError
    keys = trees << 32 | ids
    order = np.argsort(keys, kind="stable")
    roots = np.flatnonzero(np.diff(trees, prepend=-1))
    if (np.diff(keys[order]) == 0).any() or len(roots) != len(np.unique(trees[roots])):
        raise ValueError

    def position(tree: Array, node_id: Array) -> Indices:
        wanted = tree << 32 | node_id
        found = order[np.searchsorted(keys[order], wanted)]
        if (keys[found] != wanted).any():
            raise KeyError
        return np.asarray(found)

    def child(name: str) -> Indices:
        return position(trees, np.where(modes == LEAF, ids, attribute(node, name)))

    return _Nodes(
        modes=modes,
        columns=attribute(node, "nodes_featureids"),
        values=attribute(node, "nodes_values").astype(np.float64),
        yes=child("nodes_truenodeids"),
        no=child("nodes_falsenodeids"),
        gap_is_yes=_gap_flags(node, len(modes)),
        roots=roots,
        vote_leaves=position(attribute(node, "target_treeids"), attribute(node, "target_nodeids")),
        vote_targets=attribute(node, "target_ids"),
        vote_weights=attribute(node, "target_weights").astype(np.float64),
        member_nodes=np.zeros(0, np.intp),
        member_values=np.zeros(0),
    )


def _read_opset_5(node: NodeProto) -> _Nodes:
    """This operator lists splits and leaves apart. Each use of a leaf becomes a node after the splits."""
    modes = attribute(node, "nodes_modes").astype(np.intp)
    splits = len(modes)
    children = np.concatenate([attribute(node, "nodes_truenodeids"), attribute(node, "nodes_falsenodeids")])
    is_leaf = np.concatenate([attribute(node, "nodes_trueleafs"), attribute(node, "nodes_falseleafs")]) != 0
    leaves = children[is_leaf]
    if modes.max() > MEMBER or children.min() < 0 or (children[~is_leaf] >= splits).any():
        raise ValueError
    children[is_leaf] = splits + np.arange(len(leaves))
    # Each set of members ends with NaN.
    listed = np.asarray(attribute(node, "membership_values", []), np.float64)
    is_member = ~np.isnan(listed)
    if not np.isin(listed[is_member], range(LARGEST_EXACT_MEMBER + 1)).all():
        raise Unsupported(f"a split's set has a member outside 0 to {LARGEST_EXACT_MEMBER}")

    def padded(values: Array, fill: Any = 0) -> Array:
        return np.concatenate([values, np.full(len(leaves), fill, values.dtype)])

    return _Nodes(
        modes=padded(modes, LEAF),
        columns=padded(attribute(node, "nodes_featureids")),
        values=padded(attribute(node, "nodes_splits").astype(np.float64)),
        yes=padded(children[:splits]),
        no=padded(children[splits:]),
        gap_is_yes=padded(_gap_flags(node, splits)),
        roots=attribute(node, "tree_roots"),
        vote_leaves=splits + np.arange(len(leaves)),
        vote_targets=attribute(node, "leaf_targetids")[leaves],
        vote_weights=attribute(node, "leaf_weights").astype(np.float64)[leaves],
        member_nodes=np.flatnonzero(modes == MEMBER)[np.cumsum(~is_member)[is_member]],
        member_values=listed[is_member],
    )


def _check(raw: _Nodes, width: int, targets: int) -> None:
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


def _merge_chains(raw: _Nodes) -> None:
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
        raw.gap_is_yes[heads] |= raw.gap_is_yes[links]
        raw.no[heads] = after[links]
        heads, links = heads[continues[links]], links[continues[links]]
    unequal = np.flatnonzero(raw.modes == NEQ)
    raw.member_nodes = np.concatenate([*nodes, unequal])
    raw.member_values = np.concatenate([*values, raw.values[unequal]])


def _depth(raw: _Nodes) -> int:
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


def _normal_form(raw: _Nodes, base: Floats) -> Forest:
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
    nodes["gap_goes_left"] = (raw.gap_is_yes | (modes == NEQ)) != is_swapped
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
