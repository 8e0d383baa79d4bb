"""Datasets given by reference, in the directories and buckets that the operator lists and nowhere else."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from effectd.errors import Code, EffectdError, suggestion
from effectd.storage.stores import open_bucket


def upload_too_large(limit: int) -> EffectdError:
    return EffectdError(
        Code.UPLOAD_TOO_LARGE, f"The upload is over {limit:,} bytes. Send less, or raise EFFECTD_MAX_UPLOAD_BYTES."
    )


def copy_source(source: str, stores: dict[str, str], target: BinaryIO, limit: int) -> None:
    store, _, path = source.partition(":")
    if store not in stores:
        hint = suggestion(store, stores) if stores else "The operator has listed none in EFFECTD_SOURCES."
        raise _refusal(f"`source` is <store>:<relative path>, and there is no store {store[:80]!r}. {hint}")
    if re.search(r"[*?\[\]{}\\:]", path) or not path.isprintable() or {"", ".", ".."} & set(path.split("/")):
        raise _refusal("The path in `source` must be relative and name one file: no '..', patterns or URLs.")
    location = stores[store]
    try:
        for chunk in _from_bucket(location, path) if location.startswith("s3://") else _from_folder(location, path):
            target.write(chunk)
            if target.tell() > limit:
                raise upload_too_large(limit)
    except FileNotFoundError:
        # The same answer for a link that leads outside, so that it tells nothing about what is there.
        raise _refusal(f"The store {store!r} has no file {path[:200]!r}.") from None


def _from_bucket(url: str, path: str) -> Iterator[bytes]:
    yield from map(bytes, open_bucket(url).get(path).stream())


def _from_folder(folder: str, path: str) -> Iterator[bytes]:
    root = Path(folder).resolve()
    try:
        target = (root / path).resolve(strict=True)
        if not target.is_relative_to(root) or not target.is_file():
            raise FileNotFoundError
        file = target.open("rb")
    except (OSError, RuntimeError):
        raise FileNotFoundError from None
    with file:
        yield from iter(lambda: file.read(1 << 20), b"")


def _refusal(detail: str) -> EffectdError:
    return EffectdError(Code.INVALID_SOURCE, detail)
