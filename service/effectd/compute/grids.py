"""Chooses a feature's grid, and finds each row's place on it."""

from dataclasses import dataclass, field, replace

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.compute.selection import Selection
from effectd.compute.skipping import SkipReason
from effectd.errors import Code, EffectdError, quoted
from effectd.messages import Axis, Warnings
from effectd.models.bound import BoundFeature
from effectd.stats import grids
from effectd.stats.levels import order_levels
from effectd.stats.moments import count_cells


@dataclass(frozen=True)
class Grid:
    """A feature's points: numbers, edges of bins, or positions among its levels."""

    feature: BoundFeature
    points: Floats
    has_bins: bool = False
    warnings: Warnings = field(default_factory=list)
    base: float | None = None
    """The point at which curves are 0."""

    @property
    def is_categorical(self) -> bool:
        return self.feature.kind == "categorical"

    @property
    def axis(self) -> Axis:
        """The grid as it is sent to the web process."""
        levels = self.feature.variable.levels
        labels = None if levels is None else [levels[int(point)] for point in self.points]
        return Axis(self.points, labels, self.warnings, None if self.base is None else self.position_of(self.base))

    def position_of(self, point: float) -> int:
        """Where the base is on this grid. ALE has no value at a level without rows."""
        if point not in self.points:
            name, label = self.feature.name, self.feature.variable.label(point)
            raise EffectdError(
                Code.NO_USABLE_ROWS,
                f"ALE needs rows at the `base` of {name!r}, {label!r}, in every group. Choose another.",
            )
        return int(np.argmax(self.points == point))

    def values(self, rows: Indices) -> Floats:
        """The rows' values of the feature, as the model gets them."""
        return self.feature.as_seen(self.feature.values(rows))

    def cells(self, rows: Indices) -> Indices:
        """Each row's nearest point, level or bin. -1 for a row that has none."""
        if self.is_categorical:
            return grids.level_point(self.points, len(self.feature.variable.levels or []), self.values(rows))
        return (grids.bin_ending_at if self.has_bins else grids.nearest_point)(self.points, self.values(rows))

    def outside(self, sample: Indices) -> SkipReason:
        """The sampled rows that have a value, but no place on this grid."""
        values = self.feature.values(sample)
        is_outside = (self.cells(sample) < 0) & ~np.isnan(values) & self.feature.can_score(values)
        return SkipReason(is_outside, f"have a value of {self.feature.name!r} outside the grid")


def lacking(selection: Selection, feature: BoundFeature) -> list[SkipReason]:
    """The sampled rows without the feature. A local effect needs a row's own value, even if the model does not."""
    if feature.is_clean or not feature.feature.accepts_missing:
        return []
    is_missing = np.isnan(feature.values(selection.sample))
    return [SkipReason(is_missing, f"lack {feature.name!r}, so they have no place on an ALE curve")]


def is_scored_missing(selection: Selection, feature: BoundFeature) -> bool:
    """Whether some filtered rows lack the feature, and the model handles that."""
    may_be = feature.feature.accepts_missing and not feature.is_clean
    return may_be and bool(np.isnan(feature.values(selection.filtered)).any())


def table_values(selection: Selection, feature: BoundFeature) -> Floats:
    """The feature's usable values in the whole filtered table, sorted."""
    values = feature.values(selection.grid_rows)
    if not feature.is_clean:
        values = values[feature.can_score(values) & ~np.isnan(values)]
    if not len(values):
        raise EffectdError(Code.NO_USABLE_ROWS, f"Column {feature.name!r} has no values in these rows. Give a `grid`.")
    return np.sort(feature.as_seen(values))


def given_points(feature: BoundFeature, given: tuple[str, ...], parameter: str = "grid") -> Floats:
    """The caller's points, without repeats. Numbers are sorted, and levels keep their order."""
    points = np.array([feature.variable.read(text, parameter) for text in given], np.float64)
    is_unfit = ~feature.can_score(points)
    if feature.kind == "numeric" and not feature.feature.dtype.startswith("float"):
        is_unfit |= np.floor(points) != points
    if is_unfit.any():
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"The model cannot take {given[np.argmax(is_unfit)]!r} from `{parameter}` for {feature.name!r}, "
            f"a {feature.kind} {feature.feature.dtype} input.",
        )
    return np.unique(feature.as_seen(points)) if feature.kind == "numeric" else np.array(list(dict.fromkeys(points)))


def _if_constant(feature: BoundFeature, points: Floats) -> Warnings:
    if len(points) > 1:
        return []
    value = feature.variable.label(points[0])
    return [("constant_feature", f"{feature.name!r} is always {value} in these rows, so its curve is one point.")]


def pdp_grid(selection: Selection, feature: BoundFeature, size: int, given: tuple[str, ...] = ()) -> Grid:
    """The `given` points, or at most `size` from the whole filtered table."""
    if given:
        return Grid(feature, given_points(feature, given))
    values = table_values(selection, feature)
    if feature.kind == "numeric":
        points = np.unique(feature.as_seen(grids.numeric_grid(values, size)))
        return Grid(feature, points, False, _if_constant(feature, points))
    counts = np.bincount(values.astype(np.intp))
    points, total = grids.frequent_levels(counts, size).astype(np.float64), int(np.count_nonzero(counts))
    detail = f"{feature.name!r} has {total} levels; these are the {size} most frequent. Raise `grid_size` for more."
    return Grid(feature, points, False, [("levels_truncated", detail)] * (total > size) + _if_constant(feature, points))


def ale_grid(
    selection: Selection, feature: BoundFeature, rows: Indices, size: int, bins: int, given: tuple[str, ...] = ()
) -> Grid:
    """The `given` edges or levels, or from rows that all have the feature: `bins` bins, or `size` ordered levels."""
    if feature.kind == "categorical":
        grid = without_empty_levels(pdp_grid(selection, feature, size, given), rows)
        if given or feature.variable.is_ordered:
            return grid
        rows = rows[grid.cells(rows) >= 0]
        others = (
            (other.values(rows), other.kind == "categorical")
            for other in selection.features.values()
            if other is not feature
        )
        order = order_levels(grid.cells(rows), grid.axis.labels or [], selection.weights(rows), others)
        return Grid(feature, grid.points[order], False, grid.warnings)
    if given:
        if len(edges := given_points(feature, given)) < 2:
            raise EffectdError(Code.INVALID_PARAMETER, "ALE needs at least two distinct edges in `grid`.")
        return Grid(feature, edges, True)
    edges, is_widened = grids.ale_edges(np.sort(feature.as_seen(feature.values(rows))), bins)
    detail = f"Many rows share a value of {feature.name!r}, so extra edges were placed among its distinct values."
    return Grid(feature, edges, True, [("tied_values", detail)] * is_widened + _if_constant(feature, edges))


def with_base(grid: Grid, selection: Selection, rows: Indices, base: str | None) -> Grid:
    """The grid with a base: the caller's point, which joins it, or else the point of most weight among these rows."""
    if base is None:
        totals = count_cells(grid.cells(rows), len(grid.points), selection.weights(rows))[1]
        return replace(grid, base=float(grid.points[totals.argmax()]))
    (point,), points = given_points(grid.feature, (base,), "base"), grid.points
    if grid.has_bins and not points[0] <= point <= points[-1]:
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"The `base` of {grid.feature.name!r}, {base}, lies outside the rows, where ALE has no value.",
        )
    if point not in points:
        points = np.append(points, point) if grid.is_categorical else np.union1d(points, [point])
    return replace(grid, points=points, base=float(point))


def without_empty_levels(grid: Grid, rows: Indices) -> Grid:
    """A categorical grid less the levels that none of these rows has."""
    is_used = np.bincount(grid.cells(rows) + 1, minlength=len(grid.points) + 1)[1:] > 0
    if not is_used.any():
        raise EffectdError(Code.NO_USABLE_ROWS, f"No used row has one of the grid's levels of {grid.feature.name!r}.")
    if is_used.all():
        return grid
    empty = [label for label, used in zip(grid.axis.labels or [], is_used, strict=True) if not used]
    warning = ("empty_level", f"No used row has {grid.feature.name!r} at {quoted(empty)}, so ALE leaves that out.")
    return replace(grid, points=grid.points[is_used], warnings=[*grid.warnings, warning])
