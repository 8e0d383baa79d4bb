"""What a comparison asks of the workers."""

from dataclasses import dataclass

from effectd.analyses.effects.specs import CurveFacts, CurveSpec, IceFacts
from effectd.messages import Measurement, RowSpec, Task, Warnings
from effectd.stats.ale import AleSums
from effectd.stats.moments import Moments
from effectd.stats.pdp import IceSums
from effectd.stats.sums import PartialSums


class PredictionSums(PartialSums):
    predictions: Moments
    """[6, outputs, models]"""


class PredictionSpec(Measurement[None, PredictionSums], frozen=True):
    """Each model's predictions for the rows as they are."""


class PairedIceSums(PartialSums):
    candidate: IceSums
    baseline: IceSums
    difference: IceSums


class PairedAleSums(PartialSums):
    candidate: AleSums
    baseline: AleSums
    difference: AleSums


class PairedIceSpec(Measurement[IceFacts, PairedIceSums], frozen=True):
    """A curve of two models on the same rows, and of their difference."""

    curve: CurveSpec


class PairedAleSpec(Measurement[CurveFacts, PairedAleSums], frozen=True):
    curve: CurveSpec


@dataclass(frozen=True)
class Side:
    """One model on one of two datasets."""

    rows: RowSpec
    feature: str | None
    """In its table's spelling. None if the model does not read it."""


@dataclass(frozen=True)
class SharedGrid:
    grid: tuple[str, ...]
    base: str | None
    group_edges: tuple[str, ...]
    psi: dict[str | None, float]
    """By group. Empty if one of the tables lacks the column."""
    warnings: Warnings


class SharedGridSpec(Task[SharedGrid], frozen=True):
    """A grid and groups that fit two datasets."""

    curve: CurveSpec
    sides: tuple[Side, Side]
