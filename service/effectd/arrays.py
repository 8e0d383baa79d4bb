"""The arrays that the layers pass to each other."""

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
    """Of a categorical variable's values. A gap gets -1."""
    return np.fmax(values, -1).astype(np.intp)
