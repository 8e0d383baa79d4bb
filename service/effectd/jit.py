"""How kernels are compiled: once, to numba's cache on disk, and with their Python types kept for mypy."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiler(*liberties: str) -> Callable[[Function], Function]:
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": set(liberties)}
    return cast(Callable[[Function], Function], numba.njit(**options))


compiled = _compiler()
fused = _compiler("contract")
"""Lets a product and a sum be one instruction."""
vectorised = _compiler("reassoc", "contract", "nsz")
"""Lets sums be reordered. NaN and infinity keep their meaning."""


def inlined(function: Function) -> Function:
    return cast(Function, numba.njit(inline="always")(function))


def _extreme(name: str) -> Callable[[float, float], float]:
    """As min or max of two numbers that are not NaN. Unlike those, it lets a loop be vectorised."""

    def generate(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        kind = pair[0].type
        function = builder.module.declare_intrinsic(name, [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(function, pair, fastmath=["nnan", "nsz"])

    return cast(Callable[[float, float], float], intrinsic(lambda _, one, other: (one(one, one), generate)))


def _prefetch(_: Any, array: Any, position: Any) -> Any:
    """Asks the CPU for the cache line at a position of the flattened array, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        address, number = builder.bitcast(element, ir.IntType(8).as_pointer()), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, *map(number, (0, 3, 1))]
        )
        return context.get_dummy_value()

    return numba.none(array, numba.intp), generate


smaller, larger = _extreme("llvm.minnum"), _extreme("llvm.maxnum")
prefetch = intrinsic(_prefetch)
