"""A worker of the local pool. Its standard input is a socket, which brings its settings and then its tasks."""

import gc
import socket
from contextlib import suppress

from effectd.execution.pools import codec
from effectd.settings import Settings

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
