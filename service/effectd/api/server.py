"""Runs the application under uvicorn, and drains it before it stops."""

import gc
import signal
import socket
from collections.abc import Awaitable, Callable
from types import FrameType

import uvicorn

from effectd.api.app import create_app
from effectd.api.guards import is_loopback
from effectd.errors import Code, EffectdError
from effectd.execution.service import Service
from effectd.settings import Settings

FirstJob = Callable[[Service], Awaitable[None]]
# Longer than the idle time of common proxies, which would otherwise reuse a closing connection.
KEEP_ALIVE_SECONDS = 75


class Server(uvicorn.Server):
    def __init__(self, settings: Settings, host: str, port: int, first_job: FirstJob | None = None) -> None:
        if not (is_loopback(host) or settings.has_keys or settings.allow_open_network):
            raise EffectdError(
                Code.INVALID_PARAMETER,
                f"Refusing to listen on {host} without keys. Set EFFECTD_API_KEYS or, on a network that you trust, "
                "EFFECTD_ALLOW_OPEN_NETWORK=true.",
            )
        self._service, self._first_job = Service(settings), first_job
        self._service.registry.open()
        self._unready_seconds = 0.0
        config = uvicorn.Config(
            create_app(self._service),
            host,
            port,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # What exists by now lives on, and looking through it for garbage would stall requests.
        self._service.start(self._first_job)

    @property
    def failure(self) -> str | None:
        """Why the service ended by itself, if it did."""
        return self._service.failure

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self.failure is not None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Ctrl-C comes from a person, who has no load balancer to tell.
        self._unready_seconds = self._service.settings.unready_seconds if sig == signal.SIGTERM else 0
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Still listening, so that load balancers see the service unready and callers can collect their jobs.
        seconds = 0 if self.failure else self._service.settings.drain_seconds
        seconds_left = await self._service.drain(seconds, self._unready_seconds, lambda: self.force_exit)
        self.config.timeout_graceful_shutdown = max(int(seconds_left), 1)
        try:
            await super().shutdown(sockets)
        finally:
            await self._service.close()
