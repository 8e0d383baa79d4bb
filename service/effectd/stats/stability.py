"""The population stability index: how far a column's distribution has moved."""

import math
from collections.abc import Mapping

SMALLEST_SHARE = 1e-4


def stability_index(one: Mapping[object, float], other: Mapping[object, float]) -> float:
    """Σ (p − q)·ln(p/q) over the bins, from the rows or the weight that each table has in each."""
    sides = [(totals, sum(totals.values()) or 1) for totals in (one, other)]
    shares = (
        [max(own.get(key, 0) / whole, SMALLEST_SHARE) for own, whole in sides] for key in one.keys() | other.keys()
    )
    return math.fsum((p - q) * math.log(p / q) for p, q in shares)
