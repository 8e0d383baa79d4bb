"""Tasks and replies as MessagePack, read back by their declared types. Nothing that a worker sends is unpickled."""

from typing import Any, cast

import msgspec
import numpy as np
from pydantic import BaseModel

from effectd.errors import Code, EffectdError
from effectd.messages import Task

DONE, FAILED = b"D", b"F"
"""The first byte of a reply."""
LENGTH_BYTES = 8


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


def decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_read)


def framed(message: bytes) -> bytes:
    """The message after its length, for a stream."""
    return len(message).to_bytes(LENGTH_BYTES) + message


def success(result: object) -> bytes:
    return DONE + encode(result)


def failure(error: EffectdError) -> bytes:
    return FAILED + encode((error.code.text, error.detail))


def result_of[Result](reply: bytes, task: Task[Result]) -> Result:
    """The result in a worker's reply to the task. Raises a failure's error."""
    if reply.startswith(DONE):
        return cast(Result, decoder(task.result_type()).decode(reply[1:]))
    code, detail = decoder(tuple[str, str]).decode(reply[1:])
    raise EffectdError(Code.named(code), detail)
