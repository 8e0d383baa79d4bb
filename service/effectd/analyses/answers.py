"""From a request to its answer: from the cache, from a job here, or from a job on another replica."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from cachetools import LRUCache

from effectd.analyses.favourites import Favourites
from effectd.analyses.jobs import FAILURE_SECONDS, JobRecord, Jobs, LocalJob, Origin, cancelled
from effectd.analyses.kinds import ANALYSES, Analysis
from effectd.analyses.metrics import Metrics
from effectd.analyses.plan import Plan, digest, inner_json
from effectd.analyses.subject import Subject
from effectd.errors import Code, EffectdError
from effectd.schemas.operations import Job
from effectd.schemas.requests import AnalysisRequest
from effectd.settings import Settings
from effectd.storage.cache import Cache
from effectd.storage.registry import Registry

CacheResult = Literal["hit", "miss", "partial", "bypass"]
MOST_PLANNED_PIECES = 20_000


@dataclass(frozen=True)
class Question:
    """A request with its names resolved."""

    analysis: Analysis
    request: AnalysisRequest
    plan: Plan
    head: bytes
    """The answer's fields that need no computing."""
    digest: str

    def body(self, pieces: list[bytes]) -> bytes:
        return b"{%b,%b}" % (self.head, self.plan.join(pieces))

    def origin(self) -> Origin:
        return Origin(
            analysis=self.analysis.name,
            request=self.request.model_dump(),
            model_id=self.plan.subject.model.id,
            dataset_id=self.plan.subject.dataset.id,
        )


@dataclass(frozen=True)
class Answer:
    body: bytes
    cache: CacheResult
    queue_seconds: float = 0.0
    compute_seconds: float = 0.0


class Answers:
    def __init__(self, settings: Settings, registry: Registry, cache: Cache, jobs: Jobs, metrics: Metrics) -> None:
        self.is_draining = False
        self._settings, self._registry, self._cache, self._jobs, self._metrics = (
            settings,
            registry,
            cache,
            jobs,
            metrics,
        )
        self._favourites = Favourites()
        self._subjects: LRUCache[tuple[str, str], Subject] = LRUCache(64)
        self._questions: LRUCache[object, Question] = LRUCache(
            MOST_PLANNED_PIECES,
            lambda question: min(len(question.plan.pieces) + len(question.head) // 100, MOST_PLANNED_PIECES),
        )

    async def resolve(
        self, analysis: Analysis, request: AnalysisRequest, pinned: tuple[str, str] | None = None
    ) -> Question:
        references = pinned or (request.model, request.dataset)
        if self._registry.store.is_remote:
            found = await asyncio.to_thread(self._registry.find_pair, *references)
        else:
            found = self._registry.find_pair(*references)
        (model, model_name), (dataset, dataset_name) = found
        if pinned:
            model_name = model_name if request.model == model.id else request.model
            dataset_name = dataset_name if request.dataset == dataset.id else request.dataset
        # True == 1.0, so the grid's text tells such requests apart.
        key = request, str(getattr(request, "grid", "")), model.id, model_name, dataset.id, dataset_name
        if (question := self._questions.get(key)) is None:
            if (model.id, dataset.id) not in self._subjects:
                self._subjects[model.id, dataset.id] = Subject(model, dataset, self._settings)
            plan = analysis.plan(self._subjects[model.id, dataset.id], request)
            head = {
                "model": {"id": model.id, "name": model_name},
                "dataset": {"id": dataset.id, "name": dataset_name},
                "parameters": plan.parameters,
            }
            question = Question(analysis, request, plan, inner_json(head), digest(analysis.name, head))
            self._questions[key] = question
        return question

    async def resolve_job(self, record: JobRecord) -> Question:
        origin = record.origin
        analysis = ANALYSES[origin.analysis]
        return await self.resolve(
            analysis, analysis.request_type(**origin.request), (origin.model_id, origin.dataset_id)
        )

    async def answer(self, question: Question, *, fresh: bool, seconds: float) -> Answer | Job:
        """The answer or, if it takes over `seconds`, the job that goes on. `fresh` recomputes."""
        deadline, job_id, plan = time.monotonic() + seconds, f"j_{question.digest}", question.plan
        if not fresh and (body := self._favourites.get(job_id)):
            self._metrics.cache["hit"].inc()
            return Answer(body, "hit")
        job = self._jobs.active.get(job_id)
        cached: list[bytes | None] = [None] * len(plan.keys) if fresh else await self._cache.get_many(plan.keys)
        result: CacheResult = "bypass" if fresh else "hit" if all(cached) else "partial" if any(cached) else "miss"
        self._metrics.cache[result].inc()
        if result == "hit":
            body = question.body([piece for piece in cached if piece])
            self._favourites.count(job_id, body)
            return Answer(body, result)

        job = job or self._jobs.active.get(job_id)
        if job is None and not fresh and (record := await self._jobs.find(job_id)) and job_id not in self._jobs.active:
            if record.is_active:
                record = await self._jobs.wait_elsewhere(record, seconds)
                if record.is_active:
                    return record.job
                if record.job.status == "cancelled":
                    raise cancelled()
                cached = await self._cache.get_many(plan.keys)
            _repeat_failure(record)
        job = job or self._jobs.active.get(job_id) or self._start(job_id, question, cached)

        with suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()):
                await job.ended.wait()
        if not job.ended.is_set():
            await self._jobs.publish(job).wait()
        if job.error:
            raise job.error
        if not job.ended.is_set():
            return job.record().job
        return Answer(question.body(job.pieces), result, job.queue_seconds, job.compute_seconds)

    def _start(self, job_id: str, question: Question, cached: list[bytes | None]) -> LocalJob:
        self.refuse_if_draining()
        return self._jobs.start(job_id, question.origin, question.plan, cached)

    def refuse_if_draining(self) -> None:
        if self.is_draining:
            raise EffectdError(Code.SHUTTING_DOWN, "The service is shutting down. Try again shortly.")


def _repeat_failure(record: JobRecord) -> None:
    """A caller that was told to retry must learn that the job failed, or it would start it for ever."""
    error = record.job.error
    if error and error.status not in (404, 503) and time.time() - record.updated_at < FAILURE_SECONDS:
        raise EffectdError(Code.named(error.code), error.detail)
