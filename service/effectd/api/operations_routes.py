"""The routes for operators: health, metrics and versions."""

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse

from effectd.analyses.service import Service
from effectd.schemas.operations import Info, Liveness, Readiness


def add_operations_routes(app: FastAPI, service: Service) -> None:
    @app.get("/health/live", tags=["operations"], openapi_extra={"security": []})
    async def live() -> Liveness:
        """The process answers. Nothing outside it is checked."""
        return Liveness()

    @app.get(
        "/health/ready",
        tags=["operations"],
        responses={503: {"model": Readiness, "description": "Starting, draining, or without workers or storage."}},
        openapi_extra={"security": []},
    )
    async def ready(response: Response) -> Readiness:
        """The service can compute. With the cache down it still can, and says `degraded`."""
        readiness = await service.readiness()
        response.status_code = 200 if readiness.status in ("ok", "degraded") else 503
        return readiness

    @app.get("/metrics", tags=["operations"], response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Prometheus text."""
        await service.check_cache()
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/info", tags=["operations"])
    def info() -> Info:
        """Versions, and the limits in force."""
        return service.info()
