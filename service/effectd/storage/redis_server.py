"""What the cache and the broker have in common: reaching a Redis server, and saying when it fails."""

import time
from contextlib import suppress
from typing import Any

import redis
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ReadOnlyError, RedisError

from effectd.logs import log

REMINDER_SECONDS = 60


def connect(url: str, connections: int, socket_timeout: float | None) -> Redis:
    """A client without redis-py's long retries, which waits for a free connection instead of failing."""
    pool = BlockingConnectionPool.from_url(
        url,
        max_connections=connections,
        timeout=None,
        socket_timeout=socket_timeout,
        socket_connect_timeout=1,
        retry=Retry(NoBackoff(), 1),
    )
    return Redis.from_pool(pool)


async def probe(client: Any) -> bool:
    """Raises unless the server takes a write, and a read of several keys. A replica or a full server answers pings."""
    try:
        await client.set("effectd:probe", b"1", px=1000)
    except ReadOnlyError:
        # After a failover, only a new connection reaches the new primary.
        await client.connection_pool.disconnect(inuse_connections=False)
        raise
    return bool(await client.mget("effectd:probe", "effectd:other-probe"))


def server_mode(url: str) -> str:
    """`cluster` or `sentinel` if the server says so, and otherwise `standalone`."""
    about: Any = {}
    with suppress(RedisError, OSError), redis.from_url(url, socket_timeout=1, socket_connect_timeout=1) as client:
        about = client.info("server")
    return str(about.get("redis_mode") or about.get("server_mode") or "standalone")


class FailureLog:
    """Logs each kind of failure at once, and then once a minute while it lasts."""

    def __init__(self, event: str) -> None:
        self._event, self._quiet_until = event, dict[type, float]()

    def report(self, error: BaseException) -> None:
        if time.monotonic() >= self._quiet_until.get(type(error), 0):
            self._quiet_until[type(error)] = time.monotonic() + REMINDER_SECONDS
            # Redis repeats the arguments of a command that it does not know, and those may hold cells.
            log.warning(self._event, error=type(error).__name__, reason=str(error).partition(", with args")[0][:300])
