"""Reads an uploaded file into the stored form, one column in memory at a time."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from effectd.errors import Code, EffectdError, quoted
from effectd.schemas.registry import DatasetMetadata
from effectd.settings import Limits
from effectd.tables import unpacking
from effectd.tables.cells import Arrow, TextColumn, measured_cells, typed_cells
from effectd.tables.delimited import open_text
from effectd.tables.layout import find_layout
from effectd.tables.raw import RawTable, check_names, check_size
from effectd.tables.table import StoredColumn, TableLayout, write_column

DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs"}


def convert(source: Path, target: Path, scratch: Path, metadata: DatasetMetadata, limits: Limits) -> TableLayout:
    try:
        raw = _open(source, scratch, metadata, limits)
        if not raw.rows:
            raise EffectdError(Code.INVALID_TABLE, "The table has a header but no rows.")
        return TableLayout(rows=raw.rows, columns=_write(raw, target, metadata.decimal), notes=raw.notes)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError, OSError) as error:
        # Arrow reports a damaged Parquet page as an OSError with no number.
        if getattr(error, "errno", None):
            raise
        reason = str(error).rpartition("': ")[2][:200]
        raise EffectdError(Code.INVALID_TABLE, f"The table cannot be read: {reason} Save it again.") from None


def _open(source: Path, scratch: Path, metadata: DatasetMetadata, limits: Limits) -> RawTable:
    if _starts_with(source, b"\x1f\x8b"):
        unpacking.gunzip(source, scratch / "unpacked", limits.max_decompressed_bytes)
        source = scratch / "unpacked"
    if _starts_with(source, b"PAR1\x15"):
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
    return open_text(text, scratch / "cells", layout, limits, [note])


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def _open_parquet(source: Path, limits: Limits) -> RawTable:
    file = pyarrow.parquet.ParquetFile(source)
    names, about = file.schema_arrow.names, file.metadata
    stripped = [name.strip() for name in names]
    check_size(about.num_rows, names, limits)
    check_names(stripped)
    unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    unpacking.check_unpacked_size(max(unpacked, about.num_rows * len(names) * 4), limits.max_decompressed_bytes)

    def column(position: int) -> Arrow:
        cells = file.read([names[position]], use_threads=False).column(names[position])
        return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells

    return RawTable(stripped, about.num_rows, column, lambda row: f"row {row + 1}", ["Read as Parquet."])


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
            if cells is None and decimal != "," and (cells := measured_cells(name_of(position), content)):
                shown.add(".")
            if cells is None:
                text = TextColumn.of(name_of(position), content)
                if not decimal and text.is_unclear():
                    unclear.append(position)
                    continue
                cells, mark = text.typed(decimal or ("" if text.mixes_marks() else ".,"), raw.place)
                shown.update(mark or "")
            if raw.names[position] or cells.column.missing < raw.rows:
                stored[position] = write_column(file, cells)
        for position in unclear:
            text = TextColumn.of(name_of(position), raw.column(position))
            mark = _likely_mark(text.marks(), shown, raw.delimiter)
            stored[position] = write_column(file, text.typed(mark, raw.place)[0])
            if mark and mark not in text.marks():
                raw.notes.append(f"Read {quoted(text.marks())} in column {text.name!r} as parting thousands.")
    if "," in shown:
        raw.notes.append("Read decimal commas.")
    if not stored:
        raise EffectdError(Code.INVALID_TABLE, "The table has no columns.")
    return [stored[position] for position in sorted(stored)]


def _likely_mark(own: set[str], shown: set[str], delimiter: str) -> str:
    """The decimal mark for a column of 1.234 or of 1,234, or '' where that would be a guess.

    `shown` holds the marks of the file's clear columns. Thousands need both them and the delimiter's custom.
    """
    if own == {"."} and (delimiter == "," or (delimiter != ";" and "," not in shown)):
        return "."
    custom = "," if delimiter == ";" else "."
    return next(iter(shown)) if len(own) == 1 and shown in (own, {custom}) else ""
