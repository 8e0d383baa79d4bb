"""Tables as an Excel workbook, in which numbers are numbers and text is never a formula."""

import io
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import islice
from typing import Any, NamedTuple

from effectd.errors import Code, EffectdError

MOST_ROWS = 1_048_575
"""What Excel holds below a sheet's header."""
WIDEST_COLUMN = 100


class Sheet(NamedTuple):
    name: str
    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]


def workbook(sheets: Iterable[Sheet], is_private: bool = False) -> bytes:
    """The bytes of an .xlsx file. Rows pass through temporary files to save memory, unless they are private."""
    import xlsxwriter  # The thin client lacks it.

    tables, file = [(sheet, _rows_within_limit(sheet)) for sheet in sheets], io.BytesIO()
    with (
        nullcontext() if is_private else tempfile.TemporaryDirectory(prefix="effectd-") as folder,
        xlsxwriter.Workbook(file, {"in_memory": is_private, "constant_memory": True, "tmpdir": folder}) as book,
    ):
        bold = book.add_format({"bold": True, "bottom": 1})
        for sheet, rows in tables:
            page = book.add_worksheet(sheet.name)
            page.add_write_handler(str, _write_text)
            page.freeze_panes(1, 0)
            for position, cells in enumerate(zip(sheet.columns, *rows[:200], strict=True)):
                longest = max(len(cell) if isinstance(cell, str) else 9 for cell in cells)
                page.set_column(position, position, min(longest + 2, WIDEST_COLUMN))
            page.write_row(0, 0, sheet.columns, bold)
            for position, row in enumerate(rows, 1):
                page.write_row(position, 0, row)
    return file.getvalue()


def _rows_within_limit(sheet: Sheet) -> list[Sequence[Any]]:
    if len(rows := list(islice(sheet.rows, MOST_ROWS + 1))) > MOST_ROWS:
        raise EffectdError(
            Code.TOO_LARGE,
            f"The sheet {sheet.name!r} would pass Excel's limit of {MOST_ROWS + 1:,} rows. "
            "Use `format=csv`, or ask for fewer features, groups or `ice_lines`.",
        )
    return rows


def _write_text(page: Any, row: int, column: int, text: str, *style: Any) -> Any:
    """Left to itself, XlsxWriter takes some text for a formula or a link, and `<r>…</r>` for its own markup."""
    if text.startswith("<r>"):
        return page.write_rich_string(row, column, text[0], text[1], text[2:])
    return page.write_string(row, column, text, *style)
