"""Weighted sums that merge across blocks of rows, so that rows × grid is never held at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from effectd.arrays import Array, Floats, Indices

FIELDS = 6


@dataclass(frozen=True)
class Moments:
    """One array, [field, series, cell], so that it travels and merges in one piece."""

    data: Floats

    @property
    def weight(self) -> Floats:
        return self.data[0, ...]

    @property
    def mean(self) -> Floats:
        return self.data[1, ...]

    @property
    def squares(self) -> Floats:
        """Σ weight·(x − mean)²"""
        return self.data[2, ...]

    @property
    def absolute(self) -> Floats:
        """Σ weight·|x|"""
        return self.data[3, ...]

    @property
    def low(self) -> Floats:
        return self.data[4, ...]

    @property
    def high(self) -> Floats:
        return self.data[5, ...]

    @property
    def variance(self) -> Floats:
        return ratio(self.squares, self.weight)

    @property
    def magnitude(self) -> float:
        return float(np.abs(self.data[4:]).max())

    def __getitem__(self, series: int) -> "Moments":
        return Moments(self.data[:, series])

    def squares_about(self, centre: Floats) -> Floats:
        return self.squares + self.weight * (self.mean - centre) ** 2


def ratio(numerator: Array, denominator: Array) -> Floats:
    """0 where there is nothing to divide by."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def weighted_std(values: Floats, shares: Floats) -> float:
    return float(np.sqrt(shares @ (values - shares @ values) ** 2))


def mean_over_rows(values: Floats, weights: Floats) -> Moments:
    """Of [series, cells, rows]. Only the weight and the mean are filled."""
    moments = Moments(np.zeros((FIELDS, *values.shape[:-1])))
    moments.weight[...] = weights.sum()
    moments.mean[...] = values @ weights / weights.sum()
    return moments


def by_cell(values: Floats, cells: Indices, count: int, weights: Floats) -> Moments:
    """Of [series, rows], where each row belongs to one cell. The extremes are left at 0."""
    moments = Moments(np.zeros((FIELDS, len(values), count)))
    moments.weight[...] = total = np.bincount(cells, weights, count)
    for series, own in enumerate(values):
        moments.mean[series] = mean = ratio(np.bincount(cells, weights * own, count), total)
        moments.squares[series] = np.bincount(cells, weights * (own - mean[cells]) ** 2, count)
        moments.absolute[series] = np.bincount(cells, weights * np.abs(own), count)
    return moments


def merge(parts: Sequence[Floats] | Floats) -> Moments:
    """Pools parts as in Chan, Golub and LeVeque (1979), which stays exact for large offsets."""
    if len(parts) == 1:
        return Moments(parts[0])
    stack = Moments(np.array(parts).swapaxes(0, 1))
    pooled = Moments(stack.data.sum(axis=1))
    pooled.mean[...] = mean = ratio((stack.weight * stack.mean).sum(axis=0), pooled.weight)
    pooled.squares[...] = stack.squares_about(mean).sum(axis=0)
    pooled.low[...], pooled.high[...] = stack.low.min(axis=0), stack.high.max(axis=0)
    return pooled
