"""Picks the fast engine that fits a graph's structure."""

from effectd.models.engines import Engine, Unsupported
from effectd.models.engines.committee import CommitteeEngine, members_of
from effectd.models.engines.cut import Front, find_core
from effectd.models.engines.dense import DenseEngine
from effectd.models.engines.layers import LINEAR_OPERATORS
from effectd.models.engines.neighbours import NeighbourEngine
from effectd.models.engines.svm import SVM_OPERATORS, SvmEngine
from effectd.models.engines.trees import TreeEngine
from effectd.models.graph import TREE_OPERATORS, Graph
from effectd.models.lineage import trace_columns
from effectd.models.recipe import Columns, EngineName, Input


def fast_engine(graph: Graph, inputs: list[Input], example: Columns) -> tuple[EngineName, Engine]:
    lineage = trace_columns(graph, inputs)
    members = {node.op_type for node in members_of(lineage)}
    # A classifier is left here only if more than a link follows it.
    if members and (len(lineage.mixers) > 1 or any("Classifier" in operator for operator in members)):
        return "trees" if members & TREE_OPERATORS else "dense", CommitteeEngine(lineage, inputs, example)
    core = find_core(lineage)
    if core.op_type in ("TreeEnsembleRegressor", "TreeEnsemble"):
        return "trees", TreeEngine(graph, core, Front(lineage, core, inputs, example))
    if core.op_type in LINEAR_OPERATORS:
        return "dense", DenseEngine(graph, core, Front(lineage, core, inputs, example))
    if core.op_type in SVM_OPERATORS:
        return "svm", SvmEngine(graph, core, Front(lineage, core, inputs, example), inputs)
    if core.op_type == "Scan":
        return "neighbours", NeighbourEngine(graph, core, Front(lineage, core, inputs, example), inputs)
    raise Unsupported(f"no fast engine covers the {core.op_type} node where its columns meet")
