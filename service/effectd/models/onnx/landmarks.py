"""Reads from a graph where each input column's training values lay, in the column's own units."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Mask
from effectd.engines.trees.forest import EQ, LEAF, MEMBER, NEQ
from effectd.models.column_order import TrainingRange
from effectd.models.onnx.engines.tree_reader import split_members, split_modes
from effectd.models.onnx.graph import TREE_OPERATORS, attribute
from effectd.models.onnx.traces import Lineage, Trace

ENOUGH_VALUES = 8
"""With fewer distinct thresholds than this, a column may reach any distance beyond them."""
MANY_VALUES = 24


@dataclass
class Landmarks:
    """Each field maps a slot to values in that slot's own units."""

    thresholds: dict[int, Floats] = field(default_factory=dict)
    """Of every tree's split on it, and each member of a split by set."""
    category_codes: dict[int, list[float]] = field(default_factory=dict)
    """Where trees only ever test it for equality, as it is: the sorted values that they test for."""
    stored: dict[int, Floats] = field(default_factory=dict)
    """Its value in every support vector or stored neighbour, in one order of rows."""
    scalings: dict[int, tuple[float, float]] = field(default_factory=dict)
    """Where it is only scaled before columns mix: the value that becomes 0, and the step that becomes 1."""

    def training_range(self, slot: int) -> TrainingRange | None:
        """Where a slot's training values lay, or None if the graph does not show that."""
        return _training_range(self.stored.get(slot, self.thresholds.get(slot, np.zeros(0))), self.scalings.get(slot))


def find_landmarks(lineage: Lineage) -> Landmarks:
    """What the nodes in which columns first mix show about the values that they were fitted to."""
    found, thresholds, ordered = Landmarks(), defaultdict(list), set()
    for node in lineage.mixers:
        traces = lineage.traces.get(node.input[0] if node.input else "", np.zeros(0, object)).ravel()
        scaled = [(column, trace) for column, trace in enumerate(traces) if trace.scale]
        for _, trace in scaled:
            found.scalings.setdefault(trace.slot, (-trace.shift / trace.scale, 1 / trace.scale))
        rows = lineage.graph.constant(node.input[-1]) if node.op_type == "Scan" else attribute(node, "support_vectors")
        if rows is not None and rows.size and scaled and rows.size % len(traces) == 0:
            found.stored |= {trace.slot: _unscaled(rows.reshape(-1, len(traces))[:, at], trace) for at, trace in scaled}
        if node.op_type in TREE_OPERATORS and scaled:
            columns, values, is_equality = tree_splits(node)
            order = np.argsort(columns, kind="stable")
            starts = np.searchsorted(columns[order], np.arange(len(traces) + 1))
            for column, trace in scaled:
                if len(own := order[starts[column] : starts[column + 1]]):
                    thresholds[trace.slot].append(_unscaled(values[own], trace))
                    ordered |= set() if trace.is_unchanged and is_equality[own].all() else {trace.slot}
    found.thresholds = {slot: np.concatenate(parts) for slot, parts in thresholds.items()}
    found.category_codes = {
        slot: np.unique(own).tolist() for slot, own in found.thresholds.items() if slot not in ordered
    }
    return found


def tree_splits(node: NodeProto) -> tuple[Array, Array, Mask]:
    """For each comparison in a tree ensemble: its column, its value, and whether it is a test for equality."""
    modes, columns = split_modes(node), attribute(node, "nodes_featureids")
    values, (owners, members) = (
        attribute(node, "nodes_values", attribute(node, "nodes_splits")),
        split_members(node, modes),
    )
    is_plain = (modes != LEAF) & (modes != MEMBER)
    is_equality = np.append(np.isin(modes[is_plain], (EQ, NEQ)), np.ones(len(members), bool))
    return np.append(columns[is_plain], columns[owners]), np.append(values[is_plain], members), is_equality


def _unscaled(values: Array, trace: Trace) -> Floats:
    return np.asarray((values.astype(np.float64) - trace.shift) / (trace.scale or np.nan))


def _training_range(values: Floats, scaling: tuple[float, float] | None) -> TrainingRange | None:
    # A split that only sets missing values apart has an infinite or enormous threshold.
    values = values[np.abs(values) < 1e30]
    distinct = np.unique(values.astype(np.float32))
    centre, step = scaling or (0.0, 1.0)
    if len(distinct) < ENOUGH_VALUES and centre != 0 and step != 1 and np.isfinite(centre + step):
        # This holds for a mean and a standard deviation, a median and a quartile range, or a minimum and a range.
        step = abs(step)
        return TrainingRange(
            inner=(centre, centre + step), outer=(centre - 1.5 * step, centre + 1.5 * step), whole=None
        )
    if not len(values):
        return None
    # Splits of whole numbers lie on them or halfway between.
    is_whole = bool(np.allclose(2 * distinct, np.round(2 * distinct), rtol=0, atol=1e-6))
    outer = None
    if len(distinct) >= ENOUGH_VALUES:
        # The fewer the thresholds, the further the column may reach beyond them.
        margin = np.ptp(distinct) * (ENOUGH_VALUES / len(distinct)) ** 2
        outer = distinct[0] - margin, distinct[-1] + margin
    elif is_whole and distinct[0] >= 0:
        # Counts and codes start near 0, and may go on well past the last split.
        outer = 0, max(1, 2 * distinct[-1])
    return TrainingRange(
        inner=tuple(np.quantile(values, [0.1, 0.9])), outer=outer, whole=is_whole, sketchy=len(distinct) < MANY_VALUES
    )
