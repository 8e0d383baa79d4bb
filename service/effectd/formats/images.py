"""Draws a chart, with no browser and no network."""

import vl_convert


def draw(chart: bytes, form: str) -> bytes:
    """A Vega-Lite chart, as JSON, drawn as `svg` or `png`."""
    if form == "svg":
        return vl_convert.vegalite_to_svg(chart.decode(), allowed_base_urls=[]).encode()
    return vl_convert.vegalite_to_png(chart.decode(), scale=2 if len(chart) < 1 << 20 else 1, allowed_base_urls=[])
