"""The general engine: any graph, through onnxruntime, in batches of a good size."""

import numpy as np

from effectd.arrays import Floats
from effectd.models.engines import Sweep
from effectd.models.recipe import Columns, Input, Points, point_count
from effectd.models.session import Session, feed_of


class RuntimeEngine:
    rows_per_block = 512
    cheap_points = 0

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
                parts.append(np.array(scores.T, np.float64, order="C").reshape(-1, size, rows))
            return np.concatenate(parts, axis=1)

        return score
