"""The routes of the analyses and of their jobs.

These handlers read their own parameters, which lets them refuse repeats and remember a parsed query.
A cached answer then costs little more than sending its bytes.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any, get_origin
from urllib.parse import parse_qsl

import orjson
from fastapi import FastAPI, Request, Response
from pydantic import ValidationError

from effectd.analyses.answers import Answer, Question
from effectd.analyses.jobs import JobRecord, cancelled
from effectd.analyses.kinds import ANALYSES, Analysis
from effectd.analyses.service import Service
from effectd.api import openapi
from effectd.api.problems import RETRY_SECONDS, invalid_input, problem_response
from effectd.api.shortcut import Handler
from effectd.errors import Code, EffectdError
from effectd.formats.render import IMAGE_FORMATS, MEDIA_TYPES, render
from effectd.schemas.operations import Job
from effectd.schemas.requests import AnalysisRequest

CACHE_STATUS = {
    "hit": "effectd; hit",
    "miss": "effectd; fwd=miss",
    "partial": "effectd; fwd=partial",
    "bypass": "effectd; fwd=request",
}
LONGEST_REMEMBERED_QUERY = 2000


def parse_query(analysis: Analysis, query: bytes) -> AnalysisRequest:
    given: dict[str, Any] = defaultdict(list)
    for name, value in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        given[name].append(value)
    for name, values in given.items():
        field = analysis.request_type.model_fields.get(name)
        if field is not None and get_origin(field.annotation) is not tuple:
            if len(values) > 1:
                raise EffectdError(Code.INVALID_PARAMETER, f"`{name}` is given {len(values)} times. Give it once.")
            given[name] = values[0]
    return _validated(analysis, analysis.request_type.model_validate, given)


parse_familiar_query = lru_cache(1024)(parse_query)


def _validated(analysis: Analysis, validate: Callable[[Any], AnalysisRequest], given: object) -> AnalysisRequest:
    try:
        return validate(given)
    except ValidationError as error:
        raise invalid_input(error.errors(), list(analysis.request_type.model_fields)) from None


def _patience(prefer: str, longest: float) -> tuple[bool, float]:
    """Whether the caller takes a job for an answer, and how long to wait first (RFC 7240)."""
    wishes = {
        name.strip(): value.strip()
        for name, _, value in (part.partition("=") for part in prefer.lower().replace(";", ",").split(","))
    }
    takes_job, wait = "respond-async" in wishes, wishes.get("wait", "")
    if wait.isdecimal():
        return takes_job, min(float(wait), longest)
    return takes_job, 0.0 if takes_job else longest


async def respond(service: Service, question: Question, request: Request) -> Response:
    sent = dict(request.scope["headers"])
    fresh = b"no-cache" in sent.get(b"cache-control", b"").lower()
    # The digest covers ids, parameters and the algorithm's version, so it names the answer without computing it.
    headers = {
        "etag": f'"{question.digest}"',
        "cache-control": "private, no-cache",
        "cache-status": CACHE_STATUS["hit"],
    }
    if not fresh and headers["etag"].encode() in sent.get(b"if-none-match", b""):
        return Response(status_code=304, headers=headers)

    takes_job, seconds = False, service.settings.wait_seconds
    if b"prefer" in sent:
        takes_job, seconds = _patience(sent[b"prefer"].decode("latin-1"), seconds)
    answer = await service.answers.answer(question, fresh=fresh, seconds=seconds)
    if isinstance(answer, Job):
        return _job_response(answer, takes_job)
    headers["cache-status"] = CACHE_STATUS[answer.cache]
    headers["server-timing"] = (
        f"queue;dur={answer.queue_seconds * 1000:.1f}, compute;dur={answer.compute_seconds * 1000:.1f}"
    )
    form = question.request.format
    body = answer.body if form == "json" else await _rendered(service, question, answer)
    return Response(body, headers=headers, media_type=MEDIA_TYPES[form])


async def _rendered(service: Service, question: Question, answer: Answer) -> bytes:
    key, form = f"rendered:{question.digest}", question.request.format
    (content,) = [None] if answer.cache == "bypass" else await service.cache.get_many((key,))
    if content is None:
        content = await asyncio.to_thread(lambda: render(question.analysis.name, orjson.loads(answer.body), form))
        if form in IMAGE_FORMATS:
            content = await service.draw(content, form)
        await service.cache.set(key, content, service.settings.cache_seconds)
    return content


def _job_response(job: Job, takes_job: bool) -> Response:
    url = f"/v1/jobs/{job.id}"
    if takes_job:
        headers = {"Location": url, "Retry-After": RETRY_SECONDS, "Preference-Applied": "respond-async"}
        return Response(job.model_dump_json(), 202, headers, "application/json")
    detail = f"The work is {job.progress:.0%} done and goes on. Send the same request again, or follow {url}."
    return problem_response(EffectdError(Code.STILL_RUNNING, detail), job_url=url)


def _handlers(service: Service, analysis: Analysis) -> dict[str, Handler]:
    async def get(request: Request) -> Response:
        query = request.scope["query_string"]
        parsed = (parse_familiar_query if len(query) < LONGEST_REMEMBERED_QUERY else parse_query)(analysis, query)
        return await respond(service, await service.answers.resolve(analysis, parsed), request)

    async def post(request: Request) -> Response:
        if request.scope["query_string"]:
            raise EffectdError(Code.INVALID_PARAMETER, "POST takes its parameters in the JSON body, not in the query.")
        parsed = _validated(analysis, analysis.request_type.model_validate_json, await request.body())
        return await respond(service, await service.answers.resolve(analysis, parsed), request)

    return {"GET": get, "POST": post}


def add_analysis_routes(app: FastAPI, service: Service) -> dict[tuple[str, str], Handler]:
    """Also gives the handlers, by method and path."""
    handlers = {}
    for analysis in ANALYSES.values():
        for method, handler in _handlers(service, analysis).items():
            path = f"/v1/{analysis.name}"
            handlers[method, path] = handler
            app.router.add_api_route(path, handler, methods=[method], **openapi.analysis_route(analysis, method))
    return handlers


def add_job_routes(app: FastAPI, service: Service) -> None:
    async def find(job_id: str) -> JobRecord:
        if (record := await service.jobs.find(job_id)) is None:
            raise EffectdError(
                Code.JOB_NOT_FOUND, f"No job {job_id[:80]!r}. It may have expired; send the request again."
            )
        return record

    @app.get("/v1/jobs/{job_id}", tags=["jobs"])
    async def get_job(job_id: str) -> Job:
        """A job's status and progress."""
        return (await find(job_id)).job

    @app.delete("/v1/jobs/{job_id}", tags=["jobs"])
    async def cancel_job(job_id: str) -> Job:
        """Stops the job and frees its workers. A job that has ended stays as it is."""
        return (await service.jobs.cancel(await find(job_id))).job

    @app.get("/v1/jobs/{job_id}/result", tags=["jobs"], responses=openapi.answers(list(ANALYSES.values())))
    async def get_job_result(job_id: str, request: Request) -> Response:
        """The answer to the job's request, for the model and dataset that it named at the time."""
        record = await find(job_id)
        if record.job.status == "cancelled":
            raise cancelled()
        if record.job.error:
            raise EffectdError(Code.named(record.job.error.code), record.job.error.detail)
        return await respond(service, await service.answers.resolve_job(record), request)
