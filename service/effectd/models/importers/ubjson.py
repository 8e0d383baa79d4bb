"""Reads Universal Binary JSON (ubjson.org), as far as XGBoost writes it.

No length is trusted: whatever is allocated has been read from the file.
"""

from struct import Struct
from typing import Any

import numpy as np

from effectd.models.importers.refusals import require

NUMBERS = {ord(marker): Struct(f">{code}") for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)}
CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
STRING, ARRAY, ARRAY_END, OBJECT, OBJECT_END, TYPE, COUNT = b"S[]{}$#"


def read_ubjson(content: bytes) -> Any:
    """The value in the file. An array of one numeric type becomes a NumPy array."""
    return _Reader(content).value()


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._position = content, 0

    def value(self) -> Any:
        marker = self._take(1)[0]
        if marker in NUMBERS:
            return NUMBERS[marker].unpack(self._take(NUMBERS[marker].size))[0]
        if marker == STRING:
            return self._text()
        if marker == ARRAY:
            return self._array()
        return self._object() if marker == OBJECT else CONSTANTS[marker]

    def _array(self) -> Any:
        if self._skip(TYPE):
            number = NUMBERS[self._take(1)[0]]
            require(self._skip(COUNT))
            return np.frombuffer(self._take(self._length() * number.size), number.format)
        if self._skip(COUNT):
            return [self.value() for _ in range(self._length())]
        items = []
        while not self._skip(ARRAY_END):
            items.append(self.value())
        return items

    def _object(self) -> dict[str, Any]:
        items = {}
        while not self._skip(OBJECT_END):
            key = self._text()
            items[key] = self.value()
        return items

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        length = self.value()
        require(isinstance(length, int) and length >= 0)
        return int(length)

    def _skip(self, marker: int) -> bool:
        """Passes over the next byte if it is this marker."""
        found = self._content[self._position] == marker
        self._position += found
        return found

    def _take(self, size: int) -> bytes:
        start, self._position = self._position, self._position + size
        require(self._position <= len(self._content))
        return self._content[start : self._position]
