"""Reads the rows of a UTF-8 text table with Arrow, and accounts for every line."""

import csv
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.ipc

from effectd.arrays import Indices, Mask
from effectd.errors import Code, EffectdError
from effectd.settings import Limits
from effectd.tables.cells import Arrow, TextColumn
from effectd.tables.layout import Layout
from effectd.tables.raw import RawTable, check_names, check_size

# Arrow reads dozens of blocks ahead, so they are small unless rows are long.
SMALLEST_BLOCK, LARGEST_BLOCK, BLOCK_PER_COLUMN = 1 << 20, 8 << 20, 4 << 10
# It also reserves a block's size for each text column, though not for a dictionary column.
MOST_PLAIN_COLUMNS = 128
TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt)\W*", re.IGNORECASE)


def open_text(text: Path, spool: Path, layout: Layout, limits: Limits, notes: list[str]) -> RawTable:
    """Streams the cells to a spool file, which is then mapped into memory."""
    check_size(0, layout.names, limits)
    check_names(layout.names)
    schema = pa.schema((str(position), pa.string()) for position in range(len(layout.names)))
    blank: list[int] = []
    last_row: list[str] = []
    kept, rows = [np.zeros(0, bool)], 0
    with pyarrow.ipc.new_file(str(spool), schema) as writer:
        for batch in _batches(text, layout, schema, blank):
            kept.append(_has_content(batch))
            writer.write_batch(filled := batch if kept[-1].all() else batch.filter(pa.array(kept[-1])))
            last_row = [cells[-1].as_py() for cells in filled.columns] if len(filled) else last_row
            rows += len(filled)
            check_size(rows, layout.names, limits)
    # With the records that the reader skipped put back, each position is one record of the file.
    is_row = np.insert(np.concatenate(kept), np.array(blank, np.intp) - np.arange(len(blank)), False)
    lines = _first_lines(text, layout, len(is_row))[is_row]
    if layout.title_lines:
        notes.append(f"Skipped {layout.title_lines} line(s) of title above the table.")
    if len(is_row) > rows:
        notes.append(f"Skipped {len(is_row) - rows} empty row(s).")

    column = pyarrow.ipc.open_file(pa.memory_map(str(spool))).read_all().column
    raw = RawTable(layout.names, rows, column, lambda row: f"line {lines[row]}", notes, layout.delimiter)
    if rows > 2 and _ends_in_totals(raw, last_row):
        notes.append(f"Skipped the row of totals on line {lines[-1]}.")
        return replace(raw, rows=rows - 1, column=lambda position: column(position)[:-1])
    return raw


def _batches(text: Path, layout: Layout, schema: pa.Schema, blank: list[int]) -> Iterator[pa.RecordBatch]:
    """Adds the positions of records that hold only spaces to `blank`."""
    ragged = []

    def on_wrong_width(record: Any) -> Any:
        if record.text.replace(layout.delimiter, "").strip(" \t\x1a"):
            ragged.append(record)
            return "error"
        blank.append(record.number - 1)
        return "skip"

    with text.open("rb") as file:
        start = sum(len(file.readline()) for _ in range(layout.lines_before_rows))
    if start == text.stat().st_size:
        return
    block_size = min(max(SMALLEST_BLOCK, BLOCK_PER_COLUMN * len(schema)), LARGEST_BLOCK)
    kind: Arrow = pa.string() if len(schema) <= MOST_PLAIN_COLUMNS else pa.dictionary(pa.int32(), pa.string())
    try:
        cells: Arrow = pa.OSFile(str(text), "r")
        with cells:
            cells.seek(start)
            for batch in pyarrow.csv.open_csv(
                cells,
                pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_wrong_width,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(schema.names, kind)),
            ):
                yield batch.cast(schema)
    except pa.ArrowInvalid as error:
        if not ragged and "straddl" not in str(error):
            raise
        lines = _first_lines(text, layout, ragged[0].number if ragged else sys.maxsize)
        detail = f"One row is over {block_size >> 20} MB. Leave out the column of long text."
        if ragged:
            detail = (
                f"Line {lines[-1]} has {ragged[0].actual_columns} cell(s), but the table has {len(schema)} columns. "
                f"Correct or remove the line, and put quotes around any cell that contains {layout.delimiter!r}."
            )
        raise EffectdError(Code.INVALID_TABLE, detail) from None


def _first_lines(text: Path, layout: Layout, records: int) -> Indices:
    """The line on which each record starts. Where one spans lines, a stray quote may have swallowed rows."""
    with text.open("rb") as file:
        line_count = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(SMALLEST_BLOCK), b""))
    if line_count == layout.lines_before_rows + records:
        return np.arange(layout.lines_before_rows + 1, line_count + 1)
    starts: list[int] = []
    csv.field_size_limit(2**31 - 1)
    with text.open(encoding="utf-8", newline="") as lines:
        for _ in range(layout.lines_before_rows):
            lines.readline()
        reader = csv.reader(lines, delimiter=layout.delimiter, strict=True)
        while len(starts) < records and (before := reader.line_num) < line_count - layout.lines_before_rows:
            starts.append(layout.lines_before_rows + before + 1)
            try:
                next(reader)
            except csv.Error:
                if reader.line_num > before + 1:
                    raise EffectdError(
                        Code.INVALID_TABLE, f"A quote on line {starts[-1]} is never closed. Close or remove it."
                    ) from None
    return np.array(starts, np.intp)


def _has_content(batch: Arrow) -> Mask:
    found = np.zeros(batch.num_rows, bool)
    for cells in batch.columns:
        found |= np.asarray(pc.utf8_length(pc.utf8_trim_whitespace(cells))) > 0
        if found.all():
            break
    return found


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
