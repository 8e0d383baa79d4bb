"""Results as flat records. Each analysis has fixed columns, whatever the model or the parameters."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import product, repeat
from typing import Any

from effectd.formats import Json

Row = tuple[Any, ...]
HETEROGENEITY = ("score", "share", "cancellation")
PER_POINT = ("values", "std", "spread", "counts", "lower", "upper")
CURVE_COLUMNS = (
    *("feature", "kind", "method", "output", "group", "series", "row_id", "x", "level"),
    *("value", "std", "spread", "count", "lower", "upper", "importance", *HETEROGENEITY, "warnings"),
)
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")


def _codes(entry: Json) -> str:
    return " ".join(dict.fromkeys(warning["code"] for warning in entry["warnings"]))


def _place(point: float | str) -> Row:
    """Numbers and labels have a column each, so that each column has one type."""
    return (None, point) if isinstance(point, str) else (point, None)


def _curve_rows(effect: Json) -> Iterator[Row]:
    head = tuple(effect[name] for name in CURVE_COLUMNS[:5])
    tail = (effect["importance"], *(effect["heterogeneity"][name] for name in HETEROGENEITY), _codes(effect))
    places = [_place(point) for point in effect["grid"]]
    for place, *numbers in zip(places, *(effect[name] or repeat(None) for name in PER_POINT), strict=False):
        yield *head, "curve", None, *place, *numbers, *tail
    if gap := effect["missing"]:
        yield *head, "missing", None, None, None, gap["value"], None, None, gap["count"], None, None, *tail
    if ice := effect["ice"]:
        rest = (None,) * (len(PER_POINT) - 1 + len(tail))
        for row_id, line in zip(ice["row_ids"], ice["lines"], strict=True):
            yield from ((*head, "ice", row_id, *place, value, *rest) for place, value in zip(places, line, strict=True))


def _effects(result: Json) -> Iterator[Row]:
    for effect in result["effects"]:
        yield from _curve_rows(effect)


def region_title(region: Json) -> str:
    return " and ".join(region["filter"]) or "all rows"


def _regions(result: Json) -> Iterator[Row]:
    for region in result["regions"]:
        for effect in region["effect"], *region["other_outputs"]:
            yield from ((region_title(region), region["rows"], *row) for row in _curve_rows(effect))


def _summary(result: Json) -> Iterator[Row]:
    for row in result["features"]:
        names = ("feature", "kind", "output", "group", "influence", "importance")
        yield (*map(row.get, names), *map(row["heterogeneity"].get, HETEROGENEITY), row["monotonicity"], _codes(row))


def _surfaces(result: Json) -> Iterator[Row]:
    for surface in result["surfaces"]:
        head = (*surface["features"], surface["method"], surface["output"], surface["group"])
        for (i, first), (j, second) in product(*map(enumerate, surface["grid"])):
            yield *head, *_place(first), *_place(second), surface["values"][i][j], surface["counts"][i][j]


def _interactions(result: Json) -> Iterator[Row]:
    for row in *result["overall"], *result["pairs"]:
        names = ("pair", *row["features"]) if "features" in row else ("overall", row["feature"], None)
        yield *names, row["output"], row["group"], row["h"], row["strength"]


CHECK_COLUMNS = (
    "output",
    "group",
    "expected",
    "passed",
    "max_difference",
    "rows_differing",
    "rows_used",
    "rows_skipped",
)
TABLES: dict[str, tuple[tuple[str, ...], Callable[[Json], Iterator[Row]]]] = {
    "effects": (CURVE_COLUMNS, _effects),
    "regions": (("region", "region_rows", *CURVE_COLUMNS), _regions),
    "summary": (
        ("feature", "kind", "output", "group", "influence", "importance", *HETEROGENEITY, "monotonicity", "warnings"),
        _summary,
    ),
    "surfaces": (
        ("feature_1", "feature_2", "method", "output", "group", "x_1", "level_1", "x_2", "level_2", "value", "count"),
        _surfaces,
    ),
    "interactions": (("kind", "feature", "other_feature", "output", "group", "h", "strength"), _interactions),
    "checks": (CHECK_COLUMNS, lambda result: (tuple(map(check.get, CHECK_COLUMNS)) for check in result["checks"])),
}


def as_records(analysis: str, result: Json) -> list[Json]:
    columns, rows = TABLES[analysis]
    return [dict(zip(columns, row, strict=True)) for row in rows(result)]


class _SafeText(dict[str, str]):
    """Puts an apostrophe before text that a spreadsheet would run. Texts repeat, so each is judged once."""

    def __missing__(self, text: str) -> str:
        self[text] = f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text
        return self[text]


def as_csv(analysis: str, result: Json) -> bytes:
    columns, rows = TABLES[analysis]
    text, safe = io.StringIO(), _SafeText()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([safe[cell] if type(cell) is str else cell for cell in row] for row in rows(result))
    return text.getvalue().encode()
