"""A column seen as numbers, dates or levels: the one view that sweeps, filters and groups share."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from effectd.arrays import Array, Floats, Indices, Mask
from effectd.errors import Code, EffectdError, suggestion
from effectd.tables.conditions import ORDERINGS, Rule, as_bound
from effectd.tables.dates import DAY, ISO_DATE, as_date, spell_date
from effectd.tables.names import (
    LARGEST_EXACT,
    TRUTH_WORDS,
    LabelIndex,
    as_number,
    exact_number,
    loose_label,
    natural_order,
    spell,
)
from effectd.tables.table import TableColumn

Rows = Indices | slice
ALL = slice(None)


def without_copying(ascending: Indices) -> Rows:
    """A run of rows as a slice."""
    is_run = len(ascending) and ascending[-1] - ascending[0] + 1 == len(ascending)
    return slice(ascending[0], ascending[-1] + 1) if is_run else ascending


@dataclass(frozen=True)
class Variable:
    name: str
    cells: Array
    """Numbers, dates, or positions in `lookup`."""
    lookup: Floats | None = None
    levels: list[str] | None = None
    column: TableColumn | None = None
    """None for a variable that is made from several columns."""

    @property
    def is_date(self) -> bool:
        return self.levels is None and self.column is not None and self.column.kind == "date"

    @property
    def is_ordered(self) -> bool:
        """Whether `levels` are in an order that the file states."""
        return self.levels is not None and self.column is not None and self.column.facts.ordered

    def values(self, rows: Rows = ALL) -> Floats:
        """Each row's number, date or position of its level, shaped [rows]. NaN where it is missing."""
        cells = self.cells[rows]
        return cells if self.lookup is None else self.lookup[cells]

    @cached_property
    def index(self) -> LabelIndex:
        return LabelIndex(self.levels or [])

    @cached_property
    def _has_times(self) -> bool:
        return bool((self.cells % DAY > 0).any())

    def label(self, value: float) -> str:
        """One of `values` as text, which a rule on this variable reads back as that value."""
        if self.levels is not None:
            return self.levels[int(value)]
        if self.is_date:
            return spell_date(value, self._has_times)
        return self.column.spell(value) if self.column else spell(value)

    def read(self, text: str, parameter: str) -> float:
        """A caller's number, or the position of a caller's level. `parameter` is named in the error."""
        if self.levels is None:
            if (number := as_number(text)) is not None:
                return number
            problem = f"{self.name!r} is numeric, and {text[:80]!r} is no number."
        elif (position := self.index.find(text)) is not None:
            return position
        else:
            problem = f"{self.name!r} has no level {text[:80]!r}. {suggestion(text, self.levels[:2000])}"
        raise EffectdError(Code.INVALID_PARAMETER, f"In `{parameter}`: {problem}")

    def meets(self, rule: Rule, rows: Rows) -> Mask:
        """Whether each of the rows meets the rule, shaped [rows]."""
        values, wanted = self._operands(rule, rows) if rule.values else (self.values(rows), [])
        missing = np.isnan(values)
        if rule.op in ORDERINGS:
            met = ORDERINGS[rule.op](values, wanted[0])
        elif rule.values:
            met = np.isin(values, wanted)
            met = met if rule.op in ("==", "in") else ~met & ~missing
        else:
            met = missing if rule.op == "is missing" else ~missing
        return np.asarray(met | missing if rule.or_missing else met)

    def _operands(self, rule: Rule, rows: Rows) -> tuple[Floats, list[float]]:
        """The rows' values and the rule's, in the reading that the rule needs: levels, dates or numbers."""
        column, has_dates = self.column, all(map(ISO_DATE.fullmatch, rule.values))
        if self.levels is not None and rule.op not in ORDERINGS:
            has_levels = all(self.index.find(text) is not None for text in rule.values)
            if has_levels or not (column and has_dates):
                return self.values(rows), [self.read(text, "filter") for text in rule.values]
        if column is None:
            raise EffectdError(Code.INVALID_PARAMETER, f"The filter {rule} needs numbers. For levels, use == or in.")
        if has_dates or column.kind == "date":
            return _date_operands(column, rule, rows)
        return _number_operands(column, rule, rows, exactly=self.levels is not None)


def _as_spelled(column: TableColumn, values: Floats, text: str, needed: str) -> float:
    """The value of the cells that the file spells as `text`, such as '1,5' or '14.01.2026'."""
    codes, labels = column.spelled if column.facts.labels else (values, [])
    for position in (position for position, label in enumerate(labels) if label.strip() == text):
        return float(values[np.argmax(codes == position)])
    raise EffectdError(Code.INVALID_PARAMETER, f"In `filter`: {column.name!r} is {needed.format(repr(text[:80]))}.")


def _date_operands(column: TableColumn, rule: Rule, rows: Rows) -> tuple[Floats, list[float]]:
    dates = column.dates(f"the filter {rule} needs dates")
    needed = "a date, and {} is none. Write 2026-02-10 or 2026-02-10T14:30, with no time zone"
    wanted = [_as_spelled(column, dates, text, needed) if (d := as_date(text)) is None else d for text in rule.values]
    # A date without a time stands for its whole day.
    return dates[rows] if any(":" in text for text in rule.values) else dates[rows] // DAY * DAY, wanted


def _number_operands(column: TableColumn, rule: Rule, rows: Rows, exactly: bool) -> tuple[Floats, list[float]]:
    try:
        numbers = column.numbers(f"the filter {rule} needs numbers. If the column holds text, use == or in")
    except EffectdError as error:
        raise EffectdError(Code.INVALID_PARAMETER, error.detail) from None
    needed = "numeric, and {} is no number"
    wanted = [
        _as_spelled(column, numbers, text, needed) if (n := as_bound(text)) is None else n for text in rule.values
    ]
    if exactly and max(map(abs, wanted)) >= LARGEST_EXACT:
        # Floats would merge neighbouring ids, so their ranks are compared.
        codes, labels = column.spelled
        exact = [exact_number(label) for label in labels]
        ranks = {number: rank for rank, number in enumerate(sorted({*wanted, *(n for n in exact if n is not None)}))}
        by_label = np.array([np.nan if number is None else ranks[number] for number in exact])
        return by_label[codes[rows]], [ranks[number] for number in wanted]
    with np.errstate(over="ignore"):
        return numbers[rows], np.array(wanted, np.float64).astype(column.facts.precision).tolist()


def plain_variable(column: TableColumn) -> Variable:
    """A column by its own kind, with no model to say more."""
    if column.kind == "number":
        return Variable(column.name, column.numbers("it is numeric"), column=column)
    if column.kind == "date":
        return Variable(column.name, column.dates("it is used as a date"), column=column)
    return level_variable(column, [], ordered=False)[0]


def level_variable(
    column: TableColumn, known: list[str], ordered: bool, as_numbers: bool = False, missing: Collection[str] = ()
) -> tuple[Variable, list[int | None]]:
    """A column as levels, and each level's position in `known`, the categories that a model knows.

    Spellings of one known category become one level, and a known category is never taken for a missing value.
    Known categories that the column lacks are levels too, so that a caller's grid can name them.

    With `ordered`, levels follow `known` unless the column has an order of its own. With `as_numbers`, each label
    stands for its number. `missing` holds the model's own spellings of a missing value.
    """
    codes, spellings = column.spelled
    numbers = np.full(len(spellings), np.nan)
    if as_numbers or column.kind in ("number", "boolean"):
        numbers[codes] = column.numbers("its levels are numbers")
    index, alike = LabelIndex(known), Counter(label.strip() for label in known)
    own_labels = set(spellings) if column.kind == "text" and not as_numbers else set()
    label_of: dict[int | str, str] = {}
    keys: list[int | str | None] = []
    for position, (spelling, number) in enumerate(zip(spellings, numbers.tolist(), strict=True)):
        text = spelling.strip() if column.facts.padded else spelling
        if math.isfinite(number) and (abs(number) >= LARGEST_EXACT or column.facts.precision != "float64"):
            number = exact_number(text) or number
        found = index.find(spelling if spelling in index else text, None if math.isnan(number) else number)
        if found is not None and known[found] in own_labels and loose_label(known[found]) != loose_label(text):
            found = None  # The file has both 1.1 and 1.10, so the one is no other spelling of the other.
        is_missing = position in column.missing_labels or text in missing or (as_numbers and math.isnan(number))
        if is_missing and (found is None or not text or known[found].strip() != text.strip()):
            keys.append(None)
            continue
        label = known[found] if found is not None and alike[known[found].strip()] > 1 else text
        if column.kind == "boolean" and text.lower() in TRUTH_WORDS:
            label = text.lower()
        elif found is not None and column.kind == "number":
            label = known[found] if alike[known[found].strip()] > 1 else known[found].strip()
        elif as_numbers and found is None and (column.kind == "number" or exact_number(text) != number):
            label = spell(number)
        keys.append(key := label if found is None else found)
        if key not in label_of or (found is not None and spelling == known[found]):
            label_of[key] = label
    in_file = {key: position for position, key in enumerate(label_of)} if column.facts.ordered else {}
    for position, label in enumerate(known):
        label_of.setdefault(position, label if alike[label.strip()] > 1 else label.strip())

    def rank(key: int | str) -> tuple[int, int, tuple[bool, float, str], str]:
        in_model = key if ordered and isinstance(key, int) else len(known)
        return in_file.get(key, len(in_file)), in_model, natural_order(label_of[key]), label_of[key]

    order = sorted(label_of, key=rank)
    position_of = {key: position for position, key in enumerate(order)}
    lookup = np.array([np.nan if key is None else position_of[key] for key in keys], np.float64)
    variable = Variable(column.name, codes, lookup, [label_of[key] for key in order], column)
    return variable, [key if isinstance(key, int) else None for key in order]
