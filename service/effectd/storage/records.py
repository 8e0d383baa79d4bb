"""What is stored about each model and dataset. A change here needs a new format version and a migration."""

from pydantic import BaseModel, Field

from effectd.models.manifest import Manifest
from effectd.schemas.registry import DatasetMetadata, ModelMetadata
from effectd.tables.table import TableLayout

FORMAT_VERSION = 2
"""Format 2 says more about each column and each model. Records in format 1 are read as they are."""


def forest_key(upload: str) -> str:
    """Where a tree model's forest file is kept. It can be made again from the upload, so it may be absent."""
    return f"{upload}-forest"


class Record(BaseModel):
    id: str
    first_name: str | None
    created_at: str
    size_bytes: int
    upload: str
    """The key of the file as it was uploaded. For a sample of a `source`, it holds only the list of files."""

    def blobs(self) -> list[str]:
        """The keys of all the entry's files."""
        return [self.upload]


class ModelRecord(Record, validate_by_name=True, serialize_by_alias=True):
    metadata: ModelMetadata
    external_data: dict[str, str]
    manifest: Manifest = Field(alias="recipe")
    converted: str | None = None
    """The key of the model as ONNX, if it was uploaded in another format."""

    def blobs(self) -> list[str]:
        return [self.upload, *self.external_data.values(), *filter(None, [self.converted]), forest_key(self.upload)]


class DatasetRecord(Record):
    metadata: DatasetMetadata
    table: str
    layout: TableLayout

    def blobs(self) -> list[str]:
        return [self.upload, self.table]
