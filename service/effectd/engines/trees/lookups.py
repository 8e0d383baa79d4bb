"""Table lookups for a tile of rows whose codes are held as one mask for each bit."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from effectd.engines.simd import LANES, WORDS, Writer, operation

CODE_BITS = 4
CODES = 1 << CODE_BITS
NUMBER = ir.IntType(64)
EIGHT_ENTRIES = ir.VectorType(ir.DoubleType(), 8)
PIECE_NAMES = {1: "qi", 2: "hi", 4: "d", 8: "q"}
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


def lookup_adder(bits: int, mask_words: int = WORDS) -> Any:
    """An operation that adds table entries for codes of this many bits, held as masks of `mask_words` words."""

    @operation(types.none)
    def add_entries(
        write: Writer, sums: Any, start: Any, masks: Any, planes: Any, first: Any, words: Any, tables: Any, table: Any
    ) -> None:
        """Adds to each sum its row's entry. Bit k of the codes is the mask numbered `planes[first + k]`."""
        builder, code = write.builder, ir.IntType(8 if bits <= 8 else 16)
        numbers = [builder.sext(builder.load(builder.gep(planes, [write.plus(first, k)])), NUMBER) for k in range(bits)]
        sources = [builder.gep(masks, [builder.mul(number, NUMBER(mask_words))]) for number in numbers]
        read = _best_reader(write, tables, table, bits)
        # If LLVM knew that these are zeros, it would turn each masked addition into two instructions.
        zeros = write.broadcast(builder.trunc(builder.lshr(words, NUMBER(32)), code))
        with cgutils.for_range(builder, words) as loop:
            codes = zeros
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
    if bits <= 8 and "+avx512bw" in write.cpu_features:
        narrowest = 1 if "+avx512vbmi" in write.cpu_features else 2
        return _with_avx512(write, tables, table, bits, max(128 >> bits, narrowest))
    if bits == CODE_BITS and "+avx2" in write.cpu_features:
        return _with_avx2(write, tables, table)
    return _from_memory(write, tables, table)


def _with_avx512(write: Writer, tables: Any, table: Any, bits: int, width: int) -> Reader:
    """One instruction picks from 128 bytes. So entries are cut into pieces of `width` bytes, looked up, and joined."""
    builder, lanes, piece_count = write.builder, LANES // width, 8 // width
    kind = ir.VectorType(ir.IntType(8 * width), lanes)
    name = f"llvm.x86.avx512.vpermi2var.{PIECE_NAMES[width]}.512"
    pick = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
    chunks = [_in_pieces(write, tables, write.plus(table, first), kind) for first in range(0, 1 << bits, lanes)]
    # In this order a shift brings the next rows' codes into place, and joining leaves the rows in their own order.
    quarter = lanes // 4
    order = [
        turn * lanes + lane % quarter // 2 * 8 + lane // quarter * 2 + lane % 2
        for lane in range(lanes)
        for turn in range(width)
    ]

    def look_up(parts: Sequence[Any], codes: Any) -> Any:
        if len(parts) == 2:
            return builder.call(pick, [parts[0], codes, parts[1]])
        half = len(parts) // 2
        is_high = builder.icmp_unsigned("!=", builder.and_(codes, kind([half * lanes] * lanes)), kind(None))
        return builder.select(is_high, look_up(parts[half:], codes), look_up(parts[:half], codes))

    def read(codes: Any) -> Iterator[Any]:
        numbers = builder.bitcast(write.shuffle(codes, order), kind)
        for turn in range(width):
            own = builder.lshr(numbers, kind([8 * turn] * lanes))
            pieces = [look_up([chunk[piece] for chunk in chunks], own) for piece in range(piece_count)]
            yield from (builder.bitcast(entries, EIGHT_ENTRIES) for entries in _joined(write, pieces))

    return read


def _in_pieces(write: Writer, tables: Any, start: Any, kind: Any) -> list[Any]:
    """Of as many entries as `kind` has lanes: all their first pieces, all their second pieces, and so on."""
    loaded = [write.load(tables, write.plus(start, first), 8) for first in range(0, kind.count, 8)]
    parts = [write.builder.bitcast(part, kind) for part in loaded]
    for _ in range(len(parts).bit_length() - 1):
        parts = [
            write.shuffle(low, [*range(side, 2 * kind.count, 2)], high)
            for side in (0, 1)
            for low, high in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts


def _joined(write: Writer, pieces: list[Any]) -> list[Any]:
    """Weaves pieces into whole entries. No lane leaves its quarter of the register, which is quicker."""
    if len(pieces) == 1:
        return pieces
    lanes, run = pieces[0].type.count, len(pieces) // 2
    order = [
        quarter + first + side + lane
        for quarter in range(0, lanes, lanes // 4)
        for first in range(0, lanes // 8, run)
        for side in (0, lanes)
        for lane in range(run)
    ]
    return [
        write.shuffle(low, [lane + half for lane in order], high)
        for low, high in zip(_joined(write, pieces[:run]), _joined(write, pieces[run:]), strict=True)
        for half in (0, lanes // 8)
    ]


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
