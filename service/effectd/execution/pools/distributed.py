"""The service's side of the Celery pool."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from kombu.exceptions import OperationalError
from redis.exceptions import RedisError

from effectd.errors import Code, EffectdError
from effectd.execution.pools import CANCEL_GRACE_SECONDS, WorkerLost, broker, codec
from effectd.messages import Task
from effectd.settings import Settings
from effectd.storage.redis_server import FailureLog, connect, probe

BROKER_FAILURES = (RedisError, OperationalError, OSError)
POLL_SECONDS = 0.5
PUBLISH_SECONDS = 3.0
UNCLAIMED_SECONDS = 2.0


def _no_workers(reason: str) -> EffectdError:
    return EffectdError(Code.NO_WORKERS, f"{reason} Cached answers are still served. Try again shortly.")


class CeleryPool:
    kind: Literal["local", "celery"] = "celery"

    def __init__(self, settings: Settings) -> None:
        self.restarts = self._spares = 0
        self.failure: str | None = None
        self._settings, self._failures = settings, FailureLog("broker_unavailable")
        self._app = broker.celery_app(settings)
        self._redis: Any = connect(settings.broker_url or "", 4096, socket_timeout=POLL_SECONDS + 1)
        self._nodes: set[bytes] = set()
        self._chores: set[asyncio.Task[None]] = set()

    @property
    def ready_workers(self) -> int:
        return sum(int(node.rpartition(b"/")[2]) for node in self._nodes) + self._spares * bool(self._nodes)

    @property
    def capacity(self) -> int:
        return max(self.ready_workers, 1)

    @asynccontextmanager
    async def spare(self) -> AsyncIterator[None]:
        """Only a pool of one process needs a spare, so Celery's broadcast reaches one node."""
        with suppress(*BROKER_FAILURES):
            await asyncio.to_thread(self._app.control.pool_grow)
        self._spares = 1
        try:
            yield
        finally:
            self._spares = 0
            with suppress(*BROKER_FAILURES):
                await asyncio.to_thread(self._app.control.pool_shrink)

    async def start(self) -> None:
        await self._look_for_nodes()
        self._chores.add(asyncio.create_task(self._watch()))

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(broker.HEARTBEAT_SECONDS)
            await self._look_for_nodes()

    async def _look_for_nodes(self) -> None:
        try:
            await probe(self._redis)
            seconds, microseconds = await self._redis.time()
            since = seconds + microseconds / 1e6 - broker.SILENCE_SECONDS
            self._nodes = set(await self._redis.zrangebyscore(broker.NODES_KEY, since, "+inf"))
        except BROKER_FAILURES as error:
            self._failures.report(error)
            self._nodes = set()

    async def run[Result](self, task: Task[Result]) -> Result:
        if not self._nodes:
            raise _no_workers("No `effectd worker` is running, or the broker is down.")
        task_id, limit = uuid.uuid4().hex, self._settings.task_seconds
        try:
            async with asyncio.timeout(PUBLISH_SECONDS):
                await asyncio.to_thread(
                    self._app.send_task,
                    broker.TASK_NAME,
                    (codec.encode(task),),
                    task_id=task_id,
                    time_limit=math.ceil(limit),
                    expires=2 * limit + 60,
                    argsrepr="()",
                    ignore_result=True,
                )
        except BROKER_FAILURES as error:
            self._failures.report(error)
            raise _no_workers("The broker cannot be reached.") from None
        try:
            async with asyncio.timeout(2 * limit + 10):
                reply = await self._reply(task_id)
        except asyncio.CancelledError, TimeoutError:
            self._chores.add(chore := asyncio.create_task(self._revoke(task_id)))
            chore.add_done_callback(self._chores.discard)
            raise
        except BROKER_FAILURES as error:
            self._failures.report(error)
            raise _no_workers("The broker cannot be reached.") from None
        if reply not in (broker.LOST, broker.TIMED_OUT):
            return codec.result_of(reply, task)
        self.restarts += 1
        raise TimeoutError if reply == broker.TIMED_OUT else WorkerLost

    async def _reply(self, task_id: str) -> bytes:
        """A node that dies never answers, so its silence counts as the answer."""
        node, off_queue_since = None, None
        while True:
            popped = await self._redis.blpop([broker.reply_key(task_id)], POLL_SECONDS)
            if popped and popped[1][:1] != broker.STARTED:
                return bytes(popped[1])
            if popped:
                node = popped[1][1:]
                continue
            await self._look_for_nodes()
            if not self._nodes:
                raise _no_workers("The last worker has gone.")
            if node is not None and node not in self._nodes:
                return broker.LOST
            # Gone from the queue and never started: a dying node took it, or the broker restarted.
            if node is None and not await self._redis.llen(broker.QUEUE):
                off_queue_since = off_queue_since or time.monotonic()
                if time.monotonic() - off_queue_since > broker.SILENCE_SECONDS + UNCLAIMED_SECONDS:
                    return broker.LOST

    async def _revoke(self, task_id: str) -> None:
        with suppress(*BROKER_FAILURES):
            await asyncio.sleep(CANCEL_GRACE_SECONDS)
            await asyncio.to_thread(self._app.control.revoke, task_id, terminate=True, signal="SIGKILL")

    async def close(self) -> None:
        for chore in list(self._chores):
            chore.cancel()
        await self._redis.aclose()
        self._app.close()
