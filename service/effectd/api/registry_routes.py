"""The routes for models, datasets and their features."""

from pathlib import PurePosixPath
from typing import Annotated, Any, TypeVar

from fastapi import Depends, FastAPI, File, Form, Path, Query, Request, Response, UploadFile
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from effectd.analyses.catalog import Described
from effectd.analyses.service import Service
from effectd.api.problems import invalid_input
from effectd.errors import Code, EffectdError, suggestion
from effectd.schemas.registry import Dataset, DatasetMetadata, FeatureInfo, Metadata, Model, ModelMetadata, Page
from effectd.schemas.requests import Parameters
from effectd.storage.registry import Shelf

M = TypeVar("M", bound=Metadata)
Name = Annotated[str | None, Form(description="Points at this upload from now on.", examples=["churn"])]
Reference = Annotated[str, Path(description="An id or a name.", examples=["demo"])]
FORM_FIELDS = {
    "/v1/models": ("file", "external_data", "name", "metadata"),
    "/v1/datasets": ("file", "source", "name", "metadata"),
}


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    page_size: int = Field(100, ge=1, le=1000)
    page_token: str = Field("", description="The previous page's `next_page_token`.")


def _metadata_field(kind: type[Metadata], example: str) -> Any:
    fields = "; ".join(f"`{name}`" for name in kind.model_fields)
    return Form(description=f"A JSON object shaped as {kind.__name__}, with any of: {fields}.", examples=[example])


def _read_metadata(kind: type[M], text: str | None) -> M:
    try:
        return kind.model_validate_json(text or "{}")
    except ValidationError as error:
        raise invalid_input(error.errors(), list(kind.model_fields), prefix="metadata field ") from None


async def _refuse_unknown_fields(request: Request) -> None:
    """A field that is silently ignored, such as `link` outside `metadata`, would give wrong curves."""
    known = FORM_FIELDS[request.url.path]
    for name in [*request.query_params, *(name for name in await request.form() if name not in known)]:
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"Unknown field or query parameter {name[:80]!r}. Send multipart fields, with details in `metadata`. "
            f"{suggestion(name, known)}",
        )


def add_registry_routes(app: FastAPI, service: Service) -> None:
    catalog = service.catalog

    def registration(model: type[Described]) -> dict[str, Any]:
        return {
            "status_code": 201,
            "response_model": model,
            "responses": {200: {"model": model, "description": "The same content was already registered."}},
            "dependencies": [Depends(_refuse_unknown_fields), Depends(service.answers.refuse_if_draining)],
        }

    def registered(kind: str, response: Response, entry: Described, is_new: bool) -> Described:
        response.status_code = 201 if is_new else 200
        response.headers["Location"] = f"/v1/{kind}s/{entry.id}"
        return entry

    @app.post("/v1/models", tags=["models"], **registration(Model))
    async def register_model(
        response: Response,
        file: Annotated[UploadFile, File(description="The ONNX file.")],
        external_data: Annotated[
            list[UploadFile], File(description="Weight files, as PyTorch writes.", default_factory=list)
        ],
        name: Name = None,
        metadata: Annotated[str | None, _metadata_field(ModelMetadata, '{"feature_names": ["age", "income"]}')] = None,
    ) -> Described:
        """Checks an ONNX model in a worker, chooses its engine and stores it."""
        weights = {PurePosixPath(part.filename or "").name: part.file for part in external_data}
        return registered(
            "model",
            response,
            *await catalog.add_model(file.file, weights, name, _read_metadata(ModelMetadata, metadata)),
        )

    @app.post("/v1/datasets", tags=["datasets"], **registration(Dataset))
    async def register_dataset(
        response: Response,
        file: Annotated[
            UploadFile | None, File(description="CSV or TSV (also compressed), Parquet, Feather or a workbook.")
        ] = None,
        source: Annotated[
            str | None, Form(description="Instead of `file`: `<store>:<relative path>` of a file or a Parquet folder.")
        ] = None,
        name: Name = None,
        metadata: Annotated[str | None, _metadata_field(DatasetMetadata, '{"decimal": ","}')] = None,
    ) -> Described:
        """Reads a table in a worker and stores it."""
        described = _read_metadata(DatasetMetadata, metadata)
        if file is not None and source is None:
            return registered("dataset", response, *await catalog.add_dataset(file.file, name, described))
        if source is not None and file is None:
            return registered("dataset", response, *await catalog.add_dataset_from(source, name, described))
        raise EffectdError(Code.INVALID_PARAMETER, "Give exactly one of the multipart fields `file` and `source`.")

    _add_shelf_routes(app, service, service.registry.models, Model, Page[Model])
    _add_shelf_routes(app, service, service.registry.datasets, Dataset, Page[Dataset])

    @app.get("/v1/features", tags=["analyses"])
    async def list_features(pair: Annotated[Parameters, Query()]) -> list[FeatureInfo]:
        """A model's features as they stand in a dataset, as a bare list for drop-downs."""
        return await catalog.features(pair.model, pair.dataset)


def _add_shelf_routes(
    app: FastAPI, service: Service, shelf: Shelf[Any], one: type[Described], many: type[BaseModel]
) -> None:
    kind, path = shelf.kind, f"/v1/{shelf.kind}s"

    @app.get(path, tags=[f"{kind}s"], name=f"list_{kind}s", response_model=many)
    def list_entries(paging: Annotated[Paging, Query()]) -> Any:
        """In the order of their ids."""
        return dict(service.catalog.page(shelf, paging.page_size, paging.page_token))

    @app.get(path + "/{ref}", tags=[f"{kind}s"], name=f"describe_{kind}", response_model=one)
    def describe(ref: Reference) -> Described:
        """What registration found."""
        return service.catalog.describe(shelf, ref)

    @app.delete(path + "/{ref}", tags=[f"{kind}s"], name=f"delete_{kind}", status_code=204)
    def delete(ref: Reference) -> None:
        """By id: the content and all its names. By name: that name, and the content unless it has another."""
        shelf.delete(ref)
