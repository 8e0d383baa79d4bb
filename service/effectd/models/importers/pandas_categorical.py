"""Finds the feature that each of LightGBM's lists of labels belongs to.

`pandas_categorical` has a list for each column of the `category` type, in order, but without the columns' names.
They need not be the categorical features: an integer column may have been declared categorical, and LightGBM takes
an ordered category's codes as plain numbers.
"""

import re
from dataclasses import dataclass

import numpy as np

from effectd.arrays import Floats
from effectd.errors import quoted
from effectd.models.importers.metadata import loose_label
from effectd.models.importers.refusals import refusal, require

# The cost of giving a list to a feature is 1 for each sign against it. What the user says outweighs them all.
RULED_OUT_BY_USER, NAMED_BY_USER = 1e5, -1e10


@dataclass(frozen=True)
class Seen:
    """What training saw of a feature."""

    lowest: float = 0
    highest: float = 0
    is_categorical: bool = False
    is_used: bool = True

    @classmethod
    def of(cls, info: str) -> Seen:
        """From an entry of `feature_infos`: `[lowest:highest]`, codes such as `-1:2:0`, or `none`."""
        if info == "none":
            return cls(is_used=False)
        numbers = [float(number) for number in info.strip("[]").split(":")]
        is_categorical = not info.startswith("[")
        return cls(0 if is_categorical else min(numbers), max(numbers), is_categorical)


def match_labels(
    lists: list[list[str]], names: list[str], seen: list[Seen], given: dict[int, list[str]], declared: set[int]
) -> dict[int, list[str]]:
    """The lists, by their features' positions. Refuses if two ways to match them fit equally well.

    `given` are the user's `categories`, and `declared` the features in `categorical`.
    """
    if not lists:
        return {}
    require(len(lists) <= len(names))
    costs = _costs(lists, seen, given, declared)
    earliest = _cheapest(costs)
    latest = [len(names) - 1 - position for position in reversed(_cheapest(costs[::-1, ::-1]))]
    first, last = (dict(zip(positions, lists, strict=True)) for positions in (earliest, latest))
    differing = {at for at in first | last if seen[at].is_used and first.get(at) != last.get(at)}
    if unclear := sorted(
        at for at in differing if not _are_codes(first.get(at, [])) or not _are_codes(last.get(at, []))
    ):
        raise refusal(
            f"The file does not say which of {quoted(names[at] for at in unclear)} has the labels "
            f"{quoted(first.get(unclear[0]) or last[unclear[0]])}. Give `categories` for the features that were of "
            "pandas' `category` type in training: each one's `cat.categories`, in order."
        )
    return {position: labels for position, labels in first.items() if position not in differing}


def _are_codes(labels: list[str]) -> bool:
    """Labels that spell their own codes change nothing, wherever they belong."""
    return all(loose_label(label) == str(code) for code, label in enumerate(labels))


def _costs(lists: list[list[str]], seen: list[Seen], given: dict[int, list[str]], declared: set[int]) -> Floats:
    """[lists, features]. Infinite where the feature's values cannot be the list's codes."""
    highest = np.array([own.highest for own in seen])
    can_be_codes = np.array([own.lowest >= 0 and own.lowest % 1 == own.highest % 1 == 0 for own in seen])
    own_costs = np.array(
        [(not own.is_categorical) + RULED_OUT_BY_USER * (at in declared or at in given) for at, own in enumerate(seen)]
    )
    spelled = {position: list(map(loose_label, labels)) for position, labels in given.items()}
    costs = np.tile(own_costs, (len(lists), 1))
    for row, labels in zip(costs, lists, strict=True):
        loose = list(map(loose_label, labels))
        # Training usually sees the last label. Text given to the wrong feature fits no table, but numbers might,
        # so for them it takes more to count against a feature.
        are_numbers = all(re.fullmatch(r"-?[\d.]+|true|false", label) for label in loose)
        row += highest + 1 < (len(labels) / 2 if are_numbers else len(labels))
        row[[position for position, own in spelled.items() if own == loose]] = NAMED_BY_USER
        row[~can_be_codes | (highest >= max(len(labels), 1))] = np.inf
    return costs


def _cheapest(costs: Floats) -> list[int]:
    """A feature for each list, in ascending order and at the least total cost. A tie goes to the earlier feature."""
    totals = costs.copy()
    for row in range(1, len(totals)):
        totals[row] += np.append(np.inf, np.minimum.accumulate(totals[row - 1])[:-1])
    require(np.isfinite(totals[-1]).any())
    positions = [costs.shape[1]]
    for own in totals[::-1]:
        positions.append(int(np.argmin(own[: positions[-1]])))
    return positions[:0:-1]
