"""The routes for models, datasets and their features."""

from pathlib import PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, Path, Query, Request, Response, UploadFile
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from effectd.api.dependencies import TheService
from effectd.api.problems import invalid_input
from effectd.errors import Code, EffectdError, suggestion
from effectd.execution.catalog import Described
from effectd.schemas.registry import Dataset, DatasetMetadata, FeatureInfo, Metadata, Model, ModelMetadata, Page
from effectd.schemas.requests import Parameters

# The form on /docs is sent with its examples filled in, so they are all empty.
Name = Annotated[str | None, Form(description="Points at this upload from now on, such as `churn`.", examples=[""])]
WITHOUT_BLANKS = BeforeValidator(lambda values: [value for value in values if value != ""])
Reference = Annotated[str, Path(description="An id or a name.", examples=["demo"])]
FORM_FIELDS = {
    "/v1/models": ("file", "external_data", "name", "metadata", "sample", "expected", "sample_metadata"),
    "/v1/datasets": ("file", "source", "name", "metadata"),
}

router = APIRouter()


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    page_size: int = Field(100, ge=1, le=1000)
    page_token: str = Field("", description="The previous page's `next_page_token`.")


def _metadata_field(kind: type[Metadata], example: str) -> Any:
    fields = "; ".join(f"`{name}`" for name in kind.model_fields)
    about = f"A JSON object shaped as {kind.__name__}, such as `{example}`, with any of: {fields}."
    return Form(description=about, examples=[""])


def _read_metadata[M: Metadata](kind: type[M], text: str | None) -> M:
    try:
        return kind.model_validate_json(text or "{}")
    except ValidationError as error:
        raise invalid_input(error.errors(), list(kind.model_fields), prefix="metadata field ") from None


async def _check_upload(request: Request, service: TheService) -> None:
    service.jobs.refuse_if_draining()
    # A field that is silently ignored, such as `link` outside `metadata`, would give wrong curves.
    known = FORM_FIELDS[request.url.path]
    for name in [*request.query_params, *(name for name in await request.form() if name not in known)]:
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"Unknown field or query parameter {name[:80]!r}. Send multipart fields, with details in `metadata`. "
            f"{suggestion(name, known)}",
        )


def _registration(model: type[Described]) -> dict[str, Any]:
    return {
        "status_code": 201,
        "response_model": model,
        "responses": {200: {"model": model, "description": "The same content was already registered."}},
        "dependencies": [Depends(_check_upload)],
    }


def _registered(request: Request, response: Response, entry: Described, is_new: bool) -> Described:
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"{request.app.state.service.settings.path_prefix}{request.url.path}/{entry.id}"
    return entry


@router.post("/v1/models", tags=["models"], **_registration(Model))
async def register_model(
    service: TheService,
    request: Request,
    response: Response,
    file: Annotated[UploadFile, File(description="ONNX, or a file that XGBoost, LightGBM or CatBoost has saved.")],
    external_data: Annotated[
        list[UploadFile],
        WITHOUT_BLANKS,
        File(description="Weight files, as PyTorch writes.", default_factory=list, examples=[[]]),
    ],
    expected: Annotated[
        list[str],
        WITHOUT_BLANKS,
        Form(description="The sample's column of scores, or one for each output.", default_factory=list, examples=[[]]),
    ],
    name: Name = None,
    metadata: Annotated[str | None, _metadata_field(ModelMetadata, '{"feature_names": ["age", "income"]}')] = None,
    sample: Annotated[UploadFile | None, File(description="A table whose scores the model must reproduce.")] = None,
    sample_metadata: Annotated[str | None, _metadata_field(DatasetMetadata, '{"decimal": ","}')] = None,
) -> Described:
    """Checks a model in a worker, chooses its engine and stores it."""
    weights = {PurePosixPath(part.filename or "").name: part.file for part in external_data}
    described = _read_metadata(ModelMetadata, metadata)
    described.expected = expected or described.expected
    if bool(sample) != bool(described.expected):
        raise EffectdError(
            Code.INVALID_PARAMETER, "A `sample` and `expected`, which names its column(s) of scores, go together."
        )
    scored = (sample.file, _read_metadata(DatasetMetadata, sample_metadata)) if sample else None
    return _registered(request, response, *await service.catalog.add_model(file.file, weights, name, described, scored))


@router.post("/v1/datasets", tags=["datasets"], **_registration(Dataset))
async def register_dataset(
    service: TheService,
    request: Request,
    response: Response,
    file: Annotated[
        UploadFile | None, File(description="CSV or TSV (also compressed), Parquet, Feather or a workbook.")
    ] = None,
    source: Annotated[
        str | None,
        Form(description="Instead of `file`: `<store>:<relative path>` of a file or a Parquet folder.", examples=[""]),
    ] = None,
    name: Name = None,
    metadata: Annotated[str | None, _metadata_field(DatasetMetadata, '{"decimal": ","}')] = None,
) -> Described:
    """Reads a table in a worker and stores it."""
    described = _read_metadata(DatasetMetadata, metadata)
    if file is not None and source is None:
        return _registered(request, response, *await service.catalog.add_dataset(file.file, name, described))
    if source is not None and file is None:
        return _registered(request, response, *await service.catalog.add_dataset_from(source, name, described))
    raise EffectdError(Code.INVALID_PARAMETER, "Give exactly one of the multipart fields `file` and `source`.")


@router.get("/v1/features", tags=["analyses"])
async def list_features(pair: Annotated[Parameters, Query()], service: TheService) -> list[FeatureInfo]:
    """A model's features as they stand in a dataset, as a bare list for drop-downs."""
    return await service.catalog.features(pair.model, pair.dataset)


def _add_entry_routes(kind: str, one: type[Described], many: type[BaseModel]) -> None:
    """Adds the routes that list, describe and delete models, or datasets."""
    path = f"/v1/{kind}s"

    @router.get(path, tags=[f"{kind}s"], name=f"list_{kind}s", response_model=many)
    def list_entries(paging: Annotated[Paging, Query()], service: TheService) -> Any:
        """In the order of their ids."""
        return dict(service.catalog.page(service.registry.of(kind), paging.page_size, paging.page_token))

    @router.get(path + "/{ref}", tags=[f"{kind}s"], name=f"describe_{kind}", response_model=one)
    def describe(ref: Reference, service: TheService) -> Described:
        """What registration found."""
        return service.catalog.describe(service.registry.of(kind), ref)

    @router.delete(path + "/{ref}", tags=[f"{kind}s"], name=f"delete_{kind}", status_code=204)
    def delete(ref: Reference, service: TheService) -> None:
        """By id: the content and all its names. By name: that name, and the content unless it has another."""
        service.registry.of(kind).delete(ref)


_add_entry_routes("model", Model, Page[Model])
_add_entry_routes("dataset", Dataset, Page[Dataset])
