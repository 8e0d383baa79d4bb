"""Errors, jobs and the service's own state."""

from http import HTTPStatus
from typing import Literal

from pydantic import BaseModel, Field

from effectd.errors import EffectdError
from effectd.settings import Limits

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Problem(BaseModel):
    """An error, after RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable, for programs.", examples=["unknown_feature"])
    detail: str = Field(examples=["No feature 'agee'. Did you mean 'age'?"])
    job_url: str | None = Field(None, description="With `still_running`: the job that goes on.")

    @classmethod
    def of(cls, error: EffectdError) -> Problem:
        status = error.code.status
        return cls(title=HTTPStatus(status).phrase, status=status, code=error.code.text, detail=error.detail)


class Job(BaseModel):
    id: str
    status: JobStatus
    progress: float = Field(ge=0, le=1)
    result_url: str | None = Field(description="Set once the job has succeeded.")
    error: Problem | None


class Liveness(BaseModel):
    status: Literal["ok"] = "ok"


class Readiness(BaseModel):
    status: Literal["ok", "degraded", "starting", "draining", "unavailable"]
    workers: int
    storage: Literal["ok", "down"]
    cache: Literal["ok", "down"]


class Info(BaseModel):
    version: str
    versions: dict[str, str] = Field(description="Of the libraries that compute.")
    storage_format: int
    pool: Literal["local", "celery"]
    cache: Literal["memory", "redis"]
    limits: Limits
