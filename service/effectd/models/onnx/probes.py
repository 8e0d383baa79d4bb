"""Made-up rows on which registration tries a model: typical values, thresholds and their neighbours, missing values."""

import numpy as np

from effectd.arrays import Array, Floats
from effectd.models.encoding import as_columns, encode_known_levels, encode_numbers
from effectd.models.manifest import Columns, Points
from effectd.models.onnx.landmarks import Landmarks
from effectd.schemas.registry import Feature


def probe_rows(features: list[Feature], landmarks: Landmarks, count: int) -> Columns:
    """`count` rows on which to try a model, the same each time."""
    random = np.random.default_rng(0)
    stored_rows = random.integers(2**31, size=count)
    row: Points = {}
    for feature in features:
        slot = feature.slots[0]
        if feature.levels or feature.dtype == "object":
            row |= encode_known_levels(feature, random.integers(len(feature.levels or "a"), size=count))
        elif feature.known_hashes:
            row |= encode_numbers(feature, random.choice(feature.known_hashes, count))
        else:
            centre, step = landmarks.scalings.get(slot, (0.0, 1.0))
            numbers = centre + step * random.normal(size=count)
            if (stored := landmarks.stored.get(slot)) is not None:
                # Far from its stored rows a distance model is flat, and any engine would agree.
                numbers = stored[stored_rows % len(stored)] + random.normal(size=count) * stored.std() / 4
            if slot in landmarks.thresholds:
                near = _beside(random.choice(landmarks.thresholds[slot], count), feature.dtype, random)
                numbers = np.where(random.random(count) < 0.9, near, numbers)
            row |= encode_numbers(feature, _representable(numbers, feature.dtype))
        if feature.accepts_missing and feature.encoding != "hash":
            row[slot][random.random(count) < 0.08] = feature.missing_text if feature.dtype == "object" else np.nan
    return as_columns(row)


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
