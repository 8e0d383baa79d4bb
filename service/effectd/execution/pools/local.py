"""Worker processes on this machine.

Each has a socket to itself, which the event loop reads. So a task passes through no thread, a worker killed at
any moment harms no other, and its death shows as the end of its stream.
"""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from effectd.errors import Code, EffectdError
from effectd.execution.pools import CANCEL_GRACE_SECONDS, WorkerLost, codec
from effectd.execution.pools.environment import WORKER_ENVIRONMENT
from effectd.logs import log
from effectd.messages import Result, Task
from effectd.settings import Settings

# A program of its own, so that the web process never imports what it runs. -P keeps the current folder off its path.
WORKER_COMMAND = [sys.executable, "-P", "-m", "effectd.execution.worker"]


class _Worker:
    def __init__(self) -> None:
        self.has_started = False
        self._reply: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()

    @property
    def is_ready(self) -> bool:
        return self.has_started and not self._writer.is_closing()

    async def live(self, settings: Settings, on_idle: Callable[["_Worker"], None]) -> None:
        """Starts the process, and passes on its replies until it dies. The first one says that it is ready."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            reader, self._writer = await asyncio.open_unix_connection(sock=ours)
            process = subprocess.Popen(WORKER_COMMAND, stdin=theirs.fileno(), env=os.environ | WORKER_ENVIRONMENT)
            try:
                theirs.close()
                self._writer.write(codec.framed(settings.model_dump_json().encode()))
                while True:
                    length = int.from_bytes(await reader.readexactly(codec.LENGTH_BYTES))
                    self._reply.set_result(await reader.readexactly(length))
                    self.has_started = True
                    on_idle(self)
            finally:
                self._writer.close()
                if not self._reply.done():
                    self._reply.set_result(None)
                process.kill()
                await asyncio.to_thread(process.wait)

    def send(self, message: bytes) -> asyncio.Future[bytes | None]:
        """Gives the reply, or None if the worker dies first."""
        self._reply = asyncio.Future()
        self._writer.write(codec.framed(message))
        return self._reply

    def kill_unless(self, reply: asyncio.Future[bytes | None]) -> None:
        if not reply.done():
            # The end of its stream ends the process. A reply on the way can then win it no other task.
            self._writer.transport.abort()


class LocalPool:
    kind: Literal["local", "celery"] = "local"

    def __init__(self, settings: Settings) -> None:
        self.restarts, self.capacity, self._settings = 0, settings.workers, settings
        self._workers: dict[int, _Worker] = {}
        # Last in, first out: the worker that just finished has the model loaded.
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        self._keepers: list[asyncio.Task[None]] = []

    @property
    def ready_workers(self) -> int:
        return sum(worker.is_ready for worker in self._workers.values())

    async def start(self) -> None:
        self._keepers = [asyncio.create_task(self._keep_filled(place)) for place in range(self.capacity)]
        while self.ready_workers < self.capacity:
            await asyncio.sleep(0.02)

    async def _keep_filled(self, place: int) -> None:
        while True:
            worker = self._workers[place] = _Worker()
            with suppress(EOFError, OSError):
                await worker.live(self._settings, self._idle.put_nowait)
            if worker.has_started:
                self.restarts += 1
                log.warning("worker_replaced")
            else:
                log.error("worker_failed_to_start")
                await asyncio.sleep(1)

    async def run(self, task: Task[Result]) -> Result:
        message = codec.encode(task)
        worker = await self._take_idle()
        reply = worker.send(message)
        try:
            async with asyncio.timeout(self._settings.task_seconds):
                content = await asyncio.shield(reply)
        except TimeoutError:
            worker.kill_unless(reply)
            raise
        except asyncio.CancelledError:
            asyncio.get_running_loop().call_later(CANCEL_GRACE_SECONDS, worker.kill_unless, reply)
            raise
        if content is None:
            raise WorkerLost
        return codec.result_of(content, task)

    async def _take_idle(self) -> _Worker:
        try:
            async with asyncio.timeout(self._settings.task_seconds + 60):
                while not (worker := await self._idle.get()).is_ready:
                    pass
        except TimeoutError:
            raise EffectdError(Code.NO_WORKERS, "No worker could be started. Ask the operator.") from None
        return worker

    async def close(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
