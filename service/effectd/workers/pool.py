"""What the service needs from a pool, whether its workers are on this machine or on many."""

from typing import Literal, Protocol

from effectd.workers.messages import Order, Outcome, Task

CANCEL_GRACE_SECONDS = 0.5
"""A cancelled task gets this long to end by itself, which is cheaper than starting a new worker."""


class WorkerLost(Exception):
    """The worker died with the task in hand. The task may well succeed on another."""


class Pool(Protocol):
    kind: Literal["local", "celery"]
    restarts: int

    @property
    def capacity(self) -> int:
        """How many tasks to keep in hand at once."""

    @property
    def ready_workers(self) -> int: ...

    async def start(self) -> None: ...

    async def run(self, task: Task[Order, Outcome], order: Order) -> Outcome:
        """Raises EffectdError, WorkerLost or TimeoutError. Cancelling it frees the worker."""

    async def close(self) -> None: ...
