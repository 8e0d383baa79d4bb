"""Everything that an operator can set, read from `EFFECTD_*` variables."""

import os
from typing import Annotated, Literal

from platformdirs import user_data_dir
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MB = 1024 * 1024
CommaList = Annotated[tuple[str, ...], NoDecode]


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Limits(BaseModel):
    """The limits in force. Each is set by `EFFECTD_` and its name in capitals."""

    max_upload_bytes: PositiveInt = Field(2048 * MB, description="Size of one registration")
    max_decompressed_bytes: PositiveInt = Field(8192 * MB, description="Size of a table once unpacked")
    max_rows: PositiveInt = Field(20_000_000, description="Rows in a table")
    max_columns: PositiveInt = Field(10_000, description="Columns in a table or a model's inputs")
    max_groups: PositiveInt = Field(100, description="Groups from `group_by`")
    max_response_values: PositiveInt = Field(3_000_000, description="Numbers in one answer")
    max_predictions: PositiveInt = Field(20_000_000_000, description="Predictions for one request")
    max_held_values: PositiveInt = Field(
        60_000_000, description="Rows × points × outputs for regions, and rows² for interactions"
    )
    max_jobs: PositiveInt = Field(256, description="Distinct computations queued or running")
    task_seconds: PositiveFloat = Field(300, description="Time for one task in a worker")
    worker_memory_bytes: PositiveInt = Field(4096 * MB, description="Memory of one worker (Linux)")
    wait_seconds: PositiveFloat = Field(25, description="How long a request waits for its answer")
    job_seconds: PositiveFloat = Field(3600, description="How long a finished job is remembered")


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="EFFECTD_", env_ignore_empty=True, hide_input_in_errors=True)

    storage: str = Field(default_factory=lambda: user_data_dir("effectd"))
    redis_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    workers: PositiveInt = Field(default_factory=usable_cpus)
    sources: dict[str, str] = {}

    api_keys: CommaList = Field((), repr=False)
    read_keys: CommaList = Field((), repr=False)
    allow_open_network: bool = False
    allowed_hosts: CommaList = ()
    cors_origins: CommaList = ()

    cache_bytes: PositiveInt = 256 * MB
    cache_seconds: PositiveInt = 7 * 24 * 3600
    drain_seconds: float = Field(20, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("api_keys", "read_keys", "allowed_hosts", "cors_origins", mode="before")
    @classmethod
    def _split_commas(cls, value: object) -> object:
        if isinstance(value, str):
            return tuple(part.strip() for part in value.split(",") if part.strip())
        return value

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.read_keys)
