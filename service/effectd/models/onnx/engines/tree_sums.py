"""Makes one tree ensemble of a sum of single trees that each pass through nodes of their own, as in isolation forests.

What depends on one tree alone is run once for each leaf.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from effectd.arrays import Array
from effectd.engines import Unsupported
from effectd.models.onnx.graph import Graph, attribute
from effectd.models.onnx.session import RuntimeFailure, Session

COPIED = ("nodes_nodeids", "nodes_modes", "nodes_values", "nodes_truenodeids", "nodes_falsenodeids", "target_nodeids")


def with_summed_trees(graph: Graph) -> Graph:
    """The graph with each such sum replaced."""
    made = []
    for node in graph.nodes:
        if node.op_type == "Sum" and len(node.input) > 1:
            with suppress(Unsupported, RuntimeFailure):
                made.append(_as_ensemble(graph, node))
    return graph.with_nodes(made) if made else graph


def _as_ensemble(graph: Graph, total: NodeProto) -> NodeProto:
    sources, trees = zip(*(_read_term(graph, name, number) for number, name in enumerate(total.input)), strict=True)
    if len(set(sources)) > 1:
        raise Unsupported("its trees take different tensors")
    settings: dict[str, Any] = {name: np.concatenate([tree[name] for tree in trees]).tolist() for name in trees[0]}
    return helper.make_node(
        "TreeEnsembleRegressor", sources[:1], total.output, domain="ai.onnx.ml", n_targets=1, **settings
    )


def _read_term(graph: Graph, term: str, number: int) -> tuple[str, dict[str, Array]]:
    """The tensor that a term's tree reads, and its attributes with the term's values as leaves."""
    tree, tail = _tree_before(graph, term)
    found = {name: np.asarray(attribute(tree, name)) for name in COPIED}
    leaves, weights = found["nodes_nodeids"][found["nodes_modes"] == "LEAF"], attribute(tree, "target_weights")
    is_plain = attribute(tree, "post_transform", "NONE") == "NONE" and not np.any(attribute(tree, "base_values", 0))
    is_single = attribute(tree, "n_targets") == 1 and np.ptp(attribute(tree, "nodes_treeids")) == 0
    has_one_vote_a_leaf = sorted(leaves) == sorted(found["target_nodeids"])
    if not (is_plain and is_single and has_one_vote_a_leaf and weights.dtype == found["nodes_values"].dtype == "f4"):
        raise Unsupported("it is no plain tree")
    values = Session(tail).tensors({tree.output[0]: weights[:, None]})[term]
    if values.shape != (len(weights), 1) or values.dtype != np.float32:
        raise Unsupported("it gives no score")
    source, columns = _before_selection(graph, tree.input[0], attribute(tree, "nodes_featureids"))
    return source, found | {
        "nodes_treeids": np.full(len(columns), number),
        "nodes_featureids": columns,
        "nodes_missing_value_tracks_true": np.full(len(columns), attribute(tree, "nodes_missing_value_tracks_true", 0)),
        "target_treeids": np.full(len(weights), number),
        "target_ids": np.zeros(len(weights), np.int64),
        "target_weights": values[:, 0],
    }


def _tree_before(graph: Graph, term: str) -> tuple[NodeProto, Graph]:
    """The one tree that a tensor depends on, and the nodes between them."""
    node = graph.producers.get(term)
    while node is not None and node.op_type != "TreeEnsembleRegressor":
        node = next(
            (graph.producers[name] for name in node.input if name in graph.producers and graph.constant(name) is None),
            None,
        )
    if node is None or len((tail := graph.ending_at(term).starting_at({node.output[0]: np.dtype("f4")})).inputs) != 1:
        raise Unsupported("it depends on more than one tree")
    return node, tail


def _before_selection(graph: Graph, tensor: str, columns: Array) -> tuple[str, Array]:
    """Each tree may take its own choice of a common tensor's columns."""
    node = graph.producers.get(tensor)
    if node is not None and node.op_type == "Gather" and attribute(node, "axis") == 1:
        chosen = graph.constant(node.input[1])
        if chosen is not None and chosen.ndim == 1 and (chosen >= 0).all():
            return node.input[0], chosen[columns]
    return tensor, columns
