"""`effectd worker`: one machine's side of the Celery pool."""

import multiprocessing
import os
import signal
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import signals
from celery.concurrency.asynpool import AsynPool
from celery.concurrency.prefork import TaskPool
from celery.worker.request import Request
from redis import Redis
from redis.exceptions import RedisError

from effectd import logs
from effectd.execution.pools import broker
from effectd.execution.worker.process import Worker, compile_kernels
from effectd.settings import Settings
from effectd.storage.redis_server import FailureLog

REPLY_SECONDS = 600
REPLACE_SECONDS = 0.2


class _Processes(AsynPool):
    @property
    def timers(self) -> dict[Any, float]:
        """Celery often misses a killed process, and by itself looks again only after five seconds."""
        return {self.maintain_pool: REPLACE_SECONDS}


class _PromptPool(TaskPool):
    Pool = _Processes


def run_node(settings: Settings) -> str | None:
    """Serves the broker's tasks until it is told to stop. If its workers cannot start, it ends and gives the reason."""
    app = broker.celery_app(settings)
    app.conf.worker_pool = _PromptPool
    redis: Any = Redis.from_url(settings.broker_url or "", socket_timeout=5, socket_connect_timeout=1)
    name = f"{uuid.uuid4().hex[:8]}@{socket.gethostname()}"
    member = f"{name}/{settings.workers}".encode()
    stopped = threading.Event()
    workers: list[Worker] = []  # Each child process adds its own.
    reasons: multiprocessing.SimpleQueue[str] = multiprocessing.get_context("fork").SimpleQueue()  # As Celery does.
    failures = FailureLog("broker_unavailable")

    @contextmanager
    def logging_failures() -> Iterator[None]:
        try:
            yield
        except RedisError as error:
            failures.report(error)

    def start_worker(**_: Any) -> None:
        try:
            workers.append(Worker(settings))
        except Exception as error:  # Celery would carry on, and fail every task.
            reasons.put(f"A worker failed to start: {type(error).__name__}: {error}")
            os.kill(os.getppid(), signal.SIGTERM)

    def reply(task_id: str, content: bytes) -> None:
        with logging_failures():  # The service notices the broker's failure by itself.
            key = broker.reply_key(task_id)
            redis.pipeline().rpush(key, content).expire(key, REPLY_SECONDS).execute()

    class WatchedRequest(Request):
        """Lives in the parent process, so it can speak for a child that died."""

        def on_timeout(self, soft: bool, timeout: float) -> None:
            reply(self.id, broker.TIMED_OUT)
            super().on_timeout(soft, timeout)

        def on_failure(self, *details: Any, **options: Any) -> None:
            is_timeout = details[0].type.__name__ == "TimeLimitExceeded"
            reply(self.id, broker.TIMED_OUT if is_timeout else broker.LOST)
            super().on_failure(*details, **options)

    @app.task(name=broker.TASK_NAME, bind=True, Request=WatchedRequest)
    def run(self: Any, message: bytes) -> None:
        reply(self.request.id, broker.STARTED + member)
        reply(self.request.id, workers[0].serve(message))

    def beat() -> None:
        while not stopped.wait(broker.HEARTBEAT_SECONDS):
            with logging_failures():
                seconds, microseconds = redis.time()
                redis.zadd(broker.NODES_KEY, {member: seconds + microseconds / 1e6})
                redis.zremrangebyscore(broker.NODES_KEY, 0, seconds - 60)

    signals.setup_logging.connect(lambda **_: logs.configure(settings.log_level), weak=False)
    signals.worker_process_init.connect(start_worker, weak=False)
    signals.worker_ready.connect(lambda **_: threading.Thread(target=beat, daemon=True).start(), weak=False)
    signals.worker_shutdown.connect(lambda **_: stopped.set(), weak=False)
    compile_kernels()
    options = [f"--hostname={name}", f"--concurrency={settings.workers}"]
    options += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    try:
        app.worker_main(["--quiet", "worker", *options])
    except SystemExit:
        if reasons.empty():
            raise
    return None if reasons.empty() else reasons.get()
