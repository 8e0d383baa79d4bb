"""Numbers, groups and warnings as people read them."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from effectd.formats import Json

NUMBER = r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
RANGE = re.compile(rf"([(\[])({NUMBER}), ({NUMBER})\]")
TWO_DISAGREEMENTS = (
    "A PDP's disagreement compares rows across the whole range, and ALE's only around their own values, "
    "so the two figures differ."
)
SIGNS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥"}


def rounded(value: float, digits: int = 3, separator: str = ",") -> str:
    """A number to so many significant digits, but with all of its whole ones: 0.0123, 12.3 and 12,346."""
    if value and not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    short = round(value) if abs(value) >= 10 ** (digits - 1) or not value else f"{value:.{digits}g}"
    return f"{Decimal(short):{separator}f}"


def point_name(point: float | str, grid: Sequence[Any] = ()) -> str:
    """A level as it is, and a feature's value as roughly as tells it from the nearest other point of its `grid`."""
    if isinstance(point, str):
        return point
    separator = "," * (abs(point) >= 10_000)  # Four digits may be a year.
    if step := min((abs(other - point) for other in grid if other != point), default=0):
        return rounded(round(point, max(0, 1 - math.floor(math.log10(min(step, 1e300) * 5)))), 12, separator)
    return rounded(point, 6, separator)


def percent(share: float) -> str:
    """A share in whole percent, which is 0% or 100% only if the share is."""
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def listing(names: Iterable[str], most: int = 5) -> str:
    """Distinct names as in a sentence: "a, b and c", or "a, b and 7 more"."""
    shown = list(dict.fromkeys(names))
    if len(shown) > most + 1:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def rows_of(used: int, result: Json) -> str:
    """How many of the dataset's rows something rests on: "10,000 of 60,000 rows"."""
    total = result["dataset_rows"] or used
    return f"{used:,} of {total:,} rows" if used < total else f"{used:,} {'row' if used == 1 else 'rows'}"


def rows_used(entries: Iterable[Json]) -> int:
    """The rows behind some entries: over all groups, the most that an entry of the group rests on."""
    most: dict[str | None, int] = {}
    for entry in entries:
        most[entry["group"]] = max(entry["rows_used"], most.get(entry["group"], 0))
    return sum(most.values())


def group_label(label: str, column: str) -> str:
    """A group as a legend shows it. A bare number gets its column's name, and a range gets rounded ends."""
    if re.fullmatch(NUMBER, label):
        return f"{column} = {label}"
    if not (found := RANGE.fullmatch(label)) or not -math.inf < (low := float(found[2])) < (high := float(found[3])):
        return label
    # Enough digits to show the range's width, so that neighbours stay distinct.
    digits = 4 + max(0, int(math.log10(max(abs(low), abs(high)) / (high - low))) - 1) if high - low < math.inf else 4
    return f"{found[1]}{rounded(low, digits, '')}, {rounded(high, digits, '')}]"


def group_name(label: str, column: str) -> str:
    """A group as a heading or a sentence names it: "working_day = 0" or "age (18, 30]"."""
    if re.fullmatch(NUMBER, label) or not label.startswith(("(", "[", "over ", "up to ")):
        return f"{column} = {label}"
    return f"{column} {group_label(label, column)}"


def region_name(conditions: list[Json], binary: Collection[str]) -> str:
    """A region's conditions: "6 < hour ≤ 9 and working_day = 0". `binary` are the columns of only 0 and 1."""
    by_column = defaultdict[str, list[Json]](list)
    for condition in conditions:
        by_column[condition["feature"]].append(condition)
    parts = []
    for column, own in by_column.items():
        ends = {condition["op"]: condition["value"] for condition in own if not condition["or_missing"]}
        if len(own) == 2 and ends.keys() == {">", "<="}:
            parts.append(f"{_values(ends['>'])} < {column} ≤ {_values(ends['<='])}")
        else:
            parts += [_condition_name(condition, column in binary) for condition in own]
    return " and ".join(f"({part})" if len(parts) > 1 and part.endswith(" or missing") else part for part in parts)


def _values(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"{{{', '.join(value)}}}"
    return rounded(value, 7, "") if isinstance(value, int | float) else value or ""


def _condition_name(condition: Json, is_binary: bool) -> str:
    op, value = condition["op"], condition["value"]
    if is_binary and op in ("<=", ">") and 0 <= value < 1:
        op, value = "==", int(op == ">")
    text = f"{condition['feature']} {SIGNS.get(op, op)} {_values(value)}".rstrip()
    return f"{text} or missing" if condition["or_missing"] else text


def warnings_of(result: Json) -> Iterator[tuple[str, str]]:
    """The code and the text of each distinct warning in a result. The text names the groups or regions that have it."""
    column, places = result["parameters"]["group_by"], defaultdict[tuple[str, str], list[str]](list)
    entries = [own for value in result.values() if isinstance(value, list) for own in value if isinstance(own, dict)]
    everywhere = set()
    for entry in result, *entries:
        place = entry.get("description") or (entry.get("group") is not None and group_name(entry["group"], column))
        everywhere |= {place} if place else set()
        for warning in entry.get("effect", entry).get("warnings", []):
            places[warning["code"], warning["detail"]] += [place] if place else []
    for (code, detail), own in places.items():
        where = "each group" if len(everywhere) > 1 and set(own) == everywhere else listing(own)
        yield code, f"For {where}: {detail}" if own and (column or len(everywhere) > 1) else detail
