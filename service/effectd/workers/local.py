"""Worker processes on this machine.

Each has a socket to itself, which the event loop reads. So a task passes through no thread, a worker killed at
any moment harms no other, and its death shows as the end of its stream.
"""

import asyncio
import multiprocessing
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from effectd.errors import Code, EffectdError
from effectd.logs import log
from effectd.settings import Settings
from effectd.workers import codec, process
from effectd.workers.environment import WORKER_ENVIRONMENT
from effectd.workers.messages import Order, Outcome, Task
from effectd.workers.pool import CANCEL_GRACE_SECONDS, WorkerLost

LENGTH_BYTES = 8


def _framed(content: bytes) -> bytes:
    return len(content).to_bytes(LENGTH_BYTES) + content


def _serve(channel: socket.socket, settings: Settings) -> None:
    """In the worker. Its first reply says that it is ready."""
    process.prepare(settings)
    with suppress(ConnectionError), channel.makefile("rb") as orders:
        channel.sendall(_framed(b""))
        while message := orders.read(int.from_bytes(orders.read(LENGTH_BYTES))):
            function, _, order = message.partition(b" ")
            channel.sendall(_framed(process.serve(function.decode(), order)))


class _Worker:
    def __init__(self) -> None:
        self.has_started = False
        self._reply: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()

    @property
    def is_ready(self) -> bool:
        return self.has_started and not self._writer.is_closing()

    async def live(self, settings: Settings, on_idle: Callable[["_Worker"], None]) -> None:
        """Starts the process, and passes on its replies until it dies."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = multiprocessing.get_context("spawn").Process(
                target=_serve, args=(theirs, settings), daemon=True
            )
            reader, self._writer = await asyncio.open_unix_connection(sock=ours)
            try:
                self._process.start()
                theirs.close()
                while True:
                    length = int.from_bytes(await reader.readexactly(LENGTH_BYTES))
                    self._reply.set_result(await reader.readexactly(length))
                    self.has_started = True
                    on_idle(self)
            finally:
                self._writer.close()
                await self._end()

    async def _end(self) -> None:
        if not self._reply.done():
            self._reply.set_result(None)
        if self._process.pid:
            self._process.kill()
            await asyncio.to_thread(self._process.join)

    def send(self, message: bytes) -> asyncio.Future[bytes | None]:
        """The reply, or None if the worker dies first."""
        self._reply = asyncio.Future()
        self._writer.write(_framed(message))
        return self._reply

    def kill_unless(self, reply: asyncio.Future[bytes | None]) -> None:
        if not reply.done():
            # The end of its stream ends the process. A reply on the way can then win it no other task.
            self._writer.transport.abort()


class LocalPool:
    kind: Literal["local", "celery"] = "local"

    def __init__(self, settings: Settings) -> None:
        self.restarts = 0
        self._settings = settings
        self._workers: dict[int, _Worker] = {}
        # Last in, first out: the worker that just finished has the model loaded.
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        self._keepers: list[asyncio.Task[None]] = []

    @property
    def capacity(self) -> int:
        return self._settings.workers

    @property
    def ready_workers(self) -> int:
        return sum(worker.is_ready for worker in self._workers.values())

    async def start(self) -> None:
        os.environ.update(WORKER_ENVIRONMENT)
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

    async def run(self, task: Task[Order, Outcome], order: Order) -> Outcome:
        message = b"%b %b" % (task.function.encode(), codec.encode(order))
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
        return codec.outcome_of(content, task.outcome_type)

    async def _take_idle(self) -> _Worker:
        if not self._idle.empty() and (worker := self._idle.get_nowait()).is_ready:
            return worker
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
