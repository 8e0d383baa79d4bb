"""The general engine: any graph, through onnxruntime, in batches of a good size."""

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.engines import Block, Cost
from effectd.models.manifest import Columns, Input, Points, point_count
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.processing import as_sweep
from effectd.models.onnx.session import Session, feed_of


def cells_of(columns: Columns, points: Points, at_point: Indices, at_row: Indices) -> Columns:
    """Some cells of a sweep, as plain rows."""
    return [points[slot][at_point] if slot in points else values[at_row] for slot, values in enumerate(columns)]


class RuntimeEngine:
    block = Block(rows=512, values=16_384)  # Small, as the model may be slow.
    cheap_points = 0
    cost = Cost()

    def __init__(self, session: Session, inputs: list[Input]) -> None:
        self._session, self._inputs = session, inputs
        self._places = [(given.name, column) for given in inputs for column in range(len(given.columns))]

    def sweep(self, points: Points) -> Sweep:
        count = point_count(points)

        def score(columns: Columns) -> Floats:
            rows = len(columns[0])
            together = max(1, min(count, self._session.batch // rows))
            feed = {
                name: np.concatenate([values] * together) for name, values in feed_of(self._inputs, columns).items()
            }
            parts = []
            for start in range(0, count, together):
                size = min(together, count - start)
                for slot, values in points.items():
                    name, column = self._places[slot]
                    feed[name].reshape(together, rows, -1)[:size, :, column] = values[start : start + size, None]
                scores = self._session.run({name: values[: size * rows] for name, values in feed.items()})
                parts.append(as_sweep(scores, size))
            return np.concatenate(parts, axis=1)

        return score
