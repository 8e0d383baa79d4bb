"""Cached answers, against FastAPI routes that only return the same bytes. Needs `wrk`."""

import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import httpx

from benchmarks.measuring import heading, row
from tests.support.processes import Process, Service, free_port, wait_for

QUERY = "/v1/effects?model=demo&dataset=demo&feature=temperature"
QUESTIONS = 800
ROTATION = f"""
local n = 0
request = function() n = (n + 1) % {QUESTIONS} return wrk.format(nil, wrk.path .. "&seed=" .. n) end
"""
BARE = """
import pathlib, sys, typing, fastapi, redis.asyncio, uvicorn
from effectd.api.analysis_routes import Headers
from effectd.schemas.requests import EffectsRequest
app, body = fastapi.FastAPI(), pathlib.Path(sys.argv[1]).read_bytes()
cache = sys.argv[3] and redis.asyncio.from_url(sys.argv[3])
cache and redis.from_url(sys.argv[3]).set("body", body)
@app.get("/v1/effects")
async def effects():
    return fastapi.Response(body, media_type="application/json")
@app.get("/parsing/v1/effects")
async def parsing(asked: typing.Annotated[EffectsRequest, fastapi.Query()], wishes: Headers):
    return fastapi.Response(await cache.get("body") if cache else body, media_type="application/json")
uvicorn.run(app, port=int(sys.argv[2]), access_log=False)
"""


def per_second(url, connections, script):
    report = subprocess.run(
        ["wrk", "-t1", f"-c{connections}", "-d2s", *script, url], capture_output=True, text=True, check=True
    ).stdout
    assert "Non-2xx" not in report, report
    return float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1])


def report(folder, redis):
    if not shutil.which("wrk"):
        return print("\nCached answers were not timed: install wrk.")
    Path(folder, "rotation.lua").write_text(ROTATION)
    heading(
        "Cached answers",
        "Distinct questions",
        "Connections",
        "effectd, requests/s",
        "Bare route",
        "Ratio (least 0.3, aim 0.5)",
        "A route that only parses the same parameters, and reads the same cache",
    )
    for name, settings in ("memory", {}), ("Redis", {"redis_url": redis.url}):
        with Service(folder, "--demo", **settings) as service:
            body, port = Path(folder, "body"), free_port()
            body.write_bytes(service.http.get(QUERY).content)
            for seed in range(QUESTIONS):
                service.http.get(f"{QUERY}&seed={seed}").raise_for_status()
            bare_url = f"http://127.0.0.1:{port}{QUERY}"
            command = [sys.executable, "-c", BARE, str(body), str(port), settings.get("redis_url", "")]
            with Process(command, Path(folder, "bare.log")):
                wait_for(lambda url=bare_url: httpx.get(url).is_success)
                for questions, connections in (1, 1), (1, 32), (QUESTIONS, 32):
                    script = [f"--script={folder}/rotation.lua"] * (questions > 1)
                    urls = service.url + QUERY, bare_url, f"http://127.0.0.1:{port}/parsing{QUERY}"
                    runs = [[per_second(url, connections, script) for url in urls] for _ in range(3)]
                    ours, bare, parsing = map(statistics.median, zip(*runs, strict=True))
                    ratios = f"{ours / bare:.2f}×", f"{parsing / bare:.2f}×"
                    row(name, questions, connections, f"{ours:,.0f}", f"{bare:,.0f}", *ratios)
    return None
