"""A table as its file holds it: named columns that are read one at a time, and not yet typed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from effectd.errors import Code, EffectdError, quoted
from effectd.settings import Limits
from effectd.tables.cells import Arrow


@dataclass(frozen=True)
class RawTable:
    names: list[str]
    rows: int
    column: Callable[[int], Arrow]
    place: Callable[[int], str]
    """Where a row stands in the user's file."""
    notes: list[str]
    delimiter: str = ","


def check_size(rows: int, names: list[str], limits: Limits) -> None:
    for count, limit, what in (rows, limits.max_rows, "rows"), (len(names), limits.max_columns, "columns"):
        if count > limit:
            raise EffectdError(
                Code.TOO_LARGE,
                f"The table has over {limit:,} {what}. Upload fewer, or raise EFFECTD_MAX_{what.upper()}.",
            )


def check_names(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise EffectdError(
            Code.INVALID_TABLE,
            f"The header has a duplicate column: {quoted(repeated)}. Give each column its own name, "
            "or set `columns` in the metadata if the file has no header.",
        )
