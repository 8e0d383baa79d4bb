"""Profiles as records, and as a panel for each feature with the rows' own values marked."""

from collections import defaultdict
from collections.abc import Iterator

from effectd.formats import Json
from effectd.formats.curve_charts import Panel, Series
from effectd.formats.style import value_title
from effectd.formats.view import Record, View, number_or_level

NAMES = ("row", "feature", "kind", "output")
DRAWN_ROWS = 7


def records(result: Json) -> Iterator[Record]:
    predictions = {(own["row"], own["output"]): own["value"] for own in result["predictions"]}
    for profile in result["profiles"]:
        head, values = tuple(map(profile.get, NAMES)), profile["values"]
        rest = predictions[profile["row"], profile["output"]], min(values, default=None), max(values, default=None)
        for point, value in zip(profile["grid"], values, strict=True):
            yield *head, *number_or_level(point), value, point == profile["current"], *rest


def panels(result: Json) -> list[Json]:
    profiles, parameters = defaultdict(list), result["parameters"]
    for profile in result["profiles"]:
        if profile["row"] < DRAWN_ROWS and profile["grid"]:
            profiles[profile["feature"], profile["output"]].append(profile)
    found = []
    for (feature, output), own in profiles.items():
        series = [
            Series(
                f"row {one['row']}", one["grid"], one["values"], marked=[one["current"]] * (one["current"] is not None)
            )
            for one in own
        ]
        panel = Panel(feature, [one.grid for one in series])
        panel.add_curves(series, value_title(output, parameters))
        note = (
            "The ring marks the row's own value."
            if any(one.marked for one in series)
            else "The row's own value is missing."
        )
        note += f" The first {DRAWN_ROWS} of {parameters['rows']:,} rows are drawn." * (parameters["rows"] > DRAWN_ROWS)
        found.append(panel.finish(f"What if {feature} changed", note))
    return found


COLUMNS = (*NAMES, "x", "level", "value", "is_current", "prediction", "lowest", "highest")
PRINTED = ("row", "feature", "output", "prediction", "lowest", "highest")
VIEW = View("whatif", COLUMNS, PRINTED, records, panels, is_private=True)
