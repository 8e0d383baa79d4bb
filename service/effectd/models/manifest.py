"""What registration learned about a model, so that workers can load it without checking it again.

The web process reads this too, so it must not import onnx.
"""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from effectd.arrays import Array
from effectd.engines import Cost
from effectd.models.column_order import TrainingRange
from effectd.schemas.registry import ModelDescription

Columns = Sequence[Array] | Array
"""Rows for a model, [slots, rows], each slot in its own type. Slots are all inputs' columns in order."""

Points = dict[int, Array]
"""Values that all rows share: the same number of them for each overridden slot."""

Link = Literal["identity", "sigmoid", "softmax", "exp", "binary", "normalized", "complement", "mirror"]
Batching = Literal["free", "relaxed", "reshaped", "fixed"]


class Input(BaseModel):
    """One of the graph's inputs, and the columns that fill it."""

    name: str
    dtype: str
    columns: list[str]
    is_vector: bool = False
    """Shaped [rows], not [rows, columns]."""
    batch: int | None = None


class Manifest(BaseModel):
    description: ModelDescription
    inputs: list[Input]
    added_link: Link | None
    """The link that the user asked for, after the graph."""
    rounding: float
    """The relative precision of a prediction."""

    sample_passed: bool = False
    """Whether it has reproduced the scores of a sample."""

    # The rest follows from the graph. It holds only for the `build` that derived it.
    build: str = ""
    batching: Batching
    batch_shapes: dict[str, list[int]] = {}
    """If `reshaped`: for the output of each Reshape node, its shape, with -1 where the rows are."""
    engine: str
    graph_link: Link | None
    """Set if the graph's last step can be replaced by this link."""
    seconds_per_row: float
    """Through onnxruntime. It sizes tasks and batches, and never changes a result."""
    width: int = 1
    """The most values that a row becomes before its columns mix."""
    graph_bytes: int = 0
    """The size of the model's ONNX file, or of a native file's ONNX form."""
    cost: Cost = Cost()
    category_splits: dict[int, list[float]] = {}
    """For each slot that trees split by category: the codes in those splits."""
    training_ranges: list[TrainingRange | None] = []
    """For each slot."""


def point_count(points: Points) -> int:
    return len(next(iter(points.values()))) if points else 1
