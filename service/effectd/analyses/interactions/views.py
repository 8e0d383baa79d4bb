"""H statistics as records, and as bars."""

from collections.abc import Iterator

from effectd.formats import Json
from effectd.formats.bar_charts import bar_panel
from effectd.formats.style import series_name
from effectd.formats.view import Record, View

COLUMNS = ("kind", "feature", "other_feature", "output", "group", "h", "strength")


def records(result: Json) -> Iterator[Record]:
    for row in *result["overall"], *result["pairs"]:
        names = ("pair", *row["features"]) if "features" in row else ("overall", row["feature"], None)
        yield *names, *map(row.get, COLUMNS[3:])


def panels(result: Json) -> list[Json]:
    parameters = result["parameters"]
    legend = parameters["group_by"] or "output"
    overall = [(row["feature"], series_name(row, parameters), row["h"]) for row in result["overall"]]
    pairs = [(" × ".join(row["features"]), series_name(row, parameters), row["strength"]) for row in result["pairs"]]
    alone = bar_panel("Each feature with all others", "0 means that it acts alone.", "Friedman's H", overall, legend)
    note = "What a pair does together and neither does alone."
    return [alone] + ([bar_panel("Pairs", note, "Strength, in the prediction's units", pairs, legend)] if pairs else [])


VIEW = View("interactions", columns=COLUMNS, printed=COLUMNS, records=records, panels=panels)
