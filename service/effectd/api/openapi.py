"""The parts of the OpenAPI document that FastAPI cannot see for itself."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from effectd.analyses.kinds import ANALYSES, Analysis
from effectd.api.problems import MEDIA_TYPE
from effectd.formats.render import MEDIA_TYPES
from effectd.schemas.operations import Job, Problem

Json = dict[str, Any]
REFERENCE = "#/components/schemas/{model}"
REQUEST_HEADERS = {
    "Cache-Control": "`no-cache` recomputes.",
    "If-None-Match": "An earlier answer's `ETag`. If it still holds, the answer is 304.",
    "Prefer": "`respond-async`: unfinished work gets 202 and a job. `wait=N`: seconds to wait first.",
}
RESPONSE_HEADERS = {
    "Cache-Status": "After RFC 9211: `effectd; hit` when nothing was computed.",
    "ETag": "Names this answer.",
    "Server-Timing": "Milliseconds spent in `queue` and in `compute`.",
}
ERRORS = {
    "4XX": "The request cannot be served as it is. `detail` names the cause and the fix.",
    "5XX": "The service cannot answer now. A 503 carries `Retry-After`; with `still_running`, the work goes on.",
}


def _reference(name: str) -> Json:
    return {"$ref": REFERENCE.format(model=name)}


def answers(analyses: list[Analysis]) -> dict[int | str, Json]:
    records = {"type": "array", "items": {"type": "object"}, "description": "With `format=rows`."}
    chart = {"type": "object", "required": ["$schema"], "description": "With `format=vega-lite`."}
    results = [_reference(analysis.result_type.__name__) for analysis in analyses]
    content: Json = {media: {"schema": {"type": "string"}} for media in MEDIA_TYPES.values()}
    return {
        200: {
            "description": "The result, in the `format` asked for.",
            "headers": {
                name: {"description": about, "schema": {"type": "string"}} for name, about in RESPONSE_HEADERS.items()
            },
            "content": content | {"application/json": {"schema": {"anyOf": [*results, records, chart]}}},
        },
        202: {"model": Job, "description": "With `Prefer: respond-async`: the job, whose address is in `Location`."},
        304: {"description": "The `ETag` still holds."},
    }


def analysis_route(analysis: Analysis, method: str) -> Json:
    """Arguments for FastAPI's `add_api_route`."""
    schema = analysis.request_type.model_json_schema()
    parameters: list[Json] = [
        {"name": name, "in": "header", "description": about, "schema": {"type": "string"}}
        for name, about in REQUEST_HEADERS.items()
    ]
    extra: Json = {"parameters": parameters}
    if method == "GET":
        parameters[:0] = [
            {
                "name": name,
                "in": "query",
                "required": name in schema["required"],
                "description": field["description"],
                "schema": field,
            }
            for name, field in schema["properties"].items()
        ]
    else:
        example = {name: schema["properties"][name]["examples"][0] for name in schema["required"]}
        body = {"schema": _reference(analysis.request_type.__name__), "example": example}
        extra["requestBody"] = {"required": True, "content": {"application/json": body}}
    return {
        "name": f"{method.lower()}_{analysis.name}",
        "summary": schema["description"].rstrip("."),
        "description": "A list is a repeated parameter."
        if method == "GET"
        else "A list is an array, or a single value.",
        "tags": ["analyses"],
        "responses": answers([analysis]),
        "openapi_extra": extra,
    }


def document(app: FastAPI) -> Json:
    spec = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        separate_input_output_schemas=False,
    )
    models = [Problem, *(kind for a in ANALYSES.values() for kind in (a.request_type, a.result_type))]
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
