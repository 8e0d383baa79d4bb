"""Measures two features together: on the product of their grids, or around each row's own cell."""

import numpy as np

from effectd.arrays import Indices
from effectd.effects import ale, surfaces
from effectd.effects.moments import mean_over_rows
from effectd.tasks.axes import count_cells, gap_flaws, local_ruler, shared_ruler
from effectd.tasks.selection import Selection
from effectd.tasks.steps import all_rows
from effectd.tasks.study import require_scorable, run_part
from effectd.workers.messages import Measurement, Part, SurfaceSpec, Tally, Track


class SurfaceStudy:
    def __init__(self, selection: Selection, spec: SurfaceSpec) -> None:
        self.selection, self._spec = selection, spec
        features = [selection.pairing.features[name] for name in spec.features]
        if spec.is_local:
            gaps = [flaw for feature in features for flaw in gap_flaws(selection, feature)]
            rows = all_rows(selection.groups(extra=gaps))
            self._rulers = [local_ruler(selection, feature, rows, spec.grid_size, spec.bins) for feature in features]
            self.groups = selection.groups(extra=gaps + [ruler.flaw(selection) for ruler in self._rulers])
        else:
            self._rulers = [shared_ruler(selection, feature, spec.grid_size) for feature in features]
            self.groups = selection.groups(overridden=spec.features)
        first, second = self._rulers
        self._shape = len(first.points), len(second.points)
        self.cells = self._shape[0] * self._shape[1]
        self.points = (2 + first.is_categorical) * (2 + second.is_categorical) if spec.is_local else self.cells
        if not spec.is_local:
            product = np.meshgrid(first.points, second.points, indexing="ij")
            self._sweep = selection.evaluator.sweep(
                {name: axis.ravel() for name, axis in zip(spec.features, product, strict=True)}
            )

    def tally(self, group: int, rows: Indices) -> Tally:
        weights = self.selection.weights(rows)
        if not self._spec.is_local:
            require_scorable(predictions := self._sweep(rows), rows)
            return {"cells": mean_over_rows(predictions, weights).data}
        cells = self._rulers[0].cells(rows), self._rulers[1].cells(rows)
        down, across = (
            ruler.points[ale.neighbours(own, len(ruler.points), ruler.is_categorical)]
            for ruler, own in zip(self._rulers, cells, strict=True)
        )
        corners = down.repeat(len(across), axis=0), np.tile(across, (len(down), 1))
        predictions = self.selection.evaluator.predict(rows, dict(zip(self._spec.features, corners, strict=True)))
        require_scorable(predictions, rows)
        around = predictions.reshape(-1, len(down), len(across), len(rows))
        return {"cells": surfaces.tally_cells(around, cells, self._shape, weights)}

    def tracks(self) -> list[Track]:
        tracks = [group.track() for group in self.groups]
        for track, group in zip(tracks, self.groups, strict=True):
            down, across = (ruler.cells(group.rows) for ruler in self._rulers)
            cells = np.where((down < 0) | (across < 0), -1, down * self._shape[1] + across)
            counts, totals = count_cells(cells, self.cells, self.selection.weights(group.rows))
            track.counts, track.totals = counts.reshape(self._shape), totals.reshape(self._shape)
            track.axes = [ruler.axis for ruler in self._rulers]
            track.warnings += [warning for ruler in self._rulers for warning in ruler.warnings]
        return tracks


def measure(part: Part[SurfaceSpec]) -> Measurement:
    return run_part(SurfaceStudy, part)
