"""What all charts share. Users' text appears only as data and titles, never in a field name or an expression."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from effectd.formats import Json
from effectd.formats.wording import group_label, group_name

# Okabe and Ito's palette, which readers with each kind of colour blindness can tell apart.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
GREY = "#8a8f98"
WIDTH, HEIGHT = 360, 240
LEVEL_PIXELS, MOST_LABELS = 14, 200
"""An axis grows to give each level this much room. Past so many levels, it labels only some."""
METHOD_NAMES = {"pdp": "PDP", "ice": "PDP with ICE lines", "ale": "ALE", "derivative": "Slope", "rhale": "RHALE"}
# Vega keeps texts as keys of plain JavaScript objects, in which these are always taken.
OBJECT_PROPERTIES = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString", "valueOf"}
    | {"__proto__", "__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"}
)
CONFIG = {
    "font": "sans-serif",
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 13, "subtitleColor": "#50555e", "subtitleFontSize": 11, "frame": "group"},
    "axis": {
        "gridColor": "#e8eaed",
        "domainColor": GREY,
        "tickColor": GREY,
        "labelFontSize": 11,
        "labelSeparation": 4,
        "titleFontWeight": "normal",
    },
    "legend": {
        "orient": "bottom",
        "labelFontSize": 11,
        "labelSeparation": 4,
        "titleFontWeight": "normal",
        "labelLimit": 340,
        "symbolOpacity": 1,
        "symbolStrokeWidth": 0,
    },
    "concat": {"spacing": 32},
}


def printable(text: str) -> str:
    """Users' text as Vega can take it. SVG allows no control characters."""
    if text.rstrip(" ") in OBJECT_PROPERTIES:
        return text + " "  # Vega trims it again when it draws.
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def title(text: str, *subtitles: str) -> Json:
    """A chart's title and subtitles, wrapped to a panel's width."""
    return {"text": _wrapped([text], 50), "subtitle": _wrapped(subtitles, 66), "offset": 8}


def caption(text: str, subtitles: Iterable[str], panels: int) -> Json:
    """The title above all of a chart's panels, wrapped to the width of so many."""
    lines = {"text": _wrapped([text], 50 * panels), "subtitle": _wrapped(subtitles, 74 * panels)}
    return lines | {"fontSize": 14, "offset": 16, "frame": "bounds"}


def _wrapped(texts: Iterable[str], width: int) -> list[str]:
    return [printable(line) for text in texts for line in textwrap.wrap(text, width, break_on_hyphens=False)]


def number(field: str, axis_title: str | None, **more: Any) -> Json:
    """The encoding of a numeric field."""
    label = axis_title and printable(textwrap.shorten(axis_title, 60, placeholder="…"))
    return {"field": field, "type": "quantitative", "title": label, **more}


def label(field: str, axis_title: str | None, order: list[str], **more: Any) -> Json:
    """The encoding of a field of labels, in this order."""
    return {**number(field, axis_title), "type": "nominal", "scale": {"domain": order}, **more}


def size_for(encoding: Json, least: int) -> int:
    """The pixels that an axis needs, so that its levels do not overprint."""
    levels = len(encoding["scale"]["domain"]) if encoding["type"] == "nominal" else 0
    return max(least, LEVEL_PIXELS * min(levels, MOST_LABELS))


def colours(names: list[str], legend_title: str | None, orient: str = "bottom") -> Json:
    """The encoding that gives each series a colour, with a legend if there are several. See `batches`."""
    columns = max(1, min(4, 68 // (5 + max(map(len, names), default=0))))
    if all(name.startswith(f"{legend_title} = ") for name in names):
        legend_title = None
    legend = {"title": legend_title and printable(legend_title), "columns": columns, "orient": orient, "offset": 10}
    scale = {"domain": names, "range": PALETTE[: len(names)]}
    return {"field": "series", "type": "ordinal", "scale": scale, "legend": legend if len(names) > 1 else None}


def batches[Item](series: Sequence[Item]) -> list[tuple[str, Sequence[Item]]]:
    """Series in even batches, each few enough to tell apart by colour, with what ends its panel's heading."""
    count = math.ceil(len(series) / len(PALETTE))
    cut = (series[len(series) * at // count : len(series) * (at + 1) // count] for at in range(count))
    return [(f" ({at} of {count})" * (count > 1), own) for at, own in enumerate(cut, 1)]


def layer(values: list[Json], mark: Json, **encoding: Json) -> Json:
    """A layer that draws these records. One with a `note` gets it as its tooltip and for screen readers."""
    if values and "note" in values[0]:
        encoding |= {
            "tooltip": {"field": "note", "type": "nominal"},
            "description": {"field": "note", "type": "nominal"},
        }
    else:
        mark = {**mark, "aria": False}
    return {"data": {"values": values}, "mark": mark, "encoding": encoding}


def output_name(output: str, parameters: Json) -> str:
    """An output as an axis names it, with its scale."""
    output = f"class {output}" if output.isdecimal() else output.strip()
    return " of ".join(filter(None, [parameters["scale"] * (parameters["scale"] != "response"), output]))


def value_title(output: str, parameters: Json, is_centred: bool = False, is_mean: bool = False) -> str:
    """What a vertical axis of predictions shows."""
    kind = "Change in the prediction" if is_centred else "Mean" if is_mean else "Prediction"
    if parameters["scale"] == "ratio":
        kind, parameters = "Ratio to the base", {"scale": "response"}
    return f"{kind} ({name})" if (name := output_name(output, parameters)) else kind


def strip_name(parameters: Json) -> str:
    """What the bars along an axis show."""
    return "exposure" if parameters["exposure"] else "weight" if parameters["weight"] else "data"


def in_group(entry: Json, parameters: Json) -> str:
    """The end of a heading that names the entry's group, if it has one."""
    return "" if entry["group"] is None else f", {group_name(entry['group'], parameters['group_by'])}"


def series_name(entry: Json, parameters: Json) -> str:
    """What tells an entry from the others of its feature."""
    outputs = [entry["output"]] if len(parameters["output"]) > 1 or entry["group"] is None else []
    groups = [] if entry["group"] is None else [group_label(entry["group"], parameters["group_by"])]
    return printable(", ".join(outputs + groups))
