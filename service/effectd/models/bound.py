"""A model's feature joined to a table's column: which rows it can use, and how its values reach the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from effectd.arrays import Array, Floats, Indices, Mask, level_positions
from effectd.errors import Code, EffectdError, quoted
from effectd.models.binding import has_levels
from effectd.models.encoding import Texts, encode_numbers, level_numbers
from effectd.models.importers import hash_label
from effectd.models.manifest import Points
from effectd.schemas.registry import Feature, FeatureKind
from effectd.tables.names import spell
from effectd.tables.table import TableColumn
from effectd.tables.variables import ALL, Rows, Variable, level_variable, without_copying

NEEDS_NUMBER = (
    "the model takes it as a number. Correct the cell or, if the model takes category codes, register it with "
    "`categories`"
)


@dataclass(frozen=True)
class Problems:
    """Masks over some rows."""

    missing: Mask
    unknown: Mask
    out_of_range: Mask


@dataclass(frozen=True)
class BoundFeature:
    feature: Feature
    variable: Variable
    sent: Array | None = None
    """For levels: what the model gets for each, and last for a missing value."""
    is_known: Mask | None = None
    """Likewise."""

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def kind(self) -> FeatureKind:
        return "numeric" if self.variable.levels is None else "categorical"

    @property
    def number_range(self) -> tuple[float, float]:
        dtype = self.feature.dtype
        limits = np.finfo(dtype) if dtype.startswith("float") else np.iinfo(dtype)
        return float(limits.min), float(np.nextafter(limits.max, 0) if dtype == "int64" else limits.max)

    def as_seen(self, values: Floats) -> Floats:
        """The values, [rows], after rounding to the model's type."""
        if self.sent is not None or self.feature.dtype not in ("float32", "float16"):
            return values
        with np.errstate(over="ignore"):
            return values.astype(self.feature.dtype).astype(np.float64)

    def encode(self, values: Floats) -> Points:
        """From numbers or positions of levels, [rows], to what each of the feature's slots is sent."""
        if self.sent is None:
            return encode_numbers(self.feature, values)
        if self.feature.dtype == "object":
            return {self.feature.slots[0]: Texts.picked(self.sent, level_positions(values))}
        return encode_numbers(self.feature, self.sent[level_positions(values)])

    def problems(self, values: Floats) -> Problems:
        """Which of the values, [rows], are missing, unknown to the model, or too large for it."""
        missing, none = np.isnan(values), np.zeros(len(values), bool)
        if self.is_known is not None:
            return Problems(missing, ~self.is_known[level_positions(values)], none)
        low, high = self.number_range
        return Problems(missing, none, (values < low) | (values > high))

    def can_score(self, values: Floats) -> Mask:
        """Whether the model takes each value, missing ones aside."""
        problems = self.problems(values)
        return ~(problems.out_of_range if self.feature.scores_unknown else problems.out_of_range | problems.unknown)

    @cached_property
    def is_clean(self) -> bool:
        problems = self.problems(self.values())
        return not (problems.missing.any() or problems.unknown.any() or problems.out_of_range.any())

    def values(self, rows: Rows = ALL) -> Floats:
        """These rows' numbers or positions of levels, with NaN where one is missing."""
        return self.variable.values(rows)


def feature_values(
    features: Mapping[str, BoundFeature], rows: Indices, without: str = ""
) -> dict[str, tuple[Floats, bool]]:
    """For each feature but `without`: its values on these ascending rows, and whether it is categorical."""
    taken = without_copying(rows)
    return {name: (own.values(taken), own.kind == "categorical") for name, own in features.items() if name != without}


def bind_feature(name: str, feature: Feature, columns: list[TableColumn]) -> BoundFeature:
    """Joins a feature to its column, or to its one-hot columns. Raises `column_mismatch` if they do not fit."""
    column = columns[0]
    if feature.encoding == "one_hot" and (len(columns) > 1 or column.name != name):
        return _bind_one_hot(name, feature, columns)
    if feature.encoding == "value" and feature.dtype != "object":
        numbers = column.numbers(NEEDS_NUMBER)
        if not feature.dtype.startswith("float"):
            _require_whole(name, feature, numbers)
        if not has_levels(feature, column.facts):
            return BoundFeature(feature, Variable(name, numbers, column=column))
    return _bind_levels(feature, column)


def _require_whole(name: str, feature: Feature, numbers: Floats) -> None:
    is_wrong = (np.floor(numbers) < numbers) | ((feature.dtype == "bool") & ((numbers < 0) | (numbers > 1)))
    if is_wrong.any():
        row = int(np.argmax(is_wrong))
        raise EffectdError(
            Code.COLUMN_MISMATCH,
            f"Column {name!r} has {spell(numbers[row])} in row {row + 1}, but the model takes it as {feature.dtype}, "
            "which would change it. Round the column, or export the model with a float input.",
        )


def _bind_levels(feature: Feature, column: TableColumn) -> BoundFeature:
    known = feature.levels or []
    takes_codes, takes_text = feature.encoding != "value", feature.dtype == "object"
    missing = [feature.missing_text] if (takes_text or feature.encoding == "hash") and feature.accepts_missing else []
    variable, positions = level_variable(column, known, takes_codes, not (takes_codes or takes_text), missing)
    levels = variable.levels or []
    is_known = np.array([position is not None or feature.levels is None for position in positions] + [True])
    labels = [level if position is None else known[position] for level, position in zip(levels, positions, strict=True)]
    if takes_text:
        sent = np.array([*labels, feature.missing_text], object)
    elif feature.encoding == "hash":
        hashes = set(feature.known_hashes)
        sent = np.array([hash_label(label, hashes) for label in [*labels, feature.missing_text]], np.int64)
    elif not takes_codes:
        sent = level_numbers(feature, [*labels, ""])
    else:
        sent = np.array([*positions, None], np.float64)
    return BoundFeature(feature, variable, sent, is_known)


def _bind_one_hot(name: str, feature: Feature, columns: list[TableColumn]) -> BoundFeature:
    levels = feature.levels or []
    numbers = [column.numbers(NEEDS_NUMBER) for column in columns]
    has_base, invalid, missing = len(levels) > len(columns), len(levels), len(levels) + 1
    codes = np.full(len(numbers[0]), len(columns) if has_base else invalid, np.int32)
    total = np.zeros(len(codes))
    for position, values in enumerate(numbers):
        codes[values == 1] = position
        total += np.where(values == 0, 0, 1 + np.abs(values - 1))
    codes[total > 1] = invalid
    codes[np.isnan(total)] = missing
    if (codes >= invalid).all():
        raise EffectdError(
            Code.COLUMN_MISMATCH,
            f"No row has exactly one 1 among the `one_hot` columns of {name!r}: {quoted(c.name for c in columns)}.",
        )
    lookup = np.append(np.arange(invalid + 1.0), np.nan)
    variable = Variable(name, codes, lookup, [*levels, "(no 1 and no `base`, or not one 1)"])
    sent = np.append(np.arange(float(invalid)), [np.nan, np.nan])
    return BoundFeature(feature, variable, sent, np.arange(missing + 1) != invalid)
