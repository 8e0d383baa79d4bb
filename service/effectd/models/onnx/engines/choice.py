"""Picks the fast engine that fits a graph's structure."""

from effectd.engines import Unsupported
from effectd.models.manifest import Columns, Input
from effectd.models.onnx.engines import Engine
from effectd.models.onnx.engines.dense import DenseEngine
from effectd.models.onnx.engines.ensemble import EnsembleEngine, members_of
from effectd.models.onnx.engines.layers import LINEAR_OPERATORS
from effectd.models.onnx.engines.neighbours import NeighbourEngine
from effectd.models.onnx.engines.processing import Preprocessing, find_core
from effectd.models.onnx.engines.svm import SVM_OPERATORS, SvmEngine
from effectd.models.onnx.engines.trees import TreeEngine
from effectd.models.onnx.graph import TREE_OPERATORS, Graph
from effectd.models.onnx.lineage import trace_columns


def fast_engine(graph: Graph, inputs: list[Input], example: Columns) -> tuple[str, Engine]:
    """The engine for a graph of raw scores, and its name. Raises Unsupported, with the reason, if none fits."""
    lineage = trace_columns(graph, inputs)
    members = {node.op_type for node in members_of(lineage)}
    # A classifier is left here only if more than a link follows it.
    if members and (len(lineage.mixers) > 1 or any("Classifier" in operator for operator in members)):
        return "trees" if members & TREE_OPERATORS else "dense", EnsembleEngine(lineage, inputs, example)
    core = find_core(lineage)
    if core.op_type in ("TreeEnsembleRegressor", "TreeEnsemble"):
        return "trees", TreeEngine(graph, core, Preprocessing(lineage, core, inputs, example))
    if core.op_type in LINEAR_OPERATORS:
        return "dense", DenseEngine(graph, core, Preprocessing(lineage, core, inputs, example))
    if core.op_type in SVM_OPERATORS:
        return "svm", SvmEngine(graph, core, Preprocessing(lineage, core, inputs, example), inputs)
    if core.op_type == "Scan":
        return "neighbours", NeighbourEngine(graph, core, Preprocessing(lineage, core, inputs, example), inputs)
    raise Unsupported(f"no fast engine covers the {core.op_type} node where its columns meet")
