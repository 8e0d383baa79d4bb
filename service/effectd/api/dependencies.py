"""What the routes are given."""

from typing import Annotated, cast

from fastapi import Depends, Request

from effectd.execution.service import Service


async def _service(request: Request) -> Service:
    return cast(Service, request.app.state.service)


TheService = Annotated[Service, Depends(_service)]
