"""Locks that replicas share through their storage. Each is held for a few small reads and writes."""

import fcntl
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from effectd.errors import Code, EffectdError

LEASE_SECONDS = 20.0
"""A lock in a bucket that stays unchanged for this long was left by a replica that died."""
PATIENCE_SECONDS = 3 * LEASE_SECONDS


def _attempts(pause_seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(random.uniform(0, pause_seconds))
    raise EffectdError(Code.STORAGE_UNAVAILABLE, "Another replica keeps the registry locked. Try again shortly.")


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    """Holds the lock on this file, which the system releases if the process dies."""
    with path.open("ab") as file:
        for _ in _attempts(0.005):
            with suppress(BlockingIOError, PermissionError):  # SMB reports a taken lock as the second.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
        yield


@contextmanager
def bucket_lock(bucket: S3Store, key: str, lease_seconds: float = LEASE_SECONDS) -> Iterator[None]:
    """Holds the lock under this key, by conditional writes. It compares no clocks between machines."""
    token, holder, held_since = uuid.uuid4().bytes, b"", 0.0
    for _ in _attempts(0.05):
        taken_at = time.monotonic()
        with suppress(AlreadyExistsError):
            bucket.put(key, token, mode="create")
            break
        with suppress(FileNotFoundError, PreconditionError, AlreadyExistsError):
            found = bucket.get(key)
            version, current = found.meta["e_tag"], bytes(found.bytes())
            if current == token:  # The write landed, but its reply was lost.
                break
            if current != holder:
                holder, held_since = current, time.monotonic()
            elif taken_at - held_since > lease_seconds:
                bucket.put(key, token, mode={"e_tag": version})
                break
    try:
        yield
    finally:
        # After the lease it may be another's. One that cannot be removed runs out.
        with suppress(BaseError, OSError):
            if time.monotonic() - taken_at < lease_seconds:
                bucket.delete(key)
