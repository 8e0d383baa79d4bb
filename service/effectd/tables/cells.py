"""Gives a column its type, from all of its cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from effectd.arrays import Array, Floats, Mask
from effectd.schemas.registry import Column, ColumnKind
from effectd.tables.names import GAP_WORDS, TRUTH_WORDS, spell
from effectd.tables.table import Cells

MOST_SPELLINGS = 4096
Arrow = Any


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '\x{{a0}}\x{{202f}}]\d{{3}})+)"
    return rf"(?i)^[-+\x{{2212}}]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
UNCLEAR = r"^[-+]?([1-9]\d{0,2}[.,]\d{3}|\d+)$"
LEADING_ZERO = r"^0\d+$"
LARGEST_EXACT = 2**53


def _matches(texts: Arrow, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(texts, pattern), bool)


def _all_match(texts: Arrow, pattern: str) -> bool:
    return bool(_matches(texts[:256], pattern).all() and _matches(texts, pattern).all())


def _trimmed(cells: Arrow) -> Arrow:
    return pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))


def _are_gaps(texts: Arrow) -> Arrow:
    return pc.is_in(pc.ascii_lower(texts), pa.array(sorted(GAP_WORDS), pa.large_string()))


def _parse(texts: Arrow, decimal: str) -> Floats | None:
    """The texts as numbers with this decimal mark, if they all are."""
    if not _all_match(texts[:256], PATTERNS[decimal]):
        return None
    if decimal == ".":
        try:
            return np.asarray(texts.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass  # Thousands separators, or text.
    if not _all_match(texts, PATTERNS[decimal]):
        return None
    bare = pc.replace_substring_regex(pc.replace_substring(texts, "−", "-"), rf"[^-+\w{decimal}]", "")
    return np.asarray(pc.replace_substring(bare, ",", ".").cast(pa.float64()))


@dataclass(frozen=True)
class TextColumn:
    """A column of text as its distinct values, which is all that typing needs to read."""

    name: str
    codes: Array
    labels: Arrow
    gaps: Mask

    @classmethod
    def of(cls, name: str, cells: Arrow) -> "TextColumn":
        encoded = _trimmed(cells).combine_chunks().dictionary_encode()
        return cls(
            name, np.asarray(encoded.indices), encoded.dictionary, np.asarray(_are_gaps(encoded.dictionary), bool)
        )

    @property
    def values(self) -> Arrow:
        return self.labels.filter(pa.array(~self.gaps)) if self.gaps.any() else self.labels

    def is_unclear(self) -> bool:
        """True if it reads differently with each decimal mark, as 1.234 does."""
        values = self.values
        return _all_match(values, UNCLEAR) and bool(_matches(values, "[.,]").any())

    def marks(self) -> set[str]:
        return {mark for mark in ".," if pc.any(pc.match_substring(self.values, mark)).as_py()}

    def mixes_marks(self) -> bool:
        """True for 1.250 beside 3,5: it fits a pattern, but no cell shows that either mark parts thousands."""
        values = self.values
        return (
            any(_all_match(values[:256], pattern) for pattern in PATTERNS.values())
            and len(self.marks()) == 2
            and any(_all_match(values, pattern) for pattern in PATTERNS.values())
            and not _matches(values, "[.,].*[.,]").any()
        )

    def typed(self, marks: str, place: Callable[[int], str]) -> tuple[Cells, str | None]:
        """Reads it with the first decimal mark that fits. Also gives that mark, if the cells show it."""
        values = self.values
        if 0 < len(values) <= 8 and all(word.lower() in TRUTH_WORDS for word in values.to_pylist()):
            return self._cells("boolean", np.array([TRUTH_WORDS[word.lower()] for word in values.to_pylist()])), None
        for mark in marks:
            if (numbers := _parse(values, mark)) is not None:
                # Codes such as 007 are text, which a model may still take as numbers.
                is_code = bool(_matches(values.filter(pc.starts_with(values, "0")), LEADING_ZERO).any())
                # So are ids too long for a float to tell apart.
                is_code |= bool(np.abs(numbers).max(initial=0) >= LARGEST_EXACT) and _all_match(values, r"^-?\d+$")
                shown = mark if pc.any(pc.match_substring(values, mark)).as_py() else None
                return self._cells("text" if is_code else "number", numbers), shown
        return self._cells("text", None, self._why_not_numeric(marks, place)), None

    def _why_not_numeric(self, marks: str, place: Callable[[int], str]) -> str:
        if not marks:
            example = self.values.filter(pa.array(_matches(self.values, f"[{min(self.marks())}]")))[0].as_py()
            return (
                f"has {example!r}, whose mark may part decimals or thousands (set `decimal` in the dataset's "
                "metadata to '.' or ',')"
            )
        misfits = min((~_matches(self.labels, PATTERNS[mark]) & ~self.gaps for mark in marks), key=np.count_nonzero)
        row = int(np.argmax(misfits[self.codes]))
        return f"has the text {self.labels[int(self.codes[row])].as_py()[:80]!r} in {place(row)}"

    def _cells(self, kind: ColumnKind, numbers: Floats | None, not_numeric: str | None = None) -> Cells:
        missing, distinct = int(self.gaps[self.codes].sum()), int((~self.gaps).sum())
        column = Column(name=self.name, kind=kind, missing=missing, distinct=distinct)
        if numbers is None:
            return Cells(column, None, self.codes, self.labels.to_pylist(), not_numeric)
        by_label = np.full(len(self.labels), np.nan)
        by_label[~self.gaps] = numbers
        if kind == "number" and len(self.labels) > MOST_SPELLINGS:
            return Cells(column, by_label[self.codes])
        labels = self.labels.to_pylist()
        if kind != "text":
            # The numbers' own spelling is kept where it is plain, as a model may know '1.50' or 'True'.
            labels = [
                label if gap or "," not in label else spell(number)
                for label, gap, number in zip(labels, self.gaps, by_label, strict=True)
            ]
        return Cells(column, by_label[self.codes], self.codes, labels)


def _number_cells(name: str, numbers: Floats) -> Cells:
    known = np.sort(numbers[~np.isnan(numbers)])
    distinct = np.count_nonzero(known[1:] != known[:-1]) + bool(len(known))
    return Cells(Column(name=name, kind="number", missing=len(numbers) - len(known), distinct=int(distinct)), numbers)


def measured_cells(name: str, cells: Arrow) -> Cells | None:
    """Text of many distinct numbers with decimal points, which is not worth listing as labels first."""
    head = _trimmed(cells[: 2 * MOST_SPELLINGS]).unique()
    if len(head) <= MOST_SPELLINGS or not (_matches(head, r"\d\.\d") & ~_matches(head, UNCLEAR)).any():
        return None
    texts = _trimmed(cells)
    try:
        return _number_cells(name, np.asarray(pc.if_else(_are_gaps(texts), "nan", texts).cast(pa.float64())))
    except pa.ArrowInvalid:
        return None


def typed_cells(name: str, cells: Arrow) -> Cells | None:
    """A Parquet column that needs no parsing, or None if it is read as text."""
    kind = cells.type
    if pa.types.is_boolean(kind):
        return None
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        numbers = np.asarray(cells.cast(pa.float64(), safe=False), np.float64)
        is_id = pa.types.is_integer(kind) and bool((np.abs(numbers) >= LARGEST_EXACT).any())
        return None if is_id else _number_cells(name, numbers)
    try:
        cells.cast(pa.large_string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        column = Column(name=name, kind="text", missing=len(cells), distinct=0)
        return Cells(column, None, np.zeros(len(cells), np.int32), [""], "holds nested or binary values")
    return None
