"""Kernels that evaluate a kind of model on arrays, along a whole grid at once. They know nothing of ONNX."""

from dataclasses import dataclass
from typing import NamedTuple


class Block(NamedTuple):
    """The size that a sweep does best with: this many rows, or more if they hold fewer than this many values."""

    rows: int = 1024
    values: int = 400_000
    width: int = 1
    """The values that the engine makes of one row, as by one-hot encoding it."""


@dataclass(frozen=True)
class Cost:
    """An engine's rough time for a row, in units of onnxruntime's for one prediction. It only sizes tasks."""

    per_row: float = 0
    per_point: float = 1


class Unsupported(Exception):
    """Why a fast engine does not fit a model."""
