"""Reads CatBoost's JSON and cbm files."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.models.importers.booster import Booster, Derived, Feature, Link
from effectd.models.importers.catboost_labels import hashed_features
from effectd.models.importers.cbm import read_cbm
from effectd.models.importers.formats import CBM_START, SAVE_CATBOOST
from effectd.models.importers.hashes import signed
from effectd.models.importers.metadata import feature_names, given_categories, label_text
from effectd.models.importers.refusals import refusal, require, unsupported
from effectd.models.importers.target_statistics import AboveBorder, LevelFlags, Statistics, read_table
from effectd.models.importers.trees import LEAF, Trees, Votes, is_within, joined, places_in, starts_of
from effectd.schemas.registry import ModelMetadata

Json = dict[str, Any]
Shape = tuple[Indices, Indices, Indices, Indices, Array]
"""Trees' `roots`, `left` and `right`; each node's test, or LEAF; and the leaves' values in the order of the nodes."""

LOSSES: dict[Link, tuple[str, ...]] = {
    "identity": (
        *("RMSE", "MAE", "Quantile", "MultiQuantile", "Expectile", "LogLinQuantile", "MAPE", "Lq", "Huber", "LogCosh"),
        *("MultiRMSE", "MultiRMSEWithMissingValues", "Cox", "SurvivalAft"),
        *("PairLogit", "PairLogitPairwise", "YetiRank", "YetiRankPairwise", "LambdaMart", "StochasticFilter"),
        *("StochasticRank", "QueryRMSE", "QuerySoftMax", "QueryCrossEntropy", "GroupQuantile"),
    ),
    "sigmoid": ("MultiClassOneVsAll", "MultiLogloss", "MultiCrossEntropy"),
    "binary": ("Logloss", "CrossEntropy", "Focal"),
    "softmax": ("MultiClass",),
    "exp": ("Poisson", "Tweedie"),
}
LINKS = {loss: link for link, losses in LOSSES.items() for loss in losses}
SEVERAL_TARGETS = ("MultiRMSE", "MultiRMSEWithMissingValues", "MultiLogloss", "MultiCrossEntropy", "SurvivalAft")
MOST_LEVELS = 16


@dataclass
class _Tests:
    """The model's yes-or-no tests, in the order in which its splits number them, and the columns that they read."""

    width: int
    rows: list[tuple[int, float, bool]] = field(default_factory=list)
    """Each test's column and border, and whether a missing value is below the border."""
    derived: list[Derived] = field(default_factory=list)

    def add(self, columns: Derived) -> int:
        """Returns the position of the first of these columns."""
        self.derived.append(columns)
        self.width += columns.width
        return self.width - columns.width


def read_catboost(content: bytes, metadata: ModelMetadata) -> Booster:
    """The model as a CatBoost regressor's `predict`, or a classifier's `predict_proba`, predicts with it."""
    is_binary = content.startswith(CBM_START)
    document = read_cbm(content) if is_binary else json.loads(content)
    info, about = document["features_info"], document.get("model_info", {})
    for kind in ("text_features", "embedding_features"):
        if info.get(kind):
            raise unsupported("CatBoost", "option", kind, "Train without it.")
    if not is_binary and _may_have_lost_tables(info.get("ctrs", []), about):
        raise refusal(
            "CatBoost's JSON loses target statistics when a model has several targets, has one kind of statistic "
            f"twice, or is a sum of models. {SAVE_CATBOOST}"
        )
    numeric, categorical = info.get("float_features", []), info.get("categorical_features", [])
    require(all(own["feature_index"] == at for listed in (numeric, categorical) for at, own in enumerate(listed)))
    listed = sorted(numeric + categorical, key=lambda own: own["flat_feature_index"])
    require([own["flat_feature_index"] for own in listed] == list(range(len(listed))))
    require(numeric == sorted(numeric, key=lambda own: own["flat_feature_index"]))
    in_file = [own.get("feature_id", "") for own in listed]
    is_unnamed = all(name in ("", str(position)) for position, name in enumerate(in_file))
    names = feature_names([] if is_unnamed else in_file, len(listed), metadata)

    tests = _read_tests(numeric, categorical, info.get("ctrs", []), document.get("ctr_data", {}))
    scale, bias = document.get("scale_and_bias", (1, 0))
    trees, scores = _read_trees(document, tests, float(scale))
    hashed = hashed_features(
        {own["flat_feature_index"]: names[own["flat_feature_index"]] for own in categorical},
        tests.derived,
        {own["value"]: signed(own["hash"]) for own in info.get("cat_features_hash") or []},
        given_categories(names, metadata),
    )
    link, outputs = _read_outputs(about, scores)
    return Booster(
        features=[hashed.get(position) or Feature(name) for position, name in enumerate(names)],
        dtype=np.float32,
        trees=trees,
        base=np.broadcast_to(np.array(bias or 0, np.float64), scores),
        link=link,
        outputs=outputs,
        derived=tests.derived,
    )


def _setting(about: Json, key: str) -> Json:
    """An entry of `model_info`, which may be JSON within the JSON."""
    value = about.get(key) or {}
    return dict(json.loads(value) if isinstance(value, str) else value)


def _may_have_lost_tables(statistics: list[Json], about: Json) -> bool:
    """The JSON names a table by its features and its kind alone, so one table may have overwritten another."""
    parameters = _setting(about, "params")
    if not statistics or not parameters:
        return bool(statistics)
    options = parameters["cat_feature_params"]
    lists = [options["simple_ctrs"], options["combinations_ctrs"], *options["per_feature_ctrs"].values()]
    counted = all(own["ctr_type"] in ("Counter", "FeatureFreq") for own in statistics)
    return not counted and (
        parameters["loss_function"]["type"] in SEVERAL_TARGETS
        or any(len({own["ctr_type"] for own in listed}) < len(listed) for listed in lists)
    )


def _read_outputs(about: Json, scores: int) -> tuple[Link, list[str] | None]:
    """The link, and the outputs' names."""
    loss = _setting(about, "params").get("loss_function") or _setting(about, "loss_function")
    if not loss:
        raise refusal("The CatBoost file does not name its loss function. Save the model with its metadata whole.")
    name, classes = loss["type"], _setting(about, "class_params") or _setting(about, "multiclass_params")
    if name.startswith("PythonUserDefined"):
        name = "RMSE" if not classes else "Logloss" if scores == 1 else "MultiClass"
    if name not in LINKS:
        raise unsupported("CatBoost", "loss function", name, "Train with another, such as RMSE or MultiQuantile.")
    link = LINKS[name]
    require(link != "binary" or scores == 1)
    labels = []
    if name == "MultiQuantile":
        labels = [f"quantile_{float(level):g}" for level in loss["params"]["alpha"].split(",")]
    elif classes:
        # A class that training never saw has no score.
        labels = classes["class_names"] or classes["class_to_label"]
        if classes["class_names"] and len(classes["class_to_label"]) == scores > 1:
            labels = [labels[int(position)] for position in classes["class_to_label"]]
    names = list(map(label_text, labels))
    return link, names if len(set(names)) == len(names) == (2 if link == "binary" else scores) else None


def _read_tests(numeric: list[Json], categorical: list[Json], statistics: list[Json], tables: Json) -> _Tests:
    tests = _Tests(len(numeric))
    missing_above = [own["has_nans"] and own["nan_value_treatment"] == "AsTrue" for own in numeric]
    for column, own in enumerate(numeric):
        tests.rows += [(column, float(border), not missing_above[column]) for border in own["borders"] or []]
    positions = {own["feature_index"]: own["flat_feature_index"] for own in categorical}
    for own in categorical:
        if values := own.get("values"):
            first = tests.add(LevelFlags(own["flat_feature_index"], [signed(value) for value in values]))
            tests.rows += [(first + offset, 0.5, True) for offset in range(len(values))]

    def element_test(element: Json) -> AboveBorder | LevelFlags:
        if element["combination_element"] == "cat_feature_exact_value":
            return LevelFlags(positions[element["cat_feature_index"]], [signed(element["value"])])
        column = element["float_feature_index"]
        return AboveBorder(range(len(numeric)).index(column), float(element["border"]), missing_above[column])

    by_table = defaultdict(list)
    columns: dict[int, int] = {}
    for number, own in enumerate(statistics):
        by_table[own["identifier"]].append(number)
    for identifier, numbers in by_table.items():
        elements = statistics[numbers[0]]["elements"]
        whole = [own for own in elements if own["combination_element"] == "cat_feature_value"]
        require(whole)
        first = tests.add(
            Statistics(
                [positions[own["cat_feature_index"]] for own in whole],
                [element_test(own) for own in elements if own not in whole],
                *read_table(tables[identifier], [statistics[number] for number in numbers]),
            )
        )
        columns |= {number: first + offset for offset, number in enumerate(numbers)}
    for number, own in enumerate(statistics):
        tests.rows += [(columns[number], float(border), True) for border in own["borders"]]
    return tests


def _read_trees(document: Json, tests: _Tests, scale: float) -> tuple[Trees, int]:
    """Also gives the number of scores."""
    listed = document.get("oblivious_trees") or document.get("trees")
    if not listed:
        raise refusal("The CatBoost model has no trees. Train it for one iteration or more.")
    roots, left, right, numbers, values = _symmetric(listed) if "leaf_values" in listed[0] else _nested(listed)
    require(is_within(numbers[left != LEAF], len(tests.rows)))
    columns, borders, missing_left = (np.array(own)[numbers] for own in zip(*tests.rows, (0, 0.0, True), strict=True))
    leaves = np.flatnonzero(left == LEAF)
    weights: Floats = values.reshape(len(leaves), -1) * scale
    require(weights.size)
    return Trees(roots, left, right, columns, borders, missing_left, Votes.of_vectors(leaves, weights)), weights.shape[
        1
    ]


def _symmetric(listed: list[Json]) -> Shape:
    """Each level of such a tree is one test. Bit k of a leaf's number is its answer to test k."""
    splits = [[split["split_index"] for split in tree["splits"] or []] for tree in listed]
    depths = np.array([len(own) for own in splits])
    require(depths.max() <= MOST_LEVELS)
    scores = len(listed[0]["leaf_values"]) >> depths[0]
    require(scores)
    values = joined((tree["leaf_values"] for tree in listed), np.float64, scores << depths)
    # Numbered from 1, node n has the children 2n and 2n + 1. With the last test at the root, the leaves are in order.
    sizes = (2 << depths) - 1
    roots, node, tree_of = starts_of(sizes), places_in(sizes) + 1, np.arange(len(listed)).repeat(sizes)
    level = np.frexp(node)[1] - 1
    is_leaf = level == depths[tree_of]
    numbers = np.append(joined(splits, np.intp), LEAF)[np.where(is_leaf, -1, np.cumsum(depths)[tree_of] - 1 - level)]
    left = roots[tree_of] + 2 * node - 1
    return roots, np.where(is_leaf, LEAF, left), left + 1, numbers, values


def _nested(listed: list[Json]) -> Shape:
    """The trees of the `Depthwise` and `Lossguide` policies."""
    nodes, left = list(listed), []
    for node in nodes:
        left.append(len(nodes) if "split" in node else LEAF)
        if "split" in node:
            nodes += [node["left"], node["right"]]
    numbers = np.array([node["split"]["split_index"] if "split" in node else LEAF for node in nodes], np.intp)
    values = np.array([node["value"] for node in nodes if "split" not in node], np.float64)
    return np.arange(len(listed)), np.array(left), np.array(left) + 1, numbers, values
