"""The measurements behind a curve, and what each gives back."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from effectd.arrays import Array
from effectd.messages import Axis, Measurement, Warnings
from effectd.schemas.requests import Center, Method
from effectd.stats.ale import AleSums
from effectd.stats.curve import Origin
from effectd.stats.pdp import IceSums
from effectd.stats.sums import Maximum, PartialSums

LARGEST_EXPONENT = 700


@dataclass(frozen=True)
class CurveFacts:
    axis: Axis
    counts: Array
    """The group's rows in each cell."""
    totals: Array
    """As `counts`, in weight."""
    prediction_std: Array
    """For each output."""


@dataclass(frozen=True)
class IceFacts(CurveFacts):
    curve_rows: Array
    """The rows whose ICE curves are returned."""
    missing_count: int
    warnings: Warnings


@dataclass(frozen=True)
class Centring:
    """What curves are measured from."""

    center: Center | Literal["base"]
    base: str | None = None
    """The caller's point for `base`. Without one, it is the point of most weight."""
    is_ratio: bool = False
    """Whether to give the exponential of the centred curve."""

    def origin(self, axis: Axis) -> Origin:
        return axis.base or 0 if self.center in ("start", "base") else self.center

    def shown(self, values: Array) -> Array:
        """Centred values as they are returned."""
        return np.exp(np.minimum(values, LARGEST_EXPONENT)) if self.is_ratio else values


class _Curve[Facts, Sums: PartialSums](Measurement[Facts, Sums], frozen=True):
    feature: str
    method: Method
    grid: tuple[str, ...]
    grid_size: int
    centring: Centring
    confidence: float | None


class IceSpec(_Curve[IceFacts, IceSums], frozen=True):
    """Every row at every point of one grid: for `pdp`, `ice` and `derivative`."""

    ice_lines: int
    centred_pdp: tuple[tuple[tuple[float, ...], ...], ...] = ()
    """For a band around a mean-centred PDP: the curve itself, by group and output."""


class AleSpec(_Curve[CurveFacts, AleSums], frozen=True):
    """Every row at the points beside its own value: for `ale` and `rhale`."""

    bins: int


CurveSpec = IceSpec | AleSpec


class SensitivitySums(PartialSums):
    change: Maximum
    magnitude: Maximum


class SensitivitySpec(Measurement[None, SensitivitySums], frozen=True):
    """How far any row's prediction is from that with the feature at one point, or missing."""

    feature: str
    point: float
