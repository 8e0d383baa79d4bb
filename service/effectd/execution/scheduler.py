"""Shares the workers between jobs, so that a small request never waits for a large one to end."""

import asyncio
import heapq
import itertools
import time
from dataclasses import dataclass, field
from typing import Any

from effectd.errors import Code, EffectdError
from effectd.execution.pools import Pool, WorkerLost
from effectd.messages import Task

ATTEMPTS = 3
PATIENCE_SECONDS = 1.5
DEFERRAL = 10
SPARE_SECONDS = 30

_numbers = itertools.count()


@dataclass(eq=False)
class Priority:
    """One job's claim on the workers."""

    created: float = field(default_factory=time.monotonic)
    started: float | None = None
    """When a task that it waits for first got a worker."""
    seconds_served: float = 0.0
    is_slow: bool = False
    """Its tasks have kept another job waiting. Such jobs together leave one worker free."""
    workers: int = 0
    queue: list[_Turn] = field(default_factory=list)
    """A heap. A turn that several jobs wait for is in each one's, and is passed over once it has come."""

    def is_waiting(self) -> bool:
        while self.queue and self.queue[0].granted.done():
            heapq.heappop(self.queue)
        return bool(self.queue)


@dataclass(order=True, frozen=True)
class _Turn:
    """A task's place in the queue. A job's computations go one after another, so that workers prepare each once."""

    computation: int
    number: int
    granted: asyncio.Future[Priority] = field(compare=False)


@dataclass(eq=False)
class Waiters:
    """The jobs that wait for one computation. Its tasks run at the priority of the most urgent."""

    priorities: set[Priority] = field(default_factory=lambda: {Priority()})
    number: int = field(default_factory=lambda: next(_numbers))
    turns: set[_Turn] = field(default_factory=set)


class Scheduler:
    """A free worker goes to the oldest job, where each second served makes a job count as DEFERRAL seconds younger.

    So small jobs overtake large ones, and yet a stream of small ones cannot starve a large one.
    """

    def __init__(self, pool: Pool, task_seconds: float) -> None:
        self.pool, self._task_seconds = pool, task_seconds
        self.queued_tasks = 0
        self._jobs: dict[Priority, None] = {}
        self._running: dict[asyncio.Task[Any], tuple[Priority, float]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._spare: asyncio.Task[None] | None = None

    def add_waiter(self, waiters: Waiters, priority: Priority) -> None:
        """From now on a computation's tasks, those already queued too, may run at this job's priority."""
        if waiters.priorities and not waiters.turns:  # It has the workers that it needs.
            priority.started = priority.started or time.monotonic()
        waiters.priorities.add(priority)
        for turn in waiters.turns:
            self._enqueue(turn, priority)

    async def run[Result](self, task: Task[Result], waiters: Waiters | None = None) -> Result:
        """Waits for a worker, and gives the task's result. Without `waiters`, the task is a job of its own."""
        waiters, losses = waiters or Waiters(), 0
        while losses < ATTEMPTS:
            priority, began = await self._acquire(waiters), time.monotonic()
            for waiter in waiters.priorities:
                waiter.started = waiter.started or began
            call = asyncio.create_task(self.pool.run(task))
            self._running[call] = priority, began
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
                priority.seconds_served += time.monotonic() - began
                self._release(priority)
        raise EffectdError(
            Code.WORKER_CRASHED,
            f"A worker died {ATTEMPTS} times on this task. The model or table may crash it or exhaust its memory.",
        )

    def _enqueue(self, turn: _Turn, priority: Priority) -> None:
        heapq.heappush(priority.queue, turn)
        self._jobs[priority] = None

    async def _acquire(self, waiters: Waiters) -> Priority:
        """Gives the job on whose behalf a worker was taken."""
        turn = _Turn(waiters.number, next(_numbers), asyncio.get_running_loop().create_future())
        waiters.turns.add(turn)
        self.queued_tasks += 1
        for priority in waiters.priorities:
            self._enqueue(turn, priority)
        self._dispatch()
        try:
            return await turn.granted
        except asyncio.CancelledError:
            if not turn.granted.cancelled():
                self._release(turn.granted.result())
            raise
        finally:
            waiters.turns.remove(turn)
            self.queued_tasks -= 1

    def _release(self, priority: Priority) -> None:
        priority.workers -= 1
        # After the caller has queued its next task, which could otherwise never follow this one.
        asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self) -> None:
        capacity = self.pool.capacity
        jobs = self._jobs = {job: None for job in self._jobs if job.is_waiting() or job.workers}
        for _ in range(capacity - sum(job.workers for job in jobs)):
            has_room = sum(job.workers for job in jobs if job.is_slow) < max(capacity - 1, 1)
            if not (ready := [job for job in jobs if job.is_waiting() and (has_room or not job.is_slow)]):
                break
            job = min(ready, key=lambda job: job.created + DEFERRAL * job.seconds_served)
            job.workers += 1
            heapq.heappop(job.queue).granted.set_result(job)
        if self._timer is None and any(job.is_waiting() for job in jobs):
            self._timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS / 5, self._make_room)

    def _make_room(self) -> None:
        """If every worker has a task that does not end, as with a looping model, finds one for a new job.

        One of several workers is taken back. A single worker gets a spare beside it, or its task might never end.
        """
        self._timer = None
        self._dispatch()
        has_newcomer = any(
            job.is_waiting() and not job.workers and job.seconds_served < PATIENCE_SECONDS for job in self._jobs
        )
        # A task that waits for a worker to start is not slow.
        if not has_newcomer or not self.pool.capacity <= len(self._running) <= self.pool.ready_workers:
            return
        youngest, (_, began) = max(self._running.items(), key=lambda item: item[1][1])
        if time.monotonic() - began > PATIENCE_SECONDS:
            for priority, _ in self._running.values():
                priority.is_slow = True
            if len(self._running) > 1:
                youngest.cancel()
            elif self._spare is None or self._spare.done():
                self._spare = asyncio.create_task(self._keep_spare())

    async def _keep_spare(self) -> None:
        async with self.pool.spare():
            await asyncio.sleep(SPARE_SECONDS)
            while self._running:
                await asyncio.sleep(1)

    async def close(self) -> None:
        """Stops the workers."""
        if self._spare and self._spare.cancel():
            await asyncio.wait([self._spare])
        await self.pool.close()
