"""Worker processes on this machine.

Each has a pebble pool to itself. A worker killed at a bad moment breaks its pool's channel, and this way that
harms no other; it is simply replaced.
"""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Coroutine
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any, Literal, cast

from pebble import ProcessExpired, ProcessPool

from effectd.errors import Code, EffectdError
from effectd.logs import log
from effectd.settings import Settings
from effectd.workers import process
from effectd.workers.environment import WORKER_ENVIRONMENT
from effectd.workers.messages import Order, Outcome, Task
from effectd.workers.pool import CANCEL_GRACE_SECONDS, WorkerLost

WATCH_SECONDS = 0.2
# Pebble raises RuntimeError when asked to schedule on a pool that has broken.
LOSSES = (ProcessExpired, BrokenProcessPool, RuntimeError)


class _Worker:
    def __init__(self, settings: Settings) -> None:
        context: Any = multiprocessing.get_context("spawn")
        self.pool = ProcessPool(1, initializer=process.prepare, initargs=[settings], context=context)
        self.pid = 0

    def call(self, function: Any, *arguments: object) -> asyncio.Future[Any]:
        return asyncio.wrap_future(self.pool.schedule(function, arguments))

    @property
    def is_alive(self) -> bool:
        return any(child.pid == self.pid for child in multiprocessing.active_children())

    async def end(self) -> None:
        self.pool.stop()
        if self.is_alive:
            os.kill(self.pid, signal.SIGKILL)
        await asyncio.to_thread(self.pool.join)


class LocalPool:
    kind: Literal["local", "celery"] = "local"

    def __init__(self, settings: Settings) -> None:
        self.restarts = 0
        self._settings = settings
        self._workers: set[_Worker] = set()
        # Last in, first out: the worker that just finished has the model loaded.
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        self._chores: set[asyncio.Task[None]] = set()

    @property
    def capacity(self) -> int:
        return self._settings.workers

    @property
    def ready_workers(self) -> int:
        return sum(worker.pid > 0 for worker in self._workers)

    async def start(self) -> None:
        os.environ.update(WORKER_ENVIRONMENT)
        self._in_background(self._watch())
        await asyncio.gather(*(self._add_worker() for _ in range(self.capacity)))

    def _in_background(self, chore: Coroutine[Any, Any, None]) -> None:
        self._chores.add(task := asyncio.create_task(chore))
        task.add_done_callback(self._chores.discard)

    async def _add_worker(self) -> None:
        while True:
            self._workers.add(worker := _Worker(self._settings))
            try:
                worker.pid = await worker.call(process.process_id)
                self._idle.put_nowait(worker)
                return
            except LOSSES:
                log.error("worker_failed_to_start")
                self._workers.discard(worker)
                await worker.end()
                await asyncio.sleep(1)

    def _replace(self, worker: _Worker) -> None:
        if worker in self._workers:
            self._workers.discard(worker)
            self.restarts += 1
            log.warning("worker_replaced")
            self._in_background(worker.end())
            self._in_background(self._add_worker())

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            for worker in [worker for worker in self._workers if worker.pid and not worker.is_alive]:
                self._replace(worker)

    async def run(self, task: Task[Order, Outcome], order: Order) -> Outcome:
        worker = await self._take_idle()
        try:
            call = worker.call(process.execute, task.function, order)
            await self._wait(worker, call)
            outcome = call.result()
        except EffectdError:
            self._idle.put_nowait(worker)
            raise
        except LOSSES:
            self._replace(worker)
            raise WorkerLost from None
        except asyncio.CancelledError:
            self._in_background(self._reclaim(worker, call))
            raise
        except BaseException:
            self._replace(worker)
            raise
        self._idle.put_nowait(worker)
        return cast(Outcome, outcome)

    async def _take_idle(self) -> _Worker:
        try:
            async with asyncio.timeout(self._settings.task_seconds + 60):
                while (worker := await self._idle.get()) not in self._workers:
                    pass
        except TimeoutError:
            raise EffectdError(Code.NO_WORKERS, "No worker could be started. Ask the operator.") from None
        return worker

    async def _wait(self, worker: _Worker, call: asyncio.Future[Any]) -> None:
        async with asyncio.timeout(self._settings.task_seconds):
            while not call.done():
                if worker not in self._workers:
                    raise BrokenProcessPool
                await asyncio.wait([call], timeout=WATCH_SECONDS)

    async def _reclaim(self, worker: _Worker, call: asyncio.Future[Any]) -> None:
        try:
            with suppress(EffectdError):
                await asyncio.wait_for(call, CANCEL_GRACE_SECONDS)
            self._idle.put_nowait(worker)
        except Exception:
            self._replace(worker)

    async def close(self) -> None:
        for chore in list(self._chores):
            chore.cancel()
        workers, self._workers = self._workers, set()
        await asyncio.gather(*(worker.end() for worker in workers))
