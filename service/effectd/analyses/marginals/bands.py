"""In a worker: cuts any column into bands."""

from dataclasses import dataclass, field

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.errors import Code, EffectdError
from effectd.messages import Warnings
from effectd.stats import grids
from effectd.stats.moments import ratio
from effectd.tables.dates import DAY, as_date
from effectd.tables.variables import Variable


@dataclass(frozen=True)
class Bands:
    """Ranges between edges, or single values or levels."""

    variable: Variable
    points: Floats
    has_edges: bool
    warnings: Warnings = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.points) - self.has_edges

    def cells(self, values: Floats) -> Indices:
        """Each value's band. A missing value gets one past the last, and one that is in no band gets -1."""
        if self.has_edges:
            cells = np.maximum(grids.bin_ending_at(self.points, values) - 1, -1)
        else:
            order = np.argsort(self.points)
            cells = order[np.minimum(grids.count_below(self.points[order], values), len(order) - 1)]
            cells[self.points[cells] != values] = -1
        return np.where(np.isnan(values), len(self), cells)

    def centres(self, values: Floats, weights: Floats) -> Floats:
        """The weighted mean of the values in each band, or the middle of one that has none."""
        if not self.has_edges:
            return self.points
        cells, count = self.cells(values), len(self) + 1
        totals, sums = (np.bincount(cells, own, count)[:-1] for own in (weights, weights * np.nan_to_num(values)))
        means = np.clip(ratio(sums, totals), self.points[:-1], self.points[1:])
        return np.where(totals > 0, means, self.points[:-1] / 2 + self.points[1:] / 2)

    def as_list(self, points: Floats) -> list[float | str]:
        """Points as they are returned: numbers, or labels for levels and dates."""
        if self.variable.is_date and not (self.points % DAY).any():
            points = points // DAY * DAY
        is_numeric = self.variable.levels is None and not self.variable.is_date
        return list(points.tolist()) if is_numeric else list(map(self.variable.label, points))


def read_point(variable: Variable, text: str, parameter: str) -> float:
    """A caller's number, date or level."""
    date = as_date(text) if variable.is_date else None
    return variable.read(text, parameter) if date is None else date


def bands_of(variable: Variable, values: Floats, given: tuple[str, ...], bins: int, most_levels: int) -> Bands:
    """The `given` edges or levels, or else bands for these values of the variable."""
    if given:
        points = np.array(list(dict.fromkeys(read_point(variable, text, "grid") for text in given)), np.float64)
        if variable.levels is None and len(points) < 2:
            raise EffectdError(Code.INVALID_PARAMETER, "Bands need at least two distinct edges in `grid`.")
        return Bands(variable, np.sort(points), True) if variable.levels is None else Bands(variable, points, False)
    if not len(ordered := np.sort(values[np.isfinite(values)])):
        raise EffectdError(Code.NO_USABLE_ROWS, f"Column {variable.name!r} has no values in these rows. Give a `grid`.")
    distinct, counts = grids.distinct_counts(ordered)
    if variable.levels is None and len(distinct) > bins:
        return Bands(variable, grids.ale_edges(ordered, bins)[0], True)
    if variable.levels is None or len(distinct) <= most_levels:
        return Bands(variable, distinct, False)
    detail = f"{variable.name!r} has {len(distinct)} levels; these are the most frequent. Raise `grid_size` for more."
    return Bands(variable, distinct[grids.frequent_levels(counts, most_levels)], False, [("levels_truncated", detail)])
