"""Turns `group_by` into labelled rules."""

from itertools import pairwise

import numpy as np

from effectd.arrays import Floats
from effectd.effects.grids import bin_ends, distinct_counts, rank_edges
from effectd.errors import Code, EffectdError
from effectd.schemas.requests import MOST_PLAIN_NUMBERS
from effectd.tables.conditions import Rule
from effectd.tables.variables import Variable
from effectd.workers.messages import Subset


def subsets_of(variable: Variable, values: Floats, bins: int, most: int) -> list[Subset]:
    """The groups, each with its label and rules, from the variable's values [rows] in the whole filtered table."""
    name, ordered = variable.name, np.sort(values[~np.isnan(values)])
    distinct = distinct_counts(ordered)[0] if len(ordered) else ordered
    if variable.levels is None and len(distinct) > max(MOST_PLAIN_NUMBERS, bins):
        subsets = _binned(variable, ordered, bins)
    else:
        labels = map(variable.label, distinct[: most + 1])
        subsets = [Subset(label, (Rule(name, "==", (label,)),)) for label in labels]
    if len(subsets) > most:
        raise EffectdError(
            Code.TOO_LARGE,
            f"`group_by={name}` gives more than the limit of {most} groups. Choose another column, or `filter` it.",
        )
    return subsets + ([Subset("(missing)", (Rule(name, "is missing"),))] if len(ordered) < len(values) else [])


def _binned(variable: Variable, ordered: Floats, bins: int) -> list[Subset]:
    # A value that fills a whole bin at either end becomes a group of its own.
    ends = bin_ends(ordered, bins)
    edges = rank_edges(ordered, bins)
    if ends[0] == ordered[0]:
        edges = np.append(ordered[0], edges)
    elif ends[-2] == ordered[-1]:
        edges = np.union1d(edges, ordered[ordered < ordered[-1]][-1:])
    subsets: list[Subset] = []
    for low, high in pairwise(map(variable.label, edges)):
        rules = [Rule(variable.name, ">", (low,))] if subsets else []
        rules += [Rule(variable.name, "<=", (high,))] if high != "inf" else []
        subsets.append(Subset(f"{'(' if subsets else '['}{low}, {high}]", tuple(rules)))
    return subsets
