"""H statistics as records, and as bars."""

from collections.abc import Iterator

from effectd.formats import Json
from effectd.formats.bar_charts import bar_panels
from effectd.formats.style import series_name
from effectd.formats.view import Record, View
from effectd.formats.wording import rows_of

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
    rows, paired = rows_of(result["rows_used"], result), {name for row in result["pairs"] for name in row["features"]}
    notes = [rows, "0 means that it acts alone."]
    alone = bar_panels("Each feature with all others", notes, "Friedman's H", overall, legend)
    notes = [f"{rows} · pairs among {len(paired)} features", "What a pair does together and neither does alone."]
    return alone + (bar_panels("Pairs", notes, "Strength, in the prediction's units", pairs, legend) if pairs else [])


VIEW = View("interactions", columns=COLUMNS, printed=COLUMNS, records=records, panels=panels)
