"""The tasks that belong to no analysis. Files are named by their keys in storage."""

from dataclasses import dataclass

from effectd.messages import Task
from effectd.models.manifest import Manifest
from effectd.schemas.registry import DatasetMetadata, FeatureInfo, ModelMetadata
from effectd.tables.table import TableLayout


@dataclass(frozen=True)
class Sample:
    """A table with the source model's scores in its `expected` columns."""

    upload: str
    expected: list[str]
    metadata: DatasetMetadata


class ValidateModel(Task[Manifest], frozen=True):
    upload: str
    external_data: dict[str, str]
    metadata: ModelMetadata
    converted: str
    """Where to write the model as ONNX, if it is in another format."""
    sample: Sample | None


class LoadModel(Task[bool], frozen=True):
    model: str


class ConvertDataset(Task[TableLayout], frozen=True):
    upload: str
    table: str
    """Where to write the stored form."""
    metadata: DatasetMetadata
    source: str | None = None
    """Read in place of the upload: a source that is sampled where it lies."""
    earlier: str | None = None
    """The id of the same file in storage format 1. If both read alike, the result is that one's layout."""


class DescribeFeatures(Task[list[FeatureInfo]], frozen=True):
    model: str
    dataset: str


class WriteWorkbook(Task[bytes], frozen=True):
    analysis: str
    result: bytes
    """As JSON."""
