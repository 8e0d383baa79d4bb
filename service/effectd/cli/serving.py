"""`effectd serve` and `effectd worker`."""

import asyncio
import gc
import io
import os
import signal
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from effectd.cli.common import USAGE, fail, read_settings

if TYPE_CHECKING:
    from effectd.execution.service import Service
    from effectd.settings import Settings


def check_system() -> None:
    """Ends the command if this machine cannot compute. Call it before importing the service."""
    if sys.platform == "win32":
        fail(
            "The effectd service does not run on Windows. Run it in Docker or WSL, "
            "and use the client or --url from here.",
            USAGE,
        )
    try:
        Path.home()
    except RuntimeError:  # An unknown user id has none, and the kernels' cache is looked for there.
        os.environ["HOME"] = "/"


def _start() -> Settings:
    check_system()
    from effectd import logs
    from effectd.settings import ONE_REDIS_SERVER
    from effectd.storage.redis_server import server_mode

    settings = read_settings()
    if settings.broker_url and not find_spec("celery"):
        fail("EFFECTD_BROKER_URL needs the `celery` extra: pip install '.[celery]' in effectd's folder.", USAGE)
    for name, url in ("REDIS_URL", settings.redis_url), ("BROKER_URL", settings.broker_url):
        if url and (mode := server_mode(url)) != "standalone":
            fail(f"The Redis at EFFECTD_{name} runs in {mode} mode, but {ONE_REDIS_SERVER}.", USAGE)
    _provide_temporary_folder(settings.storage)
    logs.configure(settings.log_level)
    return settings


def _provide_temporary_folder(storage: str) -> None:
    """Uploads pass through temporary files. On a read-only root file system, only the storage has room for them."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        folder = Path(storage, "tmp").expanduser().absolute()
        if storage.startswith("s3://") or not os.access(folder.parent, os.W_OK):
            fail("No folder for temporary files can be written. Mount one at /tmp, or name one in TMPDIR.")
        folder.mkdir(exist_ok=True)
        os.environ["TMPDIR"] = str(folder)


async def _register_demo(service: Service) -> None:
    from effectd import demo
    from effectd.schemas.registry import DatasetMetadata

    (model, table), retrained = await asyncio.to_thread(lambda: (demo.make_demo(), demo.make_retrained()))
    await asyncio.gather(
        service.catalog.add_model(io.BytesIO(model), {}, "demo", demo.METADATA),
        service.catalog.add_dataset(io.BytesIO(table), "demo", DatasetMetadata()),
    )
    # Later, so that only one worker compiles the trees' kernels.
    await service.catalog.add_model(io.BytesIO(retrained), {}, "demo-retrained", demo.METADATA)


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs EFFECTD_API_KEYS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    demo: Annotated[
        bool, typer.Option("--demo", help="Register a synthetic model and dataset named 'demo', and 'demo-retrained'.")
    ] = False,
) -> None:
    """Run the service. Its settings are EFFECTD_* environment variables."""
    gc.disable()  # Imports make no garbage, and looking for some takes a sixth of the start.
    settings = _start()
    from effectd.api.server import Server
    from effectd.errors import EffectdError
    from effectd.storage.stores import STORAGE_FAILURES

    url = f"http://{'127.0.0.1' if host in ('0.0.0.0', '::') else f'[{host}]' if ':' in host else host}:{port}"

    async def first_job(service: Service) -> None:
        if not demo:
            return typer.echo(f"effectd is ready at {url}/")
        await _register_demo(service)
        return typer.echo(
            "effectd is ready, with synthetic bike rentals as 'demo'.\n"
            f"  The page:  {url}/?model=demo&dataset=demo&feature=hour\n"
            f"  The API:   {url}/v1/effects?model=demo&dataset=demo&feature=hour"
        )

    try:
        server = Server(settings, host, port, first_job)
    except EffectdError as error:
        fail(error.detail)
    except STORAGE_FAILURES as error:
        fail(f"Cannot open EFFECTD_STORAGE: {error}")
    # After a clean shutdown uvicorn raises the signal again, which would make the exit look like a failure.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    gc.freeze()
    gc.enable()
    server.run()
    if server.failure:
        fail(server.failure)


def worker() -> None:
    """Join the pool at EFFECTD_BROKER_URL. Needs the same EFFECTD_STORAGE as the service."""
    from effectd.execution.pools.environment import WORKER_ENVIRONMENT

    os.environ.update(WORKER_ENVIRONMENT)
    settings = _start()
    if not settings.broker_url:
        fail("Set EFFECTD_BROKER_URL to the Redis that the service uses as its broker.", USAGE)
    from effectd.execution.worker.node import run_node

    if failure := run_node(settings):
        fail(failure)
