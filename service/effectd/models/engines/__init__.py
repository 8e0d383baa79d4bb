"""Ways to evaluate a graph. An engine changes the time, never the numbers beyond rounding."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from effectd.arrays import Floats
from effectd.models.recipe import Columns, Cost, Points

Sweep = Callable[[Columns], Floats]
"""Gives a new array of scores, shaped [columns, points, rows]."""


class Block(NamedTuple):
    """The size that a sweep does best with: this many rows, or more if they hold fewer than this many values."""

    rows: int = 1024
    values: int = 400_000
    width: int = 1
    """The values that the engine makes of one row, as by one-hot encoding it."""


class Engine(Protocol):
    block: Block
    cheap_points: int
    """A sweep of up to this many points costs less than two plain predictions."""
    cost: Cost

    def sweep(self, points: Points) -> Sweep:
        """Scores rows with some slots overridden at each point. With no points, as they are."""


class Unsupported(Exception):
    """Why a fast engine does not fit a graph."""
