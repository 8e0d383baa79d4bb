"""The summary as records, and as bars."""

from collections import defaultdict
from collections.abc import Iterator

from effectd.formats import Json
from effectd.formats.bar_charts import Bar, bar_panels
from effectd.formats.style import in_group, output_name
from effectd.formats.view import Record, View, warning_codes
from effectd.formats.wording import rows_of, rows_used

NAMES = ("feature", "kind", "output", "group", "influence", "importance")
HETEROGENEITY = ("score", "share", "cancellation")


def records(result: Json) -> Iterator[Record]:
    for row in result["features"]:
        yield (
            *map(row.get, NAMES),
            *map(row["heterogeneity"].get, HETEROGENEITY),
            row["monotonicity"],
            warning_codes(row),
        )


def panels(result: Json) -> list[Json]:
    rows, parameters, found = defaultdict(list), result["parameters"], []
    for row in result["features"]:
        rows[row["output"], in_group(row, parameters)].append(row)
    # A ratio's importance and heterogeneity are in log units.
    scale = {"scale": parameters["scale"].replace("ratio", "log")}
    for (output, group), own in rows.items():
        bars: list[Bar] = [(row["feature"], "average effect (importance)", row["importance"]) for row in own]
        bars += [(row["feature"], "disagreement (heterogeneity)", row["heterogeneity"]["score"]) for row in own]
        notes = [f"{rows_of(rows_used(own), result)} · most influential first"]
        found += bar_panels(f"Features: {output_name(output, scale)}{group}", notes, "In the prediction's units", bars)
    return found


VIEW = View(
    "summary",
    columns=(*NAMES, *HETEROGENEITY, "monotonicity", "warnings"),
    printed=("feature", "output", "group", "influence", "importance", "score", "share", "monotonicity"),
    records=records,
    panels=panels,
)
