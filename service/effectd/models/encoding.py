"""Turns a feature's values into what the model's inputs take."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from effectd.arrays import Array, Indices
from effectd.models.manifest import Columns, Points
from effectd.schemas.registry import Feature
from effectd.tables.names import exact_number


class Texts(np.ndarray[Any, np.dtype[np.object_]]):
    """A slot's strings, which remember the few labels that they were picked from. A copy or a slice forgets."""

    labels: Array | None = None
    positions: Indices

    @classmethod
    def picked(cls, labels: Array, positions: Indices) -> Texts:
        texts = labels[positions].view(cls)
        texts.labels, texts.positions = labels, positions
        return texts


def tiled(values: Array, times: int) -> Array:
    """A slot's values, so many times over."""
    if isinstance(values, Texts) and values.labels is not None:
        return Texts.picked(values.labels, np.tile(values.positions, times))
    return np.concatenate([values] * times)


def encode_numbers(feature: Feature, numbers: Array) -> Points:
    """What the feature's slots are sent for these numbers, [rows]. For codes, they are positions of levels."""
    if feature.encoding == "one_hot":
        hot = [np.where(np.isnan(numbers), np.nan, numbers == position) for position in range(len(feature.slots))]
        return {slot: values.astype(feature.dtype) for slot, values in zip(feature.slots, hot, strict=True)}
    return {feature.slots[0]: numbers.astype(feature.dtype)}


def level_numbers(feature: Feature, labels: Iterable[str]) -> Array:
    """The numbers that the labels spell, for a feature that takes its categories as numbers.

    Integer codes never pass through a float, which would change those above 2^53.
    """
    numbers = map(exact_number, labels)
    if "int" not in feature.dtype:
        return np.array(list(numbers), np.float64)
    limits = np.iinfo(feature.dtype)
    return np.array([min(max(int(number or 0), limits.min), limits.max) for number in numbers], feature.dtype)


def encode_known_levels(feature: Feature, positions: Array) -> Points:
    """What the feature's slots are sent for these positions, [rows], among the levels that it knows."""
    levels = feature.levels or []
    if feature.dtype == "object":
        return {feature.slots[0]: np.array(levels or ["a"], object)[positions]}
    numbers = (
        level_numbers(feature, levels) if feature.encoding == "value" else np.arange(len(levels), dtype=np.float64)
    )
    return encode_numbers(feature, numbers[positions])


def as_columns(points: Points) -> list[Array]:
    return [points[slot] for slot in range(len(points))]


def example_row(features: list[Feature]) -> Columns:
    """A row that any encoder in the model accepts."""
    row: Points = {}
    for feature in features:
        has_levels = feature.levels or feature.dtype == "object"
        row |= encode_known_levels(feature, np.zeros(1, np.intp)) if has_levels else encode_numbers(feature, np.ones(1))
    return as_columns(row)
