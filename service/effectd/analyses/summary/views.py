"""The summary as records, and as bars."""

from collections import defaultdict
from collections.abc import Iterator

from effectd.formats import Json
from effectd.formats.bar_charts import Bar, bar_panel
from effectd.formats.style import series_name
from effectd.formats.view import Record, View, warning_codes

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
    bars: dict[str, list[Bar]] = defaultdict(list)
    for row in result["features"]:
        bars[series_name(row, result["parameters"])] += [
            (row["feature"], "average effect (importance)", row["importance"]),
            (row["feature"], "disagreement (heterogeneity)", row["heterogeneity"]["score"]),
        ]
    return [
        bar_panel(f"Features: {name}", "Most influential first.", "In the prediction's units", own)
        for name, own in bars.items()
    ]


VIEW = View(
    "summary",
    columns=(*NAMES, *HETEROGENEITY, "monotonicity", "warnings"),
    printed=("feature", "output", "group", "influence", "importance", "score", "share", "monotonicity"),
    records=records,
    panels=panels,
)
