"""Orders and replies as MessagePack, read back by their declared types. Nothing that a worker sends is unpickled."""

from functools import cache
from typing import Any, TypeVar, cast

import msgspec
import numpy as np
from pydantic import BaseModel

from effectd.errors import Code, EffectdError

T = TypeVar("T")
DONE, FAILED = b"D", b"F"
"""The first byte of a reply."""


def _write(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    return value.model_dump_json() if isinstance(value, BaseModel) else cast(np.generic, value).item()


def _read(kind: Any, value: Any) -> object:
    if isinstance(value, str):
        return kind.model_validate_json(value)
    dtype, shape, content = value
    return np.frombuffer(content, dtype).reshape(shape).copy()


encode = msgspec.msgpack.Encoder(enc_hook=_write).encode


@cache
def _decoder(kind: Any) -> Any:
    return msgspec.msgpack.Decoder(kind, dec_hook=_read)


def decode(content: bytes, kind: type[T]) -> T:
    return cast(T, _decoder(cast(Any, kind)).decode(content))


def success(outcome: object) -> bytes:
    return DONE + encode(outcome)


def failure(error: EffectdError) -> bytes:
    return FAILED + encode((error.code.text, error.detail))


def outcome_of(reply: bytes, kind: type[T]) -> T:
    """Raises a failure's error."""
    if reply.startswith(DONE):
        return decode(reply[1:], kind)
    code, detail = decode(reply[1:], tuple[str, str])
    raise EffectdError(Code.named(code), detail)
