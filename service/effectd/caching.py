"""The one kind of in-process cache: least recently used entries go first, within a limit in bytes."""

import math
import threading
from collections.abc import Callable, Hashable
from typing import NamedTuple

from cachetools import TLRUCache

ENTRY_BYTES = 500
"""What an entry costs beyond its value."""


class _Entry[V](NamedTuple):
    value: V
    size: int
    seconds: float


class ByteCache[V]:
    """Safe to use from several threads."""

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes, self._lock = most_bytes, threading.Lock()
        self._entries: TLRUCache[Hashable, _Entry[V]] = TLRUCache(
            most_bytes, ttu=lambda _, entry, now: now + entry.seconds, getsizeof=lambda entry: entry.size
        )

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            entry = self._entries.get(key)
        return None if entry is None else entry.value

    def put(self, key: Hashable, value: V, size: int, seconds: float = math.inf) -> V:
        """Keeps a value of `size` bytes for at most `seconds`, unless it is larger than the cache. Returns it."""
        with self._lock:
            self._entries.pop(key, None)
            if size + ENTRY_BYTES <= self.most_bytes:
                self._entries[key] = _Entry(value, size + ENTRY_BYTES, seconds)
        return value

    def get_or_make(self, key: Hashable, make: Callable[[], V], size: Callable[[V], int]) -> V:
        """The value under `key`, which is made and kept if it is not there."""
        if (value := self.get(key)) is None:
            value = make()
            self.put(key, value, size(value))
        return value

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._entries.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
