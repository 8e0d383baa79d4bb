"""Finds the input columns that a graph's trees treat as category codes."""

from collections import defaultdict

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array
from effectd.engines.trees.forest import EQ, LEAF, MEMBER, NEQ
from effectd.models.onnx.engines.tree_reader import split_members, split_modes
from effectd.models.onnx.graph import TREE_OPERATORS, attribute
from effectd.models.onnx.traces import Lineage


def _tests(node: NodeProto) -> tuple[Array, Array, Array]:
    """The columns that trees test for equality, the value of each such test, and the columns that they order."""
    modes, columns = split_modes(node), attribute(node, "nodes_featureids")
    values, is_equality = attribute(node, "nodes_values", attribute(node, "nodes_splits")), np.isin(modes, (EQ, NEQ))
    member_nodes, members = split_members(node, modes)
    return (
        np.append(columns[is_equality], columns[member_nodes]),
        np.append(values[is_equality], members),
        np.unique(columns[~np.isin(modes, (EQ, NEQ, MEMBER, LEAF))]),
    )


def category_splits(lineage: Lineage) -> dict[int, list[float]]:
    """For each slot that trees only ever test for equality, as it is: the sorted values that they test for."""
    codes: dict[int, set[float]] = defaultdict(set)
    ordered: set[int] = set()
    for node in lineage.mixers:
        if node.op_type in TREE_OPERATORS and node.input[0] in lineage.traces:
            traces, (columns, values, others) = lineage.traces[node.input[0]].ravel(), _tests(node)
            ordered.update(trace.slot for trace in traces[others])
            for column in np.unique(columns).tolist():
                if traces[column].is_unchanged:
                    codes[traces[column].slot].update(values[columns == column].tolist())
    return {slot: sorted(values) for slot, values in codes.items() if slot not in ordered}
