"""Follows each input column through the nodes that treat columns apart: scalers, imputers, encoders.

It tells which columns' missing values the model handles, which categories it knows, and where columns first mix.
An operator without a rule mixes them, which is always safe.
"""

import numpy as np
from onnx import NodeProto

from effectd.models.manifest import Input
from effectd.models.onnx.graph import TREE_OPERATORS, Graph, attribute, reads
from effectd.models.onnx.trace_rules import follow
from effectd.models.onnx.traces import Lineage, Missing, SlotFacts, Trace


def trace_columns(graph: Graph, inputs: list[Input]) -> Lineage:
    """Follows every input column through the graph, as far as it stays apart from the others."""
    lineage = Lineage(graph, [])
    for given in inputs:
        slots = range(len(lineage.facts), len(lineage.facts) + len(given.columns))
        lineage.facts += [SlotFacts() for _ in slots]
        lineage.traces[given.name] = np.array([Trace(slot) for slot in slots]).reshape(
            (1,) if given.is_vector else (1, -1)
        )
    mixed: set[str] = set()
    for node in graph.nodes:
        used = reads(node)
        traced = used & lineage.traces.keys()
        if node.op_type == "Shape" or not (traced or used & mixed):
            continue
        results = None if used & mixed else follow(lineage, node)
        if results is not None:
            lineage.traces.update(zip(node.output, results, strict=False))
            mixed.update(node.output[len(results) :])
            continue
        mixed.update(node.output)
        if traced:
            lineage.mixers.append(node)
            _expose(lineage, traced, Missing.CARRIED if _directs_missing(graph, node) else Missing.FILLED)
    _expose(lineage, {graph.output} & lineage.traces.keys(), Missing.FILLED)
    return lineage


def _expose(lineage: Lineage, tensors: set[str], tolerated: Missing) -> None:
    for name in tensors:
        for trace in lineage.traces[name].flat:
            lineage.facts[trace.slot].handles_missing &= trace.missing <= tolerated


def _directs_missing(graph: Graph, node: NodeProto) -> bool:
    if node.op_type not in TREE_OPERATORS:
        return False
    # Boosting libraries define a direction even where every flag is 0. Only XGBoost splits with "<".
    return bool(
        graph.source.producer_name in ("OnnxMLTools", "CatBoost")
        or np.any(attribute(node, "nodes_missing_value_tracks_true", 0))
        or (graph.source.producer_name == "skl2onnx" and "BRANCH_LT" in attribute(node, "nodes_modes", []))
    )
