"""The Python client. Importing it loads neither onnxruntime nor numba."""

import io
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, Self
from urllib.parse import quote

import httpx
import orjson
from pydantic import TypeAdapter, ValidationError

from effectd.client.results import (
    Checks,
    Comparisons,
    Drawable,
    Effects,
    Interactions,
    Marginals,
    Monotonicity,
    Regions,
    Summary,
    Surfaces,
    WhatIf,
)
from effectd.errors import EffectdError
from effectd.schemas.operations import Info, Job, Problem
from effectd.schemas.registry import Dataset, FeatureInfo, Model, Page
from effectd.schemas.requests import Format
from effectd.schemas.results import Reference
from effectd.tables.folders import data_files, pack, read_chunks, walk

if TYPE_CHECKING:
    import pandas

DEFAULT_URL = "http://127.0.0.1:8000"
File = str | os.PathLike[str] | bytes
Texts = str | Sequence[str]
QUICKEST_POLL, SLOWEST_POLL = 0.05, 0.5
PARQUET_TYPES = {"string", "boolean", "integer", "floating", "mixed-integer-float", "decimal"}
PARQUET_TYPES |= {"date", "datetime", "datetime64", "timedelta64"}


class ServiceError(Exception):
    """The service refused or failed. The message is its `detail`."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail)
        self.status, self.code, self.detail = problem.status, problem.code, problem.detail
        self._problem = problem

    def __reduce__(self) -> tuple[type[Self], tuple[Problem]]:
        """Lets it be pickled, and so leave a process pool."""
        return type(self), (self._problem,)


class Client:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 3600,
        retries: int = 5,
        on_progress: Callable[[float], None] | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        """`url` and `key` default to EFFECTD_URL and EFFECTD_KEY. `timeout` is the seconds to wait for one result.

        A 429 or 503 is tried again `retries` times, after its `Retry-After`.
        """
        key = key or os.environ.get("EFFECTD_KEY")
        self._timeout, self._retries, self._on_progress = timeout, retries, on_progress
        self._http = httpx.Client(
            base_url=url or os.environ.get("EFFECTD_URL") or DEFAULT_URL,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        for retries_left in range(self._retries, -1, -1):
            response = self._http.request(method, path, **arguments)
            wait = response.headers.get("Retry-After", "")
            if not (retries_left and response.status_code in (429, 503) and wait.isdecimal()):
                break
            time.sleep(min(int(wait), self._timeout))
        if response.is_success:
            return response
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            detail = f"{response.url.host} answered {response.status_code}, and not as effectd does. Check the URL."
            problem = Problem(
                title=response.reason_phrase, status=response.status_code, code="unexpected_answer", detail=detail
            )
        raise ServiceError(problem)

    def _register[Entry: (Model, Dataset)](
        self, kind: type[Entry], files: list[tuple[str, File]], metadata: dict[str, Any], **fields: str | None
    ) -> Entry:
        with ExitStack() as stack:
            parts: list[Any] = [
                (field, (field, file) if isinstance(file, bytes) else stack.enter_context(_open(Path(file))))
                for field, file in files
            ]
            data = {field: text for field, text in fields.items() if text} | {"metadata": _json(metadata).decode()}
            return kind.model_validate_json(self._send("POST", _path(kind), files=parts, data=data).content)

    def register_model(
        self,
        file: Any,
        name: str | None = None,
        *,
        sample: Any = None,
        expected: Texts = (),
        external_data: Sequence[File] = (),
        **metadata: Any,
    ) -> Model:
        """Registers a fitted model, an MLflow folder, or a model's file as a path or bytes.

        A fitted model scores the rows of `sample` here, and the service must reproduce that. For a file, `sample` is
        a table that holds the source model's scores in its `expected` column(s). Other keywords are the model's
        metadata, such as `feature_names`. A `<file>.data` beside the file goes with it.
        """
        is_path = isinstance(file, str | os.PathLike)
        if not isinstance(file, bytes) and (not is_path or Path(file).is_dir()):
            from effectd.client.converters import export_mlflow, export_model

            export = (export_mlflow if is_path else export_model)(file, None if len(expected) else sample, metadata)
            file, metadata = export.file, export.metadata
            sample, expected = (sample, expected) if len(expected) else (export.sample, export.expected)
        elif is_path and not external_data and (beside := Path(f"{os.fspath(file)}.data")).is_file():
            external_data = [beside]
        files = [("file", file), *(("external_data", part) for part in external_data)]
        files += [] if sample is None else [("sample", _as_file(sample))]
        scores = {"expected": [expected] if isinstance(expected, str) else expected} if len(expected) else {}
        return self._register(Model, files, metadata | scores, name=name)

    def register_dataset(
        self,
        table: "File | pandas.DataFrame | None" = None,
        name: str | None = None,
        *,
        source: str | None = None,
        **metadata: Any,
    ) -> Dataset:
        """From a file, a folder of Parquet files, bytes, a pandas or polars frame, or the operator's `source`."""
        files = [] if table is None else [("file", _as_file(table))]
        return self._register(Dataset, files, metadata, name=name, source=source)

    def _list[Entry: (Model, Dataset)](self, kind: type[Entry]) -> list[Entry]:
        items: list[Entry] = []
        token = ""
        while True:
            page = Page[dict[str, Any]].model_validate_json(
                self._send("GET", _path(kind), params={"page_token": token}).content
            )
            items += map(kind.model_validate, page.items)
            if not (token := page.next_page_token or ""):
                return items

    def models(self) -> list[Model]:
        """Every registered model."""
        return self._list(Model)

    def datasets(self) -> list[Dataset]:
        """Every registered dataset."""
        return self._list(Dataset)

    def model(self, reference: str) -> Model:
        """The description of the model with this name or id."""
        return Model.model_validate_json(self._send("GET", _path(Model, reference)).content)

    def dataset(self, reference: str) -> Dataset:
        """The description of the dataset with this name or id."""
        return Dataset.model_validate_json(self._send("GET", _path(Dataset, reference)).content)

    def delete_model(self, reference: str) -> None:
        """By id, deletes the model and its names. By name, that name, and the model unless it has another."""
        self._send("DELETE", _path(Model, reference))

    def delete_dataset(self, reference: str) -> None:
        """As `delete_model`."""
        self._send("DELETE", _path(Dataset, reference))

    def info(self) -> Info:
        """The service's versions and limits."""
        return Info.model_validate_json(self._send("GET", "/v1/info").content)

    def features(self, model: str | Model, dataset: str | Dataset) -> list[FeatureInfo]:
        """The model's features, with their range or levels in the dataset."""
        content = self._send("GET", "/v1/features", params={"model": _id(model), "dataset": _id(dataset)}).content
        return TypeAdapter(list[FeatureInfo]).validate_json(content)

    def fetch(
        self,
        analysis: str,
        model: str | Model,
        dataset: str | Dataset | None,
        format: Format | Literal["html"] = "json",
        **parameters: Any,
    ) -> bytes:
        """Any analysis in any format, as the service sends it. Waits for its job if there is one."""
        asked = {"model": model, "dataset": dataset, "format": format, **parameters}
        body = _json({name: _as_rows(value) if name == "rows" else _id(value) for name, value in asked.items()})
        headers = {"Prefer": "respond-async, wait=1", "Content-Type": "application/json"}
        deadline = time.monotonic() + self._timeout
        response = self._send("POST", f"/v1/{analysis}", content=body, headers=headers)
        while response.status_code == 202:
            job = self._wait(Job.model_validate_json(response.content), deadline)
            response = self._send("GET", f"/v1/jobs/{job.id}/result", headers=headers)
        return response.content

    def _wait(self, job: Job, deadline: float) -> Job:
        pause = QUICKEST_POLL
        while job.status in ("queued", "running"):
            if time.monotonic() > deadline:
                raise TimeoutError(f"Job {job.id} is {job.progress:.0%} done and goes on. Ask again to collect it.")
            if self._on_progress:
                self._on_progress(job.progress)
            time.sleep(pause := min(pause * 1.3, SLOWEST_POLL))
            job = Job.model_validate_json(self._send("GET", f"/v1/jobs/{job.id}").content)
        return job

    def _analyse[R: Drawable](
        self, kind: type[R], model: str | Model, dataset: str | Dataset | None, **parameters: Any
    ) -> R:
        result = kind.model_validate_json(self.fetch(kind.view.name, model, dataset, **parameters))
        if not (find_spec("vl_convert") and find_spec("xlsxwriter")):
            # By their ids, so that the picture shows this result even if a name has moved since.
            pinned = {name: own.id for name, own in result if isinstance(own, Reference)}
            asked: dict[str, Any] = parameters | {"dataset": None} | pinned
            result._fetch = lambda form: self.fetch(kind.view.name, format=form, **asked)
        return result

    def effects(self, model: str | Model, dataset: str | Dataset, feature: Texts = (), **parameters: Any) -> Effects:
        """Curves and their heterogeneity, for some features or all. Keywords are the API's parameters."""
        return self._analyse(Effects, model, dataset, feature=feature, **parameters)

    def summary(self, model: str | Model, dataset: str | Dataset, feature: Texts = (), **parameters: Any) -> Summary:
        """Features ranked by their influence."""
        return self._analyse(Summary, model, dataset, feature=feature, **parameters)

    def regions(self, model: str | Model, dataset: str | Dataset, feature: str, **parameters: Any) -> Regions:
        """Rules under which one feature's effect is consistent."""
        return self._analyse(Regions, model, dataset, feature=feature, **parameters)

    def surfaces(
        self, model: str | Model, dataset: str | Dataset, feature: Sequence[str], **parameters: Any
    ) -> Surfaces:
        """The joint effect of two features."""
        return self._analyse(Surfaces, model, dataset, feature=feature, **parameters)

    def interactions(
        self, model: str | Model, dataset: str | Dataset, feature: Texts = (), **parameters: Any
    ) -> Interactions:
        """Friedman's H statistics."""
        return self._analyse(Interactions, model, dataset, feature=feature, **parameters)

    def checks(self, model: str | Model, dataset: str | Dataset, expected: Texts, **parameters: Any) -> Checks:
        """Compares the model's predictions with the scores in the `expected` columns."""
        return self._analyse(Checks, model, dataset, expected=expected, **parameters)

    def comparisons(
        self, model: str | Model, dataset: str | Dataset, feature: Texts = (), **parameters: Any
    ) -> Comparisons:
        """How far each feature's effect has moved from `baseline_model`, `baseline_dataset` or both."""
        return self._analyse(Comparisons, model, dataset, feature=feature, **parameters)

    def monotonicity(self, model: str | Model, dataset: str | Dataset, **parameters: Any) -> Monotonicity:
        """Whether any row's prediction moves the wrong way with the `increasing` and `decreasing` features."""
        return self._analyse(Monotonicity, model, dataset, **parameters)

    def marginals(
        self, model: str | Model, dataset: str | Dataset, feature: Texts = (), **parameters: Any
    ) -> Marginals:
        """The observed `target`, the mean prediction and the PDP, by band of each column."""
        return self._analyse(Marginals, model, dataset, feature=feature, **parameters)

    def whatif(
        self, model: str | Model, dataset: str | Dataset | None = None, *, rows: Any, **parameters: Any
    ) -> WhatIf:
        """Profiles of `rows`: a dict, a list of dicts, or a data frame. The service does not keep them."""
        return self._analyse(WhatIf, model, dataset, rows=rows, **parameters)

    def report(
        self,
        model: str | Model,
        dataset: str | Dataset,
        feature: Texts = (),
        *,
        out: str | os.PathLike[str] | None = None,
        **parameters: Any,
    ) -> bytes:
        """A review of the model, as HTML or with `format="xlsx"` as a workbook. Keywords are the API's parameters.

        It is also written to the file `out`, if one is given. A name that ends in .xlsx or .json sets the format.
        """
        form = {".xlsx": "xlsx", ".json": "json"}.get(Path(out or "").suffix.lower(), "html")
        content = self.fetch("reports", model, dataset, parameters.pop("format", form), feature=feature, **parameters)
        if out:
            Path(out).write_bytes(content)
        return content


def _as_rows(rows: Any) -> Any:
    if hasattr(rows, "to_dicts"):  # polars
        return rows.to_dicts()
    if not hasattr(rows, "notna"):
        return rows
    known = rows.astype(object).where(rows.notna(), None)
    return known.rename(columns=str).to_dict("records") if rows.ndim == 2 else known.rename(str).to_dict()


def _path(kind: type[Model] | type[Dataset], reference: str | None = None) -> str:
    return f"/v1/{kind.__name__.lower()}s" + ("" if reference is None else f"/{quote(reference, safe='')}")


def _id(reference: Any) -> Any:
    """A registered model or dataset as its id, and anything else as it is."""
    return reference.id if isinstance(reference, Model | Dataset) else reference


def _json(value: object) -> bytes:
    """Takes NumPy values, dates, and any iterable such as a data frame's `columns`."""
    return orjson.dumps(
        value,
        default=lambda own: list(own) if isinstance(own, Iterable) else str(own),
        option=orjson.OPT_SERIALIZE_NUMPY,
    )


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    """A file as it is, or a folder of Parquet files as one archive."""
    is_folder = path.is_dir()
    with tempfile.TemporaryFile() if is_folder else path.open("rb") as file:
        try:
            if is_folder:
                pack(((name, read_chunks(path / name)) for name in data_files(walk(path))), file)
                file.flush()
        except EffectdError as error:
            problem = Problem(title="Invalid source", status=error.code.status, code=error.code.text, detail=str(error))
            raise ServiceError(problem) from None
        yield file


def _as_file(frame: Any) -> File:
    """A path or bytes as they are, and a data frame as Parquet."""
    if isinstance(frame, str | bytes | os.PathLike):
        return frame
    if not hasattr(frame, "columns"):
        raise TypeError(f"A table must be a path, bytes, or a pandas or polars frame, not a {type(frame).__name__}.")
    buffer = io.BytesIO()
    if hasattr(frame, "write_parquet"):
        frame.write_parquet(buffer)
    else:
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = (frame.reset_index(named) if named else frame).rename(columns=str)
        for name, column in list(frame.items()):
            if (spelled := _for_parquet(column)) is not column:
                frame[name] = spelled
        frame.to_parquet(buffer, index=False)
    return buffer.getvalue()


def _for_parquet(column: "pandas.Series[Any]") -> "pandas.Series[Any]":
    """Spells as text what Parquet cannot hold: mixed Python objects, and ordered categories other than text."""
    from pandas.api.types import infer_dtype

    if column.dtype.name == "category":
        is_plain = not column.cat.ordered and infer_dtype(column.cat.categories) in PARQUET_TYPES
        return column if is_plain else column.cat.rename_categories(str)
    return column.astype("string") if infer_dtype(column) not in PARQUET_TYPES else column
