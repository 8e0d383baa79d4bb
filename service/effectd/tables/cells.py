"""Describes a column's cells without changing them: their kind, which are missing, and their reading as numbers."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Real

import numpy as np

from effectd.arrays import Array, Floats
from effectd.schemas.registry import Column, ColumnKind, DatasetMetadata
from effectd.tables.dates import read_dates
from effectd.tables.names import LARGEST_EXACT, TRUTH_WORDS, as_number, spell
from effectd.tables.numbers import NumberStyle, Unreadable, read_numbers

SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
MISSING_WORDS = frozenset({"", "?", "na", "n/a", "<na>", "nan", "null", "\\n", *SPREADSHEET_ERRORS})
NO_VALUE_WORDS = MISSING_WORDS | {"none", "nat"}
"""Missing among numbers or dates. Among labels, "None" is a category like any other."""
FEW_LEVELS = 24
DATES_TRIED = 100


@dataclass(frozen=True)
class Conventions:
    """What holds for all of a table's columns. The defaults are those of a file with types of its own."""

    metadata: DatasetMetadata = field(default_factory=DatasetMetadata)
    delimiter: str | None = None
    """Set for a text file, whose cells have no type."""
    padded: bool = False
    """Whether spaces around a cell are layout, and no part of its label."""
    point_is_usual: bool = False
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    """Where a row stands in the user's file."""

    @property
    def own_missing_words(self) -> set[str]:
        return {word.strip().lower() for word in self.metadata.missing_values}

    def without_missing(self, numbers: Floats) -> Floats:
        """With NaN for each number that `missing_values` lists."""
        listed = [number for number in map(as_number, self.metadata.missing_values) if number is not None]
        return np.where(np.isin(numbers, listed), np.nan, numbers) if listed else numbers


class ColumnFacts(Column):
    """What is known about a column besides its arrays. The defaults are those of storage format 1."""

    not_numeric: str | None = None
    """Why it has no numbers, and what would settle that."""
    missing_labels: list[int] | None = None
    """The positions of the labels that mean a missing value. Format 1 knew them by their words."""
    padded: bool = False
    ordered: bool = False
    """Whether the order of its labels has a meaning."""
    precision: str = "float64"
    has_long_integers: bool = False
    """Whether its numbers are whole, and some are too long for a float to tell apart."""
    date_format: str | None = None


@dataclass(frozen=True)
class Cells:
    """A column as numbers [rows], as labels and each row's position among them [rows], or as both."""

    facts: ColumnFacts
    numbers: Floats | None = None
    codes: Array | None = None
    labels: list[str] | None = None


def number_cells(name: str, numbers: Floats, conventions: Conventions, precision: str = "float64") -> Cells:
    """From numbers that need no reading, with NaN where one is missing."""
    numbers = conventions.without_missing(numbers)
    known = np.sort(numbers)[: len(numbers) - np.count_nonzero(np.isnan(numbers))]  # NaN sorts last.
    distinct = int(np.count_nonzero(known[1:] != known[:-1])) + bool(len(known))
    missing = len(numbers) - len(known)
    return Cells(
        ColumnFacts(name=name, kind="number", missing=missing, distinct=distinct, precision=precision), numbers
    )


def text_cells(
    name: str,
    codes: Array,
    labels: list[str],
    conventions: Conventions,
    kind: ColumnKind = "text",
    typed: Mapping[int, float] | None = None,
) -> Cells:
    """From distinct labels and each row's position among them.

    `kind` is the file's own type for the column. `typed` gives, by position, the labels that spell a typed number,
    with NaN for the one that stands for no value.
    """
    metadata, typed, is_untyped = conventions.metadata, typed or {}, conventions.delimiter is not None
    texts, own_words = list(map(str.strip, labels)), conventions.own_missing_words
    words = NO_VALUE_WORDS | own_words
    is_empty = np.zeros(len(texts), bool)
    if not words.isdisjoint(map(str.lower, texts)):
        is_empty = np.fromiter(map(words.__contains__, map(str.lower, texts)), bool, len(texts))
    by_label: Floats | None = None
    to_read = ~is_empty
    to_read[list(typed)] = False
    values = texts if to_read.all() else np.array(texts, object)[to_read].tolist()
    is_boolean = bool(values) and all(value.lower() in TRUTH_WORDS for value in values)
    style, not_numeric = NumberStyle(metadata.decimal, metadata.percent, conventions.point_is_usual), None
    try:
        read = [TRUTH_WORDS[value.lower()] for value in values] if is_boolean else read_numbers(values, style)
        by_label = np.full(len(texts), np.nan)
        by_label[list(typed)], by_label[to_read] = list(typed.values()), read
        by_label = conventions.without_missing(by_label)
    except Unreadable as problem:
        not_numeric = problem.reason(conventions.place(int(np.argmax(codes == texts.index(problem.text)))))

    date_format = metadata.date_format if kind != "date" or not all(map(_is_iso, values[:DATES_TRIED])) else None
    is_long = by_label is not None and _are_long_integers(texts, by_label)
    if is_untyped and is_boolean:
        kind = "boolean"
    elif is_untyped and date_format and values and _fits(values[0], date_format) and _are_dates(values, date_format):
        kind = "date"
    elif by_label is not None and (is_untyped or kind == "number"):
        kind = "text" if is_long or _are_codes(texts, by_label, conventions) else "number"
    elif is_untyped or kind in ("date", "number"):
        kind = "date" if values and _are_dates(values, date_format) else "text"

    if kind in ("number", "boolean") and by_label is not None:
        missing = np.flatnonzero(np.isnan(by_label)).tolist()
    else:
        words = words if kind == "date" else (MISSING_WORDS if is_untyped else frozenset()) | own_words
        missing = [at for at in np.flatnonzero(is_empty).tolist() if texts[at].lower() in words or at in typed]
    facts = ColumnFacts(
        name=name,
        kind=kind,
        missing=int(np.isin(codes, missing).sum()) if missing else 0,
        distinct=len(labels) - len(missing),
        not_numeric=not_numeric,
        missing_labels=missing,
        padded=conventions.padded,
        has_long_integers=is_long,
        date_format=date_format,
    )
    return Cells(facts, None if by_label is None else by_label[codes], codes, labels)


def _is_iso(text: str) -> bool:
    return _fits(text[:10], "%Y-%m-%d")


def _fits(text: str, date_format: str) -> bool:
    try:
        return bool(datetime.strptime(text, date_format))
    except ValueError:
        return False


def _are_dates(texts: list[str], date_format: str | None) -> bool:
    """Judges by a spread of the texts. All are read when a filter or a group needs their dates."""
    try:
        return bool(len(read_dates(texts[:: len(texts) // DATES_TRIED + 1], date_format)))
    except Unreadable as problem:
        return problem.is_unclear


def _are_long_integers(texts: list[str], numbers: Floats) -> bool:
    is_long = np.isfinite(numbers) & (np.abs(numbers) >= LARGEST_EXACT)
    return bool(is_long.any()) and not any(map("".join(texts).__contains__, (".", ",", "e+", "E+")))


def _are_codes(texts: list[str], numbers: Floats, conventions: Conventions) -> bool:
    """Whether the spelling says more than the numbers do. Such a column is text, with numbers for a model's sake."""
    if re.search(r"\n0\d+\n", "\n{}\n".format("\n".join(texts))):
        return True
    if len(texts) > FEW_LEVELS or conventions.metadata.decimal == ",":
        return False
    fractions = {text: number for text, number in zip(texts, numbers.tolist(), strict=True) if number % 1 > 0}
    # The versions 1.1 and 1.10, or the list "1,2" in a file that has no use for decimal commas.
    are_lists = conventions.delimiter == "," and any(re.fullmatch(r"\d+,\d+", text) for text in fractions)
    return are_lists or len(set(fractions.values())) < len(fractions)


def spell_cell(value: object) -> str:
    """A typed value as text: '' for none, ISO 8601 for a date."""
    if value is None or value != value:
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return spell(value) if isinstance(value, float) else str(value)


def value_cells(name: str, values: Sequence[object], conventions: Conventions) -> Cells:
    """From Python values of any mix of types, with None or NaN where one is missing."""
    types = set(map(type, values)) - {type(None)}
    if types <= {float, int} and all(abs(value) < LARGEST_EXACT for value in values if isinstance(value, int)):
        return number_cells(name, np.array(values, np.float64), conventions)
    positions: dict[tuple[str, bool], int] = {}
    typed: dict[int, float] = {}
    codes = np.empty(len(values), np.int32)
    for row, value in enumerate(values):
        label = spell_cell(value)
        is_typed = not isinstance(value, str) and (not label or isinstance(value, Real | Decimal | np.bool_))
        codes[row] = position = positions.setdefault((label, is_typed), len(positions))
        if is_typed:
            typed[position] = TRUTH_WORDS[label] if label in TRUTH_WORDS else float(label or "nan")
    kind: ColumnKind = "text"
    if any(issubclass(own, date) for own in types):
        kind = "date"
    elif all(label in TRUTH_WORDS for label, _ in positions if label) and str not in types:
        kind = "boolean"
    elif not np.isnan(list(typed.values())).all():
        kind = "number"
    return text_cells(name, codes, [label for label, _ in positions], conventions, kind, typed)
