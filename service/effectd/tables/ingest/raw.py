"""A table as its file holds it, and the limits on its size."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from effectd.errors import Code, EffectdError, quoted
from effectd.schemas.registry import DatasetMetadata
from effectd.settings import Limits
from effectd.tables.cells import Cells

Arrow = Any


@dataclass(frozen=True)
class Ingest:
    """What every step of reading one table needs."""

    metadata: DatasetMetadata
    limits: Limits
    scratch: Path
    notes: list[str]
    """For the user: how the file was read, and anything left out."""
    unpacks_freely: bool = False
    """Set for a sample of one of the operator's own sources, which may be of any size."""

    def check_size(self, rows: int, columns: int) -> None:
        """Refuses a table that would be stored with too many rows or columns."""
        rows, limits = min(rows, self.metadata.sample_rows or rows), self.limits
        for count, limit, what in (rows, limits.max_rows, "rows"), (columns, limits.max_columns, "columns"):
            if count > limit:
                fewer = "Keep fewer with `sample_rows`" if what == "rows" else "Upload fewer"
                raise EffectdError(
                    Code.TOO_LARGE,
                    f"The table has over {limit:,} {what}. {fewer}, or raise EFFECTD_MAX_{what.upper()}.",
                )

    def check_bytes(self, size: int) -> None:
        if size > self.limits.max_decompressed_bytes and not self.unpacks_freely:
            raise EffectdError(
                Code.UPLOAD_TOO_LARGE,
                f"The table unpacks to over {self.limits.max_decompressed_bytes:,} bytes. Upload fewer rows or "
                "columns, or raise EFFECTD_MAX_DECOMPRESSED_BYTES.",
            )


@dataclass(frozen=True)
class RawTable:
    headings: list[str]
    """A column without a heading has ''."""
    rows: int
    cells: Callable[[int, str, int], Cells]
    """From a column's position, its name and a number of rows: the cells of that many first rows."""
    source_rows: int
    """The number of rows before any sample was drawn."""
    place: Callable[[int], str] | None = None
    """Where a row stands in the file. Set only if the last row may be a total: it ends a text file or a sheet."""


def column_names(headings: list[str], notes: list[str]) -> list[str]:
    """A name of its own for each column. No column keeps a repeated heading, so none is used in another's place."""
    counts, names = Counter(headings), []
    for position, heading in enumerate(headings, 1):
        name = heading
        if not heading or counts[heading] > 1:
            name = f"{heading} (column {position})" if heading else f"column {position}"
            while name in counts:
                name = f"unnamed {name}"
        names.append(name)
    if repeated := [heading for heading, count in counts.items() if heading and count > 1]:
        notes.append(f"The header has a duplicate column, so each is named with its position: {quoted(repeated)}.")
    return names
