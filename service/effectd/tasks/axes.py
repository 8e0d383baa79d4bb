"""Chooses a feature's points, and finds each row's place among them."""

from dataclasses import dataclass, field

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.effects import grids
from effectd.effects.levels import order_levels
from effectd.errors import Code, EffectdError, quoted
from effectd.models.bound import BoundFeature
from effectd.tables.names import spell
from effectd.tasks.selection import Flaw, Selection
from effectd.workers.messages import Axis


@dataclass(frozen=True)
class Ruler:
    feature: BoundFeature
    points: Floats
    has_bins: bool = False
    warnings: list[tuple[str, str]] = field(default_factory=list)

    @property
    def is_categorical(self) -> bool:
        return self.feature.kind == "categorical"

    @property
    def axis(self) -> Axis:
        levels = self.feature.variable.levels
        return Axis(self.points, None if levels is None else [levels[int(point)] for point in self.points])

    def values(self, rows: Indices) -> Floats:
        return self.feature.as_seen(self.feature.values(rows))

    def cells(self, rows: Indices) -> Indices:
        """Each row's nearest point, level or bin. -1 for a row that has none."""
        if self.is_categorical:
            return grids.level_point(self.points, len(self.feature.variable.levels or []), self.values(rows))
        return (grids.bin_ending_at if self.has_bins else grids.nearest_point)(self.points, self.values(rows))

    def flaw(self, selection: Selection) -> Flaw:
        """The sampled rows that have a value, but off this ruler."""
        values = self.feature.values(selection.sample)
        is_off = (self.cells(selection.sample) < 0) & ~np.isnan(values) & self.feature.can_score(values)
        return Flaw(np.flatnonzero(is_off), "rows_skipped", f"have a value of {self.feature.name!r} outside the grid")


def gap_flaws(selection: Selection, feature: BoundFeature) -> list[Flaw]:
    """A local effect needs the row's own value, even where the model handles gaps."""
    if feature.is_flawless or not feature.feature.accepts_missing:
        return []
    gaps = np.flatnonzero(np.isnan(feature.values(selection.sample)))
    return [Flaw(gaps, "rows_skipped", f"lack {feature.name!r}, so they have no place on an ALE curve")]


def table_values(selection: Selection, feature: BoundFeature) -> Floats:
    """The feature's usable values in the whole filtered table, sorted."""
    values = feature.values(selection.filtered)
    if not feature.is_flawless:
        values = values[feature.can_score(values) & ~np.isnan(values)]
    if not len(values):
        raise EffectdError(Code.NO_USABLE_ROWS, f"Column {feature.name!r} has no values in these rows. Give a `grid`.")
    return np.sort(feature.as_seen(values))


def given_points(feature: BoundFeature, grid: tuple[str, ...]) -> Floats:
    points = np.array([feature.variable.read(text, "grid") for text in grid], np.float64)
    is_unfit = ~feature.can_score(points)
    if feature.kind == "numeric" and not feature.feature.dtype.startswith("float"):
        is_unfit |= np.floor(points) != points
    if is_unfit.any():
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"The model cannot take {grid[np.argmax(is_unfit)]!r} from `grid` for {feature.name!r}, "
            f"a {feature.kind} {feature.feature.dtype} input.",
        )
    if feature.kind == "numeric":
        return np.unique(feature.as_seen(points))
    return np.array(list(dict.fromkeys(points)))


def _frequent(feature: BoundFeature, values: Floats, size: int) -> tuple[Floats, list[tuple[str, str]]]:
    counts = np.bincount(values.astype(np.intp))
    points, total = grids.frequent_levels(counts, size).astype(np.float64), np.count_nonzero(counts)
    detail = f"{feature.name!r} has {total} levels; these are the {size} most frequent. Raise `grid_size` for more."
    return points, [("levels_truncated", detail)] if total > size else []


def _constant(feature: BoundFeature, points: Floats) -> list[tuple[str, str]]:
    if len(points) > 1:
        return []
    levels = feature.variable.levels
    value = spell(points[0]) if levels is None else levels[int(points[0])]
    return [("constant_feature", f"{feature.name!r} is always {value} in these rows, so its curve is one point.")]


def shared_ruler(selection: Selection, feature: BoundFeature, size: int, grid: tuple[str, ...] = ()) -> Ruler:
    """For a PDP."""
    if grid:
        return Ruler(feature, given_points(feature, grid))
    values = table_values(selection, feature)
    if feature.kind == "categorical":
        points, warnings = _frequent(feature, values, size)
    else:
        points, warnings = np.unique(feature.as_seen(grids.numeric_grid(values, size))), []
    return Ruler(feature, points, False, warnings + _constant(feature, points))


def local_ruler(
    selection: Selection, feature: BoundFeature, rows: Indices, size: int, bins: int, grid: tuple[str, ...] = ()
) -> Ruler:
    """For ALE, from rows that all have the feature."""
    if feature.kind == "categorical":
        ruler = without_empty_levels(shared_ruler(selection, feature, size, grid), rows)
        if grid:
            return ruler
        rows = rows[ruler.cells(rows) >= 0]
        others = (
            (other.values(rows), other.kind == "categorical")
            for other in selection.pairing.features.values()
            if other is not feature
        )
        order = order_levels(ruler.cells(rows), ruler.axis.labels or [], selection.weights(rows), others)
        return Ruler(feature, ruler.points[order], False, ruler.warnings)
    if grid:
        edges = given_points(feature, grid)
        if len(edges) < 2:
            raise EffectdError(Code.INVALID_PARAMETER, "ALE needs at least two distinct edges in `grid`.")
        return Ruler(feature, edges, True)
    edges, is_widened = grids.ale_edges(np.sort(feature.as_seen(feature.values(rows))), bins)
    detail = f"Many rows share a value of {feature.name!r}, so extra edges were placed among its distinct values."
    return Ruler(feature, edges, True, [("tied_values", detail)] * is_widened + _constant(feature, edges))


def without_empty_levels(ruler: Ruler, rows: Indices) -> Ruler:
    cells = ruler.cells(rows)
    is_used = np.bincount(cells[cells >= 0], minlength=len(ruler.points)) > 0
    if not is_used.any():
        raise EffectdError(Code.NO_USABLE_ROWS, f"No used row has one of the grid's levels of {ruler.feature.name!r}.")
    if is_used.all():
        return ruler
    empty = [label for label, used in zip(ruler.axis.labels or [], is_used, strict=True) if not used]
    warning = ("empty_level", f"No used row has {ruler.feature.name!r} at {quoted(empty)}, so ALE leaves that out.")
    return Ruler(ruler.feature, ruler.points[is_used], False, [*ruler.warnings, warning])


def count_cells(cells: Indices, count: int, weights: Floats) -> tuple[Indices, Floats]:
    """Rows and weight in each cell. Rows without a cell are not counted."""
    return np.bincount(cells + 1, minlength=count + 1)[1:], np.bincount(cells + 1, weights, count + 1)[1:].astype(
        np.float64
    )
