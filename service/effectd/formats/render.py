"""From an analysis's JSON result to the bytes of another format."""

import math
from collections.abc import Callable

import orjson

from effectd.errors import Code, EffectdError
from effectd.formats import Json, bar_charts, curve_charts, style, surface_charts
from effectd.formats.records import as_csv, as_records

MEDIA_TYPES = {
    "json": "application/json",
    "rows": "application/json",
    "vega-lite": "application/json",
    "csv": "text/csv; charset=utf-8",
    "svg": "image/svg+xml",
    "png": "image/png",
}
IMAGE_FORMATS = ("svg", "png")
MOST_PANELS = 120
PANELS: dict[str, Callable[[Json], list[Json]]] = {
    "effects": curve_charts.effects_panels,
    "regions": curve_charts.regions_panels,
    "summary": bar_charts.summary_panels,
    "interactions": bar_charts.interactions_panels,
    "checks": bar_charts.checks_panels,
    "surfaces": surface_charts.surfaces_panels,
}


def as_chart(analysis: str, result: Json) -> Json:
    panels = PANELS[analysis](result)
    if len(panels) > MOST_PANELS:
        raise EffectdError(
            Code.TOO_LARGE,
            f"A chart has a limit of {MOST_PANELS} panels, not {len(panels)}. Name fewer in `feature` or `output`.",
        )
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "description": f"effectd {analysis}",
        "config": style.CONFIG,
        "padding": 10,
        "columns": 2 if len(panels) == 4 else max(3, math.isqrt(len(panels) // 2)),
        "concat": panels,
        "resolve": {"scale": dict.fromkeys(("color", "fillOpacity", "xOffset", "yOffset"), "independent")},
    }


def render(analysis: str, result: Json, form: str) -> bytes:
    """For an image, the chart to draw."""
    if form == "csv":
        return as_csv(analysis, result)
    return orjson.dumps((as_records if form == "rows" else as_chart)(analysis, result))
