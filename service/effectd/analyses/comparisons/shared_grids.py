"""In a worker: one grid for two models or two tables, and how far a column's distribution has moved."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from effectd.analyses.comparisons.specs import SharedGrid, SharedGridSpec, Side
from effectd.analyses.effects.specs import AleSpec, CurveSpec
from effectd.arrays import Array, Floats, Indices, Mask
from effectd.compute.grids import Grid, ale_grid, lacking, table_values, with_base
from effectd.compute.selection import Selection, all_rows
from effectd.compute.worker_cache import WorkerCache
from effectd.errors import Code, EffectdError, quoted
from effectd.messages import Warnings
from effectd.models.bound import BoundFeature
from effectd.stats import grids
from effectd.stats.stability import stability_index
from effectd.tables.names import NameIndex, as_number, loose_label, natural_order, spell
from effectd.tables.variables import Variable

PSI_BINS = 10

Reader = tuple[Selection, BoundFeature]


def _read(feature: BoundFeature, labels: list[str]) -> Floats:
    """Labels as a feature's values, with NaN for one that its model cannot take."""
    find = as_number if feature.kind == "numeric" else feature.variable.index.find
    points = np.array([find(label) for label in labels], np.float64)
    return np.where(feature.can_score(points), points, np.nan)


def points_in(feature: BoundFeature, grid: Grid) -> Floats:
    """Another model's grid as this feature's values, with NaN for a point that its model cannot take."""
    labels = grid.axis.labels
    return np.where(feature.can_score(grid.points), grid.points, np.nan) if labels is None else _read(feature, labels)


def not_shared(feature: str, labels: Array, is_shared: Mask) -> Warnings:
    """The warning for levels that only one side can score. It is an error if that holds for all."""
    detail = f"Only one side can score {feature!r} at {quoted(labels[~is_shared])}"
    if not is_shared.any():
        raise EffectdError(Code.COLUMN_MISMATCH, f"{detail}, so there is nothing to compare. Spell the levels alike.")
    return [] if is_shared.all() else [("levels_not_shared", f"{detail}, which is left out.")]


def shared_grid(cache: WorkerCache, spec: SharedGridSpec) -> SharedGrid:
    """What makes the curves of two datasets comparable: the same grid, base and groups."""
    edges = spec.sides[1].rows.group_edges
    for side in spec.sides[::-1]:  # A number is cut into the baseline's ranges, if it has enough values for any.
        rules = [rule for subset in cache.selection(side.rows).sampled() for rule in subset.rules]
        edges = edges or tuple(rule.values[0] for rule in rules if rule.op == ">")
    sides = [replace(side, rows=replace(side.rows, group_edges=edges)) for side in spec.sides]
    selections = [cache.selection(side.rows) for side in sides]
    readers = [(own, own.features[side.feature]) for own, side in zip(selections, sides, strict=True) if side.feature]

    curve, kinds = spec.curve, {feature.kind for _, feature in readers}
    if len(kinds) > 1 and isinstance(curve, AleSpec):
        raise EffectdError(
            Code.COLUMN_MISMATCH, f"{curve.feature!r} has levels on one side and numbers on the other. Use `pdp`."
        )
    grid, warnings = (_levels if "categorical" in kinds else _numbers)(curve, readers)
    if len(kinds) > 1:  # The side that takes numbers sorts them.
        grid = tuple(sorted(grid, key=natural_order))
    base = curve.centring.base
    if curve.centring.center == "base" and base is None:
        selection, feature = readers[-1]
        own = Grid(feature, _read(feature, list(grid)), isinstance(curve, AleSpec) and kinds == {"numeric"})
        base = grid[own.position_of(with_base(own, selection, selection.sample, None).base or 0.0)]
    return SharedGrid(grid, base, edges, _stability(cache, sides, curve.feature), warnings)


def _numbers(curve: CurveSpec, readers: list[Reader]) -> tuple[tuple[str, ...], Warnings]:
    if curve.grid:
        return curve.grid, []
    if isinstance(curve, AleSpec):
        used = [own.as_seen(own.values(all_rows(rows.groups(extra=lacking(rows, own))))) for rows, own in readers]
        points = grids.ale_edges(np.sort(np.concatenate(used)), curve.bins)[0]
    else:
        values = np.sort(np.concatenate([table_values(*reader) for reader in readers]))
        points = grids.numeric_grid(values, curve.grid_size)
    for _, feature in readers:
        points = np.unique(feature.as_seen(points) if feature.feature.dtype.startswith("float") else np.round(points))
    if len(points) == 1 and isinstance(curve, AleSpec):  # A constant column has one point, and ALE needs a bin.
        points = np.append(points, points + max(1, abs(points[0])))
    return tuple(map(spell, points)), []


def _levels(curve: CurveSpec, readers: list[Reader]) -> tuple[tuple[str, ...], Warnings]:
    if curve.grid:
        return curve.grid, []
    selection, lead = next(reader for reader in readers if reader[1].kind == "categorical")
    counts: Counter[str] = Counter()
    for reader in readers:
        values, totals = grids.distinct_counts(table_values(*reader))
        for label, total in zip(map(reader[1].variable.label, values), totals.tolist(), strict=True):
            counts[label if (level := lead.variable.index.find(label)) is None else lead.variable.label(level)] += total
    labels = [label for label, _ in counts.most_common(curve.grid_size)]
    is_shared = np.asarray(~np.isnan([_read(feature, labels) for _, feature in readers]).any(axis=0))
    warnings = not_shared(curve.feature, np.array(labels, object), is_shared)
    if len(counts) > len(labels):
        warnings.append(
            ("levels_truncated", f"{curve.feature!r} has {len(counts)} levels; these are the most frequent.")
        )

    order = lead.variable.levels or []
    if isinstance(curve, AleSpec):
        rows = all_rows(selection.groups(extra=lacking(selection, lead)))
        order = ale_grid(selection, lead, rows, curve.grid_size, curve.bins).axis.labels or []
    kept = {label for label, is_kept in zip(labels, is_shared, strict=True) if is_kept}
    return tuple(label for label in order if label in kept), warnings


def _stability(cache: WorkerCache, sides: list[Side], name: str) -> dict[str | None, float]:
    """Each group's population stability index, over all rows that pass the filter."""
    columns = []
    for side in sides:
        selection = cache.selection(replace(side.rows, sample_size=None))
        if len(names := [side.feature] if side.feature else NameIndex(selection.table.columns).alike(name)) != 1:
            return {}
        groups = {subset.label: rows for subset, rows in selection.sampled().items()}
        columns.append((selection, selection.variable(names[0]), groups))
    has_levels = any(variable.levels is not None for _, variable, _ in columns)

    found = {}
    for label in columns[0][2].keys() & columns[1][2].keys():
        baseline = columns[1][1].values(columns[1][2][label])
        known = np.sort(baseline[~np.isnan(baseline)])
        edges = None if has_levels else np.unique(grids.bin_ends(known, PSI_BINS)[:-1]) if len(known) else known
        totals = [
            _totals(variable, groups[label], own.weights(groups[label]), edges) for own, variable, groups in columns
        ]
        found[label] = stability_index(*totals)
    return found


def _totals(variable: Variable, rows: Indices, weights: Floats, edges: Floats | None) -> defaultdict[object, float]:
    """The weight in each bin between the edges or, without edges, at each level. None stands for missing values."""
    values = variable.values(rows)
    cells = values if edges is None else np.where(np.isnan(values), np.nan, grids.count_below(edges, values))
    distinct, positions = np.unique(cells, return_inverse=True)
    totals = defaultdict[object, float](float)
    for cell, total in zip(distinct.tolist(), np.bincount(positions, np.nan_to_num(weights)).tolist(), strict=True):
        totals[None if cell != cell else cell if edges is not None else loose_label(variable.label(cell))] += total
    return totals
