"""Reads a file, or a folder of Parquet files, into the stored form, with one column in memory at a time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from effectd.errors import Code, EffectdError
from effectd.tables.ingest import unpacking
from effectd.tables.ingest.columnar import open_columnar
from effectd.tables.ingest.delimited import open_text
from effectd.tables.ingest.dialect import find_dialect
from effectd.tables.ingest.raw import Ingest, RawTable, column_names
from effectd.tables.ingest.totals import evidence_of_totals, is_total
from effectd.tables.ingest.workbooks import open_sheet
from effectd.tables.table import Table, TableLayout, write_column

DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
Files = Iterable[tuple[str, Path]]


def convert(source: Path | Files, ingest: Ingest) -> tuple[Path, TableLayout]:
    """Writes the table to a file in the scratch folder, and returns that file and its layout.

    `source` is a file, or a folder's Parquet files as pairs of a path within the folder and a local copy.
    """
    with _clear_errors():
        raw = _open(source, ingest) if isinstance(source, Path) else _open_folder(source, ingest)
        if not raw.rows:
            raise EffectdError(Code.INVALID_TABLE, "The table has a header but no rows.")
        if raw.rows < raw.source_rows:
            ingest.notes.append(f"Kept an even draw of {raw.rows:,} of {raw.source_rows:,} rows.")
        path, table = _write_without_total(raw, column_names(raw.headings, ingest.notes), ingest)
    return path, table.layout.model_copy(update={"notes": ingest.notes})


@contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeError, OSError) as error:
        # Arrow reports a damaged Parquet page as an OSError with no number.
        if getattr(error, "errno", None):
            raise
        reason = str(error).rpartition("': ")[2][:200]
        raise EffectdError(Code.INVALID_TABLE, f"The table cannot be read: {reason} Save it again.") from None


def _open(source: Path, ingest: Ingest, may_unzip: bool = True) -> RawTable:
    if (kind := unpacking.format_of(source)) in unpacking.DECOMPRESSORS:
        source = unpacking.decompress(source, kind, ingest)
        kind = unpacking.format_of(source)
    members = unpacking.tables_in_zip(source, ingest) if kind == "zip" else None
    if kind in ("zip", "xls") and members is None:
        return open_sheet(source, ingest)
    if members and may_unzip:
        source = source.replace(ingest.scratch / "archive") if source.parent == ingest.scratch else source
        if len(members) > 1 or "=" in members[0].rpartition("/")[0]:
            return _open_folder(unpacking.extract(source, members, ingest), ingest)
        ((_, member),) = unpacking.extract(source, members, ingest)
        return _open(member, ingest, may_unzip=False)
    if kind in ("Parquet", "Feather"):
        ingest.notes.append(f"Read as {kind}.")
        return open_columnar([("", source)], ingest)
    if kind != "text":
        raise EffectdError(
            Code.INVALID_TABLE,
            f"The file's format is {kind}, which is not read here. Save the table as CSV, Parquet, Feather or xlsx.",
        )
    text = ingest.scratch / "text"
    encoding = unpacking.to_utf8(source, text, ingest.metadata.encoding)
    dialect = find_dialect(text, ingest.metadata)
    separator = DELIMITER_NAMES.get(dialect.delimiter, repr(dialect.delimiter))
    ingest.notes.append(f"Read as {encoding.replace('_', '-')} text separated by {separator}.")
    raw = open_text(text, dialect, ingest)
    text.unlink()  # Its rows are spooled, and the table needs the room.
    return raw


def _open_folder(files: Files, ingest: Ingest) -> RawTable:
    ingest.notes.append("Read as a folder of Parquet files.")
    return open_columnar(files, ingest)


def _write_without_total(raw: RawTable, names: list[str], ingest: Ingest) -> tuple[Path, Table]:
    whole, stated = _write(raw, names, raw.rows, ingest), ingest.metadata.totals
    if raw.place is None or raw.rows < 2 or stated is False:
        return whole
    sums = evidence_of_totals(whole[1], raw.source_rows)
    for row in [raw.rows - 1] if stated else sums:
        above = _write(raw, names, row, ingest)
        if stated or is_total(sums[row], whole[1], above[1]):
            place = raw.place(row) + (" and the rows below it" if row < raw.rows - 1 else "")
            ingest.notes.append(f"Skipped the row of totals on {place}. To keep all rows, set `totals` to false.")
            return above
    if raw.rows - 1 in sums:
        ingest.notes.append(
            f"Kept {raw.place(raw.rows - 1)}, which holds a sum of the rows above, as that may be chance. If it is a "
            "row of totals, set `totals` to true."
        )
    return whole


def _write(raw: RawTable, names: list[str], rows: int, ingest: Ingest) -> tuple[Path, Table]:
    """Stores the first `rows` rows. A column with neither a heading nor a value is left out."""
    path, stored = ingest.scratch / f"table-{rows}", []
    with path.open("wb") as file:
        for position, name in enumerate(names):
            cells = raw.cells(position, name, rows)
            if raw.headings[position] or cells.facts.missing < rows:
                stored.append(write_column(file, cells))
    if not stored:
        raise EffectdError(Code.INVALID_TABLE, "The table has no columns.")
    return path, Table.open(path, TableLayout(rows=rows, columns=stored, notes=[], format=2))
