"""Turns an Arrow column into cells."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from effectd.arrays import Array, Floats
from effectd.schemas.registry import ColumnKind
from effectd.tables.cells import NO_VALUE_WORDS, Cells, ColumnFacts, Conventions, number_cells, text_cells
from effectd.tables.ingest.raw import Arrow
from effectd.tables.names import LARGEST_EXACT

HEAD_ROWS = 8192
ROWS_READ_WITH_CARE = 128


def untyped_cells(name: str, column: Arrow, conventions: Conventions) -> Cells:
    """From a column of a text file."""
    if (numbers := _measurements(column, conventions)) is not None:
        return number_cells(name, numbers, conventions)
    return text_cells(name, *_encode(column), conventions)


def _measurements(column: Arrow, conventions: Conventions) -> Floats | None:
    """The numbers of a column of plain numbers that seldom repeat, whose spellings are not worth keeping."""
    if conventions.metadata.decimal == "," or len(column) < HEAD_ROWS // 2:
        return None
    counts = np.asarray(column[:HEAD_ROWS].value_counts().field("counts"))
    # The most frequent cell is left out, as a sparse column is mostly empty or 0.
    if len(counts) < ROWS_READ_WITH_CARE or 2 * len(counts) <= counts.sum() - counts.max():
        return None
    head = text_cells("", *_encode(column[:ROWS_READ_WITH_CARE]), conventions)
    if head.facts.kind != "number" or head.facts.distinct == 0 or "," in "".join(head.labels or []):
        return None
    numbers = None if head.facts.missing else _as_floats(column)
    if numbers is None:
        column = pc.utf8_trim_whitespace(column)
        words = pa.array(sorted(NO_VALUE_WORDS | conventions.own_missing_words))
        numbers = _as_floats(pc.if_else(pc.is_in(pc.utf8_lower(column), words), "nan", column))
    if numbers is None or (np.floor(numbers) < numbers).any():
        return numbers
    has_zeros = pc.any(pc.match_substring_regex(column.filter(pc.starts_with(column, "0")), r"^0\d")).as_py()
    return None if has_zeros or (np.abs(numbers) >= LARGEST_EXACT).any() else numbers


def _as_floats(texts: Arrow) -> Floats | None:
    try:
        return np.asarray(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _encode(column: Arrow) -> tuple[Array, list[str]]:
    """Each row's position among the distinct texts, and those texts. A null has the position after the last."""
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    else:
        column = column.cast(pa.dictionary(pa.int32(), column.type.value_type)).unify_dictionaries().combine_chunks()
    labels = column.dictionary.cast(pa.large_string()).fill_null("").to_numpy(zero_copy_only=False).tolist()
    return np.asarray(column.indices.fill_null(len(labels))), labels


def typed_cells(name: str, column: Arrow, conventions: Conventions) -> Cells:
    """From a column of a Parquet or Feather file, whose type is kept."""
    is_ordered = pa.types.is_dictionary(column.type) and column.type.ordered
    if pa.types.is_dictionary(column.type) and not is_ordered:
        column = column.cast(column.type.value_type)
    own = column.type
    if pa.types.is_floating(own):
        precision = f"float{own.bit_width}"
        return number_cells(name, np.asarray(column.cast(pa.float64())), conventions, precision)
    if pa.types.is_integer(own) or pa.types.is_decimal(own) or pa.types.is_null(own):
        # Arrow's direct cast of a decimal does not give the nearest float.
        exact = column.cast(pa.large_string()) if pa.types.is_decimal(own) else column
        numbers = np.asarray(exact.cast(pa.float64(), safe=False))
        if getattr(own, "scale", 0) or not (np.abs(numbers) >= LARGEST_EXACT).any():
            return number_cells(name, numbers, conventions)
    if pa.types.is_timestamp(own):
        column = pc.local_timestamp(column) if own.tz else column
        for coarser in pa.timestamp("s"), pa.date32():
            with suppress(pa.ArrowInvalid):
                if column.cast(coarser).cast(column.type).equals(column):
                    column = column.cast(coarser)
    kind: ColumnKind = "boolean" if pa.types.is_boolean(own) else "text"
    kind = "date" if pa.types.is_timestamp(own) or pa.types.is_date(own) else kind
    try:
        codes, labels = _encode(column)
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:
        reason = "holds nested or binary values"
        facts = ColumnFacts(name=name, kind="text", missing=len(column), distinct=0, not_numeric=reason)
        return Cells(facts, None, np.zeros(len(column), np.int32), [""])
    cells = text_cells(name, codes, [*labels, ""], conventions, kind, {len(labels): np.nan})
    return replace(cells, facts=cells.facts.model_copy(update={"ordered": is_ordered}))
