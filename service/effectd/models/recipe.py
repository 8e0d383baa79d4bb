"""What registration learned about a model, so that workers can load it without checking it again.

The web process reads this too, so it must not import onnx.
"""

from typing import Literal

from pydantic import BaseModel

from effectd.arrays import Array
from effectd.schemas.registry import ModelDescription

Columns = list[Array]
"""Rows for a model: one array per slot, in the slot's own type. Slots are all inputs' columns in order."""
Points = dict[int, Array]
"""Settings that all rows share: the same number of values for each overridden slot."""

Link = Literal["identity", "sigmoid", "softmax", "exp", "binary", "normalized", "complement", "mirror"]
Batching = Literal["free", "relaxed", "reshaped", "fixed"]
EngineName = Literal["onnxruntime", "trees", "dense", "svm", "neighbours"]


class Input(BaseModel):
    name: str
    dtype: str
    columns: list[str]
    is_vector: bool = False
    """Shaped [rows], not [rows, columns]."""
    batch: int | None = None


class Cost(BaseModel, frozen=True):
    """An engine's rough time for a row, in units of onnxruntime's for one prediction. It only sizes tasks."""

    per_row: float = 0
    per_point: float = 1


class Recipe(BaseModel):
    description: ModelDescription
    inputs: list[Input]
    batching: Batching
    engine: EngineName
    graph_link: Link | None
    """Set if the graph's last step can be replaced by this link."""
    added_link: Link | None
    rounding: float
    """The relative precision of a prediction."""
    seconds_per_row: float
    """Through onnxruntime. It sizes tasks and batches, and never changes a result."""
    cost: Cost = Cost()


def point_count(points: Points) -> int:
    return len(next(iter(points.values()))) if points else 1
