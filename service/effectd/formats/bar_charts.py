"""Rankings as bars."""

from effectd.formats import Json
from effectd.formats.style import WIDTH, colours, label, layer, number, printable, title

MOST_BARS = 40

Bar = tuple[str, str, float]
"""A name, a series and a value."""


def bar_panel(heading: str, note: str, measure: str, rows: list[Bar], legend: str | None = None) -> Json:
    """A panel of horizontal bars, whose names keep their order. `measure` labels their axis."""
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
