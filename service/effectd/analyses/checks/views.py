"""Checks as records, and as bars of the rows that agree and differ."""

from collections.abc import Iterator

from effectd.formats import Json
from effectd.formats.bar_charts import Bar, bar_panels
from effectd.formats.style import series_name
from effectd.formats.view import Record, View
from effectd.formats.wording import rounded, rows_of, rows_used

COLUMNS = ("output", "group", "expected", "passed", "max_difference", "rows_differing", "rows_used", "rows_skipped")


def records(result: Json) -> Iterator[Record]:
    return (tuple(map(check.get, COLUMNS)) for check in result["checks"])


def panels(result: Json) -> list[Json]:
    bars: list[Bar] = []
    for check in result["checks"]:
        name, differing = series_name(check, result["parameters"]), check["rows_differing"]
        bars += [(name, "agree", check["rows_used"] - differing), (name, "differ", differing)]
    note = f"{rows_of(rows_used(result['checks']), result)} · largest difference {rounded(result['max_difference'])}"
    return bar_panels("The model against the expected scores", [note], "Rows", bars)


def failure(result: Json) -> str:
    return f"{result['rows_differing']} row(s) differ from the expected scores."


VIEW = View("checks", columns=COLUMNS, printed=COLUMNS, records=records, panels=panels, failure=failure)
