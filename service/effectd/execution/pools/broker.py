"""What the service and `effectd worker` agree on: the Celery application, and the keys beside its queue.

Celery carries tasks to workers and kills those that hang. Replies and signs of life go through the same Redis as
plain lists and keys, which the service can await without a thread for each task.
"""

from celery import Celery

from effectd.settings import Settings

TASK_NAME = "effectd.run"
QUEUE = "effectd"
NODES_KEY = "effectd:nodes"
"""A sorted set of `<node>/<processes>`, scored by the broker's time of its last sign of life."""
HEARTBEAT_SECONDS = 0.5
SILENCE_SECONDS = 3.0
STARTED, LOST, TIMED_OUT = b"S", b"L", b"T"
"""The first byte of a reply, beside the codec's own."""


def reply_key(task_id: str) -> str:
    return f"effectd:reply:{task_id}"


def celery_app(settings: Settings) -> Celery:
    """The Celery application, set up alike for the service and for its nodes."""
    app = Celery("effectd", broker=settings.broker_url, set_as_current=False)
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        accept_content=["json"],
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=True,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_lost_wait=1.0,
        # A new process compiles the kernels if the cache is cold.
        worker_proc_alive_timeout=120,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # A primary that becomes a replica answers with errors, which would otherwise end the node.
        broker_channel_error_retry=True,
        broker_transport_options={"socket_connect_timeout": 1, "socket_timeout": 5, "max_retries": 1},
    )
    return app
