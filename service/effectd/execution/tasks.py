"""The tasks that belong to no analysis. Files are named by their keys in storage."""

from effectd.messages import Task
from effectd.models.manifest import Manifest
from effectd.schemas.registry import DatasetMetadata, FeatureInfo, ModelMetadata
from effectd.tables.table import TableLayout


class ValidateModel(Task[Manifest], frozen=True):
    upload: str
    external_data: dict[str, str]
    metadata: ModelMetadata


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


class DrawChart(Task[bytes], frozen=True):
    chart: bytes
    form: str
