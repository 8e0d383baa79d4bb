"""What the engines for distance models share.

Such a model can jump, as where two neighbours tie. Then onnxruntime's own rounding decides the answer, so an engine
marks the prediction as doubtful, and onnxruntime makes it.
"""

from collections.abc import Callable

import numpy as np

from effectd.arrays import Array, Floats, Indices, for_kernel
from effectd.engines import Unsupported
from effectd.engines.distance.sums import partial_distances
from effectd.engines.simd import LANES
from effectd.models.manifest import Columns, Input, Points
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.processing import Preprocessing
from effectd.models.onnx.engines.runtime import cells_of
from effectd.models.onnx.graph import Graph
from effectd.models.onnx.session import BEST_BATCH, Session, feed_of

HELD_DISTANCES = 1 << 20
Combine = Callable[[Floats], Floats]
"""From rows' parts, [rows, centres], to scores, [columns, points, rows], with NaN for a doubtful one."""


class Distances:
    """From rows to fixed centres: support vectors, or the training rows."""

    def __init__(
        self, graph: Graph, inputs: list[Input], preprocessing: Preprocessing, centres: Array, is_squared: bool
    ) -> None:
        if (
            centres.ndim != 2
            or centres.shape[1] != preprocessing.width
            or not centres.size
            or not np.isfinite(centres).all()
        ):
            raise Unsupported("its stored rows do not fit its columns")
        self._inputs, self._preprocessing, self._centres, self._is_squared = (
            inputs,
            preprocessing,
            for_kernel(centres.T),
            is_squared,
        )
        self._rows_at_once = max(16, HELD_DISTANCES // len(centres))
        self._whole = Session(graph, min(4 * self._rows_at_once, BEST_BATCH))

    def _between(self, columns: Indices, values: Array) -> Floats:
        return partial_distances(columns, for_kernel(values), self._centres, self._is_squared)

    def sweep(self, points: Points, combiner: Callable[[Floats], Combine]) -> Sweep:
        """`combiner` takes some points' parts, [points, centres]."""
        changed, values = self._preprocessing.on_points(points)
        others = np.delete(np.arange(self._preprocessing.width), changed)

        def along(first: int, rows: Array) -> Floats:
            combine, size = combiner(self._between(changed, values[:, first : first + LANES])), self._rows_at_once
            starts = range(0, rows.shape[1], size)
            return np.concatenate([combine(self._between(others, rows[:, at : at + size])) for at in starts], axis=2)

        @np.errstate(all="ignore")
        def score(columns: Columns) -> Floats:
            rows = self._preprocessing.on_rows(columns, points)[others]
            scores = np.concatenate([along(first, rows) for first in range(0, values.shape[1], LANES)], axis=1)
            at_point, at_row = np.nonzero(np.isnan(scores).any(axis=0))
            for start in range(0, len(at_row), BEST_BATCH):
                cells = at_point[start : start + BEST_BATCH], at_row[start : start + BEST_BATCH]
                scores[:, *cells] = self._whole.run(feed_of(self._inputs, cells_of(columns, points, *cells))).T
            return scores

        return score
