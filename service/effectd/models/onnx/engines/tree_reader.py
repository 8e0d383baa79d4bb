"""Reads ONNX's tree operators into the kernels' normal form."""

from typing import Any

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Indices, Mask
from effectd.engines import Unsupported
from effectd.engines.trees.forest import LEAF, MEMBER, Forest, Nodes, joined, normal_form
from effectd.models.onnx.forest_parts import ensemble_parts
from effectd.models.onnx.graph import attribute

MODES = {f"BRANCH_{name}": mode for mode, name in enumerate(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])} | {"LEAF": LEAF}
LARGEST_EXACT_MEMBER = 30
"""With a larger one, onnxruntime truncates a value before it tests a set, so that 2.5 is a member of {2, 40}."""


def read_forest(node: NodeProto, width: int) -> Forest:
    """The trees of a regressor node that takes `width` columns. Raises Unsupported if no kernel can run them."""
    try:
        targets = int(attribute(node, "n_targets"))
        base = np.zeros(targets) + np.asarray(attribute(node, "base_values", 0.0), np.float64)
        aggregate = attribute(node, "aggregate_function", "SUM")
        if aggregate not in ("SUM", "AVERAGE", 0, 1):
            raise Unsupported("its trees are combined by minimum or maximum")
        if node.op_type == "TreeEnsemble":
            forest = normal_form(_read_opset_5(node), width, base)
        else:
            parts = (normal_form(_read_opset_1(part), width, base) for part in ensemble_parts(node))
            forest = joined(parts, len(attribute(node, "nodes_treeids")))
        return forest._replace(weights=forest.weights / len(forest.roots)) if aggregate in ("AVERAGE", 0) else forest
    except (ValueError, IndexError, KeyError, TypeError) as error:
        raise Unsupported("its tree attributes are inconsistent") from error


def _missing_flags(node: NodeProto, count: int) -> Mask:
    return np.full(count, attribute(node, "nodes_missing_value_tracks_true", 0), bool)


def _read_opset_1(node: NodeProto) -> Nodes:
    trees, ids = attribute(node, "nodes_treeids"), attribute(node, "nodes_nodeids")
    modes = split_modes(node)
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

    return Nodes(
        modes=modes,
        columns=attribute(node, "nodes_featureids"),
        values=attribute(node, "nodes_values").astype(np.float64),
        yes=child("nodes_truenodeids"),
        no=child("nodes_falsenodeids"),
        missing_is_yes=_missing_flags(node, len(modes)),
        roots=roots,
        vote_leaves=position(attribute(node, "target_treeids"), attribute(node, "target_nodeids")),
        vote_targets=attribute(node, "target_ids"),
        vote_weights=attribute(node, "target_weights").astype(np.float64),
        member_nodes=np.zeros(0, np.intp),
        member_values=np.zeros(0),
    )


def _read_opset_5(node: NodeProto) -> Nodes:
    """This operator lists splits and leaves apart. Each use of a leaf becomes a node after the splits."""
    modes = split_modes(node)
    splits = len(modes)
    children = np.concatenate([attribute(node, "nodes_truenodeids"), attribute(node, "nodes_falsenodeids")])
    is_leaf = np.concatenate([attribute(node, "nodes_trueleafs"), attribute(node, "nodes_falseleafs")]) != 0
    leaves = children[is_leaf]
    if modes.max() > MEMBER or children.min() < 0 or (children[~is_leaf] >= splits).any():
        raise ValueError
    children[is_leaf] = splits + np.arange(len(leaves))
    member_nodes, members = split_members(node, modes)
    if not np.isin(members, range(LARGEST_EXACT_MEMBER + 1)).all():
        raise Unsupported(f"a split's set has a member outside 0 to {LARGEST_EXACT_MEMBER}")

    def padded(values: Array, fill: Any = 0) -> Array:
        return np.concatenate([values, np.full(len(leaves), fill, values.dtype)])

    return Nodes(
        modes=padded(modes, LEAF),
        columns=padded(attribute(node, "nodes_featureids")),
        values=padded(attribute(node, "nodes_splits").astype(np.float64)),
        yes=padded(children[:splits]),
        no=padded(children[splits:]),
        missing_is_yes=padded(_missing_flags(node, splits)),
        roots=attribute(node, "tree_roots"),
        vote_leaves=splits + np.arange(len(leaves)),
        vote_targets=attribute(node, "leaf_targetids")[leaves],
        vote_weights=attribute(node, "leaf_weights").astype(np.float64)[leaves],
        member_nodes=member_nodes,
        member_values=members,
    )


def split_modes(node: NodeProto) -> Array:
    """Each node's kind of test, as one of the constants in `forest`."""
    modes = attribute(node, "nodes_modes")
    return (
        np.asarray(modes, np.intp)
        if node.op_type == "TreeEnsemble"
        else np.fromiter(map(MODES.__getitem__, modes), np.int8)
    )


def split_members(node: NodeProto, modes: Array) -> tuple[Indices, Array]:
    """For the splits that test a set: each member's node, and its value."""
    listed = np.asarray(attribute(node, "membership_values", []), np.float64)
    is_member = ~np.isnan(listed)  # Each set ends with NaN.
    return np.flatnonzero(modes == MEMBER)[np.cumsum(~is_member)[is_member]], listed[is_member]
