"""Writes a booster as ONNX: an encoder for each categorical feature, one tree operator, and the link."""

from itertools import groupby

import numpy as np

from effectd.arrays import Array
from effectd.models.importers.booster import Booster, Encoded, Feature, Link, Slopes
from effectd.models.importers.builder import GraphBuilder
from effectd.models.importers.refusals import require
from effectd.models.importers.trees import LEAF, Trees, is_within, places_in, starts_of

UNKNOWN_HASH = 2**40
"""Real hashes have 32 bits."""
NO_MEMBER = 0.5
"""Stands in an empty set. No code equals it."""
LINK_OPERATORS = {"sigmoid": "Sigmoid", "binary": "Sigmoid", "softmax": "Softmax", "exp": "Exp", "softplus": "Softplus"}


def write_onnx(booster: Booster) -> tuple[bytes, dict[str, list[str]]]:
    """The ONNX file, and the names of the features in each of its inputs."""
    graph = GraphBuilder()
    encoded, inputs = _write_inputs(graph, booster)
    derived = [own.write(graph, encoded) for own in booster.derived]
    require(booster.width)
    matrix = graph.side_by_side([encoded.matrix, *derived] if encoded.matrix else derived)
    base = booster.base.astype(booster.dtype)
    require(np.isfinite(base).all())
    level_counts = [len(feature.labels or ()) for feature in booster.features if feature.kind != "hash"]
    trees = booster.trees.with_smaller_sets(np.array(level_counts + [0] * (booster.width - len(level_counts))))
    scores = graph.add(
        "TreeEnsembleRegressor",
        matrix,
        n_targets=len(base),
        base_values_as_tensor=base,
        aggregate_function="AVERAGE" if booster.averages_trees else "SUM",
        **_tree_attributes(trees, booster.dtype, booster.width, len(base)),
    )
    outputs = len(base)
    if booster.slopes:
        outputs //= 1 + len(booster.slopes.columns)
        scores = _write_slopes(graph, scores, encoded.matrix, booster.slopes, outputs)
    if booster.sorts_scores:
        scores = graph.add("TopK", scores, np.array([outputs]), largest=0)
    _write_link(graph, scores, booster.link)
    name = "probabilities" if booster.link in ("binary", "softmax") else "prediction"
    return graph.finish(name, 2 if booster.link == "binary" else outputs), inputs


def _write_inputs(graph: GraphBuilder, booster: Booster) -> tuple[Encoded, dict[str, list[str]]]:
    """Neighbouring numeric features share an input, so a model without labels takes one matrix."""
    inputs: dict[str, list[str]] = {}
    parts, hashes = [], {}
    for is_number, run in groupby(enumerate(booster.features), lambda item: _takes_number(item[1])):
        if is_number:
            names = [feature.name for _, feature in run]
            parts.append(graph.input(booster.dtype, len(names)))
            inputs[parts[-1]] = names
            continue
        for position, feature in run:
            given = graph.input(np.int64 if feature.labels is None else object, 1)
            inputs[given] = [feature.name]
            if feature.kind == "code":
                parts.append(graph.cast(_write_codes(graph, given, feature.labels or {}), booster.dtype))
            elif feature.is_used:
                hashes[position] = given if feature.labels is None else _write_hashes(graph, given, feature.labels)
    return Encoded(graph.side_by_side(parts) if parts else "", hashes), inputs


def _takes_number(feature: Feature) -> bool:
    return feature.labels is None and feature.kind != "hash"


def _keys(labels: dict[str, int] | dict[str, float]) -> Array:
    return np.array([label.encode() for label in labels], object)


def _write_codes(graph: GraphBuilder, text: str, labels: dict[str, int]) -> str:
    """An unseen label is missing, as it is in a pandas column of the training type. So is the empty one."""
    codes = {label: float(code) for label, code in labels.items()}
    codes.setdefault("", np.nan)
    values = np.array(list(codes.values()), np.float32)
    return graph.add("LabelEncoder", text, keys_strings=_keys(codes), values_floats=values, default_float=np.nan)


def _write_hashes(graph: GraphBuilder, text: str, labels: dict[str, int]) -> str:
    values = np.array(list(labels.values()), np.int64)
    return graph.add("LabelEncoder", text, keys_strings=_keys(labels), values_int64s=values, default_int64=UNKNOWN_HASH)


def _tree_attributes(trees: Trees, dtype: type[np.floating], width: int, scores: int) -> dict[str, Array]:
    """The operator has no test for a set, so a categorical split becomes a chain of equality tests."""
    nodes, tree_ids = trees.walk()
    sets, votes, count = trees.sets, trees.votes, len(trees.left)
    sizes = np.maximum(np.bincount(sets.owners, minlength=count), 1)[nodes]
    first_row = np.full(count, -1)
    first_row[nodes] = starts_of(sizes)
    # From here on there is a row for each node, or for each member of its set.
    source, tree_ids, link = nodes.repeat(sizes), tree_ids.repeat(sizes), places_in(sizes)
    tree_start = first_row[trees.roots][tree_ids]
    ids = np.arange(len(source)) - tree_start
    is_leaf, is_set = trees.left[source] == LEAF, np.isin(source, sets.nodes)

    def child(positions: Array) -> Array:
        return np.where(is_leaf, 0, first_row[np.where(is_leaf, source, positions[source])] - tree_start)

    values = np.where(is_leaf, 0, np.where(is_set, NO_MEMBER, trees.thresholds[source]))
    members = np.flatnonzero(first_row[sets.owners] >= 0)
    members = members[np.argsort(first_row[sets.owners[members]], kind="stable")]
    values[np.isin(source, sets.owners)] = sets.members[members]
    columns = np.where(is_leaf, 0, trees.columns[source])
    is_reached = first_row[votes.nodes] >= 0
    vote_rows, vote_scores = first_row[votes.nodes[is_reached]], votes.scores[is_reached]
    weights = votes.weights[is_reached].astype(dtype)
    require(is_within(columns, width) and is_within(vote_scores, scores) and not (is_leaf & is_set).any())
    require(is_leaf[vote_rows].all() and np.isfinite(weights).all() and not np.isnan(values).any())
    modes = np.array([b"BRANCH_LT" if trees.strict else b"BRANCH_LEQ", b"LEAF", b"BRANCH_EQ"], object)
    return {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_modes": modes[is_leaf + 2 * is_set],
        "nodes_featureids": columns,
        "nodes_values_as_tensor": values.astype(dtype),
        "nodes_truenodeids": child(trees.left),
        "nodes_falsenodeids": np.where(link + 1 < sizes.repeat(sizes), ids + 1, child(trees.right)),
        "nodes_missing_value_tracks_true": (trees.missing_left[source] & ~is_leaf).astype(np.int8),
        "target_treeids": tree_ids[vote_rows],
        "target_nodeids": ids[vote_rows],
        "target_ids": vote_scores,
        "target_weights_as_tensor": weights,
    }


def _write_slopes(graph: GraphBuilder, terms: str, matrix: str, slopes: Slopes, outputs: int) -> str:
    """A missing value counts as 0 here: the trees have given it no slope."""
    values = graph.add("Sub", graph.take(matrix, slopes.columns), slopes.origins)
    values = graph.add("Where", graph.add("IsNaN", values), np.zeros(()), values)
    factors = graph.add("Pad", values, np.array([0, 1, 0, 0]), np.ones(()))
    terms = graph.add("Reshape", graph.cast(terms, np.float64), np.array([0, outputs, -1]))
    products = graph.add("Mul", terms, graph.add("Unsqueeze", factors, np.array([1])))
    return graph.cast(graph.add("ReduceSum", products, np.array([2]), keepdims=0), np.float32)


def _write_link(graph: GraphBuilder, scores: str, link: Link) -> None:
    if link in LINK_OPERATORS:
        scores = graph.add(LINK_OPERATORS[link], scores)
    if link == "binary":
        graph.side_by_side([graph.add("Sub", np.ones((), np.float32), scores), scores])
    elif link == "signed_square":
        graph.add("Mul", scores, graph.add("Abs", scores))
