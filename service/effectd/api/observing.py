"""Gives each request an id, safe headers, a log line and its metrics, and keeps tracebacks in."""

import random
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from effectd.api.problems import METHODS, unexpected_failure
from effectd.execution.metrics import Metrics
from effectd.logs import log, log_crash, request_id

POLICY = (
    b"default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; object-src 'none'; "
    b"base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
SAFE_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"content-security-policy", POLICY)]
CALLERS_ID = re.compile(rb"[\w.-]{1,64}")
QUIET_ROUTES = ("/health/live", "/health/ready", "/metrics")


class Observer:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 0
        given = dict(scope["headers"]).get(b"x-request-id")
        identity = given if given and CALLERS_ID.fullmatch(given) else b"%016x" % random.getrandbits(64)
        request_id.set(identity.decode())

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *SAFE_HEADERS, (b"x-request-id", identity)]
            await send(message)

        try:
            await self._app(scope, receive, send_marked)
        except Exception as error:
            log_crash("request_failed", error)
            if not status:
                await unexpected_failure()(scope, receive, send_marked)
        # The route's template only: a query may hold cell values, and a path a model's name.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in METHODS else "other"
        seconds = time.perf_counter() - began
        self._metrics.requests.labels(route, method, status).inc()
        if status in self._metrics.failures:
            self._metrics.failures[status].inc()
        self._metrics.request_seconds.labels(route).observe(seconds)
        if route not in QUIET_ROUTES:
            log.info("request", method=method, route=route, status=status, ms=round(seconds * 1000, 2))
        return None
