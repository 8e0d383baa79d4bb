"""Reads an uploaded file into the stored form, one column in memory at a time."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.ipc
import pyarrow.parquet

from effectd.arrays import Mask
from effectd.errors import Code, EffectdError, quoted
from effectd.schemas.registry import DatasetMetadata
from effectd.settings import Limits
from effectd.tables import unpacking
from effectd.tables.cells import Arrow, TextColumn, typed_cells
from effectd.tables.layout import Layout, find_layout
from effectd.tables.table import StoredColumn, TableLayout, write_column

# Arrow reads dozens of blocks ahead, so they are small unless rows are long.
SMALLEST_BLOCK, LARGEST_BLOCK, BLOCK_PER_COLUMN = 1 << 20, 16 << 20, 8 << 10
CELLS_AT_ONCE = 1 << 20
TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs"}


@dataclass(frozen=True)
class RawTable:
    names: list[str]
    rows: int
    column: Callable[[int], Arrow]
    place: Callable[[int], str]
    """Where a row stands in the user's file."""
    notes: list[str]
    delimiter: str = ","


def convert(source: Path, target: Path, scratch: Path, metadata: DatasetMetadata, limits: Limits) -> TableLayout:
    try:
        raw = _open(source, scratch, metadata, limits)
        if not raw.rows:
            raise EffectdError(Code.INVALID_TABLE, "The table has a header but no rows.")
        return TableLayout(rows=raw.rows, columns=_write(raw, target, metadata.decimal), notes=raw.notes)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError) as error:
        raise _damaged(error) from None
    except OSError as error:
        if error.errno is None:  # Arrow reports a damaged Parquet page this way.
            raise _damaged(error) from None
        raise


def _damaged(error: Exception) -> EffectdError:
    reason = str(error).rpartition("': ")[2][:200]
    return EffectdError(Code.INVALID_TABLE, f"The table cannot be read: {reason} Save it again, then upload it.")


def _open(source: Path, scratch: Path, metadata: DatasetMetadata, limits: Limits) -> RawTable:
    if _starts_with(source, b"\x1f\x8b"):
        unpacking.gunzip(source, scratch / "unpacked", limits.max_decompressed_bytes)
        source = scratch / "unpacked"
    if _starts_with(source, b"PAR1\x15") or (_starts_with(source, b"PAR1") and _ends_with(source, b"PAR1")):
        return _open_parquet(source, limits)
    text = scratch / "text"
    if _starts_with(source, b"PK\x03\x04"):
        note = unpacking.sheet_to_text(source, text, metadata.sheet, limits.max_decompressed_bytes)
        layout = find_layout(text, metadata.model_copy(update={"delimiter": ","}))
    else:
        encoding = unpacking.to_utf8(source, text, metadata.encoding)
        layout = find_layout(text, metadata)
        separator = DELIMITER_NAMES.get(layout.delimiter, repr(layout.delimiter))
        note = f"Read as {encoding.replace('_', '-')} text separated by {separator}."
    return _open_text(text, scratch / "cells", layout, limits, [note])


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def _ends_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(magic)))
        return file.read() == magic


def _check_size(rows: int, names: list[str], limits: Limits) -> None:
    for count, limit, what in (rows, limits.max_rows, "rows"), (len(names), limits.max_columns, "columns"):
        if count > limit:
            raise EffectdError(
                Code.TOO_LARGE,
                f"The table has over {limit:,} {what}. Upload fewer, or raise EFFECTD_MAX_{what.upper()}.",
            )


def _check_names(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise EffectdError(
            Code.INVALID_TABLE,
            f"The header has a duplicate column: {quoted(repeated)}. Give each column its own name, "
            "or set `columns` in the metadata if the file has no header.",
        )


def _open_parquet(source: Path, limits: Limits) -> RawTable:
    file = pyarrow.parquet.ParquetFile(source)
    names, about = file.schema_arrow.names, file.metadata
    _check_size(about.num_rows, names, limits)
    _check_names([name.strip() for name in names])
    unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    unpacking.check_unpacked_size(max(unpacked, about.num_rows * len(names) * 4), limits.max_decompressed_bytes)

    def column(position: int) -> Arrow:
        cells = file.read([names[position]], use_threads=False).column(names[position])
        return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells

    stripped = [name.strip() for name in names]
    return RawTable(stripped, about.num_rows, column, lambda row: f"row {row + 1}", ["Read as Parquet."])


def _open_text(text: Path, spool: Path, layout: Layout, limits: Limits, notes: list[str]) -> RawTable:
    """Streams the cells to a spool file, from which single columns can be read."""
    _check_size(0, layout.names, limits)
    _check_names(layout.names)
    schema = pa.schema((str(position), pa.string()) for position in range(len(layout.names)))
    blank_lines: list[int] = []
    last_row: list[str] = []
    kept, rows = [np.zeros(0, bool)], 0
    with pyarrow.ipc.new_file(str(spool), schema) as writer:
        for batch in _batches(text, layout, schema, blank_lines):
            kept.append(_has_content(batch))
            writer.write_batch(filled := batch if kept[-1].all() else batch.filter(pa.array(kept[-1])))
            last_row = [cells[-1].as_py() for cells in filled.columns] if len(filled) else last_row
            rows += int(kept[-1].sum())
            _check_size(rows, layout.names, limits)
    is_row = np.concatenate(kept)
    # Put back the lines that the reader skipped, so that a position in `is_row` is a line.
    skipped = np.array(blank_lines, np.intp) - layout.lines_before_rows - 1
    is_row = np.insert(is_row, skipped - np.arange(len(skipped)), False)
    lines = np.flatnonzero(is_row) + layout.lines_before_rows + 1

    if layout.title_lines:
        notes.append(f"Skipped {layout.title_lines} line(s) of title above the table.")
    if len(is_row) > rows:
        notes.append(f"Skipped {len(is_row) - rows} empty row(s).")

    # Each read parses the whole schema, so a wide table's columns are read several at a time.
    together = max(1, CELLS_AT_ONCE // max(rows, 1))

    @lru_cache(1)
    def group(first: int) -> pa.Table:
        fields = [*range(first, min(first + together, len(schema)))]
        options = pyarrow.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        with pa.OSFile(str(spool), "r") as file:
            return pyarrow.ipc.open_file(file, options=options).read_all()

    def column(position: int) -> Arrow:
        return group(position - position % together).column(position % together)

    raw = RawTable(layout.names, rows, column, lambda row: f"line {lines[row]}", notes, layout.delimiter)
    if rows:
        _check_last_quote(last_row[-1], text, int(lines[-1]))
    if rows > 2 and _ends_in_totals(raw, last_row):
        notes.append(f"Skipped the row of totals on line {lines[-1]}.")
        return replace(raw, rows=rows - 1, column=lambda position: column(position)[:-1])
    return raw


def _ends_in_totals(raw: RawTable, last_row: list[str]) -> bool:
    """The last row starts with a word such as Total, and one of its numbers is the sum of those above it."""
    if not TOTAL.fullmatch(next(filter(None, map(str.strip, last_row)), "")):
        return False
    columns = (TextColumn.of("", raw.column(position)).typed(".,", raw.place)[0] for position in range(len(last_row)))
    return any(
        numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-3)
        for numbers in (cells.numbers for cells in columns)
        if numbers is not None
    )


def _batches(text: Path, layout: Layout, schema: pa.Schema, blank_lines: list[int]) -> Iterator[pa.RecordBatch]:
    ragged = []
    block_size = min(max(SMALLEST_BLOCK, BLOCK_PER_COLUMN * len(schema)), LARGEST_BLOCK)

    def on_wrong_width(row: Any) -> Any:
        line = row.number + layout.lines_before_rows
        if row.text.replace(layout.delimiter, "").strip(" \t\x1a"):
            ragged.append(
                f"Line {line} has {row.actual_columns} cell(s), but the table has {row.expected_columns} columns. "
                f"Correct or remove the line, and put quotes around any cell that contains {layout.delimiter!r}."
            )
            return "error"
        blank_lines.append(line)
        return "skip"

    with text.open("rb") as file:
        start = sum(len(file.readline()) for _ in range(layout.lines_before_rows))
    if start == text.stat().st_size:
        return
    try:
        cells: Arrow = pa.OSFile(str(text), "r")
        with cells:
            cells.seek(start)
            yield from pyarrow.csv.open_csv(
                cells,
                pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_wrong_width,
                ),
                pyarrow.csv.ConvertOptions(column_types=schema),
            )
    except pa.ArrowInvalid as error:
        unclosed = f"A quote is never closed, or one row is over {block_size >> 20} MB. Check the file's quotes."
        if ragged or "straddl" in str(error):
            raise EffectdError(Code.INVALID_TABLE, ragged[0] if ragged else unclosed) from None
        raise


def _has_content(batch: Arrow) -> Mask:
    found = np.zeros(batch.num_rows, bool)
    for cells in batch.columns:
        found |= np.asarray(pc.utf8_length(pc.utf8_trim_whitespace(cells))) > 0
        if found.all():
            break
    return found


def _check_last_quote(last_cell: str, text: Path, line: int) -> None:
    """An open quote in the last column swallows the rest of the file as one cell."""
    if last_cell.endswith("\n") and not _ends_with(text, b'"\n'):
        raise EffectdError(Code.INVALID_TABLE, f"A quote on line {line} is never closed. Close or remove it.")


def _write(raw: RawTable, target: Path, decimal: str | None) -> list[StoredColumn]:
    stored: dict[int, StoredColumn] = {}
    unclear: list[int] = []
    shown: set[str] = set()

    def name_of(position: int) -> str:
        name = raw.names[position] or f"column {position + 1}"
        return name if raw.names[position] or name not in raw.names else f"unnamed {name}"

    with target.open("wb") as file:
        for position in range(len(raw.names)):
            content = raw.column(position)
            cells = None if pa.types.is_string(content.type) else typed_cells(name_of(position), content)
            if cells is None:
                text = TextColumn.of(name_of(position), content)
                if not decimal and text.is_unclear():
                    unclear.append(position)
                    continue
                cells, mark = text.typed(decimal or ".,", raw.place)
                shown.update(mark or "")
            if raw.names[position] or cells.column.missing < raw.rows:
                stored[position] = write_column(file, cells)
        # 1.234 and 1,234 follow the file's other columns.
        for position in unclear:
            text = TextColumn.of(name_of(position), raw.column(position))
            stored[position] = write_column(file, text.typed(_likely_mark(text, shown, raw.delimiter), raw.place)[0])
    if "," in shown:
        raw.notes.append("Read decimal commas.")
    if not stored:
        raise EffectdError(Code.INVALID_TABLE, "The table has no columns.")
    return [stored[position] for position in sorted(stored)]


def _likely_mark(text: TextColumn, shown: set[str], delimiter: str) -> str:
    """The decimal mark for a column that fits both, or '' where that would be a guess."""
    if len(shown) == 1:
        return next(iter(shown))
    has_commas = pc.any(pc.match_substring(text.values, ",")).as_py()
    return "." if not shown and not has_commas and delimiter != ";" else ""
