"""Reads FlatBuffers (flatbuffers.dev), without a generated class and without trusting an offset or a length."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from effectd.arrays import Array
from effectd.models.importers.refusals import require

MOST_REREADING = 8
"""Tables may share their parts, so a small file could otherwise unfold into a vast model."""


class Buffer:
    def __init__(self, content: bytes) -> None:
        self._content, self._allowance = content, MOST_REREADING * len(content)

    def root(self) -> Table:
        return Table(self, self.follow(0))

    def array(self, position: int, dtype: DTypeLike, count: int) -> Array:
        self._allowance -= count * np.dtype(dtype).itemsize
        require(self._allowance >= 0)
        return np.frombuffer(self._content, dtype, count, position)

    def number(self, position: int, dtype: DTypeLike) -> Any:
        return self.array(position, dtype, 1).item()

    def follow(self, position: int) -> int:
        """Where the offset at this position points."""
        return position + int(self.number(position, "<u4"))


class Table:
    """A field is named by its position in the schema. One that is absent has its default, or is empty."""

    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer, self._position = buffer, position
        layout = position - buffer.number(position, "<i4")
        self._offsets: list[int] = buffer.array(layout, "<u2", buffer.number(layout, "<u2") // 2).tolist()[2:]

    def number(self, field: int, dtype: DTypeLike, default: float = 0) -> Any:
        return self._buffer.number(position, dtype) if (position := self._find(field)) else default

    def vector(self, field: int, dtype: DTypeLike) -> Array:
        start, count = self._span(field)
        return self._buffer.array(start, dtype, count)

    def text(self, field: int) -> str:
        return self.vector(field, "u1").tobytes().decode()

    def table(self, field: int) -> Table:
        require(self._find(field))
        return Table(self._buffer, self._buffer.follow(self._find(field)))

    def tables(self, field: int) -> list[Table]:
        start, count = self._span(field)
        offsets = self._buffer.array(start, "<u4", count).tolist()
        return [Table(self._buffer, start + 4 * number + offset) for number, offset in enumerate(offsets)]

    def _find(self, field: int) -> int:
        """The field's position, or 0."""
        return self._position + self._offsets[field] if field < len(self._offsets) and self._offsets[field] else 0

    def _span(self, field: int) -> tuple[int, int]:
        """Where a vector's items start, and how many there are."""
        if not (position := self._find(field)):
            return 0, 0
        start = self._buffer.follow(position)
        return start + 4, self._buffer.number(start, "<u4")
