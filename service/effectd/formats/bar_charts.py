"""Rankings as bars: features, interactions and checks."""

from collections import defaultdict

from effectd.formats import Json
from effectd.formats.style import WIDTH, colours, label, layer, number, printable, series_name, title

MOST_BARS = 40


def _bars(heading: str, note: str, measure: str, rows: list[tuple[str, str, float]], legend: str | None = None) -> Json:
    """Each row is a name, a series and a value. Names keep their order."""
    names = list(dict.fromkeys(printable(name) for name, _, _ in rows))
    series = list(dict.fromkeys(own for _, own, _ in rows))
    note += f" The first {MOST_BARS} of {len(names)}." if len(names) > MOST_BARS else ""
    names = names[:MOST_BARS]
    values = [
        {"name": printable(name), "series": own, "value": value, "note": printable(f"{name}, {own}: {value:.4g}")}
        for name, own, value in rows
        if printable(name) in names
    ]
    bars = layer(
        values,
        {"type": "bar"},
        y=label("name", None, names, axis={"labelLimit": 220, "ticks": False}),
        yOffset={"field": "series", "type": "nominal", "scale": {"domain": series}},
        x=number("value", measure, axis={"tickCount": 6}),
        color=colours(series, legend),
    )
    return {
        "title": title(heading, note),
        "width": WIDTH,
        "height": max(len(names), 1) * (12 + 9 * len(series)),
        **bars,
    }


def summary_panels(result: Json) -> list[Json]:
    panels: dict[str, list[tuple[str, str, float]]] = defaultdict(list)
    for row in result["features"]:
        panels[series_name(row, result["parameters"])] += [
            (row["feature"], "average effect (importance)", row["importance"]),
            (row["feature"], "disagreement (heterogeneity)", row["heterogeneity"]["score"]),
        ]
    return [
        _bars(f"Features: {name}", "Most influential first.", "In the prediction's units", rows)
        for name, rows in panels.items()
    ]


def interactions_panels(result: Json) -> list[Json]:
    parameters = result["parameters"]
    legend = parameters["group_by"] or "output"
    overall = [(row["feature"], series_name(row, parameters), row["h"]) for row in result["overall"]]
    pairs = [(" × ".join(row["features"]), series_name(row, parameters), row["strength"]) for row in result["pairs"]]
    panels = [_bars("Each feature with all others", "0 means that it acts alone.", "Friedman's H", overall, legend)]
    note = "What a pair does together and neither does alone."
    return panels + ([_bars("Pairs", note, "Strength, in the prediction's units", pairs, legend)] if pairs else [])


def checks_panels(result: Json) -> list[Json]:
    rows = [
        (series_name(check, result["parameters"]), series, count)
        for check in result["checks"]
        for series, count in (
            ("agree", check["rows_used"] - check["rows_differing"]),
            ("differ", check["rows_differing"]),
        )
    ]
    return [
        _bars(
            "The ONNX file against the expected scores",
            f"Largest difference: {result['max_difference']:.3g}.",
            "Rows",
            rows,
        )
    ]
