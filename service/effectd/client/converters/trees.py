"""scikit-learn's trees and boosted models from other libraries, through the writer of the service's importers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import pandas as pd
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import get_tags

from effectd.arrays import Array, Floats
from effectd.client.converters.boosters import save_booster
from effectd.client.converters.encoders import levels_reaching, write_encoder
from effectd.client.converters.export import cannot_export, label_of, library_of
from effectd.client.converters.graph import MISSING_TEXT, Column, Data, Graph, Tensor, refuse_missing
from effectd.client.converters.samples import category_labels
from effectd.errors import EffectdError
from effectd.models.importers import import_model
from effectd.models.importers.booster import Booster, Feature
from effectd.models.importers.trees import LEAF, Sets, Trees, Votes, places_in, starts_of
from effectd.models.importers.writer import write_onnx
from effectd.models.onnx.graph import attribute
from effectd.schemas.registry import ModelMetadata
from effectd.tables.names import as_number

UNSEEN_LABEL = "\x1funseen"
BY_BITS, BY_HASH = 1, 2
HASH_ROUNDS = (16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)
"""The shifts and factors of the hash lowbias32."""
MOST_SET_ENTRIES = 20_000_000


def write_forest(graph: Graph, forest: Any, data: Data) -> Tensor:
    """The mean of a tree's, a forest's or bagged trees' leaves. With two classes, only the second's probability."""
    members = getattr(forest, "estimators_", [forest])
    values = [member.tree_.value for member in members]
    if classes := len(getattr(forest, "classes_", ())):
        # A bagged tree may have seen only some of the classes.
        seen = [np.arange(classes) if member is forest else member.classes_.astype(int) for member in members]
        shares = [own[:, 0] / own[:, 0].sum(axis=1, keepdims=True) for own in values]
        values = [own @ np.eye(classes)[at, int(classes == 2) :] for own, at in zip(shares, seen, strict=True)]
    weights = np.concatenate(values).reshape(sum(map(len, values)), -1)
    trees, columns = _plain_trees(members, weights, getattr(forest, "estimators_features_", None)), list(data.columns)
    if splits_on_levels(forest):
        places = np.flatnonzero(forest.is_categorical_)
        codes = write_encoder(graph, forest._categorical_encoder, [columns[at] for at in places])
        for at, own in zip(places, codes, strict=True):
            columns[at] = own
        trees = replace(trees, sets=_level_sets(forest, members, trees))
    # Divided last, a unanimous vote is exactly 1.
    return _write(graph, forest, columns, trees, np.zeros(weights.shape[1]), np.float32, is_mean=True)


def splits_on_levels(model: Any) -> bool:
    """Whether a tree or a forest was fitted with `categorical_features`."""
    return getattr(model, "is_categorical_", None) is not None


def _level_sets(forest: Any, members: Sequence[Any], trees: Trees) -> Sets:
    """The levels that each categorical split sends left. It has a bit for each or, if it is random, a hash's seed."""
    kinds = np.concatenate([member.tree_.split_kind for member in members])
    nodes = np.flatnonzero(np.isin(kinds, (BY_BITS, BY_HASH)) & (trees.left != LEAF))
    counts = forest._categorical_counts[trees.columns[nodes]]
    if counts.sum() > MOST_SET_ENTRIES:
        raise cannot_export(forest, "it has too many splits on too many levels. Encode them in an earlier step.")
    words = np.concatenate([member.tree_._left_cat_bitset for member in members])
    owners, levels = nodes.repeat(counts), places_in(counts).astype(np.uint32)
    hashes = words[owners, 0] ^ levels
    for shift, factor in HASH_ROUNDS:
        hashes = (hashes ^ hashes >> shift) * np.uint32(factor)
    bits = words[owners, levels // 32 % words.shape[1]] >> levels % 32
    is_left = np.where(kinds[owners] == BY_HASH, hashes, bits) % 2 == 1
    return Sets(nodes, owners[is_left], levels[is_left].astype(np.intp))


def write_gradient_boosting(graph: Graph, model: Any, data: Data) -> Tensor:
    """The raw scores of a GradientBoostingRegressor or GradientBoostingClassifier."""
    if model.init_ != "zero" and not isinstance(model.init_, DummyClassifier | DummyRegressor):
        raise cannot_export(model, "it starts from another model, its `init`. Fit it without one.")
    base = model._raw_predict_init(np.zeros((1, len(data.columns)), np.float32))[0]
    weights = [
        member.tree_.value[:, 0] * np.eye(len(base))[score] * model.learning_rate
        for stage in model.estimators_
        for score, member in enumerate(stage)
    ]
    trees = _plain_trees(model.estimators_.ravel(), np.concatenate(weights))
    return _write(graph, model, data.columns, trees, base, np.float32)


def _plain_trees(members: Sequence[Any], weights: Floats, features: Sequence[Array] | None = None) -> Trees:
    """`weights` is shaped [all nodes, scores]. `features` gives each tree's columns, if it takes only some."""
    trees = [member.tree_ for member in members]
    sizes = np.array([tree.node_count for tree in trees])
    left, right, exact, missing_left = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("children_left", "children_right", "threshold", "missing_go_to_left")
    )
    columns = [np.maximum(tree.feature, 0) for tree in trees]
    columns = [own[at] for own, at in zip(features, columns, strict=True)] if features else columns
    # These trees compare a float32 value with a float64 threshold, so the threshold must be rounded down.
    rounded = exact.astype(np.float32)
    rounded = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    is_leaf, offsets = left < 0, starts_of(sizes).repeat(sizes)
    voters, scores = np.nonzero(is_leaf[:, None] & ((weights != 0) | (np.arange(weights.shape[1]) == 0)))
    return Trees(
        roots=starts_of(sizes),
        left=np.where(is_leaf, LEAF, left + offsets),
        right=right + offsets,
        columns=np.concatenate(columns),
        thresholds=rounded.astype(np.float64),
        missing_left=missing_left != 0,
        votes=Votes(voters, scores, weights[voters, scores]),
    )


def write_histogram_boosting(graph: Graph, model: Any, data: Data) -> Tensor:
    """The raw scores of a HistGradientBoostingRegressor or HistGradientBoostingClassifier."""
    columns = data.columns
    if model._preprocessor is not None:
        # It encodes the categorical columns, and puts them first.
        levels = [columns[at] for at in np.flatnonzero(model.is_categorical_)]
        numbers = [columns[at] for at in np.flatnonzero(~model.is_categorical_)]
        columns = write_encoder(graph, model._preprocessor.named_transformers_["encoder"], levels) + numbers
    members = [member for stage in model._predictors for member in stage]
    sizes = np.array([len(member.nodes) for member in members])
    nodes, offsets = np.concatenate([member.nodes for member in members]), starts_of(sizes).repeat(sizes)
    is_leaf, base = nodes["is_leaf"] != 0, model._baseline_prediction.ravel()
    by_set = np.flatnonzero((nodes["is_categorical"] != 0) & ~is_leaf)
    bitsets = [member.raw_left_cat_bitsets for member in members]
    first_bitset = starts_of(np.array([len(own) for own in bitsets])).repeat(sizes)
    words = np.concatenate(bitsets)[(first_bitset + nodes["bitset_idx"])[by_set]]
    owner, word, bit = np.nonzero(words[:, :, None] >> np.arange(32, dtype=np.uint32) & 1)
    score_of = (np.arange(len(members)) % len(base)).repeat(sizes)
    trees = Trees(
        roots=starts_of(sizes),
        left=np.where(is_leaf, LEAF, nodes["left"] + offsets),
        right=nodes["right"] + offsets,
        columns=nodes["feature_idx"].astype(np.intp),
        thresholds=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"] != 0,
        votes=Votes(np.flatnonzero(is_leaf), score_of[is_leaf], nodes["value"][is_leaf]),
        sets=Sets(by_set, by_set[owner], word * 32 + bit),
    )
    return _write(graph, model, columns, trees, base, np.float64)


def _write(
    graph: Graph, model: Any, columns: list[Column], trees: Trees, base: Floats, dtype: Any, is_mean: bool = False
) -> Tensor:
    refuse_missing([] if get_tags(model).input_tags.allow_nan else columns)
    features = [Feature(str(position)) for position in range(len(columns))]
    file, (name,) = write_onnx(Booster(features, dtype, trees, base, "identity", averages_trees=is_mean))
    part = onnx.load_from_string(file)
    return graph.inline(part, {name: graph.matrix(columns, dtype)}, part.graph.output[0].name, np.float32, len(base))


def write_booster(graph: Graph, model: Any, method: str, data: Data) -> Tensor:
    """The scores of an XGBoost, LightGBM or CatBoost estimator."""
    saved = save_booster(model)
    names = saved.names or [f"column {position}" for position in range(len(data.columns))]
    columns = dict(zip(names, data.columns, strict=True))
    is_frame = isinstance(data.example, pd.DataFrame)
    categories = saved.categories(category_labels(data.example.set_axis(names, axis=1))) if is_frame else {}
    if library_of(model) == "catboost":
        categories = {names[at]: _sampled_labels(model, data, at) for at in model.get_cat_feature_indices()}
    try:
        imported = import_model(saved.file, ModelMetadata(feature_names=names, categories=categories))
    except EffectdError as error:
        raise cannot_export(model, str(error)) from None
    refuse_missing(own for name, own in columns.items() if _refuses_missing(own, name, imported.metadata))
    part, inputs = onnx.load_from_string(imported.onnx), {}
    for given in part.graph.input:
        own = [columns[name] for name in imported.metadata.inputs.get(given.name, names)]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
        if dtype.kind == "O":
            encoders = (node for node in part.graph.node if given.name in node.input)
            labels = [label for node in encoders for label in attribute(node, "keys_strings", [])]
            inputs[given.name] = _as_labels(graph, own[0], labels)
            continue
        values = graph.matrix(own, dtype.type)
        if library_of(model) == "xgboost" and sparse.issparse(data.example):
            # A sparse matrix does not store its zeros, and XGBoost takes what is not stored for missing.
            values = graph.add("Where", graph.add("Equal", values, 0, dtype=bool), np.nan, values)
        inputs[given.name] = values
    output, width = part.graph.output[0].name, part.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    if method == "decision_function":
        (core,) = (node for node in part.graph.node if node.op_type == "TreeEnsembleRegressor")
        output, width = core.output[0], attribute(core, "n_targets")
    link = next((node for node in part.graph.node if node.op_type in ("Sigmoid", "Softmax")), None)
    if not (link and method == "predict_proba" and graph.wants_doubles):
        return graph.inline(part, inputs, output, np.float32, width)
    is_binary = link.output[0] != output
    raw = graph.inline(part, inputs, link.input[0], np.float32, 1 if is_binary else width)
    shares = graph.add(link.op_type, graph.cast(raw, np.float64))
    return graph.both_classes(shares) if is_binary else shares


def _sampled_labels(model: Any, data: Data, position: int) -> list[str]:
    """CatBoost keeps only hashes of its labels. So the sample's are taken, and rows with any other are left out."""
    column = data.columns[position]
    if column.feature is None:
        raise cannot_export(model, "one of its categorical features is computed by an earlier step.")
    seen = list(pd.unique(np.asarray(data.example, object)[:, position]))
    column.feature.allow_only(levels_reaching(column, seen)[0])
    return [label_of(level) for level in seen]


def _refuses_missing(column: Column, name: str, metadata: ModelMetadata) -> bool:
    is_imputed = not pd.isna(column.replaced.get(MISSING_TEXT))
    return not is_imputed and name not in (metadata.accepts_missing or ())


def _as_labels(graph: Graph, column: Column, labels: list[str]) -> Tensor:
    """The column as text, for a booster that knows these labels."""
    if column.is_text:
        levels, missing = levels_reaching(column, labels)
        table = {key: label_of(level) for key, level in levels.items()}
        table[MISSING_TEXT] = MISSING_TEXT if pd.isna(missing) else label_of(missing)
        return graph.look_up(column, list(table), np.array(list(table.values()), object), UNSEEN_LABEL)
    numbers = {number: label for label in labels if (number := as_number(label)) is not None}
    return graph.look_up(column, [*numbers, np.nan], np.array([*numbers.values(), MISSING_TEXT], object), UNSEEN_LABEL)
