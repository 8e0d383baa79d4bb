"""Orders and outcomes as MessagePack, read back by their declared types. Nothing on a broker is pickled."""

import io
from typing import Any, TypeVar

import msgspec
import numpy as np
from pydantic import BaseModel

T = TypeVar("T")


def _write(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump_json()
    if isinstance(value, np.generic):
        return value.item()
    np.save(buffer := io.BytesIO(), np.asarray(value), allow_pickle=False)
    return buffer.getvalue()


def _read(kind: Any, value: Any) -> object:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return kind.model_validate_json(value)
    return np.load(io.BytesIO(value), allow_pickle=False)


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_write)


def decode(content: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(content, type=kind, dec_hook=_read)
