"""A table in its stored form: flat arrays in one run of bytes, which is a mapped file or is held in memory."""

import io
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson
from pydantic import BaseModel

from effectd.arrays import Array, Floats
from effectd.errors import Code, EffectdError
from effectd.schemas.registry import DatasetMetadata
from effectd.tables.cells import (
    MISSING_WORDS,
    NO_VALUE_WORDS,
    SPREADSHEET_ERRORS,
    Cells,
    ColumnFacts,
    Conventions,
    value_cells,
)
from effectd.tables.dates import read_dates
from effectd.tables.names import loose_label, spell
from effectd.tables.numbers import Unreadable

Span = tuple[int, int]
ALIGNMENT = 64
FORMAT_1_MISSING_WORDS = MISSING_WORDS - SPREADSHEET_ERRORS | {"#n/a"}


class StoredColumn(ColumnFacts):
    """Where a column's arrays are among the table's bytes."""

    numbers: Span | None
    codes: Span | None
    labels: Span | None


class TableLayout(BaseModel):
    rows: int
    columns: list[StoredColumn]
    notes: list[str]
    format: int = 1


def write_column(file: BinaryIO, cells: Cells) -> StoredColumn:
    """Appends the column's arrays to the file, and returns where they are."""

    def append(content: bytes | memoryview) -> Span:
        file.write(bytes(-file.tell() % ALIGNMENT))
        start = file.tell()
        file.write(content)
        return start, file.tell()

    return StoredColumn(
        **cells.facts.model_dump(),
        numbers=None if cells.numbers is None else append(np.ascontiguousarray(cells.numbers, "<f8").data),
        codes=None if cells.codes is None else append(np.ascontiguousarray(cells.codes, "<i4").data),
        labels=None if cells.labels is None else append(orjson.dumps(cells.labels)),
    )


class TableColumn:
    """A column's cells as the file has them, and their readings as numbers and as dates."""

    def __init__(self, facts: StoredColumn, content: Array) -> None:
        self.name, self.kind, self.facts, self._content = facts.name, facts.kind, facts, content

    def numbers(self, purpose: str) -> Floats:
        """The values [rows], NaN where one is missing. `purpose` says in the error why numbers were needed."""
        if self.facts.numbers is None:
            raise EffectdError(Code.COLUMN_MISMATCH, f"Column {self.name!r} {self.facts.not_numeric}, but {purpose}.")
        return self._content[slice(*self.facts.numbers)].view("<f8")

    def dates(self, purpose: str) -> Floats:
        """As `numbers`, in microseconds since 1970."""
        try:
            return self._dates
        except Unreadable as problem:
            codes, labels = self.spelled
            row = np.argmax(codes == [label.strip() for label in labels].index(problem.text))
            reason = problem.reason(f"row {row + 1}")
            raise EffectdError(Code.COLUMN_MISMATCH, f"Column {self.name!r} {reason}, but {purpose}.") from None

    @cached_property
    def _dates(self) -> Floats:
        codes, labels = self.spelled
        texts = {at: label.strip() for at, label in enumerate(labels) if at not in self.missing_labels}
        texts = {at: text for at, text in texts.items() if text.lower() not in NO_VALUE_WORDS}
        by_label = np.full(len(labels), np.nan)
        by_label[list(texts)] = read_dates(list(texts.values()), self.facts.date_format)
        return np.asarray(by_label[codes])

    @cached_property
    def spelled(self) -> tuple[Array, list[str]]:
        """Each row's position [rows] in a list of labels. The labels of missing values are among them."""
        if self.facts.codes and self.facts.labels:
            labels = orjson.loads(self._content[slice(*self.facts.labels)].data)
            return self._content[slice(*self.facts.codes)].view("<i4"), labels
        distinct, codes = np.unique(self.numbers("it has no text"), return_inverse=True)
        return codes, ["" if np.isnan(number) else self.spell(number) for number in distinct]

    @cached_property
    def missing_labels(self) -> set[int]:
        """The positions of the labels that mean a missing value."""
        if self.facts.missing_labels is not None:
            return set(self.facts.missing_labels)
        return {at for at, label in enumerate(self.spelled[1]) if loose_label(label) in FORMAT_1_MISSING_WORDS}

    def spell(self, number: float) -> str:
        """The shortest text for a number in the column's own precision: a float32 0.2 is '0.2'."""
        precision = self.facts.precision
        return spell(number if precision == "float64" else float(str(np.dtype(precision).type(number))))

    def reads_as(self, other: TableColumn) -> bool:
        """Whether both have the same kind and the same numbers or labels."""
        own, theirs = self.facts, other.facts
        if any(getattr(own, fact) != getattr(theirs, fact) for fact in ("kind", "missing", "ordered", "precision")):
            return False
        if own.numbers and theirs.numbers:
            if not np.array_equal(self.numbers(""), other.numbers(""), equal_nan=True):
                return False
        elif own.numbers or theirs.numbers:
            return False
        if self.kind == "number":
            return True
        own_texts, their_texts = (np.array(one.spelled[1], object)[one.spelled[0]] for one in (self, other))
        return np.array_equal(own_texts, their_texts)


class Table:
    """`rows` is their number, and `columns` maps each name to its column, in the file's order."""

    def __init__(self, content: Array, layout: TableLayout) -> None:
        self.rows, self.layout = layout.rows, layout
        self.columns = {stored.name: TableColumn(stored, content) for stored in layout.columns}

    @classmethod
    def open(cls, path: Path, layout: TableLayout) -> Table:
        """Maps a stored table into memory."""
        return cls(np.asarray(np.memmap(path, np.uint8, "r")), layout)

    @classmethod
    def from_values(cls, columns: Mapping[str, Sequence[object]], metadata: DatasetMetadata | None = None) -> Table:
        """A table in memory, from each column's Python values, with None where one is missing.

        The values keep their types, as in a Parquet file. `metadata` says how text is read as numbers or dates.
        """
        lengths = set(map(len, columns.values()))
        if len(lengths) != 1 or 0 in lengths:
            raise EffectdError(Code.INVALID_TABLE, "A table needs rows, and the same number of them in each column.")
        file, conventions = io.BytesIO(), Conventions(metadata or DatasetMetadata())
        stored = [write_column(file, value_cells(name, values, conventions)) for name, values in columns.items()]
        layout = TableLayout(rows=lengths.pop(), columns=stored, notes=[], format=2)
        return cls(np.frombuffer(file.getvalue(), np.uint8), layout)

    @property
    def nbytes(self) -> int:
        """The most memory that it comes to hold beyond its stored form: labels once they are read, and dates."""
        labels = sum(own.labels[1] - own.labels[0] for own in self.layout.columns if own.labels)
        return 4 * labels + 8 * self.rows * sum(own.kind == "date" for own in self.layout.columns)

    def reads_as(self, other: Table) -> bool:
        """Whether both have the same columns with the same values."""
        has_same_shape = self.rows == other.rows and list(self.columns) == list(other.columns)
        return has_same_shape and all(column.reads_as(other.columns[name]) for name, column in self.columns.items())
