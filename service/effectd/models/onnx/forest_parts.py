"""Cuts a large forest into smaller ones. Loading it whole would take onnxruntime twelve times its size."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from onnx import NodeProto, helper

from effectd.models.onnx.graph import TREE_OPERATORS, Graph, attribute
from effectd.models.onnx.packing import sliced

NODES_PER_PART = 100_000


def forest_parts(graph: Graph) -> Iterator[Graph]:
    """The graph with each run of its trees in turn. There are none unless it has one large ensemble."""
    ensembles = [node for node in graph.nodes if node.op_type in TREE_OPERATORS]
    # Whether several targets are probabilities shows only in their sum over all trees.
    if len(ensembles) == 1 and attribute(ensembles[0], "n_targets", 1) == 1:
        yield from (graph.with_nodes([part]) for part in ensemble_parts(ensembles[0]) if part is not ensembles[0])


def ensemble_parts(node: NodeProto) -> Iterator[NodeProto]:
    """A node for each run of its trees, or the node itself if it is small or cannot be cut."""
    return (_cut(node, own) for own in runs) if (runs := _runs(node)) else iter([node])


def _runs(node: NodeProto) -> list[dict[str, slice]]:
    """For each part: its run in the lists of nodes and in those of votes, by the prefix of their attributes."""
    prefixes = "nodes", "class" if node.op_type == "TreeEnsembleClassifier" else "target"
    trees = {prefix: attribute(node, f"{prefix}_treeids", np.zeros(0)) for prefix in prefixes}
    ids = np.unique(trees["nodes"])
    # Two trees at least, as an engine may treat a single one differently.
    count = min(len(trees["nodes"]) // NODES_PER_PART, len(ids) // 2)
    if count < 2 or any((np.diff(own) < 0).any() for own in trees.values()):
        return []
    firsts = ids[np.arange(1, count) * len(ids) // count]
    runs = [[slice(*ends) for ends in pairwise([0, *np.searchsorted(own, firsts), None])] for own in trees.values()]
    return [dict(zip(prefixes, pair, strict=True)) for pair in zip(*runs, strict=True)]


def _cut(node: NodeProto, runs: dict[str, slice]) -> NodeProto:
    part = helper.make_node(node.op_type, node.input, node.output, domain=node.domain)
    for found in node.attribute:
        run = runs.get(found.name.partition("_")[0])
        part.attribute.append(sliced(found, run) if run else found)
    return part
