"""Reads the rows of a UTF-8 text table with Arrow, and accounts for every line."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from effectd.arrays import Indices, Mask
from effectd.errors import Code, EffectdError
from effectd.tables.cells import Cells, Conventions
from effectd.tables.folders import read_chunks
from effectd.tables.ingest.arrow_cells import untyped_cells
from effectd.tables.ingest.dialect import Dialect, cut_footnotes
from effectd.tables.ingest.layout import is_number, note_skipped
from effectd.tables.ingest.raw import Arrow, Ingest, RawTable
from effectd.tables.ingest.spool import gather

# Arrow reads dozens of blocks ahead, so they are small unless rows are long.
SMALLEST_BLOCK, LARGEST_BLOCK, BLOCK_PER_COLUMN = 1 << 20, 8 << 20, 4 << 10
# It also reserves a block's size for each text column, though not for a dictionary column.
MOST_PLAIN_COLUMNS = 128


def open_text(text: Path, dialect: Dialect, ingest: Ingest) -> RawTable:
    """Reads every cell as text. `text` is a scratch copy, which loses its footnotes."""
    header = dialect.header
    ingest.check_size(0, len(header.names))
    with text.open("rb") as file:
        start = sum(len(file.readline()) for _ in range(header.lines_before_rows))
    footnotes = cut_footnotes(text, dialect, start)
    # Records that are no rows: those that Arrow passes over, and then those among the rest that hold nothing.
    passed_over: list[int] = []
    empty: list[int] = []

    def filled_batches() -> Iterator[Arrow]:
        seen = 0
        for batch in _batches(text, start, dialect, passed_over):
            is_row = _are_rows(batch)
            empty.extend((seen + np.flatnonzero(~is_row)).tolist())
            seen += len(batch)
            yield batch if is_row.all() else batch.filter(pa.array(is_row))

    table, positions, source_rows = gather(filled_batches(), ingest)
    records = _with_skipped(_with_skipped(positions, empty), passed_over)
    lines = _first_lines(text, dialect, records, source_rows + len(empty) + len(passed_over))
    note_skipped(ingest.notes, header.title_lines, len(empty) + len(passed_over), footnotes)
    conventions = Conventions(
        ingest.metadata,
        dialect.delimiter,
        padded=not dialect.quotes_text,
        point_is_usual=dialect.point_is_usual,
        place=lambda row: f"line {lines[row]}",
    )

    def cells(position: int, name: str, rows: int) -> Cells:
        return untyped_cells(name, table.column(position)[:rows], conventions)

    has_last_row = source_rows > 0 and positions[-1] == source_rows - 1
    return RawTable(header.names, len(table), cells, source_rows, conventions.place if has_last_row else None)


def _with_skipped(positions: Indices, skipped: list[int]) -> Indices:
    """Turns positions among the items that were kept into positions among all items."""
    if not skipped:
        return positions
    return positions + np.searchsorted(np.array(skipped) - np.arange(len(skipped)), positions, "right")


def _batches(text: Path, start: int, dialect: Dialect, passed_over: list[int]) -> Iterator[Arrow]:
    """Adds to `passed_over` the positions of records of another width that hold only spaces or a comment."""
    schema = pa.schema((str(position), pa.string()) for position in range(len(dialect.header.names)))
    ragged = []

    def on_wrong_width(record: Any) -> Any:
        is_comment = record.text.startswith("# " if dialect.delimiter in record.text else "#")
        if not is_comment and record.text.replace(dialect.delimiter, "").strip(" \t\x1a"):
            ragged.append(record)
            return "error"
        passed_over.append(record.number - 1)
        return "skip"

    if start == text.stat().st_size:
        return
    block_size = min(max(SMALLEST_BLOCK, BLOCK_PER_COLUMN * len(schema)), LARGEST_BLOCK)
    kind: pa.DataType = pa.string() if len(schema) <= MOST_PLAIN_COLUMNS else pa.dictionary(pa.int32(), pa.string())
    try:
        cells: Arrow = pa.OSFile(str(text), "r")
        with cells:
            cells.seek(start)
            for batch in pyarrow.csv.open_csv(
                cells,
                pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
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
        lines = _first_lines(text, dialect, np.array([record.number - 1 for record in ragged[:1]], np.intp))
        detail = f"One row is over {block_size >> 20} MB. Leave out the column of long text."
        if ragged:
            detail = (
                f"Line {lines[0]} has {ragged[0].actual_columns} cell(s), but the table has {len(schema)} columns. "
                f"Correct or remove the line, and put quotes around any cell that contains {dialect.delimiter!r}."
            )
        raise EffectdError(Code.INVALID_TABLE, detail) from None


def _first_lines(text: Path, dialect: Dialect, records: Indices, count: int | None = None) -> Indices:
    """The line on which each of the ascending `records` starts, of `count` records in all.

    Where a record spans lines, a stray quote may have swallowed rows, so the quotes are checked too.
    """
    before = dialect.header.lines_before_rows
    lines = before + 1 + records
    if count is not None and _count_lines(text) == before + count:
        return lines
    last = records[-1] if count is None and len(records) else np.inf
    further = np.zeros(len(records) + 1, np.intp)
    csv.field_size_limit(2**31 - 1)
    with text.open(encoding="utf-8", newline="") as file:
        for _ in range(before):
            file.readline()
        reader, record = csv.reader(file, delimiter=dialect.delimiter, strict=True), 0
        while record <= last:
            start = reader.line_num
            try:
                if next(reader, None) is None:
                    break
            except csv.Error:
                if reader.line_num > start + 1:
                    raise EffectdError(
                        Code.INVALID_TABLE, f"A quote on line {before + start + 1} is never closed. Close or remove it."
                    ) from None
            if reader.line_num > start + 1:
                further[np.searchsorted(records, record, "right")] += reader.line_num - start - 1
            record += 1
    return lines + np.cumsum(further)[:-1]


def _count_lines(text: Path) -> int:
    return sum(int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))) for chunk in read_chunks(text))


def _are_rows(batch: Arrow) -> Mask:
    """False for records that hold only spaces, and for comments that happen to have a row's number of cells."""
    found = np.zeros(batch.num_rows, bool)
    for cells in batch.columns:
        found |= np.asarray(pc.utf8_length(pc.utf8_trim_whitespace(cells))) > 0
        if found.all():
            break
    for row in np.flatnonzero(pc.starts_with(batch.column(0), "# ")):
        found[row] = any(is_number(cells[row].as_py()) for cells in batch.columns)
    return found
