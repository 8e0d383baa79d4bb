"""Worker processes on this machine.

Each has a socket to itself, which the event loop reads. So a task passes through no thread, a worker killed at
any moment harms no other, and its death shows as the end of its stream.
"""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Literal

from effectd.errors import Code, EffectdError
from effectd.execution.pools import CANCEL_GRACE_SECONDS, WorkerLost, codec
from effectd.execution.pools.environment import WORKER_ENVIRONMENT
from effectd.logs import log
from effectd.messages import Task
from effectd.settings import Settings

# A program of its own, so that the web process never imports what it runs. -P keeps the current folder off its path.
WORKER_COMMAND = [sys.executable, "-P", "-m", "effectd.execution.worker"]
START_ATTEMPTS = 3


class _Worker:
    def __init__(self, place: int) -> None:
        self.place, self.has_started, self.failure = place, False, ""
        self._reply: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()

    def __lt__(self, other: _Worker) -> bool:
        return self.place < other.place

    @property
    def is_ready(self) -> bool:
        return self.has_started and not self._writer.is_closing()

    async def live(self, settings: Settings, on_idle: Callable[[_Worker], None]) -> None:
        """Starts the process, and passes on its replies until it dies. The first is empty, or says why it failed."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            reader, self._writer = await asyncio.open_unix_connection(sock=ours)
            process = subprocess.Popen(WORKER_COMMAND, stdin=theirs.fileno(), env=os.environ | WORKER_ENVIRONMENT)
            try:
                theirs.close()
                self._writer.write(codec.framed(settings.model_dump_json().encode()))
                while True:
                    length = int.from_bytes(await reader.readexactly(codec.LENGTH_BYTES))
                    reply = await reader.readexactly(length)
                    if reply and not self.has_started:
                        self.failure = reply.decode()
                        return
                    self._reply.set_result(reply)
                    self.has_started = True
                    on_idle(self)
            finally:
                self._writer.close()
                if not self._reply.done():
                    self._reply.set_result(None)
                process.kill()
                status = await asyncio.to_thread(process.wait)
                ending = f"signal {-status}" if status < 0 else f"exit code {status}"
                self.failure = self.failure or f"it ended with {ending}"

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
        self.restarts, self._settings = 0, settings
        self.failure: str | None = None
        self._has_started = False
        self._workers: dict[int, _Worker] = {}
        # The first idle worker goes first, so that each tends to get the models and the rows that it had before.
        self._idle: asyncio.PriorityQueue[_Worker] = asyncio.PriorityQueue()
        self._keepers: list[asyncio.Task[None]] = []

    @property
    def capacity(self) -> int:
        return max(self._settings.workers, self.ready_workers)

    @property
    def ready_workers(self) -> int:
        return sum(worker.is_ready for worker in self._workers.values())

    async def start(self) -> None:
        self._keepers = [asyncio.create_task(self._keep_filled(place)) for place in range(self.capacity)]
        while self.ready_workers < self.capacity:
            await asyncio.sleep(0.02)
        self._has_started = True

    @asynccontextmanager
    async def spare(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            keeper = group.create_task(self._keep_filled(self._settings.workers))
            yield
            keeper.cancel()

    async def _keep_filled(self, place: int) -> None:
        failures = 0
        while True:
            worker = self._workers[place] = _Worker(place)
            try:
                with suppress(EOFError, ConnectionError):
                    await worker.live(self._settings, self._idle.put_nowait)
            except OSError as error:
                worker.failure = str(error)
            if worker.has_started:
                self.restarts, failures = self.restarts + 1, 0
                log.warning("worker_replaced")
                continue
            failures += 1
            log.error("worker_failed_to_start", reason=worker.failure)
            if failures >= START_ATTEMPTS and not (self._has_started and self.ready_workers):
                self.failure = f"A worker failed to start {failures} times in a row: {worker.failure}"
            await asyncio.sleep(min(failures / 4, 5))

    async def run[Result](self, task: Task[Result]) -> Result:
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
