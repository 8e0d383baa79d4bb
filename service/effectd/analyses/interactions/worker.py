"""Measures what Friedman's H needs: every row with some features set to every row's values of them."""

from functools import partial

import numpy as np

from effectd.analyses.interactions.plan import DependenceSpec, DependenceSums
from effectd.arrays import Array, Indices
from effectd.compute.runner import Aggregator, Handlers, run_shard
from effectd.compute.selection import Selection
from effectd.compute.skipping import require_scorable
from effectd.stats.interactions import distinct_points
from effectd.stats.moments import by_cell, mean_over_rows


class DependenceAggregator(Aggregator[Array, DependenceSums]):
    def __init__(self, selection: Selection, spec: DependenceSpec) -> None:
        self.selection, self.groups = selection, selection.groups()
        features = [selection.features[name] for name in spec.features]
        found = [distinct_points(np.stack([own.values(group.rows) for own in features])) for group in self.groups]
        self._positions = [positions for _, positions in found]
        self._sweeps = [selection.predictor.sweep(dict(zip(spec.features, values, strict=True))) for values, _ in found]
        self.points = max(values.shape[1] for values, _ in found)
        self.cells = max(len(group.rows) for group in self.groups)

    def sums(self, group: int, rows: Indices) -> DependenceSums:
        members, positions = self.groups[group].rows, self._positions[group]
        predictions = require_scorable(self._sweeps[group](rows), rows)
        weights, places = self.selection.weights(rows), np.searchsorted(members, rows)
        totals = np.bincount(positions, self.selection.weights(members))
        return DependenceSums(
            own=by_cell(predictions[:, positions[places], np.arange(len(rows))], places, len(members), weights),
            others=by_cell(totals / totals.sum() @ predictions, places, len(members), weights),
            these=mean_over_rows(predictions, weights),
        )

    def facts(self, group: int) -> Array:
        return self._positions[group]


HANDLERS: Handlers = {DependenceSpec: partial(run_shard, DependenceAggregator)}
