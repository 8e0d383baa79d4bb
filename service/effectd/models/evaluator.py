"""Predicts a table's rows with some features overridden. Every statistic is built on these two calls."""

from collections.abc import Callable, Mapping

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.models.binding import bind_columns
from effectd.models.bound import BoundFeature, bind_feature
from effectd.models.encoding import as_columns
from effectd.models.model import LoadedModel
from effectd.models.recipe import Points
from effectd.schemas.requests import Scale
from effectd.tables.table import Table
from effectd.tables.variables import Variable, plain_variable, without_copying

Settings = Mapping[str, Floats]


class Pairing:
    """A model and a table, bound by name."""

    def __init__(self, model: LoadedModel, table: Table) -> None:
        self.model, self.table = model, table
        features = model.recipe.description.features
        bound = bind_columns(features, list(table.columns))
        self.features: dict[str, BoundFeature] = {
            name: bind_feature(name, feature, [table.columns[column] for column in columns])
            for feature, (name, columns) in zip(features, bound.items(), strict=True)
        }

    def variable(self, name: str) -> Variable:
        return self.features[name].variable if name in self.features else plain_variable(self.table.columns[name])


class Evaluator:
    def __init__(self, pairing: Pairing, outputs: tuple[int, ...], scale: Scale) -> None:
        self._features, self._model = pairing.features, pairing.model
        self._outputs, self._scale = outputs, scale

    def sweep(self, settings: Settings) -> Callable[[Indices], Floats]:
        """For settings that all rows share: a function from rows to predictions, [outputs, settings, rows]."""
        predict = self._model.sweep(self._encode(settings), self._outputs, self._scale)
        return lambda rows: predict(as_columns(self._encode(self._values(rows))))

    def predict(self, rows: Indices, settings: Settings | None = None) -> Floats:
        """For each row's own settings, shaped [variants, rows]: predictions, [outputs, variants, rows]."""
        settings = settings or {}
        variants = max(map(len, settings.values()), default=1)
        repeated = {name: np.tile(values, variants) for name, values in self._values(rows).items()}
        slots = self._encode(repeated | {name: values.ravel() for name, values in settings.items()})
        predictions = self._model.sweep({}, self._outputs, self._scale)(as_columns(slots))
        return predictions.reshape(len(self._outputs), variants, len(rows))

    def picker(self, feature: str, points: Floats) -> Callable[[Indices, Indices], Floats]:
        """As `predict`, where each row's settings are among some points: a function of rows and their choices."""
        if len(points) > self._model.engine.cheap_points:
            return lambda rows, choices: self.predict(rows, {feature: points[choices]})
        sweep = self.sweep({feature: points})

        def pick(rows: Indices, choices: Indices) -> Floats:
            lines = sweep(rows).reshape(len(self._outputs), -1)
            return lines.take(choices * len(rows) + np.arange(len(rows)), axis=1)

        return pick

    def _values(self, rows: Indices) -> dict[str, Floats]:
        taken = without_copying(rows)
        return {name: feature.values(taken) for name, feature in self._features.items()}

    @np.errstate(invalid="ignore", over="ignore")
    def _encode(self, settings: Settings) -> Points:
        encoded: Points = {}
        for name, values in settings.items():
            encoded |= self._features[name].encode(values)
        return encoded
