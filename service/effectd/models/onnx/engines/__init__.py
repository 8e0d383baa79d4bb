"""Ways to evaluate a graph. An engine changes the time, never the numbers beyond rounding."""

from collections.abc import Callable
from typing import Protocol

from effectd.arrays import Floats
from effectd.engines import Block, Cost
from effectd.models.manifest import Columns, Points

Sweep = Callable[[Columns], Floats]
"""From rows to a new array of their scores, [columns, points, rows]."""


class Engine(Protocol):
    block: Block
    cheap_points: int
    """A sweep of up to this many points costs less than two plain predictions."""
    cost: Cost

    def sweep(self, points: Points) -> Sweep:
        """Scores rows with some slots overridden at each point or, with no points, as they are."""
