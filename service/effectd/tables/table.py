"""The stored form of a table: flat arrays in one file, which workers map into memory."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson
from pydantic import BaseModel

from effectd.arrays import Array, Floats
from effectd.errors import Code, EffectdError
from effectd.schemas.registry import Column
from effectd.tables.names import spell

Span = tuple[int, int]
ALIGNMENT = 64


@dataclass(frozen=True)
class Cells:
    """One typed column on its way to the file."""

    column: Column
    numbers: Floats | None = None
    codes: Array | None = None
    labels: list[str] | None = None
    not_numeric: str | None = None


class StoredColumn(Column):
    """Where a column's arrays are. Numbers with few values keep their spelling too, as labels."""

    numbers: Span | None
    codes: Span | None
    labels: Span | None
    not_numeric: str | None


def write_column(file: BinaryIO, cells: Cells) -> StoredColumn:
    def append(content: bytes | memoryview) -> Span:
        file.write(bytes(-file.tell() % ALIGNMENT))
        start = file.tell()
        file.write(content)
        return start, file.tell()

    return StoredColumn(
        **cells.column.model_dump(),
        numbers=None if cells.numbers is None else append(np.ascontiguousarray(cells.numbers, "<f8").data),
        codes=None if cells.codes is None else append(np.ascontiguousarray(cells.codes, "<i4").data),
        labels=None if cells.labels is None else append(orjson.dumps(cells.labels)),
        not_numeric=cells.not_numeric,
    )


class MappedColumn:
    def __init__(self, stored: StoredColumn, content: Array) -> None:
        self.name, self.kind = stored.name, stored.kind
        self._stored, self._content = stored, content

    def numbers(self, purpose: str) -> Floats:
        """The values, NaN for a gap. `purpose` says in the error why numbers were needed."""
        if self._stored.numbers is None:
            raise EffectdError(Code.COLUMN_MISMATCH, f"Column {self.name!r} {self._stored.not_numeric}, but {purpose}.")
        return self._content[slice(*self._stored.numbers)].view("<f8")

    @cached_property
    def spelled(self) -> tuple[Array, list[str]]:
        """Each row's position in a list of distinct texts. Words for a gap are among them."""
        if self._stored.codes and self._stored.labels:
            labels = orjson.loads(self._content[slice(*self._stored.labels)].data)
            return self._content[slice(*self._stored.codes)].view("<i4"), labels
        distinct, codes = np.unique(self.numbers("it has no text"), return_inverse=True)
        return codes, ["" if np.isnan(number) else spell(number) for number in distinct]


class Table:
    def __init__(self, path: Path, rows: int, columns: list[StoredColumn]) -> None:
        content = np.asarray(np.memmap(path, np.uint8, "r"))
        self.rows = rows
        self.columns = {stored.name: MappedColumn(stored, content) for stored in columns}


class TableLayout(BaseModel):
    rows: int
    columns: list[StoredColumn]
    notes: list[str]
