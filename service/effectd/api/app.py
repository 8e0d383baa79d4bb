"""Builds the ASGI application around a service."""

from functools import cache, partial
from importlib.metadata import version

import numpy.ma  # noqa: F401  (np.unique would import it during the first request)
from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from effectd.api import analysis_routes, openapi, operations_routes, registry_routes
from effectd.api.guards import Guards
from effectd.api.observing import Observer
from effectd.api.page_routes import add_page
from effectd.api.problems import METHODS, install_handlers
from effectd.execution.service import Service

DESCRIPTION = (
    "Shows how a model's predictions depend on a feature, and how much rows disagree. "
    "Register a model and a dataset, then name both in an analysis."
)


def create_app(service: Service) -> ASGIApp:
    """The caller starts and closes the service."""
    app = FastAPI(
        title="effectd",
        version=version("effectd"),
        description=DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for routes in analysis_routes, registry_routes, operations_routes:
        app.include_router(routes.router)
    add_page(app)
    app.openapi = cache(partial(openapi.document, app, service.settings.path_prefix))  # type: ignore[method-assign]
    install_handlers(app)
    app.openapi()  # FastAPI prepares its routes on first use, which no request should pay for.

    guarded: ASGIApp = Guards(app, service.settings)
    if service.settings.cors_origins:
        guarded = CORSMiddleware(
            guarded,
            allow_origins=service.settings.cors_origins,
            allow_methods=METHODS,
            allow_headers=["Authorization", "Cache-Control", "If-None-Match", "Prefer"],
            expose_headers=["Location", "Retry-After", "X-Request-ID", *openapi.RESPONSE_HEADERS],
        )
    return _under_prefix(Observer(guarded, service.metrics), service.settings.path_prefix)


def _under_prefix(app: ASGIApp, prefix: str) -> ASGIApp:
    """Takes a proxy's prefix off the path, unless the proxy has done so. The guards then see the route's own path."""

    async def stripped(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(f"{prefix}/"):
            scope["path"] = scope["path"].removeprefix(prefix)
        await app(scope, receive, send)

    return stripped if prefix else app
