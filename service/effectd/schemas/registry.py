"""What users say about a model or dataset when they register it, and what they are told back."""

import codecs
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from effectd.errors import quoted

FeatureKind = Literal["numeric", "categorical"]
ColumnKind = Literal["number", "boolean", "text", "date"]


def _distinct(values: list[str]) -> list[str]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{quoted(repeated)} is listed twice")
    return values


def _text_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is no text encoding; try 'utf-8' or 'cp1252'") from None


def _date_pattern(pattern: str) -> str:
    example = datetime(2001, 2, 3, tzinfo=UTC)
    with suppress(ValueError, re.error):
        if datetime.strptime(example.strftime(pattern), pattern).year == example.year:
            return pattern
    raise ValueError(f"{pattern!r} is no strptime pattern with a year; try '%d/%m/%Y'")


Label = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
Names = Annotated[list[Label], Field(min_length=1), AfterValidator(_distinct)]


class Metadata(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class OneHot(Metadata):
    columns: Names = Field(description="The 0/1 columns, one for each level.")
    base: str | None = Field(None, description="The label of a dropped level: the one where all are 0.")


class ModelMetadata(Metadata):
    feature_names: Names | None = Field(None, description="Column order of a single matrix input.")
    inputs: dict[str, Names] = Field({}, description="Each input's columns, for several matrix inputs.")
    categories: dict[str, Names] = Field({}, description="Labels in code order, where the model takes codes.")
    categorical: list[str] = Field([], description="Features whose numbers are unordered levels.")
    one_hot: dict[str, OneHot] = Field({}, description="Columns that together encode one feature.")
    accepts_missing: list[str] | None = Field(None, description="The features whose missing values the model handles.")
    output_tensor: str | None = Field(None, description="The ONNX output to explain. Default: the scores.")
    classes: Names | None = Field(None, description="Labels for that output's columns.")
    link: Literal["sigmoid", "softmax", "exp"] | None = Field(None, description="Applied to each prediction.")
    expected: Names | None = Field(None, exclude=True, description="As the form's field. It is not part of the id.")


class DatasetMetadata(Metadata):
    columns: Names | None = Field(None, description="Names, for a file with no header.")
    header_line: int | None = Field(None, ge=1, le=1000, description="The line that holds the header, from 1.")
    delimiter: str | None = Field(None, pattern=r"^[\t !#-~]$")
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = None
    sheet: Annotated[int, Field(ge=0, le=100_000)] | str | None = Field(
        None, description="A workbook's sheet: its name, or its position from 0."
    )
    missing_values: list[Label] = Field([], max_length=100, description="Further spellings of a missing value.")
    percent: Literal["fraction", "points"] | None = Field(None, description="Whether the text 12% is 0.12 or 12.")
    date_format: Annotated[str, Field(max_length=100), AfterValidator(_date_pattern)] | None = Field(
        None, description="A strptime pattern for dates that are written as text.", examples=["%d/%m/%Y"]
    )
    totals: bool | None = Field(None, description="Whether the last row is a total. Default: judged by its numbers.")
    sample_rows: int | None = Field(None, ge=1, description="Keep a seeded, even draw of this many rows.")


class Feature(BaseModel):
    """One feature as the model takes it."""

    name: str
    dtype: str = Field(description="The NumPy type of its input.", examples=["float32"])
    slots: list[int] = Field(description="Its positions among all input columns; several if one-hot.")
    encoding: Literal["value", "code", "one_hot", "hash"] = "value"
    known_hashes: list[int] = Field([], description="For CatBoost: hashes of labels that the model knows.")
    one_hot_columns: list[str] = []
    categorical: bool = False
    levels: list[str] | None = Field(None, description="The categories that the model knows.")
    scores_unknown: bool = Field(True, description="Whether it can score other categories.")
    accepts_missing: bool = False
    missing_text: str = Field("", description="What a text input is sent for a missing value.")


class ModelDescription(BaseModel):
    format: Literal["onnx", "xgboost", "lightgbm", "catboost"] = Field("onnx", description="Of the uploaded file.")
    verified: bool = Field(False, description="True for a library's own file, or once a `sample` has passed.")
    features: list[Feature]
    output_tensor: str
    outputs: list[str] = Field(description="Class labels or output names.")
    classifier: bool
    engine: str = Field(examples=["trees"])
    engine_reason: str = Field(description="Why this engine was chosen.")

    @property
    def default_outputs(self) -> tuple[int, ...]:
        """The positions of the outputs to explain unless others are named: the second class of two, else all."""
        return (1,) if self.classifier and len(self.outputs) == 2 else tuple(range(len(self.outputs)))


class Column(BaseModel):
    name: str
    kind: ColumnKind
    missing: int
    distinct: int = Field(description="Distinct values, as they are written.")


class DatasetDescription(BaseModel):
    rows: int
    columns: list[Column]
    notes: list[str] = Field(description="How the file was read, and anything left out.")


class Registered(BaseModel):
    id: str = Field(description="A digest of the bytes and the metadata.")
    name: str | None
    names: list[str] = Field(description="Every name that points here.")
    first_name: str | None = Field(description="The name that it was registered under, which may have moved on.")
    created_at: str
    size_bytes: int


class Model(ModelDescription, Registered):
    metadata: ModelMetadata


class Dataset(DatasetDescription, Registered):
    metadata: DatasetMetadata


class Page[Item](BaseModel):
    items: list[Item]
    next_page_token: str | None


class FeatureInfo(BaseModel):
    """A model's feature as it stands in a dataset."""

    feature: str
    column: str | None = Field(description="Null for a feature made of one-hot columns.")
    kind: FeatureKind
    min: float | None
    max: float | None
    levels: list[str] | None = Field(description="At most the 1,000 most frequent.")
    missing: int
