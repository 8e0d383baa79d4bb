"""Reads CatBoost's binary format into the form of its JSON.

After the signature comes the model and then, if it has target statistics, their number and a table for each. The model
and the tables are FlatBuffers, each after its length. The numbers here are the fields' positions in CatBoost's
schemas: model.fbs, features.fbs and ctr_data.fbs.
"""

from io import BytesIO
from typing import Any

import numpy as np

from effectd.arrays import Array
from effectd.models.importers.flatbuffer import Buffer, Table
from effectd.models.importers.formats import CBM_START
from effectd.models.importers.refusals import require, unsupported
from effectd.models.importers.trees import is_within

Json = dict[str, Any]

VERSION = "FlabuffersModel_v1"
"""As CatBoost spells it."""
STATISTICS = ("Borders", "Buckets", "BinarizedTargetMeanValue", "FloatTargetMeanValue", "Counter", "FeatureFreq")
NAN_TREATMENTS = ("AsIs", "AsFalse", "AsTrue")
BUCKET = np.dtype([("key", "<i8"), ("row", "<u4")])
EMPTY_BUCKET = -1


def read_cbm(content: bytes) -> Json:
    """The document that CatBoost would save as JSON, as far as prediction needs it."""
    file = BytesIO(content.removeprefix(CBM_START))
    core = _next_buffer(file)
    if core.text(0) != VERSION:
        raise unsupported("CatBoost", "file version", core.text(0), "Save the model as JSON.")
    model = core.table(1)
    one_hot = {own.number(0, "<i4", -1): own.vector(1, "<i4").tolist() for own in model.tables(6)}
    require(list(one_hot) == sorted(one_hot))
    features = {
        "float_features": [_float_feature(own) for own in model.tables(5)],
        "categorical_features": [_categorical_feature(own, one_hot) for own in model.tables(4)],
        "ctrs": [_statistic(own) for own in model.tables(7)],
        "text_features": model.tables(12),
        "embedding_features": model.tables(18),
    }
    tables = [_next_buffer(file) for _ in range(_next_length(file))] if features["ctrs"] else []
    is_symmetric = not len(model.vector(10, "<u4"))
    return {
        "model_info": {entry.text(0): entry.text(1) for entry in core.tables(2)},
        "features_info": features,
        "ctr_data": {_identity(own.table(0))["identifier"]: _counts(own) for own in tables},
        "trees": _symmetric_trees(model) if is_symmetric else _nested_trees(model),
        "scale_and_bias": [model.number(14, "<f8", 1), model.vector(16, "<f8").tolist() or model.number(15, "<f8")],
    }


def _next_length(file: BytesIO) -> int:
    length = file.read(4)
    require(len(length) == 4)
    return int.from_bytes(length, "little")


def _next_buffer(file: BytesIO) -> Table:
    length = _next_length(file)
    content = file.read(length)
    require(len(content) == length)
    return Buffer(content).root()


def _float_feature(feature: Table) -> Json:
    return {
        "has_nans": feature.number(0, "?"),
        "feature_index": feature.number(1, "<i4", -1),
        "flat_feature_index": feature.number(2, "<i4", -1),
        "borders": feature.vector(3, "<f4").tolist(),
        "feature_id": feature.text(4),
        "nan_value_treatment": NAN_TREATMENTS[feature.number(5, "u1")],
    }


def _categorical_feature(feature: Table, one_hot: dict[int, list[int]]) -> Json:
    index = feature.number(0, "<i4", -1)
    return {
        "feature_index": index,
        "flat_feature_index": feature.number(1, "<i4", -1),
        "feature_id": feature.text(2),
        "values": one_hot.pop(index, []),
    }


def _identity(base: Table) -> Json:
    """What a statistic is computed from. Unlike the one in CatBoost's JSON, its identifier tells targets apart."""
    parts = base.table(0)
    elements = [
        {"combination_element": "cat_feature_value", "cat_feature_index": index}
        for index in parts.vector(0, "<i4").tolist()
    ]
    elements += [
        {"combination_element": "float_feature", "float_feature_index": index, "border": border}
        for index, border in parts.vector(1, "<i4,<f4").tolist()
    ]
    elements += [
        {"combination_element": "cat_feature_exact_value", "cat_feature_index": index, "value": value}
        for index, value in parts.vector(2, "<i4,<i4").tolist()
    ]
    kind = STATISTICS[base.number(1, "u1")]
    return {"elements": elements, "ctr_type": kind, "identifier": repr((elements, kind, base.number(2, "<i4")))}


def _statistic(feature: Table) -> Json:
    statistic = feature.table(0)
    return _identity(statistic.table(0)) | {
        "target_border_idx": statistic.number(1, "<i4"),
        "prior_numerator": statistic.number(2, "<f4"),
        "prior_denomerator": statistic.number(3, "<f4", 1),
        "shift": statistic.number(4, "<f4"),
        "scale": statistic.number(5, "<f4", 1),
        "borders": feature.vector(1, "<f4").tolist(),
    }


def _counts(table: Table) -> Json:
    """A hash table's buckets give each key's row of counts."""
    kind = _identity(table.table(0))["ctr_type"]
    buckets, words = table.vector(1, "u1").view(BUCKET), table.vector(2, "u1").view("<i4")
    buckets = buckets[buckets["key"] != EMPTY_BUCKET]
    counts: Array
    if kind.endswith("MeanValue"):
        counts = np.stack([words[::2].view("<f4"), words[1::2]], axis=1)
    else:
        counts = words.reshape(-1, table.number(4, "<i4") if kind in ("Borders", "Buckets") else 1)
    require(len(buckets) <= len(counts))
    return {
        "hash_map": np.column_stack([buckets["key"].view("<u8").astype(object), counts[buckets["row"]]]),
        "hash_stride": 1 + counts.shape[1],
        "counter_denominator": table.number(3, "<i4"),
    }


def _symmetric_trees(model: Table) -> list[Json]:
    splits, depths, values = model.vector(1, "<i4"), model.vector(2, "<i4").astype(np.intp), model.vector(8, "<f8")
    sizes = model.number(0, "<i4") << depths
    require(is_within(depths, 32) and depths.sum() == len(splits) and sizes.sum() == len(values))
    return [
        {"splits": [{"split_index": number} for number in own.tolist()], "leaf_values": leaves}
        for own, leaves in zip(
            np.split(splits, depths.cumsum())[:-1], np.split(values, sizes.cumsum())[:-1], strict=True
        )
    ]


def _nested_trees(model: Table) -> list[Json]:
    """A node has a step to each child. A step of 0 leads to the node's own leaf, and a node with two is only that."""
    splits, roots, values = model.vector(1, "<i4").tolist(), model.vector(3, "<i4"), model.vector(8, "<f8")
    steps, leaves, scores = (
        model.vector(10, "<u4").view("<u2").reshape(-1, 2),
        model.vector(11, "<u4"),
        model.number(0, "<i4"),
    )
    reached = np.concatenate([roots, (np.arange(len(steps))[:, None] + steps)[steps > 0]])
    require(np.array_equal(np.sort(reached), np.arange(len(splits))))
    require(scores > 0 and (steps == 0).any(axis=1).sum() * scores <= len(values))
    nodes: dict[int, Json] = {}
    for node, (left, right) in reversed(list(enumerate(steps.tolist()))):
        nodes[node] = {"value": values[int(leaves[node]) :][:scores]}
        if left or right:
            nodes[node] = {
                "split": {"split_index": splits[node]},
                "left": nodes[node + left],
                "right": nodes[node + right],
            }
    return [nodes[root] for root in roots.tolist()]
