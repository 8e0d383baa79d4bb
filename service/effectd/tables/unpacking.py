"""Turns an uploaded text file, gzip file or workbook into plain UTF-8 text, within the size limit."""

import csv
import gzip
import io
import zipfile
import zlib
from itertools import islice
from pathlib import Path

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from effectd.errors import Code, EffectdError, quoted
from effectd.tables.names import spell

ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
"""In order of preference. UTF-16 and UTF-32 are known by their byte-order mark."""
CHUNK = 1 << 20


def check_unpacked_size(size: int, limit: int) -> None:
    if size > limit:
        raise EffectdError(
            Code.UPLOAD_TOO_LARGE,
            f"The table unpacks to over {limit:,} bytes. Upload fewer rows or columns, "
            "or raise EFFECTD_MAX_DECOMPRESSED_BYTES.",
        )


def gunzip(source: Path, target: Path, limit: int) -> None:
    try:
        with gzip.open(source) as packed, target.open("wb") as plain:
            while chunk := packed.read(CHUNK):
                plain.write(chunk)
                check_unpacked_size(plain.tell(), limit)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise EffectdError(Code.INVALID_TABLE, "The gzip file is damaged or cut short. Upload it again.") from None


def to_utf8(source: Path, target: Path, encoding: str | None) -> str:
    """Writes the text with plain line ends and no byte-order mark. Returns the encoding read."""
    encoding = encoding or _encoding_of(source)
    try:
        with source.open(encoding=encoding) as text, target.open("w", encoding="utf-8", newline="") as plain:
            last = text.read(1).removeprefix("\ufeff")
            plain.write(last)
            while chunk := text.read(CHUNK):
                if "\0" in chunk:
                    raise UnicodeError
                plain.write(chunk)
                last = chunk[-1]
            plain.write("" if last == "\n" else "\n")
    except UnicodeError:
        raise EffectdError(
            Code.INVALID_TABLE,
            f"The file is not Parquet, xlsx or {encoding} text. Save it as UTF-8 CSV, or set its `encoding`.",
        ) from None
    return encoding


def _encoding_of(source: Path) -> str:
    # Plain ASCII lines fit every candidate, so the sample is the start and then the other lines, wherever they are.
    with source.open("rb") as file:
        sample = file.read(CHUNK)
        if b"\0" not in sample:
            sample += file.readline(CHUNK) + b"".join(islice((line for line in file if not line.isascii()), 100))
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in ENCODINGS if name in fitting), ENCODINGS[0])


def sheet_to_text(source: Path, target: Path, sheet: int | str | None, limit: int) -> str:
    """Writes one sheet as comma-separated text, a row a line. Returns a note on which sheet."""
    try:
        with zipfile.ZipFile(source) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()), limit)
        with source.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        names = workbook.sheet_names
        if sheet is None:
            name = next((name for name in names if workbook.get_sheet_by_name(name).height), "")
        else:
            name = names[sheet] if isinstance(sheet, int) and 0 <= sheet < len(names) else str(sheet)
        if name not in names:
            raise EffectdError(
                Code.INVALID_TABLE, f"No sheet {name!r} with data. Set `sheet` to one of {quoted(names)}."
            )
        with io.TextIOWrapper(target.open("wb"), "utf-8", newline="") as text:
            csv.writer(text, lineterminator="\n").writerows(
                [spell(cell) if isinstance(cell, float) else cell for cell in row]
                for row in workbook.get_sheet_by_name(name).iter_rows()
            )
    except (CalamineError, zipfile.BadZipFile):
        raise EffectdError(
            Code.INVALID_TABLE, "The file is a zip archive, but no readable workbook. Upload xlsx, CSV or Parquet."
        ) from None
    except BaseException as error:
        # A panic in the reader's Rust code is no Exception, and its class cannot be imported.
        if type(error).__name__ not in ("PanicException", "OverflowError"):
            raise
        raise EffectdError(
            Code.INVALID_TABLE,
            "A cell formatted as a date or time is out of range. Correct it, or save the sheet as CSV.",
        ) from None
    others = [other for other in names if other != name]
    return f"Read sheet {name!r}." + (f" Set `sheet` to read {quoted(others)}." if others else "")
