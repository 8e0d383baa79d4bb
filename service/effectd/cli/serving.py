"""`effectd serve` and `effectd worker`."""

import asyncio
import io
import os
import signal
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from effectd.cli.common import USAGE, fail, read_settings

if TYPE_CHECKING:
    from effectd.execution.service import Service
    from effectd.settings import Settings


def _start() -> "Settings":
    from effectd import logs

    settings = read_settings()
    if settings.broker_url and not find_spec("celery"):
        fail("EFFECTD_BROKER_URL needs the `celery` extra: pip install '.[celery]' in effectd's folder.", USAGE)
    logs.configure(settings.log_level)
    return settings


async def _register_demo(service: "Service") -> None:
    from effectd import demo
    from effectd.schemas.registry import DatasetMetadata

    model, table = await asyncio.to_thread(demo.make_demo)
    await asyncio.gather(
        service.catalog.add_model(io.BytesIO(model), {}, "demo", demo.METADATA),
        service.catalog.add_dataset(io.BytesIO(table), "demo", DatasetMetadata()),
    )
    retrained = await asyncio.to_thread(demo.make_retrained)
    await service.catalog.add_model(io.BytesIO(retrained), {}, "demo-retrained", demo.METADATA)


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs EFFECTD_API_KEYS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    demo: Annotated[
        bool, typer.Option("--demo", help="Register a synthetic model and dataset, both named 'demo'.")
    ] = False,
) -> None:
    """Run the service. Its settings are EFFECTD_* environment variables."""
    from effectd.api.server import Server
    from effectd.errors import EffectdError
    from effectd.storage.stores import STORAGE_FAILURES

    url = f"http://{'127.0.0.1' if host in ('0.0.0.0', '::') else f'[{host}]' if ':' in host else host}:{port}"

    async def first_job(service: "Service") -> None:
        if not demo:
            return typer.echo(f"effectd is ready at {url}/")
        await _register_demo(service)
        return typer.echo(
            "effectd is ready, with synthetic bike rentals as 'demo'.\n"
            f"  The page:  {url}/?model=demo&dataset=demo&feature=hour\n"
            f"  The API:   {url}/v1/effects?model=demo&dataset=demo&feature=hour"
        )

    try:
        server = Server(_start(), host, port, first_job)
    except EffectdError as error:
        fail(error.detail)
    except STORAGE_FAILURES as error:
        fail(f"Cannot open EFFECTD_STORAGE: {error}")
    # After a clean shutdown uvicorn raises the signal again, which would make the exit look like a failure.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    server.run()


def worker() -> None:
    """Join the pool at EFFECTD_BROKER_URL. Needs the same EFFECTD_STORAGE as the service."""
    from effectd.execution.pools.environment import WORKER_ENVIRONMENT

    os.environ.update(WORKER_ENVIRONMENT)
    settings = _start()
    if not settings.broker_url:
        fail("Set EFFECTD_BROKER_URL to the Redis that the service uses as its broker.", USAGE)
    from effectd.execution.worker.node import run_node

    run_node(settings)
