"""Measures ALE's local effects: each row at the points beside its own value."""

from functools import lru_cache

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.effects import ale, rhale
from effectd.effects.moments import by_cell, ratio
from effectd.effects.summing import over_rows
from effectd.tasks.axes import count_cells, gap_flaws, local_ruler, without_empty_levels
from effectd.tasks.selection import Group, Selection
from effectd.tasks.study import require_scorable, run_part
from effectd.workers.messages import CurveSpec, Measurement, Part, Tally, Track


def all_rows(groups: list[Group]) -> Indices:
    return groups[0].rows if len(groups) == 1 else np.concatenate([group.rows for group in groups])


class StepStudy:
    def __init__(self, selection: Selection, spec: CurveSpec) -> None:
        self.selection, self._spec = selection, spec
        feature = selection.pairing.features[spec.feature]
        gaps = gap_flaws(selection, feature)
        self.groups = selection.groups(extra=gaps)
        rows = all_rows(self.groups)
        bins = rhale.candidate_count(spec.bins, len(rows)) if spec.method == "rhale" else spec.bins
        ruler = local_ruler(selection, feature, rows, spec.grid_size, bins, spec.grid)
        if spec.grid or ruler.is_categorical:
            self.groups = selection.groups(extra=[*gaps, ruler.flaw(selection)])
        # No row could give the step between two levels that a group lacks.
        self._rulers = [without_empty_levels(ruler, g.rows) if ruler.is_categorical else ruler for g in self.groups]
        self.cells, self.effect_length = len(ruler.points), 1 + ruler.is_categorical
        self.points = (
            self.cells if self.cells <= selection.pairing.model.engine.cheap_points else self.effect_length + 1
        )
        # Groups mostly share their points.
        self._picker = lru_cache(1)(lambda points: selection.evaluator.picker(spec.feature, np.frombuffer(points)))

    def tally(self, group: int, rows: Indices) -> Tally:
        return self.local_effects(group, rows)[0]

    def local_effects(self, group: int, rows: Indices) -> tuple[Tally, Floats, Indices]:
        """For regions: the tally, each row's steps as [outputs, 1 or 2, rows], and its cell."""
        ruler, weights = self._rulers[group], self.selection.weights(rows)
        cells, count = ruler.cells(rows), len(ruler.points)
        neighbours = ale.neighbours(cells, count, ruler.is_categorical)
        predictions = self._picker(ruler.points.tobytes())(rows, neighbours)
        require_scorable(predictions, rows)
        steps = np.diff(predictions, axis=1)
        tally = ale.tally_steps(steps, cells, count, weights, self._spec.confidence is not None)
        tally["levels"] = over_rows(predictions[:, :1], weights)
        if not ruler.is_categorical:
            low, high = ruler.points[neighbours]
            along = ratio(ruler.values(rows) - low, high - low)
            tally["position"] = by_cell(along[None], cells, count, weights).data.repeat(len(steps), axis=1)
        return tally, steps, cells

    def tracks(self) -> list[Track]:
        tracks = [group.track() for group in self.groups]
        for track, group, ruler in zip(tracks, self.groups, self._rulers, strict=True):
            track.axes = [ruler.axis]
            track.warnings += ruler.warnings
            weights = self.selection.weights(group.rows)
            track.counts, track.totals = count_cells(ruler.cells(group.rows), len(ruler.points), weights)
        return tracks


def measure(part: Part[CurveSpec]) -> Measurement:
    return run_part(StepStudy, part)
