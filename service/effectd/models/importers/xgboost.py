"""Reads the JSON and UBJSON files of XGBoost 1.0 and later."""

import json
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.models.importers.booster import Booster, Feature, Link
from effectd.models.importers.copies import splits_on_codes, with_copies
from effectd.models.importers.formats import UBJSON_START
from effectd.models.importers.metadata import coded_feature, feature_names, given_categories, label_text, positions_of
from effectd.models.importers.refusals import refusal, require, unsupported
from effectd.models.importers.trees import LEAF, Sets, Trees, Votes, is_within, joined, places_in, starts_of
from effectd.models.importers.ubjson import read_ubjson
from effectd.schemas.registry import ModelMetadata

Json = dict[str, Any]

OBJECTIVES: dict[Link, tuple[str, ...]] = {
    "identity": (
        *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror"),
        *("reg:quantileerror", "reg:expectileerror", "reg:normal"),
        *("binary:logitraw", "rank:pairwise", "rank:ndcg", "rank:map"),
    ),
    "sigmoid": ("reg:logistic",),
    "binary": ("binary:logistic",),
    "softmax": ("multi:softprob", "multi:softmax"),
    "exp": ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"),
}
LINKS = {objective: link for link, objectives in OBJECTIVES.items() for objective in objectives}
UNSIGNED_TYPES = {10: np.uint8, 12: np.uint16, 14: np.uint32}
"""By XGBoost's number for a type of labels. UBJSON holds them as signed."""
CLIP = np.float32(1e-6)
"""How far XGBoost keeps a base probability from 0 and 1."""


def read_xgboost(content: bytes, metadata: ModelMetadata) -> Booster:
    """The model as XGBoost's scikit-learn wrapper predicts with it: probabilities, and up to the best iteration."""
    # Not orjson: XGBoost writes NaN and Infinity.
    document = read_ubjson(content) if UBJSON_START.match(content) else json.loads(content)
    learner, version = document["learner"], [int(part) for part in document["version"]]
    parameters, attributes = learner["learner_model_param"], learner.get("attributes", {})
    objective, booster = learner["objective"]["name"], learner["gradient_booster"]
    if objective not in LINKS:
        raise unsupported("XGBoost", "objective", objective, "Train with another.")
    if booster["name"] not in ("gbtree", "dart"):
        raise unsupported("XGBoost", "booster", booster["name"], "Train with 'gbtree' or 'dart', or export to ONNX.")
    model = booster.get("gbtree", booster)["model"]
    names = feature_names(learner.get("feature_names", []), int(parameters["num_feature"]), metadata)
    scores = max(int(parameters["num_class"]), int(parameters.get("num_target", 1)))
    if objective == "reg:expectileerror" and scores > 1:  # Its further scores are the gaps, on another scale.
        raise refusal("XGBoost's `expectile_alpha` with several values is not supported. Train a model for each.")
    # Before XGBoost 2, the wrapper saved its own settings here.
    wrapper = json.loads(attributes.get("scikit_learn", "{}"))
    count = _trees_used(model, wrapper | attributes, scores)
    # From XGBoost 3.4, any booster may drop trees, and their weights are in the model.
    trees = _read_trees(model, count, (booster | model).get("weight_drop"), scores, len(names))
    link: Link = "sigmoid" if LINKS[objective] == "binary" and scores > 1 else LINKS[objective]
    read = Booster(
        features=_read_features(learner, model, version, names, trees, metadata),
        dtype=np.float32,
        trees=trees,
        base=_base_margin(parameters["base_score"], objective, version, scores),
        link=link,
        outputs=_output_names(learner["objective"], wrapper, link, scores),
        sorts_scores=objective == "reg:quantileerror" and scores > 1 and version >= [3, 4],
    )
    missing = wrapper.get("missing")
    as_missing = None if missing is None or np.isnan(missing) else (float(missing), float(missing))
    on_codes = splits_on_codes(trees, read.features)
    read = with_copies(read, on_codes, as_missing, "down")
    if as_missing:
        read = with_copies(read, np.setdiff1d(np.flatnonzero(trees.left != LEAF), on_codes), as_missing)
    return read


def _trees_used(model: Json, attributes: Json, scores: int) -> int:
    """A model that stopped early keeps the trees that came after its best iteration."""
    count = len(model["trees"])
    require(count == int(model["gbtree_model_param"]["num_trees"]) == len(model["tree_info"]))
    if not count:
        raise refusal("The XGBoost model has no trees. Train it for one round or more.")
    if attributes.get("best_iteration") is None:
        return count
    rounds = int(attributes["best_iteration"]) + 1
    require(rounds > 0)
    if "iteration_indptr" in model:
        return int(model["iteration_indptr"][min(rounds, len(model["iteration_indptr"]) - 1)])
    if "num_parallel_tree" in model["gbtree_model_param"]:
        return min(count, rounds * scores * int(model["gbtree_model_param"]["num_parallel_tree"]))
    # Before version 1.6, a file shows the size of a round only in this limit. Without it, XGBoost used every tree.
    return min(count, scores * int(attributes.get("best_ntree_limit", count)))


def _read_trees(model: Json, count: int, dart_weights: Any, scores: int, width: int) -> Trees:
    listed = model["trees"][:count]
    require(0 < count == len(listed))
    sizes = np.array([len(tree["left_children"]) for tree in listed])
    roots, tree_of = starts_of(sizes), np.arange(count).repeat(sizes)

    def per_node(key: str, dtype: type[np.generic]) -> Array:
        return joined((tree[key] for tree in listed), dtype, sizes)

    left, right = per_node("left_children", np.intp), per_node("right_children", np.intp)
    conditions = per_node("split_conditions", np.float32).astype(np.float64)
    missing_left, is_leaf = per_node("default_left", np.intp) != 0, left == LEAF
    columns = np.where(is_leaf, 0, per_node("split_indices", np.intp))
    require(
        is_within(columns, width) and all(is_within(own[~is_leaf], sizes[tree_of[~is_leaf]]) for own in (left, right))
    )

    leaves = np.flatnonzero(is_leaf)
    factors = np.ones(count) if dart_weights is None else joined([dart_weights], np.float32)
    if int(listed[0]["tree_param"]["size_leaf_vector"]) > 1:
        vectors = np.concatenate([_leaf_vectors(tree, scores) for tree in listed])
        votes = Votes.of_vectors(leaves, vectors * factors[tree_of[leaves], None])
    else:
        require(scores <= count and all(int(tree["tree_param"]["size_leaf_vector"]) <= 1 for tree in listed))
        score_of = joined([model["tree_info"]], np.intp)
        votes = Votes(leaves, score_of[tree_of[leaves]], conditions[leaves] * factors[tree_of[leaves]])

    sets = _read_sets(listed, roots, sizes, is_leaf)
    left, right = np.where(is_leaf, LEAF, left + roots[tree_of]), right + roots[tree_of]
    # XGBoost sends a set's members to the right.
    left[sets.nodes], right[sets.nodes] = right[sets.nodes], left[sets.nodes]
    missing_left[sets.nodes] ^= True
    return Trees(roots, left, right, columns, conditions, missing_left, votes, sets, strict=True)


def _leaf_vectors(tree: Json, scores: int) -> Floats:
    """[leaves, scores]. From XGBoost 3.2 the leaves have a list of their own, and a leaf's right child is its place."""
    is_leaf = np.asarray(tree["left_children"]) == LEAF
    has_list = "leaf_weights" in tree
    vectors = joined([tree["leaf_weights" if has_list else "base_weights"]], np.float32).reshape(-1, scores)
    places = joined([tree["right_children"]], np.intp)[is_leaf] if has_list else np.flatnonzero(is_leaf)
    require(int(tree["tree_param"]["size_leaf_vector"]) == scores and is_within(places, len(vectors)))
    return vectors[places].astype(np.float64)


def _read_sets(listed: list[Json], roots: Indices, sizes: Indices, is_leaf: Array) -> Sets:
    if any(np.any(tree.get("split_type", 0)) and "categories_nodes" not in tree for tree in listed):
        raise unsupported("XGBoost", "categorical splits from before version", "1.5", "Train with a later version.")
    counts = np.array([len(tree.get("categories_nodes", ())) for tree in listed])
    nodes, starts, lengths = (
        joined((tree.get(f"categories_{key}", ()) for tree in listed), np.intp, counts)
        for key in ("nodes", "segments", "sizes")
    )
    totals = np.array([len(tree.get("categories", ())) for tree in listed])
    members = joined((tree.get("categories", ()) for tree in listed), np.intp)
    require(is_within(nodes, sizes.repeat(counts)) and is_within(lengths, totals.repeat(counts) + 1))
    require(lengths.sum() == len(members) and is_within(members, 2**24))
    members = members[(starts + starts_of(totals).repeat(counts)).repeat(lengths) + places_in(lengths)]
    nodes += roots.repeat(counts)
    owners = nodes.repeat(lengths)
    # Pruning turns a split into a leaf, and leaves its set behind.
    return Sets(nodes[~is_leaf[nodes]], owners[~is_leaf[owners]], members[~is_leaf[owners]])


def _read_features(
    learner: Json, model: Json, version: list[int], names: list[str], trees: Trees, metadata: ModelMetadata
) -> list[Feature]:
    given, stored = given_categories(names, metadata), model.get("cats", {}).get("enc", [])
    highest = np.full(len(names), -1)
    np.maximum.at(highest, trees.columns[trees.sets.owners], trees.sets.members)
    types = learner.get("feature_types") or ["float"] * len(names)
    # Names suggest a data frame, whose labels may be numbers that are not their own codes.
    may_have_lost_labels = bool(learner.get("feature_names")) and version < [3, 1]
    as_codes = positions_of(metadata.categorical, names, "categorical")
    features = []
    for position, (name, kind) in enumerate(zip(names, types, strict=True)):
        if kind != "c" and highest[position] < 0:
            features.append(Feature(name))
            continue
        in_file = _stored_labels(stored[position], name, given.get(position), version) if stored else None
        features.append(coded_feature(name, in_file, given.get(position), int(highest[position])))
        if features[-1].labels is None and may_have_lost_labels and position not in as_codes:
            raise refusal(
                f"XGBoost saved no labels before version 3.1, and {name!r} is categorical. Give `categories` in the "
                "metadata: for each such feature, its training column's `cat.categories`, in order. If the table holds "
                "the codes themselves, list the feature in `categorical`."
            )
    return features


def _stored_labels(stored: Json, name: str, given: list[str] | None, version: list[int]) -> list[str] | None:
    if "offsets" not in stored:
        values = joined([stored["values"]], np.int64)
        return [str(value) for value in values.astype(UNSIGNED_TYPES.get(int(stored.get("type", 0)), np.int64))]
    codes = joined([stored["utf8_bytes" if "utf8_bytes" in stored else "values"]], np.int64)
    text, offsets = codes.astype(np.uint8).tobytes(), list(stored["offsets"])
    if text.isascii() or (version >= [3, 4] and not given):
        return [text[start:end].decode() for start, end in pairwise(offsets)] or None
    # Before 3.4, XGBoost counts characters where it means bytes, so it cuts labels wrongly, and loses the end.
    fix = "Give its training column's `cat.categories`, in order, in `categories`."
    if not given:
        raise refusal(f"Before version 3.4, XGBoost garbles labels that are not ASCII, as those of {name!r}. {fix}")
    encoded = [label.encode() for label in given]
    ends = [list(accumulate(map(len, spelled), initial=0)) for spelled in (given, encoded)]
    if offsets not in ends or not b"".join(encoded).startswith(text):
        raise refusal(
            f"`categories` for {name!r} does not fit the file, whose {len(offsets) - 1} labels run together as "
            f"{text[:200].decode(errors='ignore')!r}. {fix}"
        )
    return given


def _base_margin(text: str, objective: str, version: list[int], scores: int) -> Floats:
    """`base_score` is on the scale of the response: one number or, from XGBoost 3.1, a list."""
    base = np.array(text.strip("[]").split(","), np.float32)
    if LINKS[objective] in ("sigmoid", "binary") or (objective == "binary:logitraw" and version < [1, 3]):
        base = base.clip(CLIP, 1 - CLIP) if version >= [3, 2] else base
        # In float32, as XGBoost does it: near 1, the rounding shows.
        base = -np.log(1 / base - 1)
    elif LINKS[objective] == "exp":
        base = np.log(base)
    return np.broadcast_to(base.astype(np.float64), scores)


def _output_names(objective: Json, wrapper: Json, link: Link, scores: int) -> list[str] | None:
    if objective["name"] == "reg:quantileerror" and scores > 1:
        levels = objective["quantile_loss_param"]["quantile_alpha"].strip("[]()").split(",")
        names = [f"quantile_{float(level):g}" for level in levels]
    elif objective["name"] == "reg:normal":
        names = ["mean", "log_variance"]
    else:
        names = [label_text(label) for label in wrapper.get("classes_", [])] if link in ("binary", "softmax") else []
    return names if len(set(names)) == len(names) == (2 if link == "binary" else scores) else None
