"""A worker of the local pool. Its standard input is a socket, which brings its settings and then its tasks."""

import gc
import socket
import sys
from contextlib import suppress

from effectd.execution.pools import codec
from effectd.settings import Settings


class WithoutExtras:
    """Arrow imports pandas, and numba SciPy, if they are installed. That takes a quarter of a second, for nothing."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(name=name)


sys.meta_path.insert(0, WithoutExtras())
gc.disable()  # Imports make no garbage, and looking for some takes a fifth of the start.
with suppress(ConnectionError), socket.socket(fileno=0) as channel, channel.makefile("rb") as stream:
    messages = iter(lambda: stream.read(int.from_bytes(stream.read(codec.LENGTH_BYTES))), b"")
    settings = next(messages)
    try:
        from effectd.execution.worker.process import Worker  # A library that cannot load is a reason to report.

        worker = Worker(Settings.model_validate_json(settings))
    except Exception as error:
        channel.sendall(codec.framed(f"{type(error).__name__}: {error}".encode(errors="replace")))
        raise SystemExit(1) from None
    gc.enable()
    channel.sendall(codec.framed(b""))
    for message in messages:
        channel.sendall(codec.framed(worker.serve(message)))
