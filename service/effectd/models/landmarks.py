"""Reads from a graph where each input column's training values lay, in the column's own units."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats
from effectd.models.column_order import TrainingRange
from effectd.models.graph import TREE_OPERATORS, attribute
from effectd.models.traces import Lineage, Trace

ENOUGH_VALUES = 8
"""With fewer distinct thresholds than this, a column may reach any distance beyond them."""
MANY_VALUES = 24


def training_ranges(lineage: Lineage) -> list[TrainingRange | None]:
    """For each slot, where its training values lay, or None if the graph does not show that."""
    known = tree_thresholds(lineage) | stored_values(lineage)
    scaled = scalings(lineage)
    return [_training_range(known.get(slot, np.zeros(0)), scaled.get(slot)) for slot in range(len(lineage.facts))]


def tree_thresholds(lineage: Lineage) -> dict[int, Floats]:
    """For each slot that trees split on: the threshold of every such split, and each member of a split by set."""
    found: dict[int, list[Floats]] = defaultdict(list)
    for node, traces in _mixed_columns(lineage):
        if node.op_type in TREE_OPERATORS:
            columns, values = _splits(node)
            order = np.argsort(columns, kind="stable")
            edges = np.searchsorted(columns[order], np.arange(len(traces) + 1))
            for trace, start, end in zip(traces, edges, edges[1:], strict=False):
                if trace.scale and end > start:
                    found[trace.slot].append(_unscaled(values[order[start:end]], trace))
    return {slot: np.concatenate(parts) for slot, parts in found.items()}


def stored_values(lineage: Lineage) -> dict[int, Floats]:
    """For each slot of a distance model: its value in every support vector or stored neighbour, in one row order."""
    found: dict[int, Floats] = {}
    for node, traces in _mixed_columns(lineage):
        is_scan = node.op_type == "Scan"
        rows = lineage.graph.constant(node.input[-1]) if is_scan else attribute(node, "support_vectors")
        if rows is not None and rows.size and rows.size % len(traces) == 0:
            columns = zip(traces, rows.reshape(-1, len(traces)).T, strict=True)
            found |= {trace.slot: _unscaled(values, trace) for trace, values in columns if trace.scale}
    return found


def scalings(lineage: Lineage) -> dict[int, tuple[float, float]]:
    """For each slot that is only scaled before columns mix: the value that becomes 0, and the step that becomes 1."""
    found: dict[int, tuple[float, float]] = {}
    for _, traces in _mixed_columns(lineage):
        for trace in traces:
            if trace.scale:
                found.setdefault(trace.slot, (-trace.shift / trace.scale, 1 / trace.scale))
    return found


def _mixed_columns(lineage: Lineage) -> Iterator[tuple[NodeProto, Array]]:
    for node in lineage.mixers:
        if node.input and node.input[0] in lineage.traces and lineage.traces[node.input[0]].size:
            yield node, lineage.traces[node.input[0]].ravel()


def _unscaled(values: Array, trace: Trace) -> Floats:
    return np.asarray((values.astype(np.float64) - trace.shift) / (trace.scale or np.nan))


def _splits(node: NodeProto) -> tuple[Array, Array]:
    """The column and the value of each comparison in a tree ensemble."""
    columns = np.asarray(attribute(node, "nodes_featureids", []), np.intp)
    values = np.asarray(attribute(node, "nodes_values", attribute(node, "nodes_splits", [])))
    modes = attribute(node, "nodes_modes", [])
    if node.op_type != "TreeEnsemble":
        is_split = np.array([mode != "LEAF" for mode in modes], bool)
        return columns[is_split], values[is_split]
    # The sets of the nodes in mode 6 follow each other, and a NaN ends each.
    by_set, members = np.asarray(modes) == 6, attribute(node, "membership_values", np.zeros(0))
    is_end = np.isnan(members)
    owners = columns[by_set][np.cumsum(is_end)[~is_end]]
    return np.r_[columns[~by_set], owners], np.r_[values[~by_set], members[~is_end]]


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
