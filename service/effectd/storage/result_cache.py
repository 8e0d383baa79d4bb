"""Bytes that may be lost: results and job states. A failing cache slows the service and never stops it."""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from redis.exceptions import RedisError, ResponseError

from effectd.caching import ByteCache
from effectd.storage.redis_server import FailureLog, connect, probe

PATIENCE_SECONDS, PING_SECONDS, LONGEST_SECONDS = 0.1, 0.25, 10
REST_SECONDS = 1.0


class ResultCache:
    """In this process's memory."""

    kind: Literal["memory", "redis"] = "memory"

    def __init__(self, most_bytes: int) -> None:
        self._memory: ByteCache[bytes] = ByteCache(most_bytes)

    async def get_many(self, keys: tuple[str, ...]) -> list[bytes | None]:
        """Each key's value, or None."""
        return [self._memory.get(key) for key in keys]

    async def set(self, key: str, value: bytes, seconds: float) -> None:
        """Keeps a value for at most this long."""
        self._memory.put(key, value, len(value), seconds)

    async def is_healthy(self) -> bool:
        return True

    async def close(self) -> None:
        self._memory.clear()


class RedisCache(ResultCache):
    """In Redis. While that fails it is left alone for a second at a time, and memory stands in."""

    kind = "redis"

    def __init__(self, url: str, most_bytes: int) -> None:
        super().__init__(most_bytes)
        self._redis: Any = connect(url, 32, None)
        self._watcher: Any = connect(url, 4, None)
        self._resting_until, self._failures = 0.0, FailureLog("cache_unavailable")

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
        except (RedisError, OSError, TimeoutError) as error:
            self._failures.report(error)
            if not isinstance(error, ResponseError):  # One that refuses writes may still be read.
                self._resting_until = time.monotonic() + REST_SECONDS
            return None
        finally:
            reply.cancel()

    async def get_many(self, keys: tuple[str, ...]) -> list[bytes | None]:
        entries = await self._call(lambda: self._redis.mget([f"effectd:{key}" for key in keys]))
        return [
            entry[4:] if entry and entry[:4] == _checksum(key, entry[4:]) else self._memory.get(key)
            for key, entry in zip(keys, entries or [None] * len(keys), strict=True)
        ]

    async def set(self, key: str, value: bytes, seconds: float) -> None:
        entry, milliseconds = _checksum(key, value) + value, int(seconds * 1000) or 1
        if not await self._call(lambda: self._redis.set(f"effectd:{key}", entry, px=milliseconds)):
            await super().set(key, value, seconds)

    async def is_healthy(self) -> bool:
        return bool(await self._call(lambda: probe(self._redis)))

    async def close(self) -> None:
        await self._redis.aclose()
        await self._watcher.aclose()


def _checksum(key: str, value: bytes) -> bytes:
    """Covers the key too, so that an entry copied to another key is a miss."""
    return zlib.crc32(value, zlib.crc32(key.encode())).to_bytes(4)


def open_cache(redis_url: str | None, most_bytes: int) -> ResultCache:
    return RedisCache(redis_url, most_bytes) if redis_url else ResultCache(most_bytes)
