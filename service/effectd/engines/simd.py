"""Operations on 64 values at once, for the kernels.

numba does not vectorise these loops well by itself, so they are stated as LLVM vectors, which LLVM
turns into the best instructions of the CPU at hand. Callers make sure that all 64 values exist.
"""

import inspect
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from effectd.arrays import Array, Floats
from effectd.jit import inlined

LANES = 64
WORDS = 8
TILE = WORDS * LANES
ONE = np.uint64(1)


class Writer:
    """Writes LLVM instructions. An array argument is a pointer to its first element."""

    def __init__(self, builder: Any, cpu_features: str) -> None:
        self.builder, self.cpu_features = builder, cpu_features.split(",")

    def plus(self, number: Any, constant: int) -> Any:
        return self.builder.add(number, number.type(constant))

    def _vector_at(self, array: Any, start: Any, lanes: int) -> Any:
        element = array.type.pointee
        return self.builder.bitcast(self.builder.gep(array, [start]), ir.VectorType(element, lanes).as_pointer())

    def load(self, array: Any, start: Any, lanes: int = LANES) -> Any:
        """The `lanes` values from `array[start]` on, as one vector."""
        return self.builder.load(self._vector_at(array, start, lanes), align=4)

    def store(self, vector: Any, array: Any, start: Any) -> None:
        self.builder.store(vector, self._vector_at(array, start, vector.type.count), align=4)

    def broadcast(self, value: Any, lanes: int = LANES) -> Any:
        """A vector with this value in all its lanes."""
        empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
        first = self.builder.insert_element(empty, value, ir.IntType(32)(0))
        return self.shuffle(first, [0] * lanes)

    def shuffle(self, vector: Any, lanes: list[int], following: Any = None) -> Any:
        """The given lanes of a vector, or of it and the `following` one end to end."""
        chosen = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
        return self.builder.shuffle_vector(vector, vector if following is None else following, chosen)

    def compare(self, predicate: str, vector: Any, limit: Any) -> Any:
        """The limit must be a number of the values' type, though it may be stored wider."""
        limits = self.broadcast(self.builder.fptrunc(limit, vector.type.element))
        bits = self.builder.fcmp_ordered(predicate, vector, limits)
        return self.builder.bitcast(bits, ir.IntType(LANES))

    def scaled_sum(self, vector: Any, times: Any, other: Any) -> Any:
        """vector + times·other"""
        product = self.builder.fmul(self.broadcast(times), other, flags=["contract"])
        return self.builder.fadd(vector, product, flags=["contract"])

    def dot(self, one: Any, other: Any) -> Any:
        """Summed 16 lanes at a time, and then by halves."""
        builder = self.builder
        products = [
            builder.fmul(
                *(self.shuffle(vector, [*range(first, first + 16)]) for vector in (one, other)), flags=["contract"]
            )
            for first in range(0, LANES, 16)
        ]
        terms = reduce(partial(builder.fadd, flags=["contract"]), products)
        while (half := terms.type.count // 2) > 0:
            terms = builder.fadd(self.shuffle(terms, [*range(half)]), self.shuffle(terms, [*range(half, 2 * half)]))
        return builder.extract_element(terms, ir.IntType(32)(0))


def operation(returns: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function of a Writer callable from kernels."""

    def decorate(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, arguments, strict=True)
            ]
            result = write(Writer(builder, context.codegen().magic_tuple()[2]), *values)
            return context.get_dummy_value() if result is None else result

        def describe(_: Any, *kinds: Any) -> Any:
            widened = [types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds]
            return returns(*widened), generate

        describe.__signature__ = inspect.signature(write)  # type: ignore[attr-defined]
        describe.__name__ = write.__name__
        return intrinsic(describe)

    return decorate


@operation(types.uint64)
def at_most(write: Writer, values: Any, start: Any, limit: Any) -> Any:
    """A bit for each of the 64 values from `start` on: whether it is at most `limit`."""
    return write.compare("<=", write.load(values, start), limit)


@operation(types.uint64)
def not_above(write: Writer, values: Any, start: Any, limit: Any) -> Any:
    """As `at_most`, but true of NaN."""
    return write.builder.not_(write.compare(">", write.load(values, start), limit))


@operation(types.uint64)
def sums_at_most(write: Writer, values: Any, start: Any, others: Any, others_start: Any, limit: Any) -> Any:
    """As `at_most`, for the sums of two runs of 64 values."""
    return write.compare("<=", write.builder.fadd(write.load(values, start), write.load(others, others_start)), limit)


@operation(types.uint64)
def equal_to(write: Writer, values: Any, start: Any, limit: Any) -> Any:
    """As `at_most`, for equality."""
    return write.compare("==", write.load(values, start), limit)


@operation(types.int64)
def lowest_bit(write: Writer, bits: Any) -> Any:
    return write.builder.cttz(bits, cgutils.false_bit)


@operation(types.int64)
def bit_count(write: Writer, bits: Any) -> Any:
    return write.builder.ctpop(bits)


@operation(types.none)
def split_masks(write: Writer, masks: Any, parent: Any, passed: Any, test: Any, children: Any) -> None:
    """Writes a tile's rows that go left at `children`, and those that go right just after."""
    rows = write.load(masks, parent, WORDS)
    left = write.builder.and_(rows, write.load(passed, test, WORDS))
    write.store(left, masks, children)
    write.store(write.builder.xor(rows, left), masks, write.plus(children, WORDS))


@inlined
def zeros(size: int, dtype: Any) -> Array:
    """As `np.zeros`, which takes a tenth of a second to compile for each type."""
    memory = np.empty(size, dtype)
    for position in range(size):
        memory[position] = 0
    return memory


@inlined
def aligned(size: int, dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = zeros(size + 16, dtype)
    start = -np.int64(memory.ctypes.data) % 64 // memory.itemsize
    return memory[start : start + size]


@inlined
def going_left(node: Any, members: Floats, values: Floats, start: int) -> Any:
    """A bit for each of the 64 values from `start` on: whether the node's split sends it left."""
    bits = np.uint64(0)
    if node.count == 0:
        bits = at_most(values, start, node.threshold)
    for member in range(node.first, node.first + node.count):
        bits |= equal_to(values, start, members[member])
    if node.missing_goes_left:
        bits |= ~at_most(values, start, np.inf)
    return bits


@inlined
def edges_of(points: Any, all_points: Any) -> Any:
    """From a bit for each point that reaches a leaf, a bit for each at which that starts or stops."""
    return (points ^ (points << ONE)) & all_points
