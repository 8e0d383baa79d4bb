"""Picks the fast engine that fits a graph's structure."""

import numpy as np

from effectd.models.engines import Engine, Unsupported, hinges
from effectd.models.engines.cut import Front, find_core
from effectd.models.engines.dense import DenseEngine
from effectd.models.engines.forest import NODE, Forest
from effectd.models.engines.lanes import LANES
from effectd.models.engines.layers import LINEAR_OPERATORS
from effectd.models.engines.trees import ForestSweeper, TreeEngine
from effectd.models.graph import Graph
from effectd.models.lineage import trace_columns
from effectd.models.recipe import Columns, EngineName, Input


def fast_engine(graph: Graph, inputs: list[Input], example: Columns) -> tuple[EngineName, Engine]:
    lineage = trace_columns(graph, inputs)
    core = find_core(lineage)
    if core.op_type in ("TreeEnsembleRegressor", "TreeEnsemble"):
        return "trees", TreeEngine(graph, core, Front(lineage, core, inputs, example))
    if core.op_type in LINEAR_OPERATORS:
        return "dense", DenseEngine(graph, core, Front(lineage, core, inputs, example))
    raise Unsupported(f"no fast engine covers the {core.op_type} node where its columns meet")


def warm_kernels() -> None:
    """Compiles every kernel, or loads it from the cache, so that no request pays for that."""
    leaf = np.zeros(1, NODE)
    leaf["column"] = -1
    forest = Forest(leaf, np.zeros(1, np.int32), np.zeros(0), np.zeros(0, np.int32), np.zeros(0), np.zeros(1), 1)
    for dtype in np.float32, np.float64:
        for is_deep in False, True:
            sweeper = ForestSweeper(forest, 1, np.dtype(dtype), is_deep)
            fill = sweeper.prepare(np.zeros(0, np.intp), np.zeros((0, 1)), 0)
            fill(np.zeros((1, 1), sweeper.dtype), np.zeros((1, 1, 1)))
        row, matrix = np.zeros(LANES, dtype), np.zeros((LANES, LANES), dtype)
        hinges.run(matrix[:1], row, row, matrix, matrix, matrix, matrix[:1], np.zeros((1, 1, 1), dtype))
