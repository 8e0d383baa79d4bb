"""Orders a categorical feature's levels so that neighbours have similar rows, as ALEPlot does."""

from collections.abc import Iterable

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.stats.grids import count_below, quantiles
from effectd.stats.moments import ratio

QUANTILES = np.linspace(0, 1, 100)


def order_levels(cells: Indices, labels: list[str], weights: Floats, others: Iterable[tuple[Floats, bool]]) -> Indices:
    """An order of the labels, from each row's level (`cells`) and weight.

    `others` gives each other feature's values on the same rows, and whether it is categorical.
    """
    count = len(labels)
    distances = np.zeros((count, count))
    for values, is_categorical in others:
        known = ~np.isnan(values)
        if known.any():
            distances += _distances(cells[known], count, weights[known], values[known], is_categorical)
    # Classical scaling: the leading eigenvector of the doubly centred squared distances.
    centred = distances**2 - (distances**2).mean(axis=0)
    sizes, vectors = np.linalg.eigh(-(centred - centred.mean(axis=1, keepdims=True)) / 2)
    coordinate = np.round(vectors[:, -1], 10) if sizes[-1] > 1e-12 else np.zeros(count)
    order = np.argsort(coordinate * np.sign(coordinate[np.argmax(np.abs(coordinate))]), kind="stable")
    return order[::-1] if labels[order[0]] > labels[order[-1]] else order


def _distances(cells: Indices, count: int, weights: Floats, values: Floats, is_categorical: bool) -> Floats:
    if is_categorical:
        slots = np.unique(values, return_inverse=True)[1]
    else:
        slots = count_below(quantiles(np.sort(values), QUANTILES), values)
    width = int(slots.max()) + 1
    table = np.bincount(cells * width + slots, weights, count * width).reshape(count, width).astype(np.float64)
    shares = ratio(table, table.sum(axis=1, keepdims=True))
    if is_categorical:
        found = np.array([np.abs(shares - row).sum(axis=1) / 2 for row in shares])
    else:
        below = shares.cumsum(axis=1)
        found = np.array([np.abs(below - row).max(axis=1) for row in below])
    return found
