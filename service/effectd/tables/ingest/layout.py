"""Finds the table among the records of a text file or a sheet: its header, and the notes above and below it."""

import re
from collections import Counter
from dataclasses import dataclass

from effectd.errors import Code, EffectdError, quoted
from effectd.schemas.registry import DatasetMetadata
from effectd.tables.cells import MISSING_WORDS
from effectd.tables.names import as_number, loose_label, loose_name

HEAD_RECORDS = 100
Records = list[list[str]]
"""Rows of trimmed cells."""
_MARKED_AS_NOTE = re.compile(r"[#*†`©]+(\s|$)|[*†(]+\s?[\w ]+\s|[^\W\d][\w ]*:(\s|$)")


@dataclass(frozen=True)
class Header:
    names: list[str]
    """A column without a heading has the name ''."""
    lines_before_rows: int
    title_lines: int


def note_skipped(notes: list[str], titles: int, empty: int, footnotes: int) -> None:
    counts = {
        "line(s) of title above the table": titles,
        "empty row(s) or comment(s)": empty,
        "line(s) of notes below the table": footnotes,
    }
    notes += [f"Skipped {count} {what}." for what, count in counts.items() if count]


def find_header(records: Records, end_lines: list[int], metadata: DatasetMetadata) -> Header:
    """From the first records, and the line on which each ends."""
    if not any(map(any, records)):
        raise EffectdError(Code.INVALID_TABLE, "The file is empty. Upload a table with a header and rows.")
    if metadata.header_line:
        first = next((i for i, line in enumerate(end_lines) if line >= metadata.header_line), None)
        if first is None or not any(records[first]):
            raise EffectdError(Code.INVALID_TABLE, f"Line {metadata.header_line} is empty. Correct `header_line`.")
    else:
        first = _count_comments(records)
        first += _first_full_record(records[first:])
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
        above = [record for record in records[:first] if any(record) and not record[0].startswith("#")]
        if not has_header and any(len(row) == len(metadata.columns) or any(map(is_number, row)) for row in above):
            # With no header to mark the start, a first row with many empty cells, or too few, is still a row.
            return Header(metadata.columns, 0, 0)
        return Header(metadata.columns, end_lines[first] if has_header else before, title_lines)

    if not metadata.header_line and _looks_like_a_row(records[first], records[first + 1 :]):
        raise EffectdError(
            Code.INVALID_TABLE,
            f"Line {before + 1} looks like a row, not a header: {quoted(records[first], 5)}. Name the columns in "
            f"the metadata's `columns`, or set `header_line` to {before + 1} if these are the names.",
        )
    return Header(records[first], end_lines[first], title_lines)


def usual_width(records: Records) -> int:
    """The most frequent number of cells in a record, comments aside."""
    filled = [record for record in records if any(record)]
    widths = Counter(map(len, [record for record in filled if not record[0].startswith("#")] or filled))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def is_number(cell: str) -> bool:
    return as_number(cell.replace(",", ".")) is not None


def _filled(record: list[str]) -> int:
    return sum(map(bool, record))


def _count_comments(records: Records) -> int:
    """The leading records that start with '#'. The last of them may be the header, as NumPy writes it."""
    count = next((at for at, record in enumerate(records) if any(record) and not record[0].startswith("#")), 0)
    width = usual_width(records)
    if not count or _filled(last := records[count - 1]) != width:
        return count
    if last[0].startswith("# "):
        return count - any(map(is_number, records[count]))
    return count - (not _is_header(records[count : count + 2], width))


def _first_full_record(records: Records) -> int:
    """Skips titles and notes: leading records that fill few of the table's columns."""
    width = usual_width(records)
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


def _is_header(records: Records, width: int) -> bool:
    """Whether the first is a full record of text, above one with a number."""
    has_number = [any(map(is_number, record)) for record in records]
    return len(records[0]) == width and all(records[0]) and has_number == [False, True]


def _looks_like_a_row(header: list[str], rows: Records) -> bool:
    """True if every column of numbers would be headed by a number, other than pandas' 0, 1, 2…"""
    if [name for name in header if name] == [str(position) for position in range(_filled(header))]:
        return False
    body = [row for row in rows[:20] if len(row) == len(header)]
    headings = [
        name
        for column, name in enumerate(header)
        if loose_label(name) not in MISSING_WORDS
        and any(is_number(row[column]) for row in body)
        and all(is_number(row[column]) or loose_label(row[column]) in MISSING_WORDS for row in body)
    ]
    return bool(headings) and all(map(is_number, headings))


def count_footnotes(records: Records, width: int) -> int:
    """How many of the last records are notes below a table of `width` columns, or empty lines among those notes."""
    start = len(records)
    for position in range(len(records) - 1, 0, -1):
        if any(record := records[position]):
            rows = [row for row in records[:position] if len(row) == width and _filled(row) >= min(width, 2)][-20:]
            if not _may_be_note(record, rows, width):
                break
            # Where every other line is empty, an empty line sets nothing apart.
            before = [any(other) for other in records[max(0, position - 3) : position]]
            is_set_apart = not before[-1] and before != [False, True, False]
            if is_set_apart or (width > 1 and _reads_as_note(record, rows, width)):
                start = position
    return len(records) - start


def _has_number(record: list[str]) -> bool:
    """Whether any cell is a number, in any spelling."""
    return any(re.fullmatch(r"\W*\d[\d.,' ]*(e[-+]?\d+)?\W*", cell[:50]) for cell in record)


def _may_be_note(record: list[str], rows: Records, width: int) -> bool:
    """Starts with text, and does not fill the table's columns as the `rows` above it do."""
    first = next(filter(None, record))
    if width == 1:
        return bool(_MARKED_AS_NOTE.match(first)) and not any(_MARKED_AS_NOTE.match(row[0]) for row in rows[:1])
    if _has_number([first]):
        return False
    if len(record) != width or _filled(record) == 1:
        return True
    # Commas in a note, such as "Source: survey, 2026, weighted", may give it a row's number of cells.
    words = record[2:] if width > 2 and _MARKED_AS_NOTE.match(first) and _filled(record) == width else record
    return any(map(_has_number, rows)) and not _has_number(words)


def _reads_as_note(record: list[str], rows: Records, width: int) -> bool:
    """Right below the rows, a note must differ from a row that is cut short or has only its label."""
    first = next(filter(None, record))
    labels = [row[min(record.index(first), width - 1)] for row in rows if _has_number(row)] or [row[0] for row in rows]
    if _MARKED_AS_NOTE.match(first):
        return not any(map(_MARKED_AS_NOTE.match, labels))
    if _has_number(record) or (len(record) == width and _filled(record) > 1):
        return False
    spaces = max((label.count(" ") for label in labels), default=0)
    could_be_row = len(record) == width and not all(map(is_number, labels))
    return first.count(" ") > spaces + 2 * could_be_row
