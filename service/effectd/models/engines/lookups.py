"""Table lookups for a tile of rows whose codes are held as one mask for each bit."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from effectd.models.engines.lanes import LANES, WORDS, Writer, operation

CODE_BITS = 4
CODES = 1 << CODE_BITS
NUMBER = ir.IntType(64)
EIGHT_ENTRIES = ir.VectorType(ir.DoubleType(), 8)
Reader = Callable[[Any], Iterator[Any]]
"""From a vector of 64 codes to their entries, 8 at a time."""


@operation(types.none)
def slice_codes(write: Writer, planes: Any, first: Any, masks: Any, lookups: Any, start: Any) -> None:
    """From the mask of each of 15 codes, writes the mask of each of their 4 bits."""
    builder = write.builder
    positions = [builder.load(builder.gep(lookups, [write.plus(start, code)])) for code in range(1, CODES)]
    rows = [write.load(masks, builder.zext(position, NUMBER), WORDS) for position in positions]
    for bit in range(CODE_BITS):
        plane = reduce(builder.or_, [mask for code, mask in enumerate(rows, 1) if code >> bit & 1])
        write.store(plane, planes, write.plus(first, bit * WORDS))


def lookup_adder(bits: int) -> Any:
    @operation(types.none)
    def add_entries(
        write: Writer, sums: Any, start: Any, masks: Any, planes: Any, first: Any, words: Any, tables: Any, table: Any
    ) -> None:
        """Adds to each sum its row's entry. Bit k of the codes is the mask numbered `planes[first + k]`."""
        builder, code = write.builder, ir.IntType(8 if bits <= 8 else 16)
        numbers = [builder.sext(builder.load(builder.gep(planes, [write.plus(first, k)])), NUMBER) for k in range(bits)]
        sources = [builder.gep(masks, [builder.mul(number, NUMBER(WORDS))]) for number in numbers]
        read = _best_reader(write, tables, table, bits)
        with cgutils.for_range(builder, words) as loop:
            codes = ir.Constant(ir.VectorType(code, LANES), None)
            for bit, source in enumerate(sources):
                # An atomic load stays one load. LLVM would split a plain one.
                word = builder.load_atomic(builder.gep(source, [loop.index]), "monotonic", 8)
                is_set = builder.bitcast(word, ir.VectorType(ir.IntType(1), LANES))
                codes = builder.select(is_set, builder.add(codes, write.broadcast(code(1 << bit))), codes)
            row = builder.add(start, builder.mul(loop.index, NUMBER(LANES)))
            for eighth, entries in enumerate(read(codes)):
                place = write.plus(row, 8 * eighth)
                write.store(builder.fadd(write.load(sums, place, 8), entries), sums, place)

    return add_entries


def _best_reader(write: Writer, tables: Any, table: Any, bits: int) -> Reader:
    """A small table is read from registers, if the CPU can."""
    if bits <= 6 and "+avx512f" in write.cpu_features:
        return _with_avx512(write, tables, table, bits)
    if bits == CODE_BITS and "+avx2" in write.cpu_features:
        return _with_avx2(write, tables, table)
    return _from_memory(write, tables, table)


def _with_avx512(write: Writer, tables: Any, table: Any, bits: int) -> Reader:
    """AVX-512 picks 8 entries from 16 in one instruction."""
    builder, eight = write.builder, ir.VectorType(NUMBER, 8)
    parts = [write.load(tables, write.plus(table, first), 8) for first in range(0, 1 << bits, 8)]
    kind = ir.FunctionType(EIGHT_ENTRIES, [EIGHT_ENTRIES, eight, EIGHT_ENTRIES])
    pick = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpermi2var.pd.512")

    def read(codes: Any) -> Iterator[Any]:
        # Transposed, so that a shift brings the next 8 rows' codes to the low ends of the 8 numbers.
        numbers = builder.bitcast(write.shuffle(codes, [lane % 8 * 8 + lane // 8 for lane in range(LANES)]), eight)
        for shift in range(0, LANES, 8):
            own = builder.lshr(numbers, eight([shift] * 8))
            found = [builder.call(pick, [low, own, high]) for low, high in zip(parts[::2], parts[1::2], strict=True)]
            for bit in range(CODE_BITS, bits):
                is_set = builder.icmp_unsigned("!=", builder.and_(own, eight([1 << bit] * 8)), eight(None))
                found = [builder.select(is_set, high, low) for low, high in zip(found[::2], found[1::2], strict=True)]
            yield found[0]

    return read


def _with_avx2(write: Writer, tables: Any, table: Any) -> Reader:
    """AVX2 picks 8 half entries from 8."""
    builder, eight, halves = write.builder, ir.VectorType(ir.IntType(32), 8), ir.VectorType(ir.FloatType(), 8)
    whole = builder.bitcast(write.load(tables, table, CODES), ir.VectorType(ir.FloatType(), 2 * CODES))
    parts = [[write.shuffle(whole, [*range(first + side, first + 16, 2)]) for first in (0, 16)] for side in (0, 1)]
    pick = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(halves, [halves, eight]), "llvm.x86.avx2.permps"
    )
    # In this order the halves are joined again within each side of a register, which is quicker.
    order = [0, 1, 4, 5, 2, 3, 6, 7]
    joined = ir.VectorType(ir.IntType(32), 16)([lane + side for lane in order for side in (0, 8)])

    def read(codes: Any) -> Iterator[Any]:
        for first in range(0, LANES, 32):
            rows = [first + 8 * step + lane for lane in order for step in range(4)]
            numbers = builder.bitcast(write.shuffle(codes, rows), eight)
            for shift in range(0, 32, 8):
                own = builder.lshr(numbers, eight([shift] * 8))
                is_set = builder.icmp_signed("<", builder.shl(numbers, eight([28 - shift] * 8)), eight(None))
                found = [
                    builder.select(is_set, builder.call(pick, [high, own]), builder.call(pick, [low, own]))
                    for low, high in parts
                ]
                yield builder.bitcast(builder.shuffle_vector(*found, joined), EIGHT_ENTRIES)

    return read


def _from_memory(write: Writer, tables: Any, table: Any) -> Reader:
    builder = write.builder
    entries = builder.gep(tables, [table])

    def read(codes: Any) -> Iterator[Any]:
        stored = builder.bitcast(cgutils.alloca_once_value(builder, codes), codes.type.element.as_pointer())
        for first in range(0, LANES, 8):
            found = EIGHT_ENTRIES(ir.Undefined)
            for lane in range(8):
                # Volatile in effect, so that LLVM does not pull each code out of the vector instead.
                place = builder.gep(stored, [NUMBER(first + lane)])
                code = builder.load_atomic(place, "monotonic", codes.type.element.width // 8)
                entry = builder.load(builder.gep(entries, [builder.zext(code, NUMBER)]))
                found = builder.insert_element(found, entry, NUMBER(lane))
            yield found

    return read
