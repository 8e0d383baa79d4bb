"""Table lookups for a tile of rows whose codes are held as one mask for each bit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
MaskReader = Callable[[list[Any]], Iterable[tuple[int, Any]]]
"""From the address of 64 rows' word in each bit's mask to runs of their entries, each with its first row."""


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
        builder = write.builder
        numbers = [builder.sext(builder.load(builder.gep(planes, [write.plus(first, k)])), NUMBER) for k in range(bits)]
        sources = [builder.gep(masks, [builder.mul(number, NUMBER(mask_words))]) for number in numbers]
        # If LLVM knew that this is 0, it would turn each masked addition of a code's bit into two instructions.
        read = _best_reader(write, tables, table, bits, zero=builder.lshr(words, NUMBER(32)))
        with cgutils.for_range(builder, words) as loop:
            row = builder.add(start, builder.mul(loop.index, NUMBER(LANES)))
            for offset, entries in read([builder.gep(source, [loop.index]) for source in sources]):
                place = write.plus(row, offset)
                write.store(builder.fadd(write.load(sums, place, entries.type.count), entries), sums, place)

    return add_entries


def _best_reader(write: Writer, tables: Any, table: Any, bits: int, zero: Any) -> MaskReader:
    """A small table is read from registers, if the CPU can."""
    if bits <= 8 and "+avx512bw" in write.cpu_features:
        narrowest = 1 if "+avx512vbmi" in write.cpu_features else 2
        read = _with_avx512(write, tables, table, bits, max(128 >> bits, narrowest))
    elif bits == CODE_BITS and "+avx2" in write.cpu_features:
        return _with_avx2(write, tables, table)
    else:
        read = _from_memory(write, tables, table)
    zeros = write.broadcast(write.builder.trunc(zero, ir.IntType(8 if bits <= 8 else 16)))
    return lambda words: zip(range(0, LANES, 8), read(_codes(write, words, zeros)), strict=True)


def _codes(write: Writer, words: list[Any], zeros: Any) -> Any:
    """A vector of 64 rows' codes, from the address of their word in each bit's mask."""
    builder, codes = write.builder, zeros
    for bit, word in enumerate(words):
        # An atomic load stays one load. LLVM would split a plain one.
        is_set = builder.bitcast(builder.load_atomic(word, "monotonic", 8), ir.VectorType(ir.IntType(1), LANES))
        codes = builder.select(is_set, builder.add(codes, write.broadcast(zeros.type.element(1 << bit))), codes)
    return codes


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
    """Weaves pieces into whole entries. No lane leaves its 16 bytes of the register, which is quicker."""
    if len(pieces) == 1:
        return pieces
    kind, run = pieces[0].type, len(pieces) // 2
    near = 128 // kind.element.width
    order = [
        start + first + side + lane
        for start in range(0, kind.count, near)
        for first in range(0, near // 2, run)
        for side in (0, kind.count)
        for lane in range(run)
    ]
    return [
        write.shuffle(low, [lane + half for lane in order], high)
        for low, high in zip(_joined(write, pieces[:run]), _joined(write, pieces[run:]), strict=True)
        for half in (0, near // 2)
    ]


def _with_avx2(write: Writer, tables: Any, table: Any) -> MaskReader:
    """One instruction picks 32 bytes from 16. So each byte of the entries is looked up apart, and they are joined."""
    builder, kind, numbers = write.builder, ir.VectorType(ir.IntType(8), 32), ir.VectorType(NUMBER, 4)
    pick = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 2), "llvm.x86.avx2.pshuf.b")
    pairs = [write.load(tables, write.plus(table, first), 2) for first in range(0, CODES, 2)]
    pieces = [builder.bitcast(write.shuffle(pair, [0, 1, 0, 1]), kind) for pair in pairs]
    for _ in range(CODE_BITS):  # After these rounds of weaving, piece k holds byte k of each entry.
        pieces = [woven for first in range(4) for woven in _joined(write, pieces[first::4])]
    # In this order, joining leaves each four rows side by side.
    order = [side + byte + number for side in (0, 16) for byte in range(8) for number in (0, 8)]

    def read(words: list[Any]) -> Iterator[tuple[int, Any]]:
        codes = numbers(None)  # The code of row 4n + k becomes half byte n of number k.
        for bit, word in enumerate(words):
            shifted = builder.lshr(write.broadcast(builder.load(word), 4), numbers([0, 1, 2, 3]))
            ones = builder.and_(shifted, numbers([0x1111_1111_1111_1111] * 4))
            codes = builder.or_(codes, builder.shl(ones, numbers([bit] * 4)))
        codes = write.shuffle(builder.bitcast(codes, kind), order)
        for half in 0, 4:
            own = builder.and_(builder.lshr(codes, kind([half] * 32)), kind([CODES - 1] * 32))
            for byte, entries in enumerate(_joined(write, [builder.call(pick, [piece, own]) for piece in pieces])):
                yield 8 * byte + half, builder.bitcast(entries, ir.VectorType(ir.DoubleType(), 4))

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
