"""Bytes that may be lost: results and job states. A failing cache slows the service and never stops it."""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable
from typing import Any, Literal, Protocol

from cachetools import TLRUCache
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError, ResponseError

from effectd.logs import log

PATIENCE_SECONDS, PING_SECONDS, LONGEST_SECONDS = 0.1, 0.25, 10
REST_SECONDS = 1.0


class Cache(Protocol):
    kind: Literal["memory", "redis"]

    async def get_many(self, keys: tuple[str, ...]) -> list[bytes | None]: ...

    async def set(self, key: str, value: bytes, seconds: float) -> None: ...

    async def is_healthy(self) -> bool: ...

    async def close(self) -> None: ...


class MemoryCache:
    kind: Literal["memory", "redis"] = "memory"

    def __init__(self, most_bytes: int) -> None:
        self._entries: TLRUCache[str, tuple[bytes, float]] = TLRUCache(
            most_bytes, ttu=lambda _, entry, now: now + entry[1], getsizeof=lambda entry: len(entry[0]) + 500
        )

    async def get_many(self, keys: tuple[str, ...]) -> list[bytes | None]:
        return [entry[0] if (entry := self._entries.get(key)) else None for key in keys]

    async def set(self, key: str, value: bytes, seconds: float) -> None:
        if len(value) + 500 <= self._entries.maxsize:
            self._entries[key] = value, seconds

    async def is_healthy(self) -> bool:
        return True

    async def close(self) -> None:
        self._entries.clear()


def connect(url: str, connections: int, socket_timeout: float | None) -> Redis:
    """Without redis-py's long retries, and waiting for a free connection instead of failing."""
    pool = BlockingConnectionPool.from_url(
        url,
        max_connections=connections,
        timeout=None,
        socket_timeout=socket_timeout,
        socket_connect_timeout=1,
        retry=Retry(NoBackoff(), 1),
    )
    return Redis.from_pool(pool)


class RedisCache:
    """While Redis fails it is left alone for a second at a time, and memory stands in."""

    kind: Literal["memory", "redis"] = "redis"

    def __init__(self, url: str, stand_in: MemoryCache) -> None:
        self._redis, self._stand_in = connect(url, 32, None), stand_in
        self._watcher: Any = connect(url, 4, None)
        self._resting_until = 0.0
        self._waiting: list[tuple[tuple[str, ...], asyncio.Future[list[bytes | None]]]] = []
        self._trips: set[asyncio.Task[None]] = set()

    async def _call(self, command: Callable[[], Awaitable[Any]]) -> Any:
        """The reply, or None on a failure."""
        if time.monotonic() < self._resting_until:
            return None
        reply = asyncio.ensure_future(command())
        try:
            async with asyncio.timeout(LONGEST_SECONDS):
                # A large value is slow from a healthy Redis too. A ping tells that from a frozen one.
                while not (await asyncio.wait([reply], timeout=PATIENCE_SECONDS))[0]:
                    await asyncio.wait_for(self._watcher.execute_command("PING"), PING_SECONDS)
            return reply.result()
        except ResponseError:
            return None  # It answered, as when it is full.
        except (RedisError, OSError, TimeoutError) as error:
            log.warning("cache_unavailable", error=type(error).__name__)
            self._resting_until = time.monotonic() + REST_SECONDS
            return None
        finally:
            reply.cancel()

    async def get_many(self, keys: tuple[str, ...]) -> list[bytes | None]:
        # A round trip costs more than the rest of a cached answer, so lookups made together share one.
        if not self._waiting:
            self._trips.add(trip := asyncio.create_task(self._look_up()))
            trip.add_done_callback(self._trips.discard)
        lookup: asyncio.Future[list[bytes | None]] = asyncio.Future()
        self._waiting.append((keys, lookup))
        found = await lookup
        if None in found:
            return [value or kept for value, kept in zip(found, await self._stand_in.get_many(keys), strict=True)]
        return found

    async def _look_up(self) -> None:
        waiting, self._waiting = self._waiting, []
        wanted = list({key for keys, _ in waiting for key in keys})
        found: dict[str, bytes] = {}
        try:
            entries = await self._call(lambda: self._redis.mget([f"effectd:{key}" for key in wanted]))
            for key, entry in zip(wanted, entries or (), strict=False):
                if entry and entry[:4] == _checksum(key, value := entry[4:]):
                    found[key] = value
        finally:
            for keys, lookup in waiting:
                if not lookup.cancelled():
                    lookup.set_result([found.get(key) for key in keys])

    async def set(self, key: str, value: bytes, seconds: float) -> None:
        entry = _checksum(key, value) + value
        if not await self._call(lambda: self._redis.set(f"effectd:{key}", entry, px=int(seconds * 1000) or 1)):
            await self._stand_in.set(key, value, seconds)

    async def is_healthy(self) -> bool:
        return bool(await self._call(self._redis.ping))

    async def close(self) -> None:
        await self._redis.aclose()
        await self._watcher.aclose()


def _checksum(key: str, value: bytes) -> bytes:
    """Covers the key too, so that an entry copied to another key is a miss."""
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(4)


def open_cache(redis_url: str | None, most_bytes: int) -> Cache:
    return RedisCache(redis_url, MemoryCache(most_bytes)) if redis_url else MemoryCache(most_bytes)
