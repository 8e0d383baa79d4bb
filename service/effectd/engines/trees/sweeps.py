"""A sweep of any number of points, which a kernel makes a chunk at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from effectd.arrays import Array, Floats
from effectd.engines.simd import LANES
from effectd.engines.trees.kernels import GridChunk, PreparedChunk, TreeKernel

KEPT_BYTES = 64 << 20
Fill = Callable[[Array], Floats]
"""From rows, [columns, rows], to their curves, [outputs, points, rows]."""


class TreeSweep(NamedTuple):
    """The `changed` of `width` columns take `values`, [changed, points], in a forest of so many `outputs`."""

    width: int
    outputs: int
    changed: Array
    values: Array

    def unchanged(self) -> TreeSweep:
        """One point, at which the rows are as they are."""
        return self._replace(changed=self.changed[:0], values=self.values[:0, :1])

    def filler(self, kernel: TreeKernel, room: int = KEPT_BYTES) -> Fill:
        """Prepares the sweep for a kernel, and keeps about `room` bytes of that."""

        def prepare(first: int) -> PreparedChunk:
            return kernel.prepare(GridChunk.of(self.width, self.changed, self.values, first))

        # A surface has thousands of points. Chunks that there is no room to keep are prepared again for each block.
        firsts, kept = range(0, self.values.shape[1], LANES), {}
        for first in firsts:
            if room > 0:
                kept[first] = prepare(first)
                room -= kept[first].held_bytes

        def fill(rows: Array) -> Floats:
            curves = np.empty((self.outputs, self.values.shape[1], rows.shape[1]))
            for first in firsts:
                (kept.get(first) or prepare(first)).fill(rows, curves)
            return curves

        return fill
