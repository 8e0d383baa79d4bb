"""Reads the text files of LightGBM 2.2 and later."""

import json
import re
from dataclasses import replace

import numpy as np

from effectd.arrays import Array, Indices
from effectd.models.importers.booster import Booster, Feature, Link
from effectd.models.importers.copies import splits_on_codes, with_copies
from effectd.models.importers.linear_leaves import LinearLeaves, with_linear_leaves
from effectd.models.importers.metadata import coded_feature, feature_names, given_categories, label_text, positions_of
from effectd.models.importers.pandas_categorical import Seen, match_labels
from effectd.models.importers.refusals import refusal, require, unsupported
from effectd.models.importers.trees import LEAF, Sets, Trees, Votes, is_within, joined, places_in, starts_of
from effectd.schemas.registry import ModelMetadata

Section = dict[str, str]

OBJECTIVES: dict[Link, tuple[str, ...]] = {
    "identity": (
        "regression",
        "regression_l1",
        "huber",
        "fair",
        "quantile",
        "mape",
        "lambdarank",
        "rank_xendcg",
        "custom",
    ),
    "sigmoid": ("cross_entropy", "xentropy", "multiclassova"),
    "binary": ("binary",),
    "softmax": ("multiclass",),
    "exp": ("poisson", "gamma", "tweedie"),
    "softplus": ("cross_entropy_lambda", "xentlambda"),
}
LINKS = {objective: link for link, objectives in OBJECTIVES.items() for objective in objectives}
# The bits of a split's `decision_type`. The two above them say which values are missing.
CATEGORICAL, DEFAULT_LEFT = 1, 2
NONE_MISSING, ZERO_MISSING, NAN_MISSING = range(3)
ZERO = float(np.float32(1e-35))
"""LightGBM takes a value that is no further than this from 0 for 0."""


def read_lightgbm(content: bytes, metadata: ModelMetadata) -> Booster:
    """The model as `Booster.predict` predicts with it, but with both classes' probabilities for a binary one."""
    body, end, footer = content.decode("utf-8-sig").replace("\r\n", "\n").partition("\nend of trees")
    require(end)
    header, *sections = map(_section, body.split("\nTree="))
    if header["version"] not in ("v2", "v3", "v4"):
        raise unsupported("LightGBM", "file version", header["version"], "Save the model with LightGBM 4.")
    if not sections:
        raise refusal("The LightGBM model has no trees. Train it for one round or more.")
    scores = int(header["num_tree_per_iteration"])
    require(scores > 0 and len(sections) % scores == 0)
    require("tree_sizes" not in header or len(header["tree_sizes"].split()) == len(sections))
    link, factor = _read_objective(header.get("objective", "custom"))
    require(link != "binary" or scores == 1)
    if "average_output" in header:
        factor /= len(sections) // scores

    in_file = header["feature_names"].split(" ")
    is_unnamed = in_file == [f"Column_{position}" for position in range(len(in_file))]
    names = feature_names([] if is_unnamed else in_file, int(header["max_feature_idx"]) + 1, metadata)
    seen = [Seen.of(info) for info in header["feature_infos"].split()]
    require(len(seen) == len(names))
    trees, zero_missing = _read_trees(sections, scores, factor, len(names))
    booster = Booster(_read_features(names, seen, footer, metadata), np.float64, trees, np.zeros(scores), link)
    booster = with_copies(booster, splits_on_codes(trees, booster.features), rounding="to_zero")
    booster = with_copies(booster, zero_missing, missing=(-ZERO, ZERO))
    if leaves := _read_linear_leaves(sections, factor, len(names)):
        return with_linear_leaves(booster, leaves, np.array([np.clip(0, own.lowest, own.highest) for own in seen]))
    return booster


def _section(text: str) -> Section:
    return {key: value for key, _, value in (line.partition("=") for line in text.split("\n"))}


def _read_objective(line: str) -> tuple[Link, float]:
    """The link, and a factor on the raw score."""
    objective, *words = line.split()
    options = {key: value for key, _, value in (word.partition(":") for word in words)}
    if objective not in LINKS:
        raise unsupported("LightGBM", "objective", objective, "Train with one of LightGBM 4's objectives.")
    for option in options.keys() - {"sqrt", "sigmoid", "num_class"}:
        raise unsupported("LightGBM", "objective option", option, "Train without it.")
    is_squared = "sqrt" in options and LINKS[objective] == "identity"
    return "signed_square" if is_squared else LINKS[objective], float(options.get("sigmoid", 1))


def _numbers(sections: list[Section], key: str, dtype: type[np.generic], sizes: Indices | None = None) -> Array:
    return joined((section.get(key, "").split() for section in sections), dtype, sizes)


def _read_trees(sections: list[Section], scores: int, factor: float, width: int) -> tuple[Trees, Indices]:
    """Also gives the splits that take 0 for missing. All trees' splits come first, and then all their leaves."""
    leaf_counts = np.array([int(section["num_leaves"]) for section in sections])
    weights = _numbers(sections, "leaf_value", np.float64, leaf_counts) * factor
    split_counts = leaf_counts - 1
    columns, decisions, left, right = (
        _numbers(sections, key, np.intp, split_counts)
        for key in ("split_feature", "decision_type", "left_child", "right_child")
    )
    thresholds = _numbers(sections, "threshold", np.float64, split_counts)
    tree_of = np.arange(len(sections)).repeat(split_counts)
    first_split, first_leaf = starts_of(split_counts), len(columns) + starts_of(leaf_counts)
    is_set, missing_type = decisions & CATEGORICAL != 0, decisions >> 2
    require(is_within(columns, width) and is_within(missing_type, NAN_MISSING + 1))

    def position(children: Indices) -> Indices:
        """A negative child is the complement of a leaf's number."""
        require(((children < split_counts[tree_of]) & (~children < leaf_counts[tree_of])).all())
        return np.where(children < 0, first_leaf[tree_of] + ~children, first_split[tree_of] + children)

    def with_leaves(values: Array, fill: int = 0) -> Array:
        return np.concatenate([values, np.full(len(weights), fill, values.dtype)])

    # Where training saw no missing value, one counts as 0. At a categorical split it always goes right.
    missing_left = np.where(missing_type == NONE_MISSING, thresholds >= 0, decisions & DEFAULT_LEFT != 0) & ~is_set
    around_zero = np.where(thresholds < 0, np.nextafter(-ZERO, -1), ZERO)
    score_of = (np.arange(len(sections)) % scores).repeat(leaf_counts)
    trees = Trees(
        roots=np.where(split_counts > 0, first_split, first_leaf),
        left=with_leaves(position(left), LEAF),
        right=with_leaves(position(right), LEAF),
        columns=with_leaves(columns),
        thresholds=with_leaves(np.where(np.abs(thresholds) <= ZERO, around_zero, thresholds)),
        missing_left=with_leaves(missing_left),
        votes=Votes(len(columns) + np.arange(len(weights)), score_of, weights),
    )
    nodes = np.flatnonzero(is_set)
    sets = _read_sets(sections, nodes, tree_of[nodes], thresholds[nodes].astype(np.intp))
    return replace(trees, sets=sets), np.flatnonzero((missing_type == ZERO_MISSING) & ~is_set)


def _read_sets(sections: list[Section], nodes: Indices, tree_of: Indices, numbers: Indices) -> Sets:
    """A categorical split's threshold numbers one of its tree's sets. A set is a run of 32-bit words, a bit a code."""
    bound_counts, word_counts = (
        np.array([len(section.get(key, "").split()) for section in sections])
        for key in ("cat_boundaries", "cat_threshold")
    )
    bounds, words = _numbers(sections, "cat_boundaries", np.intp), _numbers(sections, "cat_threshold", np.uint32)
    require(is_within(numbers, bound_counts[tree_of] - 1) and is_within(bounds, word_counts.repeat(bound_counts) + 1))
    places = starts_of(bound_counts)[tree_of] + numbers
    lengths = bounds[places + 1] - bounds[places]
    require(lengths.sum() <= len(words))
    owners, ranks = nodes.repeat(lengths), places_in(lengths)
    words = words[(starts_of(word_counts)[tree_of] + bounds[places]).repeat(lengths) + ranks]
    filled = np.flatnonzero(words)
    word, bit = np.nonzero(words[filled, None] >> np.arange(32, dtype=np.uint32) & 1)
    return Sets(nodes, owners[filled[word]], ranks[filled[word]] * 32 + bit)


def _read_linear_leaves(sections: list[Section], factor: float, width: int) -> LinearLeaves | None:
    is_linear = np.array([section.get("is_linear", "0") != "0" for section in sections])
    if not is_linear.any():
        return None
    leaf_counts = np.array([int(section["num_leaves"]) for section in sections])
    linear = [section for section, own in zip(sections, is_linear, strict=True) if own]
    leaves = LinearLeaves(
        votes=np.flatnonzero(is_linear.repeat(leaf_counts)),
        intercepts=_numbers(linear, "leaf_const", np.float64, leaf_counts[is_linear]) * factor,
        sizes=_numbers(linear, "num_features", np.intp, leaf_counts[is_linear]),
        columns=_numbers(linear, "leaf_features", np.intp),
        slopes=_numbers(linear, "leaf_coeff", np.float64) * factor,
    )
    require(is_within(leaves.sizes, width + 1) and is_within(leaves.columns, width))
    require(leaves.sizes.sum() == len(leaves.columns) == len(leaves.slopes))
    return leaves


def _read_features(names: list[str], seen: list[Seen], footer: str, metadata: ModelMetadata) -> list[Feature]:
    stored = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    # The labels come last, so a file that is cut short would pass for one that has none.
    require(stored or footer.rstrip().endswith(("end of parameters", "end of parser")) or "\nparameters:" not in footer)
    require(stored or "\nparameters:" in footer or not any(own.is_categorical for own in seen))
    lists = [[label_text(label) for label in labels] for labels in (stored and json.loads(stored[1])) or []]
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]", footer, re.MULTILINE)
    for position in map(int, declared[1].split(",") if declared else []):
        seen[position] = replace(
            seen[position], is_categorical=seen[position].is_categorical or not seen[position].is_used
        )
    given = given_categories(names, metadata)
    in_file = match_labels(lists, names, seen, given, positions_of(metadata.categorical, names, "categorical"))
    return [
        coded_feature(name, in_file.get(position), given.get(position), int(own.highest))
        if own.is_categorical or position in in_file
        else Feature(name)
        for position, (name, own) in enumerate(zip(names, seen, strict=True))
    ]
