"""What curves are judged against, from some usable rows: how features correlate, and how much predictions vary."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.compute.skipping import are_scorable
from effectd.models.bound import BoundFeature, feature_values
from effectd.models.predictor import Predictor
from effectd.stats.correlation import Design, design_bytes
from effectd.stats.moments import weighted_std

REFERENCE_ROWS = 4096


@dataclass(frozen=True)
class Reference:
    features: Mapping[str, BoundFeature]
    predictors: list[Predictor]
    rows: Indices
    weights: Floats

    @property
    def nbytes(self) -> int:
        return design_bytes(len(self.rows), [len(own.variable.levels or ()) for own in self.features.values()])

    @cached_property
    def design(self) -> Design:
        return Design(feature_values(self.features, self.rows))

    @cached_property
    def prediction_stds(self) -> dict[Predictor, Floats]:
        """The standard deviation of each output's predictions, or 0 if no row can be scored."""
        return {predictor: self._stds(predictor.predict_all(self.rows)) for predictor in self.predictors}

    def _stds(self, predictions: Floats) -> Floats:
        weights = self.weights[scorable := are_scorable(predictions)]
        return np.array([weighted_std(values[0, scorable], weights / weights.sum()) for values in predictions])
