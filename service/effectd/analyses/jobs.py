"""Jobs: one for each request that the cache cannot answer.

A job's id is a digest of its request, so a retry finds it. A job that outlasts a second, or is asked for
asynchronously, is published in the cache with a sign of life, where any replica can read or cancel it.
"""

import asyncio
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from cachetools import TTLCache
from pydantic import BaseModel

from effectd.analyses.computation import Computation, all_of
from effectd.analyses.flights import Flight, Flights
from effectd.analyses.metrics import Metrics
from effectd.analyses.plan import Plan
from effectd.analyses.scheduler import Scheduler, Ticket
from effectd.errors import Code, EffectdError, computation_failed
from effectd.logs import log_crash
from effectd.schemas.operations import Job, JobStatus, Problem
from effectd.settings import Settings
from effectd.storage.cache import Cache

HEARTBEAT_SECONDS = 0.3
SILENCE_SECONDS = 3.0
PUBLISH_AFTER_SECONDS = 1.0
FAILURE_SECONDS = 60.0
"""For this long a retry gets a published job's failure, instead of starting the job again."""
FINISHED_JOBS = 10_000


class Origin(BaseModel):
    """What a job was asked, with its model and dataset pinned."""

    analysis: str
    request: dict[str, Any]
    model_id: str
    dataset_id: str


class JobRecord(BaseModel):
    job: Job
    origin: Origin
    run: str
    updated_at: float

    @property
    def is_active(self) -> bool:
        return self.job.status in ("queued", "running")


def cancelled() -> EffectdError:
    return EffectdError(Code.JOB_CANCELLED, "The job was cancelled. Send the request again to start it anew.")


class LocalJob:
    def __init__(self, job_id: str, origin: Callable[[], Origin], plan: Plan) -> None:
        self.id, self.origin, self.plan = job_id, origin, plan
        self.ticket = Ticket()
        self.flights: dict[str, Flight] = {}
        self.ended = asyncio.Event()
        self.publication: asyncio.Event | None = None
        """Set once the job's record is in the cache."""
        self.pieces: list[bytes] = []
        self.error: EffectdError | None = None
        self.work: asyncio.Task[None] | None = None
        self.queue_seconds = self.compute_seconds = 0.0

    @cached_property
    def run(self) -> str:
        return uuid.uuid4().hex

    @property
    def status(self) -> JobStatus:
        if self.error:
            return "cancelled" if self.error.code is Code.JOB_CANCELLED else "failed"
        if self.pieces:
            return "succeeded"
        return "running" if any(flight.computation.has_started for flight in self.flights.values()) else "queued"

    def record(self) -> JobRecord:
        status = self.status
        progress = sum(flight.progress for flight in self.flights.values()) / max(len(self.flights), 1)
        job = Job(
            id=self.id,
            status=status,
            progress=1.0 if status == "succeeded" else min(progress, 0.99),
            result_url=f"/v1/jobs/{self.id}/result" if status == "succeeded" else None,
            error=Problem.of(self.error) if self.error and status == "failed" else None,
        )
        return JobRecord(job=job, origin=self.origin(), run=self.run, updated_at=time.time())

    def stop(self, error: EffectdError) -> None:
        if self.work and not self.pieces and not self.error:
            self.error = error
            # After the work's first step, so that its clean-up runs.
            asyncio.get_running_loop().call_soon(self.work.cancel)


class Jobs:
    def __init__(self, settings: Settings, scheduler: Scheduler, cache: Cache, metrics: Metrics) -> None:
        self.active: dict[str, LocalJob] = {}
        self._settings, self._scheduler, self._cache, self._metrics = settings, scheduler, cache, metrics
        self._flights = Flights(cache, settings.cache_seconds, metrics)
        self._finished: TTLCache[str, JobRecord] = TTLCache(FINISHED_JOBS, settings.job_seconds)
        self._publishers: set[asyncio.Task[None]] = set()

    def start(self, job_id: str, origin: Callable[[], Origin], plan: Plan, cached: list[bytes | None]) -> LocalJob:
        if len(self.active) >= self._settings.max_jobs:
            raise EffectdError(
                Code.QUEUE_FULL, f"The queue is full, at {len(self.active)} jobs (EFFECTD_MAX_JOBS). Try again shortly."
            )
        job = self.active[job_id] = LocalJob(job_id, origin, plan)
        self._finished.pop(job_id, None)
        missing = cached.count(None)
        for key, piece, content in zip(plan.keys, plan.pieces, cached, strict=True):
            if content is None:
                job.flights[key] = self._flights.board(
                    key, piece, lambda: Computation(self._scheduler, job.ticket, missing)
                )
        job.work = asyncio.create_task(self._work(job, cached))
        return job

    async def _work(self, job: LocalJob, cached: list[bytes | None]) -> None:
        timer = asyncio.get_running_loop().call_later(PUBLISH_AFTER_SECONDS, self.publish, job)
        try:
            computed = iter(await all_of(asyncio.shield(flight.task) for flight in job.flights.values()))
            job.pieces = [] if job.error else [content or next(computed) for content in cached]
        except EffectdError as error:
            job.error = error
        except asyncio.CancelledError:
            job.error = job.error or cancelled()
        except Exception as error:
            log_crash("job_failed", error)
            job.error = computation_failed()
        timer.cancel()
        for key, flight in job.flights.items():
            self._flights.leave(key, flight)
        now, began = time.monotonic(), job.ticket.started or job.ticket.created
        job.queue_seconds, job.compute_seconds = began - job.ticket.created, now - began
        self._metrics.queue_seconds.observe(job.queue_seconds)
        self._metrics.compute_seconds.labels(job.plan.subject.recipe.engine).observe(job.compute_seconds)
        self._metrics.jobs.labels(job.status).inc()
        if job.publication:
            self._finished[job.id] = job.record()
        del self.active[job.id]
        job.ended.set()

    def publish(self, job: LocalJob) -> asyncio.Event:
        """For a job that has not ended."""
        if job.publication is None:
            job.publication = asyncio.Event()
            self._publishers.add(publisher := asyncio.create_task(self._keep_public(job, job.publication)))
            publisher.add_done_callback(self._publishers.discard)
        return job.publication

    async def _keep_public(self, job: LocalJob, publication: asyncio.Event) -> None:
        while True:
            record = job.record()
            await self._cache.set(f"job-alive:{job.run}", b"1", SILENCE_SECONDS)
            await self._cache.set(f"job:{job.id}", record.model_dump_json().encode(), self._settings.job_seconds)
            publication.set()
            if not record.is_active:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(job.ended.wait(), HEARTBEAT_SECONDS)
            if (await self._cache.get_many((f"job-cancel:{job.run}",)))[0]:
                job.stop(cancelled())

    async def find(self, job_id: str) -> JobRecord | None:
        (content,) = [None] if job_id in self.active else await self._cache.get_many((f"job:{job_id}",))
        if job_id in self.active:
            return self.active[job_id].record()
        record, own = JobRecord.model_validate_json(content) if content else None, self._finished.get(job_id)
        if own and (record is None or record.run == own.run or record.updated_at < own.updated_at):
            return own
        if record and record.is_active and not (await self._cache.get_many((f"job-alive:{record.run}",)))[0]:
            lost = EffectdError(Code.WORKER_LOST, "The replica that ran this job has stopped. Send the request again.")
            record.job.status, record.job.error = "failed", Problem.of(lost)
        return record

    async def cancel(self, record: JobRecord) -> JobRecord:
        if job := self.active.get(record.job.id):
            job.stop(cancelled())
            await job.ended.wait()
            return job.record()
        if record.is_active:
            await self._cache.set(f"job-cancel:{record.run}", b"1", SILENCE_SECONDS)
        return await self.wait_elsewhere(record, SILENCE_SECONDS)

    async def wait_elsewhere(self, record: JobRecord, seconds: float) -> JobRecord:
        """Follows a job on another replica until it ends or the time is up."""
        deadline = time.monotonic() + seconds
        while record.is_active and time.monotonic() < deadline:
            await asyncio.sleep(HEARTBEAT_SECONDS / 3)
            record = await self.find(record.job.id) or record
        return record

    async def close(self) -> None:
        for job in self.active.values():
            job.stop(
                EffectdError(Code.SHUTTING_DOWN, "The service stopped before the job ended. Send the request again.")
            )
        await asyncio.gather(*(job.ended.wait() for job in self.active.values()))
        await asyncio.gather(*self._publishers)
