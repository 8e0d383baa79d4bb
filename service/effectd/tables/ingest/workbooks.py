"""Reads a sheet of an xlsx, xls, xlsb or ods workbook, whose cells keep their types."""

from collections.abc import Sequence
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from effectd.errors import Code, EffectdError, quoted
from effectd.tables.cells import Cells, Conventions, spell_cell, value_cells
from effectd.tables.ingest.layout import HEAD_RECORDS, Records, count_footnotes, find_header, note_skipped
from effectd.tables.ingest.raw import Ingest, RawTable
from effectd.tables.ingest.spool import Draw

Row = Sequence[object]


def open_sheet(path: Path, ingest: Ingest) -> RawTable:
    """Reads the sheet that the metadata names, or else the first visible one that has data."""
    sheet = _read_rows(path, ingest)
    head = _as_records(sheet[: HEAD_RECORDS + (ingest.metadata.header_line or 0)])
    header = find_header(head, list(range(1, len(head) + 1)), ingest.metadata)
    body = range(header.lines_before_rows, len(sheet))
    footnotes = count_footnotes(_as_records(sheet[body.start :][-HEAD_RECORDS:]), len(header.names))
    lines = [line for line in body[: len(body) - footnotes] if any(map(_has_value, sheet[line]))]
    note_skipped(ingest.notes, header.title_lines, len(body) - footnotes - len(lines), footnotes)
    source_rows, last_line = len(lines), lines[-1:]
    ingest.check_size(source_rows, len(header.names))
    if ingest.metadata.sample_rows:
        draw = Draw(ingest.metadata.sample_rows)
        draw.offer(source_rows)
        lines = [lines[position] for position in draw.thin()]
    conventions = Conventions(ingest.metadata, padded=True, place=lambda row: f"line {lines[row] + 1}")

    def cells(position: int, name: str, rows: int) -> Cells:
        values = (sheet[line][position] for line in lines[:rows])
        return value_cells(name, [value if _has_value(value) else None for value in values], conventions)

    return RawTable(
        header.names, len(lines), cells, source_rows, conventions.place if lines[-1:] == last_line else None
    )


def _has_value(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _as_records(rows: Sequence[Row]) -> Records:
    return [[spell_cell(cell).strip() for cell in row] for row in rows]


def _first_table(workbook: CalamineWorkbook) -> str:
    """The first visible sheet with data. A cover of a few lines of text counts only if there is no other."""
    covers = []
    for about in workbook.sheets_metadata:
        is_shown = about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
        if is_shown and (sheet := workbook.get_sheet_by_name(about.name)).height:
            if sheet.width > 1 or sheet.height > 20 or not all(isinstance(row[0], str) for row in sheet.to_python()):
                return about.name
            covers.append(about.name)
    return next(iter(covers), "")


def _read_rows(path: Path, ingest: Ingest) -> Sequence[Row]:
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        names, wanted = workbook.sheet_names, ingest.metadata.sheet
        if wanted is None:
            name = _first_table(workbook)
        else:
            name = names[wanted] if isinstance(wanted, int) and wanted < len(names) else str(wanted)
        if name not in names:
            raise EffectdError(
                Code.INVALID_TABLE, f"No sheet {name!r} with data. Set `sheet` to one of {quoted(names)}."
            )
        others = [other for other in names if other != name]
        ingest.notes.append(f"Read sheet {name!r}." + (f" Set `sheet` to read {quoted(others)}." if others else ""))
        sheet = workbook.get_sheet_by_name(name)
        return list(sheet.iter_rows()) if sheet.height else []
    except CalamineError as error:
        raise EffectdError(
            Code.INVALID_TABLE,
            f"The workbook cannot be read ({str(error)[:100]}). Save it again as xlsx, without a password.",
        ) from None
    except BaseException as error:
        # A panic in the reader's Rust code is no Exception, and its class cannot be imported.
        if type(error).__name__ not in ("PanicException", "OverflowError"):
            raise
        raise EffectdError(
            Code.INVALID_TABLE,
            "A cell formatted as a date or time is out of range. Correct it, or save the sheet as CSV.",
        ) from None
