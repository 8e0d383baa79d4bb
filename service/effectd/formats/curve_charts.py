"""Curves: the lines under their mean, the band, the missing point, and the data along the axis."""

from collections import defaultdict
from itertools import pairwise

from effectd.formats import Json
from effectd.formats.records import region_title
from effectd.formats.style import (
    HEIGHT,
    METHOD_NAMES,
    WIDTH,
    colours,
    label,
    layer,
    number,
    output_name,
    printable,
    series_name,
    title,
)

MOST_LINES = 200
"""In one panel. More only make a smear."""
TICKS = 7
CAUTIONS = {
    "average_hides_effect": "The average hides opposite effects.",
    "correlated_feature": "Correlated feature: prefer ALE.",
    "no_effect": "The model ignores this feature.",
}


def effects_panels(result: Json) -> list[Json]:
    parameters, panels = result["parameters"], defaultdict(list)
    for effect in result["effects"]:
        # Colour tells groups apart or, without groups, outputs.
        panels[effect["feature"], effect["method"], effect["group"] is not None and effect["output"]].append(effect)
    return [_panel(effects, parameters, f"{key[0]}: {METHOD_NAMES[key[1]]}") for key, effects in panels.items()]


def regions_panels(result: Json) -> list[Json]:
    curves = [[region["effect"], *region["other_outputs"]] for region in result["regions"]]
    heights = [height for effects in curves for effect in effects for height in _heights(effect)]
    return [
        _panel(effects, result["parameters"], region_title(region), [min(heights), max(heights)])
        for region, effects in zip(result["regions"], curves, strict=True)
    ]


def _heights(effect: Json) -> list[float]:
    lines = effect["ice"]["lines"][:MOST_LINES] if effect["ice"] else []
    gap = [effect["missing"]["value"]] if effect["missing"] else []
    return [
        value for values in (effect["values"], effect["lower"], effect["upper"], gap, *lines) for value in values or []
    ]


def _subtitles(effects: list[Json]) -> list[str]:
    rows = sum({effect["group"]: effect["rows_used"] for effect in effects}.values())
    facts = f"{rows:,} rows"
    if len(effects) == 1:
        facts += f" · {effects[0]['heterogeneity']['share']:.0%} of the effect differs between rows"
    codes = {warning["code"] for effect in effects for warning in effect["warnings"]}
    return [facts, " ".join(text for code, text in CAUTIONS.items() if code in codes)]


def _value_title(effects: list[Json], parameters: Json) -> str:
    first = effects[0]
    name = output_name(first["output"] if len({effect["output"] for effect in effects}) == 1 else "", parameters)
    kind = "Slope of the prediction" if first["method"] == "derivative" else "Prediction"
    kind = "Change in the prediction" if first["method"] in ("ale", "rhale") or first["center"] != "none" else kind
    return f"{kind} ({name.removesuffix(' of ')})" if name else kind


def _panel(effects: list[Json], parameters: Json, heading: str, y_range: list[float] | None = None) -> Json:
    first, is_categorical = effects[0], effects[0]["kind"] == "categorical"
    effects = [{**e, "grid": [*map(printable, e["grid"])]} if is_categorical else e for e in effects]
    names = [series_name(effect, parameters) for effect in effects]
    color = colours(names, parameters["group_by"] or "output")
    grid = list(
        dict.fromkeys(point for effect in sorted(effects, key=lambda e: -len(e["grid"])) for point in effect["grid"])
    )
    if is_categorical:
        x = label("x", None, grid)
    else:
        x = number("x", None, scale={"domain": [min(grid), max(grid)], "nice": False, "zero": False})
    y = number(
        "y",
        _value_title(effects, parameters),
        scale={"zero": False, **({"domain": y_range, "nice": True} if y_range else {})},
    )
    place = {
        "x": {**x, "axis": {"labels": False, "ticks": False, "title": None, "tickCount": TICKS}},
        "y": y,
        "color": color,
    }
    if is_categorical and len(names) > 1:
        place["xOffset"] = {"field": "series", "type": "nominal", "scale": {"domain": names}}

    points, gaps = [], []
    lines: list[Json] = []
    for name, effect in zip(names, effects, strict=True):
        for index, (point, value) in enumerate(zip(effect["grid"], effect["values"], strict=True)):
            band = {"lower": effect["lower"][index], "upper": effect["upper"][index]} if effect["lower"] else {}
            shown = point if is_categorical else f"{point:.6g}"
            note = f"{shown}: {value:.4g} ({name}, {effect['counts'][index]:,} rows)"
            points.append({"series": name, "x": point, "y": value, "note": note, **band})
        own = effect["ice"]["lines"][: max(MOST_LINES // len(effects), 1)] if effect["ice"] else []
        lines += [
            {"series": name, "line": len(lines) + i, "x": effect["grid"], "y": line} for i, line in enumerate(own)
        ]
        if gap := effect["missing"]:
            gaps.append(
                {"series": name, "y": gap["value"], "note": f"missing: {gap['value']:.4g} ({gap['count']:,} rows)"}
            )

    layers = []
    if lines:
        # Unlike `opacity`, this needs no layer for each line in a PNG.
        faint = {"type": "line", "strokeWidth": 0.8, "strokeOpacity": 0.22 if len(lines) <= 60 else 0.12}
        layers.append(
            {**layer(lines, faint, **place, detail={"field": "line"}), "transform": [{"flatten": ["x", "y"]}]}
        )
    bare = [{name: value for name, value in point.items() if name != "note"} for point in points]
    if first["lower"]:
        mark = {"type": "rule", "strokeWidth": 2} if is_categorical else {"type": "area", "opacity": 0.25}
        layers.append(layer(bare, mark, **{**place, "y": {**y, "field": "lower"}}, y2={"field": "upper"}))
    if not is_categorical:
        layers.append(layer(bare, {"type": "line", "strokeWidth": 3}, **place))
    size = 90 if is_categorical or len(grid) == 1 else 36 if len(grid) <= 12 else 9
    layers.append(layer(points, {"type": "point", "filled": True, "opacity": 1, "size": size}, **place))
    if gaps:
        beside = {"x": {"value": WIDTH + 26}, "y": y}
        layers.append(
            layer(
                gaps,
                {"type": "point", "shape": "diamond", "filled": True, "opacity": 1, "size": 110},
                **beside,
                color=color,
            )
        )
        top = [{"y": max(gap["y"] for gap in gaps)}]
        layers.append(layer(top, {"type": "text", "text": "missing", "dy": -13, "fontSize": 10}, **beside))
    curves = {"width": WIDTH, "height": HEIGHT, "layer": layers}
    return {
        "title": title(heading, *_subtitles(effects)),
        "spacing": 4,
        "vconcat": [curves, _distribution(effects, x, grid)],
    }


def _distribution(effects: list[Json], x: Json, grid: list[float] | list[str]) -> Json:
    first, counts = effects[0], dict.fromkeys(grid, 0)
    for effect in effects:
        for point, count in (
            zip(effect["grid"], effect["counts"], strict=True) if effect["output"] == first["output"] else []
        ):
            counts[point] += count
    x = {**x, "title": number("x", first["feature"])["title"]}
    y = number("rows", "data", axis={"labels": False, "ticks": False, "grid": False, "domain": False})
    mark = {"type": "bar", "color": "#b9bcc1"}
    if first["kind"] == "categorical":
        is_crowded = max(len(str(point)) for point in grid) * len(grid) > 50
        x["axis"] = {"labelAngle": -40 if is_crowded else 0, "labelLimit": 130}
        bars = layer([{"x": point, "rows": count} for point, count in counts.items()], mark, x=x, y=y)
    else:
        points = sorted(map(float, grid))
        is_binned = first["method"] in ("ale", "rhale")
        bounds = points if is_binned else [points[0], *((low + high) / 2 for low, high in pairwise(points)), points[-1]]
        # Bins differ in width, so their height is a density.
        spans = [
            {"x": low, "to": high, "rows": counts[point] / (high - low if is_binned else 1), "zero": 0}
            for (low, high), point in zip(pairwise(bounds), points[is_binned:], strict=True)
            if counts[point]
        ]
        # The outline keeps a narrow bar, such as that of a dominant value, in sight.
        x["axis"] = {"grid": False, "tickCount": TICKS}
        bars = layer(
            spans,
            {**mark, "type": "rect", "stroke": mark["color"], "strokeWidth": 1.5},
            x=x,
            x2={"field": "to"},
            y=y,
            y2={"field": "zero"},
        )
    return {"width": WIDTH, "height": 30, **bars}
