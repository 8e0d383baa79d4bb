"""Shares the workers between jobs, so that a small request never waits for a large one to end."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from effectd.errors import Code, EffectdError
from effectd.workers.messages import Order, Outcome, Task
from effectd.workers.pool import Pool, WorkerLost

ATTEMPTS = 3
PATIENCE_SECONDS = 1.5


@dataclass(eq=False)
class Ticket:
    """One job's claim on the workers."""

    created: float = field(default_factory=time.monotonic)
    started: float | None = None
    seconds_served: float = 0.0
    leaves_one_free: bool = False
    waiting: deque[asyncio.Future[None]] = field(default_factory=deque)
    held: int = 0


class Scheduler:
    """A free worker goes to the job that has had the least time so far."""

    def __init__(self, pool: Pool, task_seconds: float) -> None:
        self.pool, self._task_seconds = pool, task_seconds
        self._queue: dict[Ticket, None] = {}
        self._held = 0
        self._running: dict[asyncio.Task[Any], tuple[Ticket, float]] = {}

    @property
    def queued_tasks(self) -> int:
        return sum(len(ticket.waiting) for ticket in self._queue)

    async def run(self, task: Task[Order, Outcome], order: Order, ticket: Ticket) -> Outcome:
        losses = 0
        while losses < ATTEMPTS:
            await self._acquire(ticket)
            began = time.monotonic()
            ticket.started = ticket.started or began
            call = asyncio.create_task(self.pool.run(task, order))
            self._running[call] = ticket, began
            try:
                return await call
            except WorkerLost:
                losses += 1
            except TimeoutError:
                raise EffectdError(
                    Code.TASK_TIMEOUT,
                    f"A task ran past the limit of {self._task_seconds:g} s and was stopped. The model may loop, or be "
                    "very slow. Lower `sample_size` or `grid_size`, or raise EFFECTD_TASK_SECONDS.",
                ) from None
            except asyncio.CancelledError:
                # If only the call was cancelled, it gave way to another job, and queues again.
                if (caller := asyncio.current_task()) and caller.cancelling():
                    raise
            finally:
                del self._running[call]
                ticket.seconds_served += time.monotonic() - began
                self._release(ticket)
        raise EffectdError(
            Code.WORKER_CRASHED,
            f"A worker died {ATTEMPTS} times on this task. The model or table may crash it or exhaust its memory.",
        )

    async def _acquire(self, ticket: Ticket) -> None:
        turn = asyncio.get_running_loop().create_future()
        ticket.waiting.append(turn)
        self._queue[ticket] = None
        self._dispatch()
        try:
            while not turn.done():
                # Only a job's first task in line needs to watch the clock.
                await asyncio.wait([turn], timeout=PATIENCE_SECONDS / 3 if len(ticket.waiting) == 1 else None)
                if not turn.done():
                    self._make_room(ticket)
        except asyncio.CancelledError:
            if turn.done():
                self._release(ticket)
            else:
                ticket.waiting.remove(turn)
                self._dispatch()
            raise

    def _release(self, ticket: Ticket) -> None:
        self._held -= 1
        ticket.held -= 1
        self._dispatch()

    def _dispatch(self) -> None:
        capacity = self.pool.capacity
        self._queue = {ticket: None for ticket in self._queue if ticket.waiting}
        while self._held < capacity:
            ready = [t for t in self._queue if t.waiting and not (t.leaves_one_free and t.held >= max(capacity - 1, 1))]
            if not ready:
                return
            ticket = min(ready, key=lambda ticket: (ticket.seconds_served, ticket.held))
            self._held += 1
            ticket.held += 1
            ticket.waiting.popleft().set_result(None)

    def _make_room(self, waiter: Ticket) -> None:
        """If one job holds every worker with tasks that do not end, as a looping model does, takes one back."""
        self._dispatch()
        holders = {ticket for ticket, _ in self._running.values()}
        if len(self._running) < 2 or len(holders) > 1 or (holder := holders.pop()) is waiter or holder.leaves_one_free:
            return
        call, (_, began) = max(self._running.items(), key=lambda item: item[1][1])
        if time.monotonic() - began > PATIENCE_SECONDS and not waiter.held:
            holder.leaves_one_free = True
            call.cancel()
