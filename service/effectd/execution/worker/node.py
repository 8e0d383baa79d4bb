"""`effectd worker`: one machine's side of the Celery pool."""

import socket
import threading
import uuid
from contextlib import suppress
from typing import Any

from celery import signals
from celery.worker.request import Request
from redis import Redis
from redis.exceptions import RedisError

from effectd import logs
from effectd.execution.pools import broker
from effectd.execution.worker.process import Worker, compile_kernels
from effectd.settings import Settings

REPLY_SECONDS = 600


def run_node(settings: Settings) -> None:
    """Serves the broker's tasks in `settings.workers` processes, until it is told to stop."""
    app = broker.celery_app(settings)
    redis: Any = Redis.from_url(settings.broker_url or "", socket_timeout=5, socket_connect_timeout=1)
    name = f"{uuid.uuid4().hex[:8]}@{socket.gethostname()}"
    member = f"{name}/{settings.workers}".encode()
    stopped = threading.Event()
    workers: list[Worker] = []  # Each child process adds its own.

    def reply(task_id: str, content: bytes) -> None:
        with suppress(RedisError):  # The service notices the broker's failure by itself.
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
            with suppress(RedisError):
                seconds, microseconds = redis.time()
                redis.zadd(broker.NODES_KEY, {member: seconds + microseconds / 1e6})
                redis.zremrangebyscore(broker.NODES_KEY, 0, seconds - 60)

    signals.setup_logging.connect(lambda **_: logs.configure(settings.log_level), weak=False)
    signals.worker_process_init.connect(lambda **_: workers.append(Worker(settings)), weak=False)
    signals.worker_ready.connect(lambda **_: threading.Thread(target=beat, daemon=True).start(), weak=False)
    signals.worker_shutdown.connect(lambda **_: stopped.set(), weak=False)
    compile_kernels()
    options = [f"--hostname={name}", f"--concurrency={settings.workers}", "--pool=prefork"]
    app.worker_main(["--quiet", "worker", *options, "--without-gossip", "--without-mingle", "--without-heartbeat"])
