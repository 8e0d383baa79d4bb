"""Splits rows by a `group_by` column."""

from itertools import pairwise

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.errors import Code, EffectdError
from effectd.messages import Subset
from effectd.schemas.requests import MOST_PLAIN_NUMBERS
from effectd.schemas.results import Operator
from effectd.stats.grids import bin_ends, count_below, rank_edges
from effectd.tables.conditions import Rule
from effectd.tables.variables import Variable, without_copying

SIDES: dict[Operator, str] = {">": "over", "<=": "up to"}


def group_rows(variable: Variable, rows: Indices, bins: int, most: int) -> list[tuple[Subset, Indices]]:
    """The groups among these rows, each with its own rows in order.

    A group is a level, a number, or one of `bins` ranges of many numbers. Over `most` groups are refused.
    """
    name, values = variable.name, variable.values(without_copying(rows))
    is_missing = np.isnan(values)
    ordered = np.sort(values[~is_missing])
    ends = np.unique(ordered)
    if variable.levels is None and len(ends) > max(MOST_PLAIN_NUMBERS, bins):
        edges = _edges(ordered, bins)
        subsets, ends = _ranges(variable, edges), edges[1:]
    else:
        subsets = [Subset(label, (Rule(name, "==", (label,)),)) for label in map(variable.label, ends[: most + 1])]
    if len(subsets) > most:
        raise EffectdError(
            Code.TOO_LARGE,
            f"`group_by={name}` gives more than the limit of {most} groups. Choose another column, or `filter` it.",
        )
    subsets.append(_missing(name))
    positions = np.where(is_missing, len(ends), count_below(ends, values)).astype(np.min_scalar_type(len(ends)))
    members = np.split(rows[np.argsort(positions, kind="stable")], np.bincount(positions).cumsum())
    return [(subset, own) for subset, own in zip(subsets, members, strict=False) if len(own)]


def cut_rows(variable: Variable, rows: Indices, cuts: tuple[str, ...]) -> list[tuple[Subset, Indices]]:
    """As `group_rows`, for the ranges up to, between and over some ascending cut points."""
    subsets = []
    for low, high in pairwise([None, *cuts, None]):
        rules = [Rule(variable.name, op, (end,)) for op, end in zip(SIDES, (low, high), strict=True) if end is not None]
        subsets.append(Subset(" ".join(f"{SIDES[rule.op]} {rule.values[0]}" for rule in rules), tuple(rules)))
    groups = [
        (subset, rows[np.all([variable.meets(rule, rows) for rule in subset.rules], axis=0)])
        for subset in [*subsets, _missing(variable.name)]
    ]
    return [(subset, own) for subset, own in groups if len(own)]


def _missing(name: str) -> Subset:
    return Subset("(missing)", (Rule(name, "is missing"),))


def _edges(ordered: Floats, bins: int) -> Floats:
    """Of equally filled ranges. A value that fills a whole one at either end gets a range to itself."""
    ends, edges = bin_ends(ordered, bins), rank_edges(ordered, bins)
    if ends[0] == ordered[0]:
        return np.append(ordered[0], edges)
    return np.union1d(edges, ordered[ordered < ordered[-1]][-1:]) if ends[-2] == ordered[-1] else edges


def _ranges(variable: Variable, edges: Floats) -> list[Subset]:
    subsets: list[Subset] = []
    for low, high in pairwise(map(variable.label, edges)):
        rules = [Rule(variable.name, ">", (low,))] if subsets else []
        rules += [Rule(variable.name, "<=", (high,))] if high != "inf" else []
        subsets.append(Subset(f"{'(' if subsets else '['}{low}, {high}]", tuple(rules)))
    return subsets
