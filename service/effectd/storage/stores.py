"""Named blobs in a directory or a bucket. A blob appears whole or not at all."""

import errno
import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO, Protocol

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from effectd.errors import Code, EffectdError

PARTIAL = "partial"


class Store(Protocol):
    is_remote: bool

    def read(self, key: str) -> bytes | None:
        """The content, or None if there is no such key."""

    def exists(self, key: str) -> bool: ...

    def write(self, key: str, content: bytes | BinaryIO, *, replace: bool = True) -> bool:
        """Writes all or nothing. False if the key was taken and `replace` is off."""

    def local_file(self, key: str) -> AbstractContextManager[Path]:
        """The content as a file, while the context lasts. Raises FileNotFoundError if there is no such key."""

    def delete(self, key: str) -> None: ...

    def list(self, folder: str) -> dict[str, float]:
        """The keys in a folder, and when each was written."""


def open_store(location: str) -> Store:
    return BucketStore(location) if location.startswith("s3://") else DirectoryStore(Path(location))


def storage_error(error: Exception) -> EffectdError:
    """What to tell the caller about a failure of storage."""
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return EffectdError(Code.STORAGE_FULL, "The disk is full, and nothing was stored. Delete models or datasets.")
    return EffectdError(Code.STORAGE_UNAVAILABLE, "Storage cannot be reached. Try again, or ask the operator.")


STORAGE_FAILURES = (OSError, BaseError)


class DirectoryStore:
    is_remote = False

    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()

    # Every request makes these two calls, so they skip pathlib's cost.
    def read(self, key: str) -> bytes | None:
        try:
            with io.FileIO(f"{self._root}/{key}") as file:
                return file.readall()
        except FileNotFoundError:
            return None

    def exists(self, key: str) -> bool:
        return os.access(f"{self._root}/{key}", os.F_OK)

    def write(self, key: str, content: bytes | BinaryIO, *, replace: bool = True) -> bool:
        target, partial = self._root / key, self._root / PARTIAL / uuid.uuid4().hex
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in target, partial:
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                shutil.copyfileobj(io.BytesIO(content) if isinstance(content, bytes) else content, file, 1 << 20)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target) if replace else target.hardlink_to(partial)
        except FileExistsError:
            return False
        finally:
            partial.unlink(missing_ok=True)
        _sync_folder(target.parent)
        return True

    @contextmanager
    def local_file(self, key: str) -> Iterator[Path]:
        yield (self._root / key).resolve(strict=True)

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def list(self, folder: str) -> dict[str, float]:
        found = {}
        for path in (self._root / folder).glob("*"):
            try:
                found[f"{folder}/{path.name}"] = path.stat().st_mtime
            except FileNotFoundError:
                continue
        return found


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_bucket(url: str) -> S3Store:
    """Credentials and the endpoint come from the usual AWS_* variables."""
    # The defaults retry for three minutes, and cut off any transfer after 30 seconds.
    return S3Store.from_url(
        url,
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
        client_options={
            "connect_timeout": "3s",
            "read_timeout": "30s",
            "timeout": "1h",
            "allow_http": os.environ.get("AWS_ENDPOINT_URL", os.environ.get("AWS_ENDPOINT", "")).startswith("http:"),
        },
    )


class BucketStore:
    is_remote = True

    def __init__(self, url: str) -> None:
        self._bucket = open_bucket(url)

    def read(self, key: str) -> bytes | None:
        try:
            return bytes(self._bucket.get(key).bytes())
        except FileNotFoundError:
            return None

    def exists(self, key: str) -> bool:
        try:
            return bool(self._bucket.head(key))
        except FileNotFoundError:
            return False

    def write(self, key: str, content: bytes | BinaryIO, *, replace: bool = True) -> bool:
        try:
            self._bucket.put(key, content, mode="overwrite" if replace else "create")
        except AlreadyExistsError:
            return False
        return True

    @contextmanager
    def local_file(self, key: str) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile() as file:
            file.writelines(self._bucket.get(key).stream())
            file.flush()
            yield Path(file.name)

    def delete(self, key: str) -> None:
        self._bucket.delete(key)

    def list(self, folder: str) -> dict[str, float]:
        return {item["path"]: item["last_modified"].timestamp() for page in self._bucket.list(folder) for item in page}
