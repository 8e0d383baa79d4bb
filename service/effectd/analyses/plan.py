"""A resolved request: pieces that are computed and cached apart, and the way to join them."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson

from effectd.analyses.computation import Computation
from effectd.analyses.subject import Subject
from effectd.errors import Code, EffectdError
from effectd.workers.messages import Track

ALGORITHM_VERSION = 2
"""Raise it whenever a result changes, so that no cache serves the old one."""
Entry = dict[str, Any]


def digest(*parts: object) -> str:
    return hashlib.sha256(orjson.dumps([ALGORITHM_VERSION, *parts])).hexdigest()[:32]


def to_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY, default=lambda array: array.tolist())


def inner_json(value: list[Entry] | Entry) -> bytes:
    """Without the outer brackets, so that pieces join without being parsed again."""
    return to_json(value)[1:-1]


@dataclass(frozen=True)
class Piece:
    key: str
    compute: Callable[[Computation], Awaitable[bytes]]


@dataclass(frozen=True)
class Plan:
    subject: Subject
    parameters: Entry
    pieces: list[Piece]
    join: Callable[[list[bytes]], bytes] = b",".join
    """From the pieces to the answer's own fields."""

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(f"result:{piece.key}" for piece in self.pieces)


def as_list(field: str) -> Callable[[list[bytes]], bytes]:
    return lambda pieces: b'"%b":[%b]' % (field.encode(), b",".join(pieces))


def notices(warnings: list[tuple[str, str]]) -> list[Entry]:
    return [{"code": code, "detail": detail} for code, detail in warnings]


def provenance(subject: Subject, track: Track, warnings: list[tuple[str, str]] | None = None) -> Entry:
    return {
        "rows_used": track.rows_used,
        "rows_skipped": track.rows_skipped,
        "engine": subject.recipe.engine,
        "warnings": notices(track.warnings + (warnings or [])),
    }


def refuse_above(subject: Subject, limit: str, amount: int, what: str, lower: str) -> None:
    if amount > (most := getattr(subject.limits, limit)):
        raise EffectdError(
            Code.TOO_LARGE,
            f"The request needs up to {amount:,} {what}, and the limit is {most:,} (EFFECTD_{limit.upper()}). "
            f"Lower {lower}.",
        )


def check_size(subject: Subject, predictions: int, values: int, points: str = "`grid_size`") -> None:
    refuse_above(
        subject, "max_predictions", predictions, "predictions", f"`sample_size` or {points}, or name fewer features"
    )
    refuse_above(
        subject,
        "max_response_values",
        values,
        "numbers in its answer",
        f"{points} or `ice_lines`, or ask for fewer features, outputs or groups",
    )
