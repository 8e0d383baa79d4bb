"""Named blobs in a directory or a bucket. A blob appears whole or not at all."""

import errno
import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, Protocol

from obstore.exceptions import BaseError
from obstore.store import S3Store

from effectd.errors import Code, EffectdError
from effectd.storage.locks import bucket_lock, file_lock

PARTIAL, LOCKS = "partial", "locks"
PARALLEL_REQUESTS = 16
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


class Store(Protocol):
    is_remote: bool

    def read(self, key: str) -> bytes | None:
        """The content, or None if there is no such key."""

    def exists(self, key: str) -> bool: ...

    def write(self, key: str, content: bytes | BinaryIO | Path) -> None:
        """Writes all or nothing. The file at a path may be moved into the store."""

    def locked(self, name: str) -> AbstractContextManager[None]:
        """Keeps every other holder of this lock waiting, on any replica, while the context lasts."""

    def local_file(self, key: str) -> AbstractContextManager[Path]:
        """The content as a file, while the context lasts. Raises FileNotFoundError if there is no such key."""

    def delete(self, key: str) -> None: ...

    def list(self, folder: str, after: str = "", most: int | None = None) -> dict[str, float]:
        """The first `most` keys in a folder that sort after the key `after`, and when each was written."""


def open_store(location: str) -> Store:
    return BucketStore(location) if location.startswith("s3://") else DirectoryStore(Path(location))


def for_each[T](store: Store, work: Callable[[str], T], keys: Collection[str]) -> list[T]:
    """What `work` gives for each key, in order. Requests to a bucket overlap."""
    if not store.is_remote or len(keys) < 2:
        return [work(key) for key in keys]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        return list(threads.map(work, keys))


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

    def _new_path(self, key: str) -> Path:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self._root / key).parent.mkdir(parents=True, exist_ok=True)
        return self._root / key

    def locked(self, name: str) -> AbstractContextManager[None]:
        return file_lock(self._new_path(f"{LOCKS}/{name}"))

    def write(self, key: str, content: bytes | BinaryIO | Path) -> None:
        target, partial = self._new_path(key), self._new_path(f"{PARTIAL}/{uuid.uuid4().hex}")
        try:
            if isinstance(content, Path):
                shutil.move(content, partial, shutil.copyfile)
            with partial.open("ab") as file:
                if not isinstance(content, Path):
                    shutil.copyfileobj(io.BytesIO(content) if isinstance(content, bytes) else content, file, 1 << 20)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        _sync_folder(target.parent)

    @contextmanager
    def local_file(self, key: str) -> Iterator[Path]:
        yield (self._root / key).resolve(strict=True)

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def list(self, folder: str, after: str = "", most: int | None = None) -> dict[str, float]:
        found, keys = dict[str, float](), []
        with suppress(FileNotFoundError), os.scandir(self._root / folder) as files:
            keys = sorted(key for file in files if (key := f"{folder}/{file.name}") > after)
        for key in keys:
            if len(found) == most:
                break
            with suppress(FileNotFoundError):
                found[key] = (self._root / key).stat().st_mtime
        return found


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot, and need not.
            raise
    finally:
        os.close(descriptor)


def open_bucket(url: str) -> S3Store:
    """Credentials and the endpoint come from the usual AWS_* variables."""
    endpoint = next(filter(None, map(os.environ.get, ENDPOINT_VARIABLES)), "")
    # The defaults retry for three minutes, and cut off any transfer after 30 seconds.
    return S3Store.from_url(
        url,
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
        client_options={
            "connect_timeout": "3s",
            "read_timeout": "30s",
            "timeout": "1h",
            "allow_http": endpoint.startswith("http:"),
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

    def locked(self, name: str) -> AbstractContextManager[None]:
        return bucket_lock(self._bucket, f"{LOCKS}/{name}")

    def write(self, key: str, content: bytes | BinaryIO | Path) -> None:
        self._bucket.put(key, content)

    @contextmanager
    def local_file(self, key: str) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile() as file:
            file.writelines(self._bucket.get(key).stream())
            file.flush()
            yield Path(file.name)

    def delete(self, key: str) -> None:
        self._bucket.delete(key)

    def list(self, folder: str, after: str = "", most: int | None = None) -> dict[str, float]:
        items = chain.from_iterable(self._bucket.list(folder, offset=after or None))
        return {item["path"]: item["last_modified"].timestamp() for item in islice(items, most)}
