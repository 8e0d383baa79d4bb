"""Predicts a table's rows with some features overridden. Every statistic is built on `sweep` and `predict`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from effectd.arrays import Array, Floats, Indices, blocks_of
from effectd.caching import ByteCache
from effectd.models.binding import bind_columns
from effectd.models.bound import BoundFeature, bind_feature
from effectd.models.encoding import as_columns, tiled
from effectd.models.kept_columns import KeptColumns
from effectd.models.loaded import LoadedModel
from effectd.models.manifest import Columns, Points
from effectd.schemas.requests import Scale
from effectd.tables.table import Table
from effectd.tables.variables import without_copying

Overrides = Mapping[str, Floats]
"""For some features: numbers, or positions among the feature's levels. NaN is a missing value."""

MOST_BLOCK_ROWS, MOST_BLOCK_VALUES = 16_384, 2_000_000
BYTES_PER_LEVEL = 300
MOST_ROWS_KEPT, MOST_BYTES_KEPT = 250_000, 128 << 20


class BoundModel:
    """A model and a table, with each of the model's features joined to its column by name."""

    def __init__(self, model: LoadedModel, table: Table) -> None:
        self.model, self.table = model, table
        features = model.manifest.description.features
        bound = bind_columns(features, list(table.columns))
        self.features: dict[str, BoundFeature] = {
            name: bind_feature(name, feature, [table.columns[column] for column in columns])
            for feature, (name, columns) in zip(features, bound.items(), strict=True)
        }
        self.slots = sum(len(given.columns) for given in model.manifest.inputs)

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it holds beyond the model and the mapped table."""
        variables = [feature.variable for feature in self.features.values()]
        return sum(
            own.cells.nbytes * own.cells.flags.writeable + len(own.levels or ()) * BYTES_PER_LEVEL for own in variables
        )

    def columns(self, rows: Indices) -> list[Array]:
        """These rows as the model takes them."""
        taken = without_copying(rows)
        return as_columns(self.encode({name: feature.values(taken) for name, feature in self.features.items()}))

    @np.errstate(invalid="ignore", over="ignore")
    def encode(self, overrides: Overrides) -> Points:
        """What the model's slots are sent for these values of some features."""
        return {
            slot: own for name, values in overrides.items() for slot, own in self.features[name].encode(values).items()
        }


class Predictor:
    """Some outputs of a bound model, on one scale. A row that the model cannot score gets NaN."""

    def __init__(self, bound: BoundModel, outputs: tuple[int, ...], scale: Scale, reused_rows: int = 0) -> None:
        """`reused_rows` counts the rows that it will be asked about for one feature after another."""
        self.features, self.model = bound.features, bound.model
        self._bound, self._outputs, self._scale = bound, outputs, scale
        manifest = bound.model.manifest
        value_bytes = max(np.dtype(given.dtype).itemsize for given in manifest.inputs)
        needed = reused_rows * max(bound.slots, manifest.width) * value_bytes
        # Rows that do not all fit would each be evicted before their next use. Grids of other sizes cut other blocks.
        all_fit = reused_rows <= MOST_ROWS_KEPT and needed < MOST_BYTES_KEPT
        self.kept: ByteCache[Any] = ByteCache(min(4 * needed, MOST_BYTES_KEPT) if all_fit else 0)

    def _columns(self, rows: Indices) -> Columns:
        encode = partial(self._bound.columns, rows)
        return KeptColumns(self.kept, rows.tobytes(), encode) if self.kept.most_bytes else encode()

    def block_rows(self, points: int) -> int:
        """How many rows to predict at once, at this many points each."""
        best = self.model.engine.block
        per_row = max(points * self.model.scores_for(self._outputs), self._bound.slots, best.width)
        return max(1, min(max(best.rows, best.values // per_row), MOST_BLOCK_ROWS, MOST_BLOCK_VALUES // per_row))

    def sweep(self, points: Overrides) -> Callable[[Indices], Floats]:
        """For points that all rows share: a function from rows to their predictions, [outputs, points, rows]."""
        predict = self.model.sweep(self._bound.encode(points), self._outputs, self._scale)
        # What is derived from kept rows uses their own values, which the model must therefore be able to take.
        columns = self._columns if all(self.features[name].is_clean for name in points) else self._bound.columns
        return lambda rows: predict(columns(rows))

    def predict(self, rows: Indices, own: Overrides | None = None) -> Floats:
        """Predictions, [outputs, variants, rows], for each row's `own` overrides, which are [variants, rows]."""
        own = own or {}
        variants = max(map(len, own.values()), default=1)
        columns = self._columns(rows)
        if overridden := self._bound.encode({name: values.ravel() for name, values in own.items()}):
            columns = [
                overridden[slot] if slot in overridden else tiled(values, variants)
                for slot, values in enumerate(columns)
            ]
        predictions = self.model.sweep({}, self._outputs, self._scale)(columns)
        return predictions.reshape(len(self._outputs), variants, len(rows))

    def predict_all(self, rows: Indices) -> Floats:
        """The predictions, [outputs, 1, rows], of any number of rows as they are, made a block at a time."""
        blocks = map(self.predict, blocks_of(rows, self.block_rows(1)))
        return np.concatenate([np.zeros((len(self._outputs), 1, 0)), *blocks], axis=2)

    def picker(self, feature: str, points: Floats) -> Callable[[Indices, Indices], Floats]:
        """As `predict`, for overrides from one grid: a function of rows and of their points, [variants, rows]."""
        if len(points) > self.model.engine.cheap_points:
            return lambda rows, choices: self.predict(rows, {feature: points[choices]})
        sweep = self.sweep({feature: points})

        def pick(rows: Indices, choices: Indices) -> Floats:
            curves = sweep(rows).reshape(len(self._outputs), -1)
            return curves.take(choices * len(rows) + np.arange(len(rows)), axis=1)

        return pick
