"""Predicts each of a few rows with every feature at every point, all as one batch of plain rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched
from typing import Any, cast

import numpy as np

from effectd.analyses.base import as_part
from effectd.analyses.effects.specs import LARGEST_EXPONENT
from effectd.analyses.whatif.plan import ProfileSpec, ReadRow, Value, bad_cell
from effectd.arrays import Floats, Indices, blocks_of
from effectd.compute.grids import Grid, given_points, pdp_grid
from effectd.compute.runner import Handlers
from effectd.compute.selection import Selection
from effectd.compute.worker_cache import WorkerCache
from effectd.errors import Code, EffectdError, quoted
from effectd.formats import Json
from effectd.messages import RowSpec, Warnings
from effectd.models.bound import BoundFeature, bind_feature
from effectd.tables.names import as_number, loose_label, spell
from effectd.tables.table import Table

FEATURES_AT_ONCE, VALUES_AT_ONCE = 16, 2_000_000


def profile_rows(cache: WorkerCache, spec: ProfileSpec) -> bytes:
    """The fields of `WhatIfResult`."""
    selection = cache.selection(RowSpec(spec.reference.models, spec.table, spec.reference.scale))
    features = {bound.feature.name: bound for bound in selection.features.values()}
    warnings = [warning for bound in features.values() for warning in _check(bound)]
    rows, manifest = np.arange(selection.table.rows), selection.predictor.model.manifest
    own = selection.predictor.predict_all(rows)[:, 0]
    if not (is_finite := np.isfinite(own).all(axis=0)).all():
        raise EffectdError(
            Code.NO_USABLE_ROWS,
            f"The model gives no finite prediction for row {is_finite.argmin()} of `rows` (counting from 0).",
        )

    outputs = [manifest.description.outputs[output] for output in spec.reference.outputs]
    grids = {name: _grid(cache, spec, features[name]) for name in spec.features}
    ranked: list[tuple[int, float, Json]] = []
    for name, block, curves in _curves(selection, grids, rows):
        values = features[name].as_seen(features[name].values(block))
        for row, value, own_curves in zip(block.tolist(), values.tolist(), curves.transpose(2, 0, 1), strict=True):
            current = _as_on_grid(grids[name].feature, features[name], value)
            for output, prediction, curve in zip(outputs, own[:, row].tolist(), own_curves, strict=True):
                profile = _profile(grids[name], current, prediction, curve, spec.is_ratio)
                spread = max(profile["values"], default=0) - min(profile["values"], default=0)
                ranked.append((row, -spread, {"row": row, "feature": spec.features[name], "output": output} | profile))

    shown = np.exp(np.minimum(own, LARGEST_EXPONENT)) if spec.is_ratio else own
    warnings += [warning for grid in grids.values() for warning in grid.warnings]
    warnings += [own for own in selection.groups()[0].info.warnings if own[0] == "scale_clipped"]
    fields = {
        "predictions": [
            {"row": row, "output": output, "value": value}
            for row, values in enumerate(shown.T.tolist())
            for output, value in zip(outputs, values, strict=True)
        ],
        "profiles": [profile for *_, profile in sorted(ranked, key=lambda item: item[:2])],
        "engine": manifest.engine,
        "warnings": [{"code": code, "detail": detail} for code, detail in warnings],
    }
    return as_part(fields)


def _check(bound: BoundFeature) -> Warnings:
    """Refuses the first row whose value the model cannot take, and warns of labels that it does not know."""
    values, feature = bound.values(), bound.feature
    found = bound.problems(values)
    for is_wrong, cause in (
        (found.missing & (not feature.accepts_missing), "is missing, and the model is not known to handle that"),
        (found.out_of_range, "is too large for the model's input"),
    ):
        if is_wrong.any():
            raise bad_cell(int(is_wrong.argmax()), bound.name, cause)
    if not found.unknown.any():
        return []
    row = int(found.unknown.argmax())
    error = bad_cell(row, bound.name, f"has {bound.variable.label(values[row])[:80]!r}, which the model does not know")
    if not feature.scores_unknown:
        raise EffectdError(error.code, f"{error.detail} It knows {quoted(feature.levels or [])}.")
    return [("unknown_category", f"{error.detail} It is scored as any unknown category.")]


def _grid(cache: WorkerCache, spec: ProfileSpec, own: BoundFeature) -> Grid:
    """The caller's points, or the reference dataset's grid."""
    name = spec.features[own.feature.name]
    if not spec.grid:
        reference = cache.selection(replace(spec.reference, sample_size=1, group_by=None, group_edges=()))
        # Online callers ask again and again, each time for other rows, and a grid takes a pass over the table.
        if (kept := reference.grids.get(name)) is None or kept[0] != spec.grid_size:
            kept = reference.grids[name] = spec.grid_size, pdp_grid(reference, reference.features[name], spec.grid_size)
        return cast(Grid, kept[1])
    if own.kind == "categorical":  # The rows alone may lack the levels.
        cells = [
            as_number(text) if own.variable.column and own.variable.column.kind == "number" else text
            for text in spec.grid
        ]
        own = bind_feature(name, own.feature, [Table.from_values({name: cells}).columns[name]])
    return Grid(own, given_points(own, spec.grid))


def _curves(selection: Selection, grids: dict[str, Grid], rows: Indices) -> Iterator[tuple[str, Indices, Floats]]:
    """For each feature and block of rows: their predictions on its grid, [outputs, points, rows]."""
    spec, slots = selection.spec, selection.models[0].columns(rows)
    predict = selection.predictor.model.sweep({}, spec.outputs, spec.scale)
    for batch in map(dict, batched(grids.items(), FEATURES_AT_ONCE, strict=False)):
        ends = np.cumsum([len(grid.points) for grid in batch.values()])
        width = max(len(slots), selection.predictor.model.engine.block.width)
        for block in blocks_of(rows, max(1, VALUES_AT_ONCE // (ends[-1] * width))):
            columns = [np.tile(np.asarray(values)[block], (ends[-1], 1)) for values in slots]
            for grid, end in zip(batch.values(), ends, strict=True):
                for slot, values in grid.feature.encode(grid.points).items():
                    columns[slot][end - len(values) : end] = values[:, None]
            curves = predict([values.ravel() for values in columns]).reshape(len(spec.outputs), ends[-1], len(block))
            yield from (
                (name, block, own) for name, own in zip(batch, np.split(curves, ends[:-1], axis=1), strict=True)
            )


def _profile(grid: Grid, current: float | str | None, prediction: float, curve: Floats, is_ratio: bool) -> Json:
    """One curve with the row's own value in it, and without any point that has no finite prediction."""
    points = {
        point: value for point, value in zip(grid.axis.as_list(), curve.tolist(), strict=True) if math.isfinite(value)
    }
    if isinstance(current, str) and current not in points:
        current = next((str(label) for label in points if loose_label(str(label)) == loose_label(current)), current)
    if current is not None:
        points[current] = prediction
    ordered: list[Any] = list(points)
    if not grid.is_categorical:
        ordered.sort()
    values = [
        math.exp(min(points[point] - prediction, LARGEST_EXPONENT)) if is_ratio else points[point] for point in ordered
    ]
    return {"kind": grid.feature.kind, "current": current, "grid": ordered, "values": values}


def read_row(cache: WorkerCache, task: ReadRow) -> dict[str, Value]:
    """A stored row's number or label for each of the model's features, or None where it is missing."""
    bound = cache.bound_model(task.model, task.dataset)
    if task.row >= bound.table.rows:
        raise EffectdError(
            Code.INVALID_PARAMETER, f"The dataset's rows are 0 to {bound.table.rows - 1:,}, not {task.row}."
        )
    row = np.array([task.row])
    return {name: _as_returned(own, float(own.values(row)[0])) for name, own in bound.features.items()}


def _as_on_grid(reference: BoundFeature, own: BoundFeature, value: float) -> float | str | None:
    """A row's value in the grid's terms. A table's true and false are levels, where a request may send 1 and 0."""
    if reference.kind == own.kind or not math.isfinite(value):
        return _as_returned(own, value)
    if own.sent is not None:
        return float(own.sent[int(value)])
    levels = np.flatnonzero(np.asarray(reference.sent)[:-1] == value)
    return reference.variable.label(levels[0]) if len(levels) else spell(value)


def _as_returned(feature: BoundFeature, value: float) -> float | str | None:
    if not math.isfinite(value):
        return None
    return value if feature.kind == "numeric" else feature.variable.label(value)


HANDLERS: Handlers = {ProfileSpec: profile_rows, ReadRow: read_row}
