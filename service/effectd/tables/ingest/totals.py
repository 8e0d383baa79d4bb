"""Judges whether a table's last row is a total, by its numbers and whatever its label."""

import numpy as np

from effectd.arrays import Floats
from effectd.tables.cells import ColumnFacts
from effectd.tables.table import Table

CONVINCING = 3.0
"""Evidence is counted in powers of ten: 3 means about one chance in a thousand that a real row would match."""
WEIGHT_OF_SIZE = 0.75
LAST_ROWS = 3
"""A row of means or counts may follow the totals."""


def evidence_of_totals(table: Table, source_rows: int) -> dict[int, list[float]]:
    """For each of the last rows that holds a sum of the rows above it, by its position: each number's evidence.

    That is how unlikely the number is to be its column's sum by chance, and 0 if it is not that sum. `source_rows`
    counts the rows from which the table was drawn.
    """
    scale = (source_rows - 1) / (table.rows - 1)
    found: dict[int, list[float]] = {row: [] for row in range(table.rows)[: -LAST_ROWS - 1 if scale == 1 else -2 : -1]}
    for numbers in (column.numbers("") for column in table.columns.values() if column.facts.numbers):
        with np.errstate(all="ignore"):
            total = np.nansum(numbers)
            for row in (row for row in found if np.isfinite(numbers[row]) and numbers[row]):
                error = abs(scale * (total - np.nansum(numbers[row:])) - numbers[row])
                found[row].append(_evidence(numbers[:row], numbers[row], error, scale))
    return {row: evidence for row, evidence in found.items() if any(evidence)}


def _evidence(above: Floats, last: float, error: float, scale: float) -> float:
    if not error <= abs(last) * (1e-3 if scale == 1 else 1):
        return 0
    above = np.nan_to_num(above)
    if np.count_nonzero(above) < 2:
        return 0
    # A total is far larger than any one row, and a real row seldom is.
    largest = max(abs(last), np.abs(above).max())
    size = WEIGHT_OF_SIZE * (largest / np.abs(above).max() - 1)
    if scale > 1:  # A sample gives only an estimate of the sum.
        return float(size * (error <= 5 * scale * np.sqrt(above @ above)))
    decimals = next((count for count in range(9) if np.allclose(np.round(above, count), above, 1e-12, 0)), 9)
    if error > np.sqrt(len(above)) * 10.0**-decimals + 1e-9 * abs(last):  # More than rounding explains.
        return 0
    step = np.gcd.reduce(np.round(above * 10**decimals).astype(np.int64)) / 10**decimals
    # Whole numbers that only nearly add up, as the powers of two do, count for their size alone.
    digits = 0 if error and not decimals else np.log10(largest / max(step, 2 * error, 1e-9 * largest))
    return float(max(digits + size, 0))


def is_total(evidence: list[float], table: Table, above: Table) -> bool:
    """Weighs a row's best evidence with its other numbers and its label. `above` holds the rows above it."""
    sums, misses = np.count_nonzero(evidence), evidence.count(0)
    # The more numbers miss their sums, the more likely it is that one meets its sum by chance.
    others = -1 - np.log10(misses / sums) if misses else int(sums > 1)
    label = max(_oddness(table.columns[name].facts, column.facts) for name, column in above.columns.items())
    rows_below = table.rows - above.rows - 1
    return bool(max(evidence) + others + label - rows_below >= CONVINCING)


def _oddness(whole: ColumnFacts, above: ColumnFacts) -> int:
    """How far the end of a column stands out: as text below numbers, as its only empty cell, or as a new label."""
    if whole.kind != above.kind:
        return 2
    return int((whole.kind == "text" and whole.distinct > above.distinct) or (whole.missing > 0 and not above.missing))
