"""Cuts a large forest into smaller ones for its trial, as onnxruntime needs twelve times a forest's size to load it."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from onnx import AttributeProto, NodeProto, helper, numpy_helper

from effectd.models.onnx.graph import TREE_OPERATORS, Graph, attribute

NODES_PER_PART = 100_000


def forest_parts(graph: Graph) -> Iterator[Graph]:
    """The graph with each run of its trees in turn. There are none unless it has one large ensemble."""
    ensembles = [node for node in graph.nodes if node.op_type in TREE_OPERATORS]
    # Whether several targets are probabilities shows only in their sum over all trees.
    is_plain = len(ensembles) == 1 and attribute(ensembles[0], "n_targets", 1) == 1
    for runs in _runs(ensembles[0]) if is_plain else []:
        yield graph.with_nodes([_cut(ensembles[0], runs)])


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
        if (run := runs.get(found.name.partition("_")[0])) is None:
            part.attribute.append(found)
        elif found.type == AttributeProto.TENSOR:
            tensor = numpy_helper.from_array(numpy_helper.to_array(found.t)[run])
            part.attribute.add(name=found.name, type=found.type, t=tensor)
        else:
            lists = {"ints": found.ints[run], "floats": found.floats[run], "strings": found.strings[run]}
            part.attribute.add(name=found.name, type=found.type, **lists)
    return part
