"""Datasets given by reference, in the directories and buckets that the operator lists and nowhere else."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from effectd.errors import Code, EffectdError, suggestion
from effectd.storage.stores import open_bucket
from effectd.tables.folders import Writer, data_files, pack, read_chunks, walk

Listing = dict[str, tuple[int, str]]
"""Each file's size and a mark of its version, by its path within the source. A single file has the path ''."""


def upload_too_large(limit: int) -> EffectdError:
    return EffectdError(
        Code.UPLOAD_TOO_LARGE, f"The upload is over {limit:,} bytes. Send less, or raise EFFECTD_MAX_UPLOAD_BYTES."
    )


class Source:
    """One file, or a folder of Parquet files, named as `<store>:<relative path>`."""

    def __init__(self, source: str, stores: dict[str, str]) -> None:
        self._store, _, path = source.partition(":")
        self._path = path.removesuffix("/")
        if self._store not in stores:
            hint = suggestion(self._store, stores) if stores else "The operator has listed none in EFFECTD_SOURCES."
            raise _refusal(f"`source` is <store>:<relative path>, and there is no store {self._store[:80]!r}. {hint}")
        if re.search(r"[*?\[\]{}\\]", path) or not path.isprintable() or {"", ".", ".."} & set(self._path.split("/")):
            raise _refusal(
                "The path in `source` must be relative and name a file or a folder: no '..', patterns or URLs."
            )
        self._location = stores[self._store]
        self._bucket = open_bucket(self._location) if self._location.startswith("s3://") else None
        with self._present(""):
            self.files = self._list()

    def copy(self, target: BinaryIO, limit: int) -> None:
        """Writes the file, or the folder as one archive, if it has at most `limit` bytes."""
        if sum(size for size, _ in self.files.values()) > limit:
            raise EffectdError(
                Code.UPLOAD_TOO_LARGE,
                f"The source is over {limit:,} bytes. Set `sample_rows`, or raise EFFECTD_MAX_UPLOAD_BYTES.",
            )
        self._write(target)

    def digest(self) -> tuple[str, int]:
        """The SHA-256 digest and the size of what `copy` would write."""
        self._write(hashed := _Hashed())
        return hashed.digest.hexdigest(), hashed.size

    def local_files(self, scratch: Path) -> Iterator[tuple[str, Path]]:
        """Each file's path within the source, and a local path that is valid until the next is asked for."""
        for name in self.files:
            with self._present(name):
                path = scratch / "download" if self._bucket else self._resolve(name)
                if self._bucket:
                    with path.open("wb") as file:
                        file.writelines(self._chunks(name))
            yield name, path

    def check_unchanged(self) -> None:
        with self._present(""):
            if self._list() != self.files:
                raise _refusal("The source changed while it was being read. Register it again once it is complete.")

    def _write(self, target: Writer) -> None:
        if "" in self.files:
            for chunk in self._chunks(""):
                target.write(chunk)
        else:
            pack(((name, self._chunks(name)) for name in self.files), target)
        self.check_unchanged()

    def _key(self, name: str) -> str:
        return f"{self._path}/{name}" if name else self._path

    @contextmanager
    def _present(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError, PermissionError:
            # The same answer for a link that leads outside, so that it tells nothing about what is there.
            raise _refusal(f"The store {self._store!r} has no file {self._key(name)[:300]!r}.") from None

    def _resolve(self, name: str, may_be_folder: bool = False) -> Path:
        root = Path(self._location).resolve()
        with suppress(OSError, RuntimeError):
            target = (root / self._key(name)).resolve(strict=True)
            if target.is_relative_to(root) and (target.is_file() or (may_be_folder and target.is_dir())):
                return target
        raise FileNotFoundError

    def _chunks(self, name: str) -> Iterator[bytes]:
        with self._present(name):
            if self._bucket:
                yield from map(bytes, self._bucket.get(self._key(name)).stream())
            else:
                yield from read_chunks(self._resolve(name))

    def _list(self) -> Listing:
        found: Listing = {}
        if self._bucket:
            with suppress(FileNotFoundError):
                # Some programs mark a folder with an empty object.
                if (head := self._bucket.head(self._path))["size"]:
                    return {"": (head["size"], str(head["e_tag"]))}
            for item in (item for page in self._bucket.list(self._path) for item in page):
                found[item["path"].removeprefix(f"{self._path}/")] = item["size"], str(item["e_tag"])
            if not found:
                raise FileNotFoundError
            return {name: found[name] for name in data_files(found) if found[name][0]}
        top = self._resolve("", may_be_folder=True)
        for name in data_files(walk(top)) if top.is_dir() else [""]:
            with self._present(name):
                status = self._resolve(name).stat()
            if status.st_size or not name:
                found[name] = status.st_size, str(status.st_mtime_ns)
        return found


class _Hashed:
    def __init__(self) -> None:
        self.digest, self.size = hashlib.sha256(), 0

    def write(self, content: bytes) -> None:
        self.digest.update(content)
        self.size += len(content)


def _refusal(detail: str) -> EffectdError:
    return EffectdError(Code.INVALID_SOURCE, detail)
