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
DEFERRAL = 10


@dataclass(eq=False)
class Ticket:
    """One job's claim on the workers."""

    created: float = field(default_factory=time.monotonic)
    started: float | None = None
    seconds_served: float = 0.0
    is_slow: bool = False
    """Its tasks have kept another job waiting. Such jobs together leave one worker free."""
    waiting: deque[asyncio.Future[None]] = field(default_factory=deque)
    held: int = 0


class Scheduler:
    """A free worker goes to the oldest job, where each second served makes a job count as DEFERRAL seconds younger.

    So small jobs overtake large ones, and yet a stream of small ones cannot starve a large one.
    """

    def __init__(self, pool: Pool, task_seconds: float) -> None:
        self.pool, self._task_seconds = pool, task_seconds
        self._tickets: dict[Ticket, None] = {}
        self._running: dict[asyncio.Task[Any], tuple[Ticket, float]] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def queued_tasks(self) -> int:
        return sum(len(ticket.waiting) for ticket in self._tickets)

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
        self._tickets[ticket] = None
        self._dispatch()
        try:
            await asyncio.shield(turn)
        except asyncio.CancelledError:
            if turn.done():
                self._release(ticket)
            else:
                ticket.waiting.remove(turn)
            raise

    def _release(self, ticket: Ticket) -> None:
        ticket.held -= 1
        self._dispatch()

    def _dispatch(self) -> None:
        capacity = self.pool.capacity
        tickets = self._tickets = {ticket: None for ticket in self._tickets if ticket.waiting or ticket.held}
        for _ in range(capacity - sum(ticket.held for ticket in tickets)):
            has_room = sum(ticket.held for ticket in tickets if ticket.is_slow) < max(capacity - 1, 1)
            if not (ready := [ticket for ticket in tickets if ticket.waiting and (has_room or not ticket.is_slow)]):
                break
            ticket = min(ready, key=lambda ticket: ticket.created + DEFERRAL * ticket.seconds_served)
            ticket.held += 1
            ticket.waiting.popleft().set_result(None)
        if self._timer is None and any(ticket.waiting for ticket in tickets):
            self._timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS / 5, self._make_room)

    def _make_room(self) -> None:
        """If every worker has a task that does not end, as with a looping model, takes one back for a new job."""
        self._timer = None
        self._dispatch()
        has_newcomer = any(t.waiting and not t.held and t.seconds_served < PATIENCE_SECONDS for t in self._tickets)
        if not has_newcomer or len(self._running) < max(self.pool.capacity, 2):
            return
        youngest, (_, began) = max(self._running.items(), key=lambda item: item[1][1])
        if time.monotonic() - began > PATIENCE_SECONDS:
            for ticket, _ in self._running.values():
                ticket.is_slow = True
            youngest.cancel()
