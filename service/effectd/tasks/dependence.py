"""Measures what Friedman's H needs: every row with some features set to every row's values of them."""

import numpy as np

from effectd.arrays import Indices
from effectd.effects.interactions import distinct_settings
from effectd.effects.moments import by_cell, mean_over_rows
from effectd.tasks.selection import Selection
from effectd.tasks.study import require_scorable, run_part
from effectd.workers.messages import DependenceSpec, Measurement, Part, Tally, Track


class DependenceStudy:
    def __init__(self, selection: Selection, spec: DependenceSpec) -> None:
        self.selection, self.groups = selection, selection.groups()
        features = [selection.pairing.features[name] for name in spec.features]
        found = [distinct_settings(np.stack([f.values(group.rows) for f in features])) for group in self.groups]
        self._positions = [positions for _, positions in found]
        self._sweeps = [selection.evaluator.sweep(dict(zip(spec.features, values, strict=True))) for values, _ in found]
        self.points = max(values.shape[1] for values, _ in found)
        self.cells = max(len(group.rows) for group in self.groups)

    def tally(self, group: int, rows: Indices) -> Tally:
        members, positions = self.groups[group].rows, self._positions[group]
        require_scorable(predictions := self._sweeps[group](rows), rows)
        weights, places = self.selection.weights(rows), np.searchsorted(members, rows)
        totals = np.bincount(positions, self.selection.weights(members))
        per_row = {
            "own": predictions[:, positions[places], np.arange(len(rows))],
            "others": totals / totals.sum() @ predictions,
        }
        tally = {name: by_cell(values, places, len(members), weights).data for name, values in per_row.items()}
        return tally | {"these": mean_over_rows(predictions, weights).data}

    def tracks(self) -> list[Track]:
        tracks = [group.track() for group in self.groups]
        for track, positions in zip(tracks, self._positions, strict=True):
            track.positions = positions
        return tracks


def measure(part: Part[DependenceSpec]) -> Measurement:
    return run_part(DependenceStudy, part)
