"""Trees on top of other models' scores, as from stacking. The tree kernels run them too."""

from dataclasses import dataclass

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.engines.trees.thresholds import mark_near, thresholds_of
from effectd.models.links import apply_link
from effectd.models.manifest import Columns, Input, Points
from effectd.models.onnx.dependence import Dependence
from effectd.models.onnx.engines.members import Member, member_ending
from effectd.models.onnx.engines.processing import Preprocessing
from effectd.models.onnx.engines.trees import TreeEngine
from effectd.models.onnx.graph import TREE_OPERATORS
from effectd.models.onnx.lineage import trace_columns
from effectd.models.onnx.link_removal import only_reshapes

CELLS_AT_ONCE = 32_768
MOVING = frozenset({"Concat", "Slice", "Gather", "ArrayFeatureExtractor", "Constant"})


@dataclass(frozen=True)
class TreesOnTop:
    trees: Member
    slots: list[int]
    """For each of their columns: its position among the graph's slots, and then the members' scores."""
    thresholds: list[Floats]
    """For each of their columns."""

    def scores(
        self, below: list[Floats], margins: list[float], columns: Columns, points: Points
    ) -> tuple[Floats, Indices]:
        """From the members' scores, [columns, points, rows], to the same shape, and the cells close to a threshold."""
        shape = below[0].shape[1:]
        values = [points[slot][:, None] if slot in points else own for slot, own in enumerate(columns)]
        values += [column for own in below for column in own]
        shifts = np.repeat([0, *margins], [len(columns), *map(len, below)]).astype(np.float32)[self.slots]
        matrix = np.array([np.broadcast_to(values[slot], shape) for slot in self.slots], np.float32)
        matrix, is_near = matrix.reshape(len(matrix), -1), np.zeros(matrix[0].size, bool)
        for column in np.flatnonzero(shifts):
            mark_near(matrix[column], self.thresholds[column], float(shifts[column]), is_near)
        found = self._predict(matrix)
        if len(near := np.flatnonzero(is_near)):  # Only a threshold on the cell's own paths matters.
            close, middle = matrix.take(near, axis=1), found.take(near, axis=2)
            low, high = (self._predict(close + sign * shifts[:, None]) for sign in (-1, 1))
            near = near[((low != middle) | (high != middle)).any(axis=(0, 1))]
        return apply_link(found, self.trees.link).reshape(-1, *shape), near

    def _predict(self, matrix: Array) -> Floats:
        """In blocks that stay in the CPU's cache."""
        predict, starts = self.trees.engine.sweep({}), range(0, matrix.shape[1], CELLS_AT_ONCE)
        return np.concatenate([predict(matrix[:, start : start + CELLS_AT_ONCE]) for start in starts], axis=2)


def trees_on_top(after: Dependence, rounded: list[str]) -> TreesOnTop | None:
    """If the graph after the members is one tree ensemble, which takes scores and inputs as they are: that.

    It may test no `rounded` score for equality, as shifting a score does not show that it is close to such a test.
    """
    lineage, rest = after.lineage, after.lineage.graph
    if len(lineage.mixers) != 1 or (core := lineage.mixers[0]).op_type not in TREE_OPERATORS:
        return None
    traces, top = lineage.traces[core.input[0]].ravel(), rest.starting_at({core.input[0]: np.dtype(np.float32)})
    is_float32 = all(given.dtype == "float32" for given in after.inputs if given.name in rest.tensors_read)
    only_moves = all(node is core or node.op_type in MOVING or only_reshapes(node) for node in rest.nodes)
    if not (is_float32 and only_moves and all(node is core or only_reshapes(node) for node in top.nodes)):
        return None
    given, example = [Input(name=core.input[0], dtype="float32", columns=[""] * len(traces))], np.ones(1, np.float32)
    dependence = Dependence(trace_columns(top, given), given, [example] * len(traces))
    trees = member_ending(top, Preprocessing(dependence, core), dependence)
    assert isinstance(trees.engine, TreeEngine)
    forest, slots = trees.engine.forest, [own.slot for own in traces]
    is_rounded = np.array([own.name in rounded for own in after.inputs for _ in own.columns])[slots]
    splits = forest.nodes[forest.nodes["column"] >= 0]
    if splits["count"][is_rounded[splits["column"]]].any():
        return None
    return TreesOnTop(trees, slots, [thresholds_of(forest, column) for column in range(len(slots))])
