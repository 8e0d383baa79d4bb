"""A folder of Parquet files: which of its files hold rows, and how they travel as one archive."""

import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol, cast

from effectd.errors import Code, EffectdError

PARQUET = b"PAR1"
CHUNK = 1 << 20


class Writer(Protocol):
    def write(self, content: bytes, /) -> object: ...


def is_hidden(name: str) -> bool:
    """Whether a file's path within a folder marks it as bookkeeping, as Spark's `_SUCCESS` and `.crc` files are."""
    return any(part.startswith(("_", ".")) for part in name.removeprefix("./").split("/"))


def data_files(names: Iterable[str]) -> list[str]:
    """Of all paths within a folder, those of the files that hold rows, in the order in which they are read."""
    names = sorted(names)
    if sum("_delta_log/" in name and name.endswith(".json") for name in names) > 1:
        raise EffectdError(
            Code.INVALID_SOURCE,
            "The folder is a Delta Lake table with a history, so its files may hold deleted rows. "
            "Export the table as plain Parquet.",
        )
    return [name for name in names if not is_hidden(name)]


def walk(folder: Path) -> Iterator[str]:
    """The path within the folder of everything but subfolders. A link is listed, and never followed."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from (f"{entry.name}/{name}" for name in walk(Path(entry.path)))
            else:
                yield entry.name


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK), b"")


class _Stream:
    """Hides `seek` from zipfile, which would otherwise write different bytes to different kinds of target."""

    def __init__(self, target: Writer) -> None:
        self._target = target

    def write(self, content: bytes) -> int:
        self._target.write(content)
        return len(content)

    def flush(self) -> None:
        """The target's owner flushes it."""


def pack(files: Iterable[tuple[str, Iterator[bytes]]], target: Writer) -> None:
    """Writes (path, content) pairs as a zip archive whose bytes depend on nothing else. Empty files are left out."""
    with zipfile.ZipFile(cast(Any, _Stream(target)), "w") as archive:
        for name, chunks in files:
            start = b""
            while len(start) < len(PARQUET) and (chunk := next(chunks, None)) is not None:
                start += chunk
            if not start:
                continue
            if not start.startswith(PARQUET):
                raise EffectdError(
                    Code.INVALID_SOURCE,
                    f"A folder must hold only Parquet files, and {name[:200]!r} is none. Move it, or start its name "
                    "with '_'.",
                )
            entry = zipfile.ZipInfo(name)
            entry.create_system = 3
            with archive.open(entry, "w", force_zip64=True) as member:
                member.write(start)
                member.writelines(chunks)
        if not archive.namelist():
            raise EffectdError(Code.INVALID_SOURCE, "The folder holds no Parquet file.")
