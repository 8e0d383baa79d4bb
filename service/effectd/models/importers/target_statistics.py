"""CatBoost's columns for categorical features: tests for one level, and target statistics (its "CTRs").

A statistic depends only on a key made from a row's values, so it is a lookup in a table.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from effectd.arrays import Array
from effectd.models.importers.booster import Encoded
from effectd.models.importers.builder import GraphBuilder
from effectd.models.importers.cbm import EMPTY_BUCKET
from effectd.models.importers.hashes import write_key
from effectd.models.importers.refusals import require, unsupported

Json = dict[str, Any]


@dataclass(frozen=True)
class LevelFlags:
    """For each hash: 1 where the feature has it, and 0 elsewhere."""

    feature: int
    hashes: list[int]

    @property
    def width(self) -> int:
        return len(self.hashes)

    def write(self, graph: GraphBuilder, encoded: Encoded) -> str:
        return graph.cast(graph.add("Equal", encoded.hashes[self.feature], np.array(self.hashes, np.int64)), np.float32)


@dataclass(frozen=True)
class AboveBorder:
    """1 where a numeric column is above a border, and 0 elsewhere."""

    column: int
    border: float
    missing_is_above: bool

    def write(self, graph: GraphBuilder, encoded: Encoded) -> str:
        values, border = graph.take(encoded.matrix, [self.column]), np.array(self.border, np.float32)
        above = graph.add("Greater", values, border)
        return graph.add("Or", above, graph.add("IsNaN", values)) if self.missing_is_above else above


@dataclass(frozen=True)
class Statistics:
    """The statistics that share a table. Its key combines the hashes of `features`, and then the answers to `tests`."""

    features: list[int]
    tests: list[AboveBorder | LevelFlags]
    keys: Array
    """int64, [entries]."""
    values: Array
    """float32, [entries + 1, statistics]. The last row is for a key that training never saw."""

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def write(self, graph: GraphBuilder, encoded: Encoded) -> str:
        answers = [graph.cast(test.write(graph, encoded), np.int64) for test in self.tests]
        key = write_key(graph, [*(encoded.hashes[feature] for feature in self.features), *answers])
        count = len(self.keys)
        rows = graph.add(
            "LabelEncoder", key, keys_int64s=self.keys, values_int64s=np.arange(count), default_int64=count
        )
        return graph.add("Flatten", graph.add("Gather", self.values, rows))


def read_table(table: Json, statistics: list[Json]) -> tuple[Array, Array]:
    """The `keys` and `values` of `Statistics`, from an entry of `ctr_data` and the entries of `ctrs` that use it."""
    stride = table["hash_stride"]
    require(stride > 1)
    entries = np.array(table["hash_map"], object).reshape(-1, stride)
    keys = np.array([int(key) for key in entries[:, 0]], np.uint64).view(np.int64)
    is_filled = keys != EMPTY_BUCKET
    require(is_filled.any())
    counts = np.pad(entries[is_filled, 1:].astype(np.float64), ((0, 1), (0, 0)))
    values = [_statistic(own, counts, table["counter_denominator"]) for own in statistics]
    return keys[is_filled], np.stack(values, axis=1)


def _statistic(statistic: Json, counts: Array, denominator: int) -> Array:
    """`counts` has a row for each key: the rows of each target class, a sum and a count, or only a count."""
    border = int(statistic["target_border_idx"])
    match statistic["ctr_type"]:
        case "Borders":
            part, whole = counts[:, border + 1 :].sum(axis=1), counts.sum(axis=1)
        case "Buckets":
            part, whole = counts[:, border], counts.sum(axis=1)
        case "BinarizedTargetMeanValue" | "FloatTargetMeanValue":
            part, whole = counts[:, 0], counts[:, 1]
        case "Counter" | "FeatureFreq":
            part, whole = counts[:, 0], np.full(len(counts), float(denominator))
        case other:
            raise unsupported("CatBoost", "target statistic", other, "Train with the default `simple_ctr`.")
    # In float32 and in CatBoost's order, as the result is compared with borders.
    part_prior, whole_prior, shift, scale = (
        np.float32(float(statistic[key])) for key in ("prior_numerator", "prior_denomerator", "shift", "scale")
    )
    return np.asarray(
        ((part.astype(np.float32) + part_prior) / (whole.astype(np.float32) + whole_prior) + shift) * scale
    )
