"""Rankings as bars."""

from effectd.formats import Json
from effectd.formats.style import WIDTH, batches, colours, label, layer, number, printable, title
from effectd.formats.wording import rounded

MOST_BARS = 40

Bar = tuple[str, str, float]
"""A name, a series and a value."""


def bar_panels(heading: str, notes: list[str], measure: str, rows: list[Bar], legend: str | None = None) -> list[Json]:
    """Panels of horizontal bars, whose names keep their order: one, unless the series are many."""
    axis = number(
        "value", measure, axis={"tickCount": 6}, scale={"domain": [0, max(row[2] for row in rows) or 1], "nice": True}
    )
    return [
        _panel(heading + part, notes, axis, [row for row in rows if row[1] in own], legend)
        for part, own in batches(list(dict.fromkeys(series for _, series, _ in rows)))
    ]


def _panel(heading: str, notes: list[str], axis: Json, rows: list[Bar], legend: str | None) -> Json:
    names = list(dict.fromkeys(printable(name) for name, _, _ in rows))
    series = list(dict.fromkeys(own for _, own, _ in rows))
    note = f"The first {MOST_BARS} of {len(names)}." if len(names) > MOST_BARS else ""
    names = names[:MOST_BARS]
    values = [
        {
            "name": printable(name),
            "series": own,
            "value": value,
            "note": printable(f"{name}, {own}: {rounded(value, 4)}"),
        }
        for name, own, value in rows
        if printable(name) in names
    ]
    bars = layer(
        values,
        {"type": "bar"},
        y=label("name", None, names, axis={"labelLimit": 320, "ticks": False}),
        yOffset={"field": "series", "type": "nominal", "scale": {"domain": series}},
        x=axis,
        color=colours(series, legend),
    )
    return {
        "title": title(heading, *notes, note),
        "width": WIDTH,
        "height": max(len(names), 1) * (12 + 9 * len(series)),
        **bars,
    }
