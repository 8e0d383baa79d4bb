"""Jobs: one for each request that the cache cannot answer.

A job's id is a digest of its request, so a retry finds it. A job that outlasts a second, or is asked for
asynchronously, is published in the cache with a sign of life, where any replica can read or cancel it.
"""

import asyncio
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import BaseModel

from effectd.caching import ByteCache
from effectd.errors import Code, EffectdError, computation_failed
from effectd.execution.metrics import Metrics
from effectd.execution.resolving import ResolvedRequest
from effectd.execution.scheduler import Priority
from effectd.execution.single_flight import Shared, SingleFlight
from effectd.logs import log_crash
from effectd.schemas.operations import Job, JobStatus, Problem
from effectd.settings import Settings
from effectd.storage.result_cache import ResultCache

HEARTBEAT_SECONDS = 0.3
SILENCE_SECONDS = 3.0
PUBLISH_AFTER_SECONDS = 1.0
ENDED_JOB_BYTES = 16 << 20


class JobRecord(BaseModel):
    """What any replica can learn of a job: its state, and its request with the ids that its names had."""

    job: Job
    analysis: str
    request: dict[str, Any]
    ids: dict[str, str]
    run: str
    """Tells this attempt from others with the same job id."""
    updated_at: float

    @property
    def is_active(self) -> bool:
        return self.job.status in ("queued", "running")


def cancelled() -> EffectdError:
    return EffectdError(Code.JOB_CANCELLED, "The job was cancelled. Send the request again to start it anew.")


class LocalJob:
    """A job that this process runs."""

    def __init__(self, job_id: str, request: ResolvedRequest, path_prefix: str) -> None:
        self.id, self.request, self.run = job_id, request, uuid.uuid4().hex
        self._result_url = f"{path_prefix}/v1/jobs/{job_id}/result"
        self.priority, self.ended = Priority(), asyncio.Event()
        self.computations: dict[str, Shared] = {}
        self.publication: asyncio.Event | None = None
        """Set once the job's record is in the cache."""
        self.parts: list[bytes] = []
        self.error: EffectdError | None = None
        self.work: asyncio.Task[None] | None = None
        self.queue_seconds = self.compute_seconds = 0.0

    @property
    def status(self) -> JobStatus:
        if self.error:
            return "cancelled" if self.error.code is Code.JOB_CANCELLED else "failed"
        return "succeeded" if self.parts else "running" if self.priority.started else "queued"

    def record(self) -> JobRecord:
        status, resolved = self.status, self.request
        progress = sum(shared.progress for shared in self.computations.values()) / max(len(self.computations), 1)
        job = Job(
            id=self.id,
            status=status,
            progress=1.0 if status == "succeeded" else min(progress, 0.99),
            result_url=self._result_url if status == "succeeded" else None,
            error=Problem.of(self.error) if self.error and status == "failed" else None,
        )
        return JobRecord(
            job=job,
            analysis=resolved.analysis.name,
            request=resolved.request.model_dump(),
            ids=resolved.ids,
            run=self.run,
            updated_at=time.time(),
        )

    def stop(self, error: EffectdError) -> None:
        """Ends the job with this error, unless it has ended already."""
        if self.work and not self.parts and not self.error:
            self.error = error
            # After the work's first step, so that its clean-up runs.
            asyncio.get_running_loop().call_soon(self.work.cancel)


class Jobs:
    def __init__(self, settings: Settings, single_flight: SingleFlight, cache: ResultCache, metrics: Metrics) -> None:
        self.active: dict[str, LocalJob] = {}
        self.is_draining, self._private = False, 0
        self._settings, self._single_flight, self._cache, self._metrics = settings, single_flight, cache, metrics
        self._ended: ByteCache[str] = ByteCache(ENDED_JOB_BYTES)
        """Their records, which the result cache might evict."""
        self._publishers: set[asyncio.Task[None]] = set()

    def refuse_if_draining(self) -> None:
        if self.is_draining:
            raise EffectdError(Code.SHUTTING_DOWN, "The service is shutting down. Try again shortly.")

    def _refuse_if_full(self) -> None:
        self.refuse_if_draining()
        if (count := len(self.active) + self._private) >= self._settings.max_jobs:
            raise EffectdError(
                Code.QUEUE_FULL, f"The queue is full, at {count} jobs (EFFECTD_MAX_JOBS). Try again shortly."
            )

    @contextmanager
    def private(self) -> Iterator[None]:
        """Holds a place in the queue for work of which no record is kept."""
        self._refuse_if_full()
        self._private += 1
        try:
            yield
        finally:
            self._private -= 1

    def start(self, job_id: str, request: ResolvedRequest, cached: list[bytes | None]) -> LocalJob:
        """Starts computing those of the request's units that have no `cached` part."""
        self._refuse_if_full()
        job = self.active[job_id] = LocalJob(job_id, request, self._settings.path_prefix)
        self._ended.drop(job_id)
        missing = [key for key, part in zip(request.units, cached, strict=True) if part is None]
        job.computations = {key: self._single_flight.join(request, key, job.priority, len(missing)) for key in missing}
        job.work = asyncio.create_task(self._work(job, cached))
        return job

    async def _work(self, job: LocalJob, cached: list[bytes | None]) -> None:
        timer = asyncio.get_running_loop().call_later(PUBLISH_AFTER_SECONDS, self.publish, job)
        try:
            computed = iter(await asyncio.gather(*(asyncio.shield(own.part) for own in job.computations.values())))
            job.parts = [] if job.error else [part or next(computed) for part in cached]
        except EffectdError as error:
            job.error = error
        except asyncio.CancelledError:
            job.error = job.error or cancelled()
        except Exception as error:
            log_crash("job_failed", error)
            job.error = computation_failed()
        timer.cancel()
        for key, shared in job.computations.items():
            self._single_flight.leave(key, shared, job.priority)

        now, began = time.monotonic(), job.priority.started or job.priority.created
        job.queue_seconds, job.compute_seconds = began - job.priority.created, now - began
        self._metrics.queue_seconds.observe(job.queue_seconds)
        self._metrics.compute_seconds.labels(job.request.context.manifest.engine).observe(job.compute_seconds)
        self._metrics.jobs.labels(job.status).inc()
        if job.publication:
            record = job.record().model_dump_json()
            self._ended.put(job.id, record, len(record), self._settings.job_seconds)
        del self.active[job.id]
        job.ended.set()

    def publish(self, job: LocalJob) -> asyncio.Event:
        """Keeps an active job's record in the cache from now on. The event is set once it is there."""
        if job.publication is None:
            job.publication = asyncio.Event()
            self._publishers.add(publisher := asyncio.create_task(self._keep_public(job, job.publication)))
            publisher.add_done_callback(self._publishers.discard)
        return job.publication

    async def _keep_public(self, job: LocalJob, publication: asyncio.Event) -> None:
        while True:
            record = job.record()
            await self._cache.set(f"job-alive:{job.run}", b"1", SILENCE_SECONDS)
            await self._cache.set(f"job-record:{job.id}", record.model_dump_json().encode(), self._settings.job_seconds)
            publication.set()
            if not record.is_active:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(job.ended.wait(), HEARTBEAT_SECONDS)
            if (await self._cache.get_many((f"job-cancel:{job.run}",)))[0]:
                job.stop(cancelled())

    async def find(self, job_id: str) -> JobRecord | None:
        """The latest record of a job, whichever replica runs it or ran it."""
        (published,) = [None] if job_id in self.active else await self._cache.get_many((f"job-record:{job_id}",))
        if job_id in self.active:
            return self.active[job_id].record()
        record, own = (
            JobRecord.model_validate_json(text) if text else None for text in (published, self._ended.get(job_id))
        )
        if own and (record is None or record.run == own.run or record.updated_at < own.updated_at):
            return own
        if record and record.is_active and not (await self._cache.get_many((f"job-alive:{record.run}",)))[0]:
            lost = EffectdError(Code.WORKER_LOST, "The replica that ran this job has stopped. Send the request again.")
            record.job.status, record.job.error = "failed", Problem.of(lost)
        return record

    async def cancel(self, record: JobRecord) -> JobRecord:
        """Stops a job, here or on another replica, and gives its last record."""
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
        """Fails every job that is still active."""
        for job in self.active.values():
            job.stop(
                EffectdError(Code.SHUTTING_DOWN, "The service stopped before the job ended. Send the request again.")
            )
        await asyncio.gather(*(job.ended.wait() for job in self.active.values()))
        await asyncio.gather(*self._publishers)
