"""Comparisons as records, and as panels of both curves, their difference and both distributions."""

from collections.abc import Iterator

from effectd.formats import Json
from effectd.formats.curve_charts import Panel, Series
from effectd.formats.style import METHOD_NAMES, in_group, strip_name, value_title
from effectd.formats.view import Record, View, per_point, warning_codes
from effectd.formats.wording import rounded, rows_of

NAMES = ("feature", "kind", "method", "output", "group")
PER_POINT = (
    "values",
    "baseline",
    "difference",
    "lower",
    "upper",
    "counts",
    "baseline_counts",
    "weights",
    "baseline_weights",
)
SHIFTS = ("relative_shift", "shift", "row_shift", "psi")
COLUMNS = (
    *(*NAMES, "x", "level", "value", "baseline", "difference", "lower", "upper"),
    *("count", "baseline_count", "weight", "baseline_weight", *SHIFTS, "score", "baseline_score", "warnings"),
)


def records(result: Json) -> Iterator[Record]:
    for entry in result["comparisons"]:
        scores = entry["heterogeneity"]["score"], entry["baseline_heterogeneity"]["score"]
        rest = (*map(entry.get, SHIFTS), *scores, warning_codes(entry))
        yield from ((*map(entry.get, NAMES), *point, *rest) for point in per_point(entry, PER_POINT))


def _panel(entry: Json, result: Json) -> Json:
    grid, parameters = entry["grid"], result["parameters"]
    panel, is_alike = Panel(entry["feature"], [entry["levels"] or grid]), entry["counts"] == entry["baseline_counts"]
    series = [
        Series("candidate", grid, entry["values"], entry["counts"]),
        Series("baseline", grid, entry["baseline"], entry["baseline_counts"], is_dashed=True),
    ]
    panel.add_curves(series, value_title(entry["output"], parameters, entry["method"] == "ale"))
    difference = Series("difference", grid, entry["difference"], None, entry["lower"], entry["upper"])
    panel.add_curves([difference], "difference", height=70, is_difference=True)
    for name, side in [(strip_name(parameters), "")] if is_alike else [("candidate", ""), ("baseline", "baseline_")]:
        amounts = dict(zip(grid, entry[f"{side}weights"] or entry[f"{side}counts"], strict=True))
        panel.add_curve_strip(name, entry["method"], amounts, parameters["grid_size"])
    facts = f"{rows_of(entry['rows_used'], result)} · relative shift {rounded(entry['relative_shift'])}"
    facts += "" if entry["psi"] is None else f" · PSI {rounded(entry['psi'])}"
    is_hidden = entry["row_shift"] and entry["row_shift"] > 2 * entry["shift"]
    note = "Rows moved much more than their average did." if is_hidden else ""
    return panel.finish(
        f"{entry['feature']}: {METHOD_NAMES[entry['method']]}{in_group(entry, parameters)}", facts, note
    )


def panels(result: Json) -> list[Json]:
    return [_panel(entry, result) for entry in result["comparisons"]]


def failure(result: Json) -> str:
    limit = result["parameters"]["max_shift"]
    moved = dict.fromkeys(entry["feature"] for entry in result["comparisons"] if entry["relative_shift"] > limit)
    names = [*(["the mean prediction"] if abs(result["mean_shift"]) > limit else []), *moved]
    return f"These moved by more than {limit:g}: {', '.join(names)}."


def headline(result: Json) -> str:
    return f"The mean prediction moved by {result['mean_shift']:+.3g} standard deviations of the baseline's."


PRINTED = ("feature", "method", "output", "group", *SHIFTS)
VIEW = View("comparisons", COLUMNS, PRINTED, records, panels, failure, headline, footnote=headline)
