"""Judges whether a table's last row is a total, by its numbers and whatever its label."""

import numpy as np

from effectd.arrays import Floats
from effectd.tables.table import Table, TableColumn

CONVINCING = 3.0
"""Evidence is counted in powers of ten: 3 means about one chance in a thousand that a real row would match."""
WEIGHT_OF_SIZE = 0.75


def evidence_of_total(table: Table, source_rows: int) -> list[float]:
    """For each column with a number in the last row, how unlikely it is that this is the sum above by chance.

    It is 0 where the number is not that sum. `source_rows` counts the rows from which the table was drawn.
    """
    columns = (column.numbers("") for column in table.columns.values() if column.facts.numbers)
    return [
        _evidence(numbers[:-1], float(numbers[-1]), (source_rows - 1) / max(table.rows - 1, 1))
        for numbers in columns
        if np.isfinite(numbers[-1]) and numbers[-1]
    ]


@np.errstate(all="ignore")
def _evidence(above: Floats, last: float, scale: float) -> float:
    error = abs(scale * np.nansum(above) - last)
    if not error <= abs(last) * (1e-3 if scale == 1 else 1):
        return 0
    above = np.nan_to_num(above)
    if np.count_nonzero(above) < 2:
        return 0
    # A total is far larger than any one row, and a real row seldom is.
    size = WEIGHT_OF_SIZE * max(abs(last) / np.abs(above).max() - 1, 0)
    if scale > 1:  # A sample gives only an estimate of the sum.
        return float(size * (error <= 5 * scale * np.sqrt(above @ above)))
    decimals = next((count for count in range(9) if np.allclose(np.round(above, count), above, 1e-12, 0)), 9)
    if error > np.sqrt(len(above)) * 10.0**-decimals + 1e-9 * abs(last):  # More than rounding explains.
        return 0
    step = np.gcd.reduce(np.round(above * 10**decimals).astype(np.int64)) / 10**decimals
    # Whole numbers that only nearly add up, as the powers of two do, count for their size alone.
    digits = 0 if error and not decimals else np.log10(abs(last) / max(step, 2 * error, 1e-9 * abs(last)))
    return float(max(digits + size, 0))


def is_total(evidence: list[float], table: Table, without_last: Table) -> bool:
    """Weighs the best column's evidence with the rest of the row: its other numbers, and its label."""
    others = 0 if len(evidence) == 1 else 1 if all(evidence) else -1
    label = max(_oddness(table.columns[name], above, without_last.rows) for name, above in without_last.columns.items())
    return max(evidence) + others + label >= CONVINCING


def _oddness(column: TableColumn, above: TableColumn, rows: int) -> int:
    """How far the last cell stands out: as text below numbers, as the only empty cell, or as a label of its own."""
    own, rest = column.facts, above.facts
    if own.kind != rest.kind:
        return 2
    is_new_label = own.kind == "text" and own.distinct > rest.distinct and rest.distinct < rows
    return int(is_new_label or (own.missing == 1 and not rest.missing))
