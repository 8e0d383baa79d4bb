"""Everything that an operator can set, read from `EFFECTD_*` variables."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import parse_qs, urlencode, urlsplit

from platformdirs import user_data_dir
from pydantic import AnyHttpUrl, BaseModel, Field, PositiveFloat, PositiveInt, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MB = 1024 * 1024
CommaList = Annotated[tuple[str, ...], NoDecode]
WEB_PROCESS_BYTES, BUSY_WORKER_BYTES = 512 * MB, 1024 * MB
"""What each is given of a container's memory."""
ONE_REDIS_SERVER = "effectd needs one Redis server, and works with neither Redis Cluster nor Sentinel"


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control group and of those above it, in either version."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (Path("/sys/fs/cgroup", controllers, group) for group in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in those of these files that exist. Nothing where they say that there is no limit."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []


def memory_for_workers() -> float:
    """The bytes that a container's limit leaves for workers, or infinity."""
    limits = (_numbers(group, "memory.max", "memory.limit_in_bytes") for group in _control_groups("memory"))
    return min((found[0] for found in limits if found), default=math.inf) - WEB_PROCESS_BYTES


def default_workers() -> int:
    """One for each CPU that the process may use, within a container's CPU quota and memory limit."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (_numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _control_groups("cpu"))
    shares = [math.ceil(quota / period) for quota, period in filter(None, quotas)]
    return max(int(min(cpus, *shares, memory_for_workers() / BUSY_WORKER_BYTES)), 1)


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
    workers: PositiveInt = Field(default_factory=default_workers)
    sources: dict[str, str] = {}

    api_keys: CommaList = Field((), repr=False)
    read_keys: CommaList = Field((), repr=False)
    allow_open_network: bool = False
    allowed_hosts: CommaList = ()
    cors_origins: CommaList = ()
    public_url: AnyHttpUrl | None = None

    cache_bytes: PositiveInt = 256 * MB
    cache_seconds: PositiveInt = 7 * 24 * 3600
    drain_seconds: float = Field(20, ge=0)
    unready_seconds: float = Field(3, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("api_keys", "read_keys", "allowed_hosts", "cors_origins", mode="before")
    @classmethod
    def _split_commas(cls, value: object) -> object:
        if isinstance(value, str):
            return tuple(part.strip() for part in value.split(",") if part.strip())
        return value

    @field_validator("redis_url", "broker_url")
    @classmethod
    def _check_redis_url(cls, url: str | None) -> str | None:
        """Says how to check a certificate, in the one spelling that both redis-py and Celery understand."""
        if url is None or url.startswith(("redis://", "unix://")):
            return url
        if not url.startswith("rediss://"):
            raise ValueError(f"give a redis:// or rediss:// URL; {ONE_REDIS_SERVER}")
        address, _, query = url.partition("?")
        options = {name: values[0] for name, values in parse_qs(query).items()}
        check = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
        if check not in ("required", "optional", "none"):
            raise ValueError("`ssl_cert_reqs` is `required`, `optional` or `none`")
        return f"{address}?{urlencode(options | {'ssl_cert_reqs': check})}"

    @model_validator(mode="after")
    def _share_memory(self) -> Self:
        """A worker's caches follow its limit, and all workers' caches must fit in the container together."""
        if "worker_memory_bytes" not in self.model_fields_set:
            share = max(memory_for_workers() / self.workers, 2 * BUSY_WORKER_BYTES)
            self.worker_memory_bytes = int(min(self.worker_memory_bytes, share))
        return self

    @property
    def path_prefix(self) -> str:
        """What a proxy puts before the service's own paths, such as `/effectd`, or nothing."""
        return urlsplit(str(self.public_url or "")).path.rstrip("/")

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.read_keys)
