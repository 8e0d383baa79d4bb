"""Answers that were asked for many times within this second. They skip the trip to the cache."""

import time
from collections import Counter

FAVOURITE_AFTER = 20
MOST_BYTES = 32 << 20


class Favourites:
    """A key names ids, never names, so what it holds cannot be stale."""

    def __init__(self) -> None:
        self._second = self._bytes = 0
        self._counts: Counter[str] = Counter()
        self._bodies: dict[str, bytes] = {}

    def get(self, key: str) -> bytes | None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._bytes, self._counts, self._bodies = second, 0, Counter(), {}
        return self._bodies.get(key)

    def count(self, key: str, body: bytes) -> None:
        self._counts[key] += 1
        if self._counts[key] == FAVOURITE_AFTER and self._bytes + len(body) <= MOST_BYTES:
            self._bodies[key] = body
            self._bytes += len(body)
