"""Every failure as application/problem+json."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match

from effectd.analyses.registry import ANALYSES
from effectd.errors import Code, EffectdError, suggestion
from effectd.logs import request_id
from effectd.schemas.operations import Problem
from effectd.storage.stores import STORAGE_FAILURES, storage_error

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = "2"
EXPECTED_FAILURES = (EffectdError, RequestValidationError, HTTPException, ClientDisconnect, *STORAGE_FAILURES)
METHODS = ("GET", "POST", "DELETE")


def problem_response(
    error: EffectdError, job_url: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    """The error as a response, with the headers that its status calls for."""
    problem = Problem.of(error).model_copy(update={"job_url": job_url})
    own = {"Cache-Control": "no-store", **(headers or {})}
    if problem.status in (429, 503):
        own["Retry-After"] = RETRY_SECONDS
    if problem.status == 401:
        own["WWW-Authenticate"] = 'Bearer realm="effectd"'
    if job_url:
        own["Location"] = job_url
    return Response(problem.model_dump_json(exclude_none=True), problem.status, own, MEDIA_TYPE)


def invalid_input(errors: Sequence[Any], known: Sequence[str] = (), prefix: str = "") -> EffectdError:
    """One sentence for each field that pydantic refused."""
    sentences: dict[str, str] = {}
    for error in errors:
        path = [
            str(step)[:80]
            for step in error["loc"]
            if step not in ("body", "query", "path") and error["type"] != "json_invalid"
        ]
        field = ".".join(path) if prefix else "".join(path[:1])
        if error["type"] == "extra_forbidden":
            hint = f" {suggestion(path[-1], known)}" if known else ""
            sentence = f"Unknown {prefix or 'parameter '}{field!r}.{hint}"
        elif error["type"] == "missing" and field:
            sentence = f"The {prefix or 'parameter '}`{field}` is required."
        elif field:
            sentence = f"Invalid {prefix}`{field}`: {error['msg'].removeprefix('Value error, ')}."
        else:
            sentence = f"The {'metadata' if prefix else 'body'} must be a JSON object: {error['msg']}."
        sentences.setdefault(field, sentence)
    return EffectdError(Code.INVALID_PARAMETER, " ".join(list(sentences.values())[:5]))


async def as_problem(request: Request, error: Exception) -> Response:
    """The handler for every failure that is no bug."""
    headers = {}
    if isinstance(error, HTTPException) and isinstance(error.__cause__, (EffectdError, *STORAGE_FAILURES)):
        error = error.__cause__  # FastAPI wraps whatever stops it from reading a body.
    if isinstance(error, EffectdError):
        known = error
    elif isinstance(error, RequestValidationError):
        known = invalid_input(error.errors(), _parameter_names(request))
    elif isinstance(error, ClientDisconnect):
        known = EffectdError(Code.BAD_REQUEST, "The connection closed before the body ended.")
    elif not isinstance(error, HTTPException):
        known = storage_error(error)
    elif error.status_code == 404:
        known = EffectdError(Code.NOT_FOUND, "No such route. /docs lists them.")
    elif error.status_code == 405:
        headers["Allow"] = ", ".join(method for method in METHODS if _has_route(request, method)) or "GET"
        known = EffectdError(Code.METHOD_NOT_ALLOWED, f"This route takes {headers['Allow']}.")
    else:
        known = EffectdError(Code.BAD_REQUEST, f"The request cannot be read: {error.detail}")
    return problem_response(known, headers=headers)


def _parameter_names(request: Request) -> list[str]:
    analysis = ANALYSES.get(request.url.path.removeprefix("/v1/"))
    return list(analysis.request_type.model_fields) if analysis else []


def _has_route(request: Request, method: str) -> bool:
    scope = {**request.scope, "method": method}
    return any(route.matches(scope)[0] == Match.FULL for route in request.app.router.routes)


def unexpected_failure(*_: object) -> Response:
    return problem_response(EffectdError(Code.INTERNAL, f"Something failed. The log has request {request_id.get()}."))


def install_handlers(app: FastAPI) -> None:
    app.add_exception_handler(Exception, unexpected_failure)
    for kind in EXPECTED_FAILURES:
        app.add_exception_handler(kind, as_problem)
