"""Knows a file's format from its first bytes, unpacks it within the size limit, and decodes text."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from effectd.errors import Code, EffectdError, quoted
from effectd.tables.folders import CHUNK, data_files
from effectd.tables.ingest.raw import Ingest

ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
"""In order of preference. UTF-16 and UTF-32 are known by their byte-order mark."""
DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ",
    "zip": rb"PK\x03\x04",
    "Parquet": rb"PAR1\x15",
    "Feather": rb"ARROW1\0\0|\xff{4}",
    "xls": rb"\xd0\xcf\x11\xe0",
    # The rest are known only so that a refusal can name them.
    "JSON": rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])',
    "HTML or XML": rb"(\xef\xbb\xbf)?\s*<(?i:\?xml|!doctype|html|table)",
    "Feather version 1": rb"FEA1\0",
    "ORC": rb"ORC[\0-\x08\x0b-\x1f]|ORC\n[\0-\x1f]|ORC.\0\0",
    "Avro": rb"Obj\x01",
    "HDF5": rb"\x89HDF",
    "SQLite": rb"SQLite format 3",
    "DuckDB": rb".{8}DUCK.\0",
    "SAS": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "SPSS": rb"\$FL[23]@",
    "Stata": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0",
    "R data": rb"(RD[XA]\d\n)?X\n\0\0\0",
    "NumPy": rb"\x93NUMPY",
    "Python pickle": rb"\x80[\x02-\x05]",
    "PDF": rb"%PDF-",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "7z": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
    "tar": rb".{257}ustar[\0 ]",
}


def format_of(path: Path) -> str:
    """A key of `SIGNATURES`, or 'text'."""
    with path.open("rb") as file:
        start = file.read(512)
    return next((name for name, pattern in SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), "text")


@contextmanager
def _intact(what: str) -> Iterator[None]:
    try:
        yield
    except EffectdError, MemoryError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        if getattr(error, "errno", None):  # The disk's fault, and not the file's.
            raise
        detail = f"The {what} is damaged, cut short or encrypted. Save it again."
        raise EffectdError(Code.INVALID_TABLE, detail) from None


def _copy(packed: Any, target: Path, ingest: Ingest) -> Path:
    with packed, target.open("wb") as plain:
        while chunk := packed.read(CHUNK):
            plain.write(chunk)
            ingest.check_bytes(plain.tell())
    return target


def decompress(source: Path, compression: str, ingest: Ingest) -> Path:
    with _intact(f"{compression} file"):
        return _copy(DECOMPRESSORS[compression](source), ingest.scratch / "decompressed", ingest)


def tables_in_zip(source: Path, ingest: Ingest) -> list[str] | None:
    """The names of an archive's one table or of its Parquet files, or None if the archive is a workbook."""
    with _intact("workbook or zip archive"), zipfile.ZipFile(source) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        ingest.check_bytes(sum(sizes.values()))
        if sizes.keys() & {"[Content_Types].xml", "META-INF/manifest.xml"}:
            return None
        names = [name for name in data_files(sizes) if sizes[name]]
        if names and all(archive.open(name).read(4) == b"PAR1" for name in names):
            return names
    tables = [name for name in names if not re.search(r"(?i)(^|/)(readme|licen[cs]e)[^/]*$|\.(md|pdf)$", name)]
    if len(tables) != 1:
        raise EffectdError(
            Code.INVALID_TABLE,
            f"A zip archive must hold one table, or only Parquet files. This holds {quoted(names) or 'no file'}.",
        )
    return tables


def extract(source: Path, names: list[str], ingest: Ingest) -> Iterator[tuple[str, Path]]:
    """Each name, and a copy of that member which lasts until the next is asked for."""
    with _intact("zip archive"), zipfile.ZipFile(source) as archive:
        for name in names:
            yield name, _copy(archive.open(name), ingest.scratch / "member", ingest)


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
            f"The file is not Parquet, Feather, a workbook or {encoding} text. Save it as UTF-8 CSV, or set its "
            "`encoding`.",
        ) from None
    return encoding


def _encoding_of(source: Path) -> str:
    # Plain ASCII lines fit every candidate, so the sample is the start and then the other lines, wherever they are.
    with source.open("rb") as file:
        sample = file.read(CHUNK)
        if b"\0" not in sample:
            sample += file.readline(CHUNK)
            blocks = iter(lambda: file.read(CHUNK) + file.readline(CHUNK), b"")
            lines = (line for block in blocks if not block.isascii() for line in block.splitlines(keepends=True))
            sample += b"".join(islice((line for line in lines if not line.isascii()), 100))
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in ENCODINGS if name in fitting), ENCODINGS[0])
