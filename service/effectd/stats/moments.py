"""Weighted moments that merge across blocks of rows, so that rows × grid is never held at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from effectd.arrays import Array, Floats, Indices

FIELDS = 6


@dataclass(frozen=True)
class Moments:
    """Weight, mean, squares, absolute sum, lowest and highest value, as one array: [6, outputs, cells]."""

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
    def magnitude(self) -> Floats:
        """The largest |x|."""
        return np.asarray(np.abs(self.data[4:]).max(axis=0))

    def __getitem__(self, output: int) -> Moments:
        return Moments(self.data[:, output])

    def squares_about(self, centre: Floats) -> Floats:
        """Σ weight·(x − centre)²"""
        return self.squares + self.weight * (self.mean - centre) ** 2

    def rescaled(self, times: Floats, plus: Floats | float = 0.0) -> Moments:
        """The moments of times·x + plus, for one output. `absolute` is right only where plus is 0."""
        ones = np.ones_like(times)
        data = self.data * np.stack([ones, times, times**2, times, ones, ones])
        data[1] += plus
        return Moments(data)

    def pooled(self) -> Moments:
        """Pools along axis 1 as in Chan, Golub and LeVeque (1979), which stays exact for large offsets."""
        pooled = Moments(self.data.sum(axis=1))
        pooled.mean[...] = mean = ratio((self.weight * self.mean).sum(axis=0), pooled.weight)
        pooled.squares[...] = self.squares_about(mean).sum(axis=0)
        pooled.low[...], pooled.high[...] = self.low.min(axis=0), self.high.max(axis=0)
        return pooled

    @staticmethod
    def merge(parts: Sequence[Moments]) -> Moments:
        return parts[0] if len(parts) == 1 else Moments(np.stack([part.data for part in parts], axis=1)).pooled()


def ratio(numerator: Array, denominator: Array) -> Floats:
    """The quotient, or 0 where there is nothing to divide by."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def weighted_std(values: Floats, shares: Floats) -> float:
    """The standard deviation of values whose `shares` add up to 1."""
    return float(np.sqrt(shares @ (values - shares @ values) ** 2))


def mean_over_rows(values: Floats, weights: Floats) -> Moments:
    """The weight and the mean, and no more, of values shaped [outputs, cells, rows]."""
    moments = Moments(np.zeros((FIELDS, *values.shape[:-1])))
    moments.weight[...] = weights.sum()
    moments.mean[...] = values @ weights / weights.sum()
    return moments


def by_cell(values: Floats, cells: Indices, count: int, weights: Floats) -> Moments:
    """The moments, less the extremes, of values shaped [outputs, rows], where each row is in one of `count` cells."""
    moments = Moments(np.zeros((FIELDS, len(values), count)))
    moments.weight[...] = total = np.bincount(cells, weights, count)
    for output, own in enumerate(values):
        moments.mean[output] = mean = ratio(np.bincount(cells, weights * own, count), total)
        moments.squares[output] = np.bincount(cells, weights * (own - mean[cells]) ** 2, count)
        moments.absolute[output] = np.bincount(cells, weights * np.abs(own), count)
    return moments


def count_cells(cells: Indices, count: int, weights: Floats) -> tuple[Indices, Floats]:
    """The rows, and their weight, in each of `count` cells. A row whose cell is -1 is not counted."""
    totals = np.bincount(cells + 1, weights, count + 1).astype(np.float64)
    return np.bincount(cells + 1, minlength=count + 1)[1:], totals[1:]
