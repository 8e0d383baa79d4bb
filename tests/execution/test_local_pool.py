"""The local pool alone, for what a whole service cannot be made to do on cue."""

import asyncio
import time

import uvloop

from effectd.execution.pools.local import LocalPool
from effectd.messages import DrawChart
from effectd.settings import Settings

CHART = DrawChart(b'{"data": {"values": [{"a": 1}]}, "mark": "point"}', "svg")


def test_a_worker_killed_as_it_replies_gets_no_other_task(tmp_path):
    async def race():
        pool = LocalPool(Settings(workers=1, storage=str(tmp_path)))
        await pool.start()
        try:
            await pool.run(CHART)
            first, second = (asyncio.create_task(pool.run(CHART)) for _ in range(2))
            await asyncio.sleep(0)
            first.cancel()
            await asyncio.sleep(0)
            time.sleep(1)  # The reply and the end of its grace now fall in one turn of the loop.
            return await second, pool.restarts
        finally:
            await pool.close()

    image, restarts = uvloop.run(race())
    assert image.startswith(b"<svg") and restarts == 1
