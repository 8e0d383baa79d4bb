"""JSON logs on standard error. Callers log names of events and ids, never keys or cell values."""

import logging
import sys
import traceback
from contextvars import ContextVar

import orjson
import structlog
from structlog.typing import EventDict, FilteringBoundLogger

log: FilteringBoundLogger = structlog.get_logger()
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def _add_request_id(_logger: object, _method: str, event: EventDict) -> EventDict:
    if (identity := request_id.get()) is not None:
        event["request_id"] = identity
    return event


def configure(level: str) -> None:
    stamp: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    structlog.configure(
        processors=[_add_request_id, *stamp, structlog.processors.JSONRenderer(orjson.dumps)],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.BytesLoggerFactory(sys.stderr.buffer),
        cache_logger_on_first_use=True,
    )
    # Libraries log through the standard module; give their warnings the same shape.
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=stamp)
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def log_crash(event: str, error: BaseException) -> None:
    """Log where it happened, without the message, which may quote a cell."""
    log.error(event, error=type(error).__name__, stack=traceback.format_tb(error.__traceback__))
