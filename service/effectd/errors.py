"""Every error that a caller can get: its stable code and its HTTP status."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import Enum
from itertools import islice


class Code(Enum):
    BAD_REQUEST = "bad_request", 400
    UNAUTHORIZED = "unauthorized", 401
    READ_ONLY_KEY = "read_only_key", 403
    CROSS_SITE = "cross_site", 403
    UNKNOWN_HOST = "unknown_host", 403
    NOT_FOUND = "not_found", 404
    MODEL_NOT_FOUND = "model_not_found", 404
    DATASET_NOT_FOUND = "dataset_not_found", 404
    JOB_NOT_FOUND = "job_not_found", 404
    METHOD_NOT_ALLOWED = "method_not_allowed", 405
    JOB_CANCELLED = "job_cancelled", 409
    UPLOAD_TOO_LARGE = "upload_too_large", 413
    INVALID_PARAMETER = "invalid_parameter", 422
    INVALID_MODEL = "invalid_model", 422
    EXPORT_DIFFERS = "export_differs", 422
    INVALID_TABLE = "invalid_table", 422
    INVALID_SOURCE = "invalid_source", 422
    UNKNOWN_FEATURE = "unknown_feature", 422
    COLUMN_MISMATCH = "column_mismatch", 422
    NO_USABLE_ROWS = "no_usable_rows", 422
    TOO_LARGE = "too_large", 422
    TASK_TIMEOUT = "task_timeout", 422
    OUT_OF_MEMORY = "out_of_memory", 422
    WORKER_CRASHED = "worker_crashed", 422
    QUEUE_FULL = "queue_full", 429
    INTERNAL = "internal_error", 500
    STILL_RUNNING = "still_running", 503
    WORKER_LOST = "worker_lost", 503
    NO_WORKERS = "no_workers", 503
    SHUTTING_DOWN = "shutting_down", 503
    STORAGE_UNAVAILABLE = "storage_unavailable", 503
    STORAGE_FULL = "storage_full", 507

    def __init__(self, text: str, status: int) -> None:
        self.text = text
        self.status = status

    @classmethod
    def named(cls, text: str) -> Code:
        return next((code for code in cls if code.text == text), cls.INTERNAL)


class EffectdError(Exception):
    """A failure whose detail names the cause and the fix, and is safe to show to the caller."""

    def __init__(self, code: Code, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def computation_failed() -> EffectdError:
    return EffectdError(Code.INTERNAL, "The computation failed unexpectedly. The service's log says where.")


def quoted(values: Iterable[object], most: int = 8) -> str:
    """A short list of users' values for a message."""
    shown = [repr(str(value)[:80]) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def suggestion(wanted: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or lists some."""
    choices = list(known)
    close = get_close_matches(wanted[:200], choices, n=1)
    return f"Did you mean {quoted(close)}?" if close else f"Choose from {quoted(choices)}."
