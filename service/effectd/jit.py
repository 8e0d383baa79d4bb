"""How kernels are compiled: once, to numba's cache on disk, and with their Python types kept for mypy."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def vectorised(function: Function) -> Function:
    """Lets sums be reordered. NaN and infinity keep their meaning."""
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    return cast(Function, numba.njit(inline="always")(function))
