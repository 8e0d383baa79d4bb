"""The routes for operators: health, metrics and versions."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse

from effectd.api.dependencies import TheService
from effectd.schemas.operations import Info, Liveness, Readiness

router = APIRouter(tags=["operations"])


@router.get("/health/live", openapi_extra={"security": []})
async def live() -> Liveness:
    """The process answers. Nothing outside it is checked."""
    return Liveness()


@router.get(
    "/health/ready",
    responses={503: {"model": Readiness, "description": "Starting, draining, or without workers or storage."}},
    openapi_extra={"security": []},
)
async def ready(response: Response, service: TheService) -> Readiness:
    """The service can compute. With the cache down it still can, and says `degraded`."""
    readiness = await service.readiness()
    response.status_code = 200 if readiness.status in ("ok", "degraded") else 503
    return readiness


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: TheService) -> Response:
    """Prometheus text."""
    await service.check_cache()
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/info")
def info(service: TheService) -> Info:
    """Versions, and the limits in force."""
    return service.info()
