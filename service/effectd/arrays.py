"""The arrays that the layers pass to each other."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def for_kernel(values: Array) -> Floats:
    """Contiguous and writable, copied only if need be. Any other layout would compile the kernel again."""
    contiguous = np.ascontiguousarray(values, np.float64)
    return contiguous if contiguous.flags.writeable else contiguous.copy()


def level_positions(values: Floats) -> Indices:
    """A categorical variable's values as integers. A missing value gets -1."""
    return np.fmax(values, -1).astype(np.intp)


def blocks_of(rows: Indices, size: int) -> Iterator[Indices]:
    """The rows, `size` at a time."""
    return (rows[start : start + size] for start in range(0, len(rows), size))
