"""Bytes that may be lost: results and job states. A failing cache slows the service and never stops it."""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Literal, Protocol

from cachetools import TLRUCache
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError, ResponseError

from effectd.logs import log

PATIENCE_SECONDS, PING_SECONDS, LONGEST_SECONDS = 0.1, 0.25, 10
REST_SECONDS = 1.0
LARGEST_POSTED = 63_000
"""Bytes. Up to 64 kB fit an idle stream's buffer, so sending them never waits."""


class Cache(Protocol):
    kind: Literal["memory", "redis"]

    async def get_many(self, keys: tuple[str, ...]) -> list[bytes | None]: ...

    async def set(self, key: str, value: bytes, seconds: float) -> None: ...

    async def post(self, key: str, value: bytes, seconds: float) -> None:
        """As `set`, but may return once the value is on its way. This process's next lookup still finds it."""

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

    post = set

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
        self._redis: Any = connect(url, 32, None)
        self._watcher: Any = connect(url, 4, None)
        self._stand_in = stand_in
        self._resting_until = 0.0
        self._waiting: list[tuple[tuple[str, ...], asyncio.Future[list[bytes | None]]]] = []
        self._trips: set[asyncio.Task[None]] = set()
        self._outbox = self._redis.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        self._posted: dict[str, asyncio.Task[None]] = {}
        """The one write, at most, that Redis has not confirmed."""

    def _start_trip(self, trip: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._trips.add(task := asyncio.create_task(trip))
        task.add_done_callback(self._trips.discard)
        return task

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
        if self._posted and (unconfirmed := [trip for key, trip in self._posted.items() if key in keys]):
            await asyncio.wait(unconfirmed)
        # A round trip costs more than the rest of a cached answer, so lookups made together share one.
        if not self._waiting:
            self._start_trip(self._look_up())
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
        if not await self._call(lambda: self._redis.execute_command(*_set_command(key, value, seconds))):
            await self._stand_in.set(key, value, seconds)

    async def post(self, key: str, value: bytes, seconds: float) -> None:
        if self._posted or len(value) > LARGEST_POSTED:
            return await self.set(key, value, seconds)
        command, is_sent = _set_command(key, value, seconds), False

        async def exchange() -> Any:
            with suppress(RedisConnectionError):  # Redis may just have closed an idle connection.
                if not is_sent:
                    await self._outbox.send_command(*command)
                return await self._outbox.read_response()

        async def confirm() -> None:
            try:
                if not await self._call(exchange):
                    await self._outbox.disconnect(nowait=True)
                    await self.set(key, value, seconds)
            finally:
                self._posted.clear()

        self._posted[key] = trip = self._start_trip(confirm())
        if self._outbox.is_connected:
            with suppress(RedisError):
                await self._outbox.send_command(*command)
                is_sent = True
        return None if is_sent else await asyncio.shield(trip)

    async def is_healthy(self) -> bool:
        return bool(await self._call(self._redis.ping))

    async def close(self) -> None:
        await asyncio.gather(*self._trips, return_exceptions=True)
        await self._outbox.disconnect(nowait=True)
        await self._redis.aclose()
        await self._watcher.aclose()


def _set_command(key: str, value: bytes, seconds: float) -> tuple[str | bytes | int, ...]:
    return "SET", f"effectd:{key}", _checksum(key, value) + value, "PX", int(seconds * 1000) or 1


def _checksum(key: str, value: bytes) -> bytes:
    """Covers the key too, so that an entry copied to another key is a miss."""
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(4)


def open_cache(redis_url: str | None, most_bytes: int) -> Cache:
    return RedisCache(redis_url, MemoryCache(most_bytes)) if redis_url else MemoryCache(most_bytes)
