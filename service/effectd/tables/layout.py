"""Finds the delimiter and the header in the first lines of a text table."""

import csv
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from effectd.errors import Code, EffectdError, quoted
from effectd.schemas.registry import DatasetMetadata
from effectd.tables.names import GAP_WORDS, as_number, loose_label, loose_name

# The comma comes last, so that it loses a tie: it also turns up inside decimals.
DELIMITERS = "\t;|,"
HEAD_RECORDS = 100
Records = list[list[str]]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]
    """A column without a heading has the name ''."""
    lines_before_rows: int
    title_lines: int


def find_layout(path: Path, metadata: DatasetMetadata) -> Layout:
    count = HEAD_RECORDS + (metadata.header_line or 0)
    heads = {delimiter: _head(path, delimiter, count) for delimiter in metadata.delimiter or DELIMITERS}
    # A table of one column fits none, and is read with commas.
    delimiter = max(heads, key=lambda mark: _regularity(heads[mark][0]) or 0.5 * (mark == ","))
    records, end_lines = heads[delimiter]
    if not any(map(any, records)):
        raise EffectdError(Code.INVALID_TABLE, "The file is empty. Upload a table with a header and rows.")

    if metadata.header_line:
        first = next((i for i, line in enumerate(end_lines) if line >= metadata.header_line), None)
        if first is None or not any(records[first]):
            raise EffectdError(Code.INVALID_TABLE, f"Line {metadata.header_line} is empty. Correct `header_line`.")
    else:
        first = _first_full_record(records)
    before = end_lines[first - 1] if first else 0
    title_lines = sum(map(any, records[:first]))

    if metadata.columns:
        if len(metadata.columns) != len(records[first]):
            raise EffectdError(
                Code.INVALID_TABLE,
                f"`columns` has {len(metadata.columns)} names, but line {before + 1} has "
                f"{len(records[first])} cells. Give one name for each.",
            )
        has_header = metadata.header_line or [*map(loose_name, records[first])] == [*map(loose_name, metadata.columns)]
        above = [record for record in records[:first] if any(record)]
        if not has_header and any(len(row) == len(metadata.columns) or any(map(_is_number, row)) for row in above):
            # With no header to mark the start, a first row with many gaps, or too few cells, is still a row.
            return Layout(delimiter, metadata.columns, 0, 0)
        return Layout(delimiter, metadata.columns, end_lines[first] if has_header else before, title_lines)

    if not metadata.header_line and _looks_like_a_row(records[first], records[first + 1 :]):
        raise EffectdError(
            Code.INVALID_TABLE,
            f"Line {before + 1} looks like a row, not a header: {quoted(records[first], 5)}. Name the columns in "
            f"the metadata's `columns`, or set `header_line` to {before + 1} if these are the names.",
        )
    return Layout(delimiter, records[first], end_lines[first], title_lines)


def _head(path: Path, delimiter: str, count: int) -> tuple[Records, list[int]]:
    """The first records, and the line on which each ends."""
    records, end_lines = [], []
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter)
        try:
            for record in islice(reader, count):
                records.append([cell.strip() for cell in record])
                end_lines.append(reader.line_num)
        except csv.Error:
            pass  # A huge cell ends the sample. The reader proper judges the whole file.
    return records, end_lines


def _width(records: Records) -> int:
    widths = Counter(len(record) for record in records if any(record))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(records: Records) -> int:
    """How many records a delimiter cuts into the same number of cells, if that is several."""
    width = _width(records)
    return sum(len(record) == width for record in records if any(record)) if width > 1 else 0


def _filled(record: list[str]) -> int:
    return sum(map(bool, record))


def _first_full_record(records: Records) -> int:
    """Skips titles and notes: leading records that fill few of the table's columns."""
    width = _width(records)
    used = len({column for record in records if len(record) == width for column, cell in enumerate(record) if cell})
    for position, record in enumerate(records):
        later = records[position + 1 : position + 3]
        set_apart = len(record) != width and bool(later) and (not any(later[0]) or _is_header(later, width))
        if _filled(record) * 2 > used and not set_apart:
            return position
        # An index column with no heading, beside a single named one.
        if len(record) == width == 2 and record[1] and not record[0]:
            return position
    return next(position for position, record in enumerate(records) if any(record))


def _is_number(cell: str) -> bool:
    return as_number(cell.replace(",", ".")) is not None


def _is_header(records: Records, width: int) -> bool:
    """Whether the first is a full record of text, above one with a number."""
    has_number = [any(map(_is_number, record)) for record in records]
    return len(records[0]) == width and all(records[0]) and has_number == [False, True]


def _looks_like_a_row(header: list[str], rows: Records) -> bool:
    """True if every column of numbers would be headed by a number, other than pandas' 0, 1, 2…"""
    if [name for name in header if name] == [str(position) for position in range(_filled(header))]:
        return False
    body = [row for row in rows[:20] if len(row) == len(header)]
    headings = [
        name
        for column, name in enumerate(header)
        if loose_label(name) not in GAP_WORDS
        and any(_is_number(row[column]) for row in body)
        and all(_is_number(row[column]) or loose_label(row[column]) in GAP_WORDS for row in body)
    ]
    return bool(headings) and all(map(_is_number, headings))
