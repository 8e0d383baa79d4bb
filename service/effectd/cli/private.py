"""A service for one command: the real application, on a socket in a private folder that goes when it ends."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from effectd import logs
from effectd.cli.common import connected, fail, read_settings
from effectd.cli.serving import check_system
from effectd.client import Client


@contextmanager
def private_service() -> Iterator[Client]:
    """Runs a service in a thread for as long as the client that it gives is in use."""
    check_system()
    from effectd.api.server import Server

    with tempfile.TemporaryDirectory(prefix="effectd-") as folder:
        # The operator's limits apply. Their storage, cache, broker and keys do not.
        own = {"storage": folder, "redis_url": None, "broker_url": None, "api_keys": (), "read_keys": ()}
        settings = read_settings(**own, public_url=None, drain_seconds=0, log_level="error")
        logs.configure(settings.log_level)
        server = Server(settings, "127.0.0.1", 0)
        server.config.uds = str(Path(folder, "socket"))
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            while not server.started:
                thread.join(0.005)
                if not thread.is_alive():
                    fail("The local service did not start.")
            with connected("http://localhost", transport=httpx.HTTPTransport(uds=server.config.uds)) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
            if server.failure:
                fail(server.failure)
