"""Takes requests for an analysis straight to their handler. FastAPI's routing costs as much as a cached answer."""

from collections.abc import Awaitable, Callable
from types import SimpleNamespace

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from effectd.api.problems import EXPECTED_FAILURES, as_problem

Handler = Callable[[Request], Awaitable[Response]]


class Shortcut:
    def __init__(self, app: ASGIApp, handlers: dict[tuple[str, str], Handler]) -> None:
        """`handlers` are by method and path. They are FastAPI routes too, which puts them in the OpenAPI document."""
        self._app = app
        self._routes = {key: SimpleNamespace(path=key[1], handler=handler) for key, handler in handlers.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self._routes.get((scope.get("method", ""), scope.get("path", "")))
        if route is None:
            return await self._app(scope, receive, send)
        scope["route"], request = route, Request(scope, receive)
        try:
            response = await route.handler(request)
        except EXPECTED_FAILURES as error:
            response = await as_problem(request, error)
        await response(scope, receive, send)
        return None
