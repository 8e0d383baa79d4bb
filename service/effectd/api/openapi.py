"""The parts of the OpenAPI document that FastAPI cannot see for itself."""

from typing import Any, get_args

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from effectd.analyses.base import Analysis
from effectd.analyses.registry import ANALYSES
from effectd.api.problems import MEDIA_TYPE
from effectd.formats import Json
from effectd.formats.view import MEDIA_TYPES
from effectd.schemas.operations import Job, Problem

REFERENCE = "#/components/schemas/{model}"
RESPONSE_HEADERS = {
    "Cache-Status": "After RFC 9211: `effectd; hit` when nothing was computed.",
    "Content-Disposition": "For a format that is a file: a name that says what it holds.",
    "ETag": "Names this answer.",
    "Server-Timing": "Milliseconds spent in `queue` and in `compute`.",
}
ERRORS = {
    "4XX": "The request cannot be served as it is. `detail` names the cause and the fix.",
    "5XX": "The service cannot answer now. A 503 carries `Retry-After`; with `still_running`, the work goes on.",
}


def _reference(name: str) -> Json:
    return {"$ref": REFERENCE.format(model=name)}


def answers(analyses: list[Analysis[Any, Any]], is_conditional: bool = True) -> dict[int | str, Json]:
    """The `responses` of a route that gives the result of one of these analyses."""
    records = {"type": "array", "items": {"type": "object"}, "description": "With `format=rows`."}
    chart = {"type": "object", "required": ["$schema"], "description": "With `format=vega-lite`."}
    results = [_reference(analysis.result_type.__name__) for analysis in analyses]
    forms = (form for own in analyses for form in get_args(own.request_type.model_fields["format"].annotation))
    content: Json = {MEDIA_TYPES[form]: {"schema": {"type": "string"}} for form in forms}
    return {
        200: {
            "description": "The result, in the `format` asked for.",
            "headers": {
                name: {"description": about, "schema": {"type": "string"}} for name, about in RESPONSE_HEADERS.items()
            },
            "content": content | {"application/json": {"schema": {"anyOf": [*results, records, chart]}}},
        },
        202: {"model": Job, "description": "With `Prefer: respond-async`: the job, whose address is in `Location`."},
        **({304: {"description": "The `ETag` still holds."}} if is_conditional else {}),
    }


def document(app: FastAPI, path_prefix: str = "") -> Json:
    """The OpenAPI document, with the results' schemas, the keys and the shape of errors added."""
    spec = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        servers=[{"url": path_prefix}] if path_prefix else None,
        separate_input_output_schemas=False,
    )
    models: list[Any] = [Problem, *(analysis.result_type for analysis in ANALYSES.values())]
    _, found = models_json_schema([(model, "validation") for model in models], ref_template=REFERENCE)
    schemas = spec["components"]["schemas"] | found["$defs"]
    # FastAPI's own error shapes are never sent.
    spec["components"]["schemas"] = {
        name: schemas[name] for name in sorted(schemas) if not name.endswith("ValidationError")
    }
    spec["components"]["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "basic": {"type": "http", "scheme": "basic", "description": "The key is the password."},
    }
    spec["security"] = [{"bearer": []}, {"basic": []}, {}]
    for operation in (operation for path in spec["paths"].values() for operation in path.values()):
        operation["responses"].pop("422", None)
        for status, about in ERRORS.items():
            operation["responses"][status] = {
                "description": about,
                "content": {MEDIA_TYPE: {"schema": _reference("Problem")}},
            }
    return spec
