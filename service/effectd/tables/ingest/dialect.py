"""Finds how a text file is written: its delimiter, its quoting, and where its rows start and end."""

import csv
import re
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from effectd.schemas.registry import DatasetMetadata
from effectd.tables.folders import CHUNK, read_chunks
from effectd.tables.ingest.layout import HEAD_RECORDS, Header, Records, count_footnotes, find_header, usual_width

# The comma comes last, so that it loses a tie: it also turns up inside decimals.
DELIMITERS = "\t;|,"
_QUOTED_NAMES = r'"[^"]*"(?:{0}"[^"]*")*\n'
_DECIMAL_COMMA = re.compile(r"\D{0,4}(0,\d+|\d[\d. ]*,(\d\d?|\d{4,}))\D{0,6}")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: Header
    quotes_text: bool
    """Whether the file quotes text that needs no quotes. Spaces within quotes belong to the text."""
    point_is_usual: bool
    """False where semicolons or decimal commas put the point of 1.234 in doubt."""


def find_dialect(path: Path, metadata: DatasetMetadata) -> Dialect:
    """Judges by the first records. Quoting that is not standard CSV is first rewritten in the file."""
    count = HEAD_RECORDS + (metadata.header_line or 0)
    with path.open(encoding="utf-8", newline="") as file:
        start = file.read(1 << 16)
    # R's write.table parts quoted names with spaces.
    candidates = metadata.delimiter or (" " if re.match('"[^"]*" ' + _QUOTED_NAMES.format(" "), start) else DELIMITERS)
    # A table of one column fits none, and is read with commas.
    delimiter = max(candidates, key=lambda mark: _regularity(_head(path, mark, count)[0]) or 0.5 * (mark == ","))
    mark = re.escape(delimiter)
    _standardise_quotes(path, delimiter, start)
    records, end_lines = _head(path, delimiter, count)
    header = find_header(records, end_lines, metadata)
    rows = [row for row, line in zip(records, end_lines, strict=True) if line > header.lines_before_rows and any(row)]
    is_from_r = delimiter != "," or bool(re.match(_QUOTED_NAMES.format(mark), start))
    return Dialect(
        delimiter,
        header if metadata.columns else replace(header, names=_names_for(rows, header.names, is_from_r)),
        quotes_text=bool(re.search(rf'(?m)(^|{mark})"[^"\n{mark}]+"($|{mark})', start)),
        point_is_usual=delimiter != ";" and not any(_DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row),
    )


def _head(path: Path, delimiter: str, count: int) -> tuple[Records, list[int]]:
    """The first records, and the line on which each ends."""
    records, end_lines = [], []
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter)
        try:
            for record in islice(reader, 10 * count):
                records.append([cell.strip() for cell in record])
                end_lines.append(reader.line_num)
                if len(records) >= count and not any(row[0].startswith("#") for row in records[-count // 2 :] if row):
                    break
        except csv.Error:
            pass  # A huge cell ends the sample. The reader proper judges the whole file.
    return records, end_lines


def _regularity(records: Records) -> int:
    """How many records a delimiter cuts into the same number of cells, if that is several."""
    width = usual_width(records)
    return sum(len(record) == width for record in records if any(record)) if width > 1 else 0


def _names_for(rows: Records, names: list[str], may_have_row_names: bool) -> list[str]:
    """Fits the header to rows that all have one cell more or fewer, for a reason that the rows show."""
    width = usual_width(rows)
    rows = [row for row in rows if len(row) == width]
    if width == len(names) + 1:
        if not any(row[-1] for row in rows):  # Each row ends with the delimiter.
            return [*names, ""]
        if may_have_row_names and len({row[0] for row in rows if re.search(r"^\d+$|[^-\d.,]", row[0])}) == len(rows):
            return ["row names", *names]
    return names[:-1] if width == len(names) - 1 and not names[-1] else names


def _standardise_quotes(path: Path, delimiter: str, start: str) -> None:
    """Rewrites quotes that are escaped with a backslash, and quotes that a space parts from the delimiter."""
    mark = re.escape(delimiter)
    if _escapes_quotes(path, delimiter):
        pattern, replacement = r'\\(\\)|\\(")', r"\1\2\2"
    elif delimiter != " " and any(re.findall(rf'"[^"]*"|{mark}( +)(?=(?:"[^"]*")+ *[{mark}\n])', start)):
        pattern, replacement = rf'("[^"]*")|(?<={mark}) +(?=")', r"\1"
    else:
        return
    rewritten = path.with_name("rewritten")
    with path.open(encoding="utf-8") as lines, rewritten.open("w", encoding="utf-8", newline="") as target:
        target.writelines(re.sub(pattern, replacement, line) for line in lines)
    rewritten.replace(path)


def _escapes_quotes(path: Path, delimiter: str) -> bool:
    """Whether the first line that has a backslash before a quote is CSV only if the backslash is an escape."""
    for chunk in read_chunks(path):
        if b"\\" in chunk and (at := chunk.find(b'\\"')) >= 0:
            line = chunk[chunk.rfind(b"\n", 0, at) + 1 : chunk.find(b"\n", at)].decode(errors="replace")
            return _cells(line, delimiter) is None and _cells(line, delimiter, "\\") is not None
    return False


def _cells(line: str, delimiter: str, escape: str | None = None) -> list[str] | None:
    """The cells of a line, or None if it is not one whole record."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, escapechar=escape, strict=True))]
    except csv.Error:
        return None


def cut_footnotes(path: Path, dialect: Dialect, rows_start: int) -> int:
    """Removes any notes below the table from the file, and returns their number of lines."""
    with path.open("r+b") as file:
        size = file.seek(0, 2)
        file.seek(max(rows_start, size - CHUNK))
        lines = file.read().split(b"\n")[:-1][-HEAD_RECORDS:]
        records: Records = []
        for line in lines:
            # The end of a cell that spans lines is no note. It stands here as a row.
            cells = None if line.count(b'"') % 2 else _cells(line.decode(errors="replace"), dialect.delimiter)
            records.append(["0"] * len(dialect.header.names) if cells is None else cells)
        count = count_footnotes(records, len(dialect.header.names))
        file.truncate(size - sum(len(line) + 1 for line in lines[len(lines) - count :]))
    return count
