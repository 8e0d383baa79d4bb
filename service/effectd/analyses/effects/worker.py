"""Measures ICE curves, their slopes, and ALE's local effects."""

from functools import cached_property, partial

import numpy as np

from effectd.analyses.effects.specs import AleSpec, CurveFacts, IceFacts, IceSpec, SensitivitySpec, SensitivitySums
from effectd.arrays import Floats, Indices
from effectd.compute.grids import (
    ale_grid,
    is_scored_missing,
    lacking,
    pdp_grid,
    table_values,
    with_base,
    without_empty_levels,
)
from effectd.compute.runner import Aggregator, Handlers, run_shard
from effectd.compute.selection import Selection, all_rows, draw
from effectd.compute.skipping import LARGEST_PREDICTION, require_scorable
from effectd.messages import Warnings
from effectd.stats import ale, pdp, rhale, summing
from effectd.stats.grids import slope_windows
from effectd.stats.moments import Moments, by_cell, count_cells, mean_over_rows, ratio
from effectd.stats.sums import KeptRows, Maximum

CORRELATED = 0.5


class IceAggregator(Aggregator[IceFacts, pdp.IceSums]):
    def __init__(self, selection: Selection, spec: IceSpec) -> None:
        self.selection, self._spec, feature = selection, spec, selection.features[spec.feature]
        self.groups = selection.groups(overridden=[spec.feature])
        self.grid = pdp_grid(selection, feature, spec.grid_size, spec.grid)
        if spec.centring.center == "base":
            self.grid = with_base(self.grid, selection, all_rows(self.groups), spec.centring.base)
        self.cells, self._origin = len(points := self.grid.points), spec.centring.origin(self.grid.axis)
        self._counts = [
            count_cells(self.grid.cells(group.rows), self.cells, selection.weights(group.rows)) for group in self.groups
        ]
        self.shares = [pdp.point_shares(totals) for _, totals in self._counts]
        self._curve_rows = [draw(group.rows, spec.ice_lines, spec.rows.seed) for group in self.groups]

        self._is_slope = spec.method == "derivative"
        if self._is_slope:
            windows = slope_windows(points, table_values(selection, feature), spec.grid_size)
            points = feature.as_seen(np.stack(windows, axis=1).ravel())
            self._widths = np.diff(points)[::2, None]
        self._has_missing_point = not self._is_slope and is_scored_missing(selection, feature)
        self.points = len(points) + self._has_missing_point
        self.sweep = selection.predictor.sweep({spec.feature: np.append(points, [np.nan] * self._has_missing_point)})

    def sums(self, group: int, rows: Indices) -> pdp.IceSums:
        return self.add_up(group, rows, self.sweep(rows))

    @np.errstate(invalid="ignore", over="ignore")
    def add_up(self, group: int, rows: Indices, predictions: Floats) -> pdp.IceSums:
        """The sums over these rows' predictions, [outputs, points, rows]."""
        spec, shares, weights = self._spec, self.shares[group], self.selection.weights(rows)
        curves = predictions[:, : self.cells]
        if self._is_slope:
            require_scorable(predictions, rows)
            curves = ratio(predictions[:, 1::2] - predictions[:, ::2], self._widths)
        offsets = pdp.origin(curves, shares, "none" if self._is_slope else "mean")
        sums = pdp.IceSums(summing.over_rows(curves, weights, offsets), summing.over_rows(offsets, weights))
        # Any wild prediction shows in the sums, so most blocks need no look at each row.
        if not all(np.abs(moments.data).max() < LARGEST_PREDICTION for moments in (sums.centred, sums.offsets)):
            require_scorable(np.abs(curves), rows)

        if self._is_slope:
            sizes = np.abs(predictions).max(axis=2)
            sums.slope_magnitude = Maximum(ratio(sizes[:, 1::2] + sizes[:, ::2], self._widths[:, 0]))
        elif not self.grid.is_categorical:
            sums.moves = summing.largest_moves(curves)
        if predictions.shape[1] > self.cells and self._has_missing_point:
            sums.missing = mean_over_rows(predictions[:, self.cells :], weights)
        if spec.ice_lines:
            first, last = np.searchsorted(self._curve_rows[group], [rows[0], rows[-1] + 1])
            kept = curves[:, :, np.searchsorted(rows, self._curve_rows[group][first:last])]
            sums.curves = KeptRows((kept - pdp.origin(kept, shares, self._origin)).transpose(0, 2, 1))
        if spec.confidence is not None:
            shown = curves - pdp.origin(curves, shares, self._origin)
            sums.band = summing.band_sums(shown - self._pull_on_centre(group, rows), weights)
        return sums

    def _pull_on_centre(self, group: int, rows: Indices) -> Floats | float:
        """A row also moves a mean-centred curve through the weight that it gives to its nearest point."""
        totals = self._counts[group][1]
        if not self._spec.centred_pdp or np.count_nonzero(totals) < 2:
            return 0.0
        curves = np.array(self._spec.centred_pdp[group])
        curves = np.pad(curves - (curves @ self.shares[group])[:, None], ((0, 0), (0, 1)))
        return np.asarray(curves[:, None, self.grid.cells(rows)] / (totals.sum() / self.groups[group].info.weight))

    def facts(self, group: int) -> IceFacts:
        missing = int(np.isnan(self.grid.feature.values(self.groups[group].rows)).sum())
        std, shown = self.selection.prediction_std, self._curve_rows[group]
        return IceFacts(self.grid.axis, *self._counts[group], std, shown, missing, self._if_correlated)

    @cached_property
    def _if_correlated(self) -> Warnings:
        explained, strongest = self.selection.reference.design.explained(self._spec.feature)
        detail = (
            f"The other features explain {explained:.0%} of {self._spec.feature!r}, above all {strongest!r}. "
            "This curve therefore scores combinations that do not occur. Use ALE (`method=ale`)."
        )
        return [("correlated_feature", detail)] if explained > CORRELATED else []


class AleAggregator(Aggregator[CurveFacts, ale.AleSums]):
    def __init__(self, selection: Selection, spec: AleSpec) -> None:
        self.selection, self._spec, feature = selection, spec, selection.features[spec.feature]
        missing = lacking(selection, feature)
        self.groups = selection.groups(extra=missing)
        rows = all_rows(self.groups)
        bins = rhale.candidate_count(spec.bins, len(rows)) if spec.method == "rhale" else spec.bins
        grid = ale_grid(selection, feature, rows, spec.grid_size, bins, spec.grid)
        if spec.centring.center == "base":
            grid = with_base(grid, selection, rows, spec.centring.base)
        if spec.grid or grid.is_categorical:
            self.groups = selection.groups(extra=[*missing, grid.outside(selection.sample)])
        # No row could give the local effect between two levels that a group lacks.
        self.grids = [without_empty_levels(grid, own.rows) if grid.is_categorical else grid for own in self.groups]
        self.cells = len(grid.points)
        is_swept = self.cells <= selection.predictor.model.engine.cheap_points
        self.points = self.cells if is_swept else 2 + grid.is_categorical
        self.grid, self.pick = grid, selection.predictor.picker(spec.feature, grid.points)

    def neighbours(self, group: int, rows: Indices) -> tuple[Indices, Indices]:
        """The points beside each row's value, [2 or 3, rows], as positions on the shared grid, and the row's cell."""
        grid, cells = self.grids[group], self.grids[group].cells(rows)
        on_shared_grid = np.flatnonzero(np.isin(self.grid.points, grid.points))
        return on_shared_grid[ale.neighbours(cells, len(grid.points), grid.is_categorical)], cells

    def predictions(self, group: int, rows: Indices) -> tuple[Floats, Indices]:
        """Each row's predictions at the points beside its value, [outputs, 2 or 3, rows], and its cell."""
        neighbours, cells = self.neighbours(group, rows)
        return require_scorable(self.pick(rows, neighbours), rows), cells

    def sums(self, group: int, rows: Indices) -> ale.AleSums:
        return self.add_up(group, rows, *self.predictions(group, rows))

    def add_up(self, group: int, rows: Indices, predictions: Floats, cells: Indices) -> ale.AleSums:
        """The sums over what `predictions` gives."""
        grid, weights = self.grids[group], self.selection.weights(rows)
        count, effects = len(grid.points), np.diff(predictions, axis=1)
        magnitude = np.zeros((len(effects), count))
        for own, values in zip(magnitude, np.abs(predictions).max(axis=1), strict=True):
            np.maximum.at(own, cells, values)
        position = band = None
        if not grid.is_categorical:
            low, high = grid.points[ale.neighbours(cells, count, False)]
            along = ratio(grid.values(rows) - low, high - low)
            position = Moments(by_cell(along[None], cells, count, weights).data.repeat(len(effects), axis=1))
        if self._spec.confidence is not None:
            band = ale.sum_local_effects(effects, cells, count, weights**2)
        return ale.AleSums(ale.sum_local_effects(effects, cells, count, weights), Maximum(magnitude), position, band)

    def facts(self, group: int) -> CurveFacts:
        grid, rows = self.grids[group], self.groups[group].rows
        counts = count_cells(grid.cells(rows), len(grid.points), self.selection.weights(rows))
        return CurveFacts(grid.axis, *counts, self.selection.prediction_std)


class SensitivityAggregator(Aggregator[None, SensitivitySums]):
    def __init__(self, selection: Selection, spec: SensitivitySpec) -> None:
        self.selection, self._feature = selection, selection.features[spec.feature]
        self.groups = selection.groups(overridden=[spec.feature])
        points = np.array([spec.point] + [np.nan] * is_scored_missing(selection, self._feature))
        self.points, self._sweep = len(points) + 1, selection.predictor.sweep({spec.feature: points})

    def sums(self, group: int, rows: Indices) -> SensitivitySums:
        predictions = np.concatenate([self._sweep(rows), self.selection.predictor.predict(rows)], axis=1)
        # A row that lacks the feature has no prediction of its own, unless the model handles that.
        is_void = np.isnan(self._feature.values(rows)) & (not self._feature.feature.accepts_missing)
        predictions[:, -1, is_void] = predictions[:, 0, is_void]
        change = np.nan_to_num(predictions - predictions[:, :1], nan=0, posinf=0, neginf=0)
        return SensitivitySums(*(Maximum(np.abs(own).max(axis=(1, 2))) for own in (change, predictions[:, :1])))


HANDLERS: Handlers = {
    IceSpec: partial(run_shard, IceAggregator),
    AleSpec: partial(run_shard, AleAggregator),
    SensitivitySpec: partial(run_shard, SensitivityAggregator),
}
