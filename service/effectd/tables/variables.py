"""A column seen as numbers or as levels: the one view that sweeps, filters and groups share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from effectd.arrays import Array, Floats, Indices, Mask, level_positions
from effectd.errors import Code, EffectdError, suggestion
from effectd.tables.conditions import ORDERINGS, Rule
from effectd.tables.names import GAP_WORDS, TRUTH_WORDS, LabelIndex, as_number, loose_label, natural_order, spell
from effectd.tables.table import MappedColumn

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
    """Numbers, or positions in `lookup`."""
    lookup: Floats | None = None
    levels: list[str] | None = None

    def values(self, rows: Rows = ALL) -> Floats:
        """Each row's number, or the position of its level. NaN for a gap."""
        cells = self.cells[rows]
        return cells if self.lookup is None else self.lookup[cells]

    @cached_property
    def index(self) -> LabelIndex:
        return LabelIndex(self.levels or [])

    def read(self, text: str, parameter: str) -> float:
        """A caller's value for this variable."""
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
        values = self.values(rows)
        gaps = np.isnan(values)
        if rule.op in ORDERINGS:
            met = ORDERINGS[rule.op](self._as_numbers(values, rule), as_number(rule.values[0]))
        elif rule.values:
            met = np.isin(values, [self.read(value, "filter") for value in rule.values])
            met = met if rule.op in ("==", "in") else ~met & ~gaps
        else:
            met = gaps if rule.op == "is missing" else ~gaps
        return np.asarray(met | gaps if rule.or_missing else met)

    def _as_numbers(self, values: Floats, rule: Rule) -> Floats:
        if self.levels is None:
            return values
        numbers = [as_number(level) for level in self.levels]
        if None in numbers:
            raise EffectdError(
                Code.INVALID_PARAMETER,
                f"The filter {rule} needs numbers, but {self.name!r} holds text such as "
                f"{self.levels[numbers.index(None)][:80]!r}. Use == or in.",
            )
        return np.array([*numbers, np.nan])[level_positions(values)]


def plain_variable(column: MappedColumn) -> Variable:
    """A column by its own type, with no model to say more."""
    if column.kind == "number":
        return Variable(column.name, column.numbers("it is numeric"))
    return level_variable(column, [], ordered=False)[0]


def level_variable(column: MappedColumn, known: list[str], ordered: bool) -> tuple[Variable, list[int | None]]:
    """A column as levels, and each level's position in `known`.

    Spellings of one known category become one level, and a known category is never taken for a gap.
    Known categories that the column lacks are levels too, so that a caller's grid can name them.
    """
    codes, texts = column.spelled
    index = LabelIndex(known)
    label_of: dict[int | str, str] = {}
    keys: list[int | str | None] = []
    for text in texts:
        loose = loose_label(text)
        is_gap = loose in GAP_WORDS
        found = index.find(text) if text else None
        if found is not None and is_gap and known[found].strip() != text:
            found = None
        if found is None and is_gap:
            keys.append(None)
            continue
        label = text
        if column.kind != "text" and not is_gap:
            label = (
                loose if loose in TRUTH_WORDS else known[found] if found is not None else spell(as_number(text) or 0)
            )
            label = text if as_number(text) is None else label
        keys.append(key := label if found is None else found)
        if key not in label_of or (found is not None and text == known[found]):
            label_of[key] = label
    label_of |= {position: label.strip() for position, label in enumerate(known) if position not in label_of}

    def rank(key: int | str) -> tuple[int, tuple[bool, float, str]]:
        return key if ordered and isinstance(key, int) else len(known), natural_order(label_of[key])

    order = sorted(label_of, key=rank)
    position_of = {key: position for position, key in enumerate(order)}
    lookup = np.array([np.nan if key is None else position_of[key] for key in keys], np.float64)
    variable = Variable(column.name, codes, lookup, [label_of[key] for key in order])
    return variable, [key if isinstance(key, int) else None for key in order]
