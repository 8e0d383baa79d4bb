"""Worker pools: processes on this machine, or Celery nodes on many."""

from contextlib import AbstractAsyncContextManager
from typing import Literal, Protocol

from effectd.messages import Task

CANCEL_GRACE_SECONDS = 0.5
"""A cancelled task gets this long to end by itself, which is cheaper than starting a new worker."""


class WorkerLost(Exception):
    """The worker died with the task in hand. The task may well succeed on another."""


class Pool(Protocol):
    kind: Literal["local", "celery"]
    restarts: int
    failure: str | None
    """Why the pool can never work, once that is known."""

    @property
    def capacity(self) -> int:
        """How many tasks to keep in hand at once."""

    @property
    def ready_workers(self) -> int: ...

    def spare(self) -> AbstractAsyncContextManager[None]:
        """Raises the capacity by one while the context lasts, once a further worker has started."""

    async def start(self) -> None: ...

    async def run[Result](self, task: Task[Result]) -> Result:
        """Has a worker do the task. Raises EffectdError, WorkerLost or TimeoutError. Cancelling frees the worker."""

    async def close(self) -> None: ...
