"""Made-up rows on which registration tries a model: typical values, thresholds and their neighbours, missing values."""

from collections import defaultdict

import numpy as np

from effectd.arrays import Array, Floats
from effectd.models.encoding import as_columns, encode_known_levels, encode_numbers
from effectd.models.manifest import Columns, Points
from effectd.models.onnx.graph import TREE_OPERATORS, attribute
from effectd.models.onnx.traces import Lineage
from effectd.schemas.registry import Feature

NODES_SAMPLED = 20_000


def probe_rows(features: list[Feature], lineage: Lineage, count: int) -> Columns:
    """`count` rows on which to try a model, the same each time."""
    random = np.random.default_rng(0)
    typical, thresholds = _landmarks(lineage, random, count)
    row: Points = {}
    for feature in features:
        slot = feature.slots[0]
        if feature.levels or feature.dtype == "object":
            row |= encode_known_levels(feature, random.integers(len(feature.levels or "a"), size=count))
        else:
            numbers = typical.get(slot, random.normal(size=count))
            if slot in thresholds:
                near = _beside(random.choice(thresholds[slot], count), feature.dtype, random)
                numbers = np.where(random.random(count) < 0.9, near, numbers)
            row |= encode_numbers(feature, _representable(numbers, feature.dtype))
        if feature.accepts_missing:
            row[slot][random.random(count) < 0.08] = feature.missing_text if feature.dtype == "object" else np.nan
    return as_columns(row)


def _landmarks(
    lineage: Lineage, random: np.random.Generator, count: int
) -> tuple[dict[int, Floats], dict[int, list[float]]]:
    """In each slot's own units: values that are typical after scaling, and the thresholds of trees."""
    typical: dict[int, Floats] = {}
    thresholds: dict[int, list[float]] = defaultdict(list)
    for node in lineage.mixers:
        traces = lineage.traces.get(node.input[0] if node.input else "", np.zeros(0, object)).ravel()
        scaled = random.normal(size=(count, len(traces)))
        stored = (
            lineage.graph.constant(node.input[-1]) if node.op_type == "Scan" else attribute(node, "support_vectors")
        )
        if stored is not None and stored.size and len(traces) and stored.size % len(traces) == 0:
            # Far from its stored rows a distance model is flat, and any engine would agree.
            stored = stored.reshape(-1, len(traces)).astype(np.float64)
            scaled = random.choice(stored, count) + scaled * stored.std(axis=0) / 4
        for trace, values in zip(traces, scaled.T, strict=True):
            if trace.scale and trace.slot not in typical:
                typical[trace.slot] = (values - trace.shift) / trace.scale
        if node.op_type in TREE_OPERATORS:
            columns = attribute(node, "nodes_featureids", [])
            values = attribute(node, "nodes_values", attribute(node, "nodes_splits", []))
            for index in random.permutation(min(len(columns), len(values)))[:NODES_SAMPLED]:
                trace = traces[columns[index]] if 0 <= columns[index] < len(traces) else None
                if trace and trace.scale and (values[index] or columns[index]):
                    thresholds[trace.slot].append((float(values[index]) - trace.shift) / trace.scale)
            members = np.nan_to_num(attribute(node, "membership_values", np.zeros(0))).tolist()[:200]
            for trace in traces if members else []:
                thresholds[trace.slot] += members
    return typical, thresholds


def _beside(values: Array, dtype: str, random: np.random.Generator) -> Floats:
    """Each value itself, or the next one below or above it."""
    side = random.integers(-1, 2, len(values))
    if not dtype.startswith("float"):
        return np.asarray(np.round(values) + side)
    exact = _representable(values, dtype).astype(dtype)
    return np.asarray(
        np.where(side, np.nextafter(exact, np.where(side > 0, np.inf, -np.inf).astype(dtype)), exact), float
    )


def _representable(numbers: Array, dtype: str) -> Floats:
    if dtype == "bool":
        return (numbers > 0).astype(np.float64)
    if dtype.startswith("float"):
        largest = float(np.finfo(dtype).max) / 2
        return np.asarray(np.clip(np.nan_to_num(numbers), -largest, largest))
    # Small and not negative: an integer may index a table.
    return np.asarray(np.clip(np.abs(np.round(np.nan_to_num(numbers))), 0, min(np.iinfo(dtype).max, 2**53)))
