"""A distance is a sum over columns, so along a sweep it is a row's part plus a point's."""

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.jit import fused


@fused
def partial_distances(columns: Indices, values: Floats, centres: Floats, is_squared: bool) -> Floats:
    """Distances, [rows, centres], over some `columns`: from `values`, [those, rows], to `centres`, [all, centres]."""
    sums = np.zeros((values.shape[1], centres.shape[1]))
    for row in range(len(sums)):
        total = sums[row]
        for index in range(len(columns)):
            value, own = values[index, row], centres[columns[index]]
            for centre in range(len(total)):
                offset = value - own[centre]
                total[centre] += offset * offset if is_squared else abs(offset)
    return sums
