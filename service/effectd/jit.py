"""How kernels are compiled: once, to numba's cache on disk, and with their Python types kept for mypy."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic
from platformdirs import user_cache_dir

from effectd.fingerprint import source_digest


def _use_own_cache() -> bool:
    """Points numba at a folder for this very source, and says whether it can be written.

    numba notices an edit to a kernel's own file, but not to a function that it calls in another. Stale kernels
    would then run, and they check no bounds. The lint rules keep all that a kernel can call in these files.
    """
    source = source_digest("arrays.py", "jit.py", "engines/**/*.py", "stats/*.py")
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("effectd"), f"kernels-{source}")
    numba.config.CACHE_DIR = str(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


_HAS_CACHE = _use_own_cache()


def _compiler[Function: Callable[..., Any]](*liberties: str) -> Callable[[Function], Function]:
    options = {"cache": _HAS_CACHE, "nogil": True, "error_model": "numpy", "fastmath": set(liberties)}
    return cast(Callable[[Function], Function], numba.njit(**options))


compiled = _compiler()
fused = _compiler("contract")
"""Lets a product and a sum be one instruction."""
vectorised = _compiler("reassoc", "contract", "nsz")
"""Lets sums be reordered. NaN and infinity keep their meaning."""


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, numba.njit(inline="always")(function))


def _extreme(name: str) -> Callable[[float, float], float]:
    """As min or max of two numbers that are not NaN. Unlike those, it lets a loop be vectorised."""

    def generate(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        kind = pair[0].type
        function = builder.module.declare_intrinsic(name, [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(function, pair, fastmath=["nnan", "nsz"])

    return cast(Callable[[float, float], float], intrinsic(lambda _, one, other: (one(one, one), generate)))


smaller, larger = _extreme("llvm.minnum"), _extreme("llvm.maxnum")


def _subtract(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
    return builder.fsub(*pair, flags=["nsz"])  # numba adds a kernel's liberties only where there are none.


difference = cast(Callable[[float, float], float], intrinsic(lambda _, one, other: (one(one, one), _subtract)))
"""A subtraction that is never reordered with those around it."""
