"""Measures two features together: on the product of their grids, or around each row's own cell."""

from functools import partial

import numpy as np

from effectd.analyses.surfaces.plan import SurfaceFacts, SurfaceSpec, SurfaceSums
from effectd.arrays import Indices
from effectd.compute.grids import Grid, ale_grid, lacking, pdp_grid, with_base
from effectd.compute.runner import Aggregator, Handlers, run_shard
from effectd.compute.selection import Selection, all_rows
from effectd.compute.skipping import require_scorable
from effectd.stats import ale, surfaces
from effectd.stats.moments import count_cells, mean_over_rows


class SurfaceAggregator(Aggregator[SurfaceFacts, SurfaceSums]):
    def __init__(self, selection: Selection, spec: SurfaceSpec) -> None:
        self.selection, self._spec = selection, spec
        features = [selection.features[name] for name in spec.features]
        if spec.is_ale:
            missing = [reason for feature in features for reason in lacking(selection, feature)]
            rows = all_rows(selection.groups(extra=missing))
            grids = [ale_grid(selection, feature, rows, spec.grid_size, spec.bins) for feature in features]
            self._grids = self._with_bases(grids, rows)
            self.groups = selection.groups(extra=missing + [grid.outside(selection.sample) for grid in self._grids])
            self.points = (2 + self._grids[0].is_categorical) * (2 + self._grids[1].is_categorical)
        else:
            self.groups = selection.groups(overridden=spec.features)
            grids = [pdp_grid(selection, feature, spec.grid_size) for feature in features]
            self._grids = self._with_bases(grids, all_rows(self.groups))
            product = [axis.ravel() for axis in np.meshgrid(*(grid.points for grid in self._grids), indexing="ij")]
            self._sweep = selection.predictor.sweep(dict(zip(spec.features, product, strict=True)))
            self.points = len(product[0])
        self._shape = len(self._grids[0].points), len(self._grids[1].points)
        self.cells = self._shape[0] * self._shape[1]

    def _with_bases(self, grids: list[Grid], rows: Indices) -> list[Grid]:
        pairs = zip(grids, self._spec.centrings, strict=True)
        return [
            with_base(grid, self.selection, rows, own.base) if own.center == "base" else grid for grid, own in pairs
        ]

    def sums(self, group: int, rows: Indices) -> SurfaceSums:
        weights = self.selection.weights(rows)
        if not self._spec.is_ale:
            return SurfaceSums(mean_over_rows(require_scorable(self._sweep(rows), rows), weights))
        cells = self._grids[0].cells(rows), self._grids[1].cells(rows)
        down, across = (
            grid.points[ale.neighbours(own, len(grid.points), grid.is_categorical)]
            for grid, own in zip(self._grids, cells, strict=True)
        )
        corners = down.repeat(len(across), axis=0), np.tile(across, (len(down), 1))
        predictions = self.selection.predictor.predict(rows, dict(zip(self._spec.features, corners, strict=True)))
        around = require_scorable(predictions, rows).reshape(-1, len(down), len(across), len(rows))
        return SurfaceSums(surfaces.cross_differences(around, cells, self._shape, weights))

    def facts(self, group: int) -> SurfaceFacts:
        rows = self.groups[group].rows
        down, across = (grid.cells(rows) for grid in self._grids)
        cells = np.where((down < 0) | (across < 0), -1, down * self._shape[1] + across)
        counts, totals = count_cells(cells, self.cells, self.selection.weights(rows))
        return SurfaceFacts(
            [grid.axis for grid in self._grids], counts.reshape(self._shape), totals.reshape(self._shape)
        )


HANDLERS: Handlers = {SurfaceSpec: partial(run_shard, SurfaceAggregator)}
