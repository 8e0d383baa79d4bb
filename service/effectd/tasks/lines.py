"""Measures ICE lines or their slopes: every row at every point of one grid."""

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.effects import pdp, summing
from effectd.effects.grids import slope_windows
from effectd.effects.moments import mean_over_rows
from effectd.tasks.axes import table_values
from effectd.tasks.counted_grids import counted_grid
from effectd.tasks.selection import LARGEST_PREDICTION, Selection, draw
from effectd.tasks.study import require_scorable, run_part
from effectd.workers.messages import KEPT_ROWS, CurveSpec, Measurement, Part, Tally, Track

CORRELATED = 0.5


class LineStudy:
    def __init__(self, selection: Selection, spec: CurveSpec) -> None:
        self.selection, self._spec = selection, spec
        feature = selection.pairing.features[spec.feature]
        self.groups = selection.groups(overridden=[spec.feature])
        self._ruler, self._counts = counted_grid(selection, spec.feature, spec.grid_size, spec.grid, self.groups)
        self.cells = self.effect_length = len(self._ruler.points)
        self._shares = [pdp.point_shares(totals) for _, totals in self._counts]
        self._line_rows = [draw(group.rows, spec.ice_lines, spec.scope.seed) for group in self.groups]

        settings, self._has_gap_point = self._ruler.points, False
        if spec.method == "derivative":
            windows = slope_windows(settings, table_values(selection, feature), spec.grid_size)
            settings = feature.as_seen(np.stack(windows, axis=1).ravel())
            self._widths = np.diff(settings)[::2, None]
        elif feature.feature.accepts_missing and not feature.is_flawless:
            self._has_gap_point = bool(np.isnan(feature.values(selection.filtered)).any())
            settings = np.append(settings, [np.nan] * self._has_gap_point)
        self.points = len(settings)
        self._sweep = selection.evaluator.sweep({spec.feature: settings})

    @np.errstate(invalid="ignore", over="ignore")
    def _observe(self, rows: Indices) -> tuple[Floats, Floats]:
        """The rows' lines or slopes, and their predictions with the feature missing."""
        predictions = self._sweep(rows)
        size = self.points - self._has_gap_point
        on_grid, on_gap = predictions[:, :size], predictions[:, size:]
        if self._spec.method == "derivative":
            require_scorable(on_grid, rows)
            return (on_grid[:, 1::2] - on_grid[:, ::2]) / np.where(self._widths > 0, self._widths, np.inf), on_gap
        return on_grid, on_gap

    def tally(self, group: int, rows: Indices) -> Tally:
        return self._tally(group, rows, *self._observe(rows))

    def local_effects(self, group: int, rows: Indices) -> tuple[Tally, Floats, Indices]:
        """For regions: the tally, each row's effect as [outputs, length, rows], and its cell."""
        lines, on_gap = self._observe(rows)
        tally, shares = self._tally(group, rows, lines, on_gap), self._shares[group]
        effects = (lines - pdp.origin(lines, shares, "mean")) * np.sqrt(shares)[:, None]
        return tally, effects, np.zeros(len(rows), np.intp)

    def _tally(self, group: int, rows: Indices, lines: Floats, on_gap: Floats) -> Tally:
        spec, shares, weights = self._spec, self._shares[group], self.selection.weights(rows)
        tally = summing.tally_lines(lines, shares, weights, is_slope=spec.method == "derivative")
        # Any wild prediction shows in the sums, so most blocks need no look at each row.
        if not all(np.abs(sums).max() < LARGEST_PREDICTION for sums in tally.values()):
            require_scorable(np.abs(lines), rows)
        if self._has_gap_point:
            tally["gap"] = mean_over_rows(on_gap, weights).data
        if spec.ice_lines:
            first, last = np.searchsorted(self._line_rows[group], [rows[0], rows[-1] + 1])
            kept = lines[:, :, np.searchsorted(rows, self._line_rows[group][first:last])]
            tally[KEPT_ROWS] = (kept - pdp.origin(kept, shares, spec.center)).transpose(2, 0, 1)
        if spec.confidence is not None:
            shown = lines - pdp.origin(lines, shares, spec.center)
            tally |= summing.tally_band(shown - self._pull_on_centre(group, rows), weights)
        return tally

    def _pull_on_centre(self, group: int, rows: Indices) -> Floats | float:
        """A row also moves a mean-centred curve through the weight that it gives to its nearest point."""
        totals = self._counts[group][1]
        if not self._spec.anchors or np.count_nonzero(totals) < 2:
            return 0.0
        curves = np.pad(np.array(self._spec.anchors[group]), ((0, 0), (0, 1)))
        counted = totals.sum() / self.selection.weights(self.groups[group].rows).sum()
        return np.asarray(curves[:, None, self._ruler.cells(rows)] / counted)

    def tracks(self) -> list[Track]:
        tracks = [group.track() for group in self.groups]
        warnings = self._ruler.warnings + self._correlation_warning()
        for track, group, counts, shown in zip(tracks, self.groups, self._counts, self._line_rows, strict=True):
            track.line_rows = shown
            track.axes, (track.counts, track.totals) = [self._ruler.axis], counts
            track.warnings += warnings
            track.prediction_std = self.selection.prediction_std
            if self._has_gap_point:
                track.gap_count = int(np.isnan(self._ruler.feature.values(group.rows)).sum())
        return tracks

    def _correlation_warning(self) -> list[tuple[str, str]]:
        explained, strongest = self.selection.design.explained(self._spec.feature)
        detail = (
            f"The other features explain {explained:.0%} of {self._spec.feature!r}, above all {strongest!r}. "
            "This curve therefore scores combinations that do not occur. Use ALE (`method=ale`)."
        )
        return [("correlated_feature", detail)] if explained > CORRELATED else []


def measure(part: Part[CurveSpec]) -> Measurement:
    return run_part(LineStudy, part)
