"""Second-order ALE (Apley and Zhu 2020): what two features do together and neither does alone."""

import numpy as np

from effectd.arrays import Floats, Indices, Mask
from effectd.stats.ale import at_cells
from effectd.stats.moments import Moments, by_cell, ratio


def cross_differences(
    predictions: Floats, cells: tuple[Indices, Indices], shape: tuple[int, int], weights: Floats
) -> Moments:
    """Sums up the second differences in each cell of a grid of this shape.

    `predictions` is [outputs, first's neighbours, second's neighbours, rows], and `cells` holds each row's two.
    """
    crossed = np.diff(np.diff(predictions, axis=1), axis=2)
    parts = []
    for down, across in np.ndindex(crossed.shape[1:3]):
        i, j = cells[0] + down, cells[1] + across
        inside = (i > 0) & (i < shape[0]) & (j > 0) & (j < shape[1])
        flat = (i * shape[1] + j)[inside]
        parts.append(by_cell(crossed[:, down, across, inside], flat, shape[0] * shape[1], weights[inside]))
    return Moments.merge(parts)


def finish(crossed: Moments, totals: Floats, points: list[Floats], is_categorical: list[bool]) -> Floats:
    """One output's surface, [first's points, second's points]. `totals` is the weight of the rows in each cell."""
    if min(totals.shape) == 1:
        return np.zeros(totals.shape)
    steps = crossed.mean.reshape(totals.shape).copy()
    places = [np.arange(float(len(axis))) if flag else axis for axis, flag in zip(points, is_categorical, strict=True)]
    _fill_empty(steps[1:, 1:], crossed.weight.reshape(totals.shape)[1:, 1:] > 0, places)
    values = steps.cumsum(axis=0).cumsum(axis=1)
    first, second = is_categorical
    values = (
        values - _main_effect(values, totals, first, second)[:, None] - _main_effect(values.T, totals.T, second, first)
    )
    heights = at_cells(at_cells(values, first).T, second).T
    return np.asarray(values - (totals * heights).sum() / totals.sum())


def _main_effect(values: Floats, totals: Floats, is_categorical: bool, other_is_categorical: bool) -> Floats:
    """The first-order ALE that the surface holds along axis 0."""
    steps = at_cells(np.diff(values, axis=0).T, other_is_categorical).T
    weights = totals[1:] + totals[:-1] if is_categorical else totals[1:]
    return np.append(0, ratio((weights * steps).sum(axis=1), weights.sum(axis=1)).cumsum())


def _fill_empty(steps: Floats, is_filled: Mask, places: list[Floats]) -> None:
    """An empty cell copies the nearest filled one. A tie is averaged, so the features' order does not matter."""
    middles = [(axis[1:] + axis[:-1]) / 2 / np.ptp(axis) for axis in places]
    i, j = np.nonzero(is_filled)
    known = steps[i, j]
    for row, column in np.argwhere(~is_filled) if len(known) else []:
        distances = (middles[0][i] - middles[0][row]) ** 2 + (middles[1][j] - middles[1][column]) ** 2
        steps[row, column] = known[distances <= distances.min() * (1 + 1e-9)].mean()
