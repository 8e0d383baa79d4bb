"""Operations on 64 values at once, one bit each, for the tree kernels.

numba does not vectorise these loops well by itself, so they are stated as LLVM vectors, which LLVM
turns into the best instructions of the CPU at hand. Callers make sure that all 64 values exist.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from effectd.arrays import Floats
from effectd.jit import inlined

LANES = 64
WORDS = 8
TILE = WORDS * LANES
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
BITS = ir.VectorType(ir.IntType(1), LANES)
ONE = np.uint64(1)


def _element(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(VECTOR, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _comparison(predicate: str) -> Any:
    def compare(_: Any, values: Any, start: Any, limit: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _element(context, builder, values, arguments[0], arguments[1])
            loaded = builder.load(builder.bitcast(address, VECTOR.as_pointer()), align=8)
            bits = builder.fcmp_ordered(predicate, loaded, _broadcast(builder, arguments[2]))
            return builder.bitcast(bits, ir.IntType(LANES))

        return types.uint64(values, types.intp, types.float64), generate

    return intrinsic(compare)


at_most = _comparison("<=")
equal_to = _comparison("==")


def _add_where(
    _: Any, sums: Any, start: Any, words: Any, word: Any, masks: Any, weights: Any, first: Any, end: Any
) -> Any:
    """For each term in first…end, adds its weight to the 64 sums where `words[masks[term] + word]` has a bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def load(position: int, index: Any) -> Any:
            return builder.load(_element(context, builder, signature.args[position], arguments[position], index))

        address = builder.bitcast(_element(context, builder, sums, arguments[0], arguments[1]), VECTOR.as_pointer())
        total = cgutils.alloca_once_value(builder, builder.load(address, align=8))
        with cgutils.for_range(builder, arguments[7], start=arguments[6]) as loop:
            mask = builder.add(builder.sext(load(4, loop.index), arguments[3].type), arguments[3])
            before = builder.load(total)
            added = builder.fadd(before, _broadcast(builder, load(5, loop.index)))
            builder.store(builder.select(builder.bitcast(load(2, mask), BITS), added, before), total)
        builder.store(builder.load(total), address, align=8)
        return context.get_dummy_value()

    return types.none(sums, types.intp, words, types.intp, masks, weights, types.intp, types.intp), generate


def _split_masks(_: Any, masks: Any, parent: Any, passed: Any, test: Any, children: Any) -> Any:
    """Writes a tile's rows that go left at `children`, and those that go right just after."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def tile(position: int, index: Any) -> Any:
            address = _element(context, builder, signature.args[position], arguments[position], index)
            return builder.bitcast(address, ir.VectorType(ir.IntType(LANES), WORDS).as_pointer())

        rows = builder.load(tile(0, arguments[1]), align=8)
        left = builder.and_(rows, builder.load(tile(2, arguments[3]), align=8))
        builder.store(left, tile(0, arguments[4]), align=8)
        builder.store(builder.xor(rows, left), tile(0, builder.add(arguments[4], arguments[4].type(WORDS))), align=8)
        return context.get_dummy_value()

    return types.none(masks, types.intp, passed, types.intp, types.intp), generate


def _lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.intp(types.uint64), generate


add_where = intrinsic(_add_where)
split_masks = intrinsic(_split_masks)
lowest_bit = intrinsic(_lowest_bit)


@inlined
def going_left(node: Any, members: Floats, values: Floats, start: int) -> Any:
    """Which of 64 values a split sends left."""
    bits = np.uint64(0)
    if node.count == 0:
        bits = at_most(values, start, node.threshold)
    for member in range(node.first, node.first + node.count):
        bits |= equal_to(values, start, members[member])
    if node.gap_goes_left:
        bits |= ~at_most(values, start, np.inf)
    return bits


@inlined
def edges_of(points: Any, all_points: Any) -> Any:
    """The points at which a leaf starts or stops being reached."""
    return (points ^ (points << ONE)) & all_points
