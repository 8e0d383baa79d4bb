"""Curves: the lines under their mean, the band, the missing point, and the data along the axis."""

from itertools import pairwise

from effectd.formats import Json
from effectd.formats.scales import TICKS, Span, bulk_of, cell_bounds, cell_widths, compressed_axis
from effectd.formats.style import (
    HEIGHT,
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
CAUTIONS = {
    "average_hides_effect": "The average hides opposite effects.",
    "correlated_feature": "Correlated feature: prefer ALE.",
    "effect_off_grid": "Flat here, but other or missing values matter.",
}
FARTHEST_HEIGHT = 3
"""A far end's height gets a compressed scale once it stretches the axis this many times."""


def _height_range(effects: list[Json], within: Span | None = None) -> Span:
    """Of all that is drawn, or of what is drawn `within` part of the grid."""
    heights = [effect["missing"]["value"] for effect in effects if effect["missing"]]
    for effect in effects:
        lines = effect["ice"]["lines"][:MOST_LINES] if effect["ice"] else []
        shown = [at for at, point in enumerate(effect["grid"]) if not within or within[0] <= point <= within[1]]
        for values in filter(None, (effect["values"], effect["lower"], effect["upper"], *lines)):
            heights += map(values.__getitem__, shown)
    return min(heights), max(heights)


def _height_axis(effects: list[Json], bulk: Span | None) -> Json:
    whole = _height_range(effects)
    near = _height_range(effects, bulk) if bulk else whole
    is_far = whole[1] - whole[0] > FARTHEST_HEIGHT * (near[1] - near[0])
    compressed = compressed_axis(whole, near, (HEIGHT, 0)) if is_far else {}
    return compressed or {"scale": {"domain": list(whole), "nice": True, "zero": False}}


def _subtitles(effects: list[Json], is_compressed: bool) -> list[str]:
    rows = sum({effect["group"]: effect["rows_used"] for effect in effects}.values())
    facts = f"{rows:,} rows"
    if len(effects) == 1:
        facts += f" · {effects[0]['heterogeneity']['share']:.0%} of the effect differs between rows"
    codes = [{warning["code"] for warning in effect["warnings"]} for effect in effects]
    cautions = [text for code, text in CAUTIONS.items() if any(code in own for own in codes)]
    cautions += ["The model ignores this feature in these rows."] * all("no_effect" in own for own in codes)
    return [facts, " ".join(cautions), "The shaded ends are not to scale." * is_compressed]


def _drawn_points(effect: Json) -> range:
    """An ALE curve is drawn only as far as its rows reach. A group's rows may fill few of the shared bins."""
    filled = [at for at, count in enumerate(effect["counts"]) if count]
    has_bins = effect["kind"] == "numeric" and effect["method"] in ("ale", "rhale")
    return range(max(filled[0] - 1, 0), filled[-1] + 1) if has_bins and filled else range(len(effect["grid"]))


def _value_title(effects: list[Json], parameters: Json) -> str:
    first = effects[0]
    name = output_name(first["output"] if len({effect["output"] for effect in effects}) == 1 else "", parameters)
    kind = "Slope of the prediction" if first["method"] == "derivative" else "Prediction"
    kind = "Change in the prediction" if first["method"] in ("ale", "rhale") or first["center"] != "none" else kind
    return f"{kind} ({name.removesuffix(' of ')})" if name else kind


def curve_panel(effects: list[Json], parameters: Json, heading: str, same_scale: list[Json] | None = None) -> Json:
    """One feature's entries as a panel. `same_scale` are those of all panels that share its vertical axis."""
    first, is_categorical = effects[0], effects[0]["kind"] == "categorical"
    effects = [{**e, "grid": [*map(printable, e["grid"])]} if is_categorical else e for e in effects]
    names = [series_name(effect, parameters) for effect in effects]
    color = colours(names, parameters["group_by"] or "output")
    grid = list(
        dict.fromkeys(point for effect in sorted(effects, key=lambda e: -len(e["grid"])) for point in effect["grid"])
    )
    bulk = None
    if is_categorical:
        x = label("x", None, grid)
    else:
        grid.sort()
        whole = grid[0], grid[-1]
        x = number("x", None, scale={"domain": list(whole), "nice": False, "zero": False}, axis={"tickCount": TICKS})
        if compressed := compressed_axis(whole, bulk_of(grid), (0, WIDTH)):
            x, bulk = x | compressed, bulk_of(grid)
    y = number("y", _value_title(effects, parameters), scale={"zero": False})
    if same_scale or bulk:
        y |= _height_axis(same_scale or effects, bulk)
    place = {
        "x": {**x, "axis": {**x.get("axis", {}), "labels": False, "ticks": False, "title": None}},
        "y": y,
        "color": color,
    }
    if is_categorical and len(names) > 1:
        place["xOffset"] = {"field": "series", "type": "nominal", "scale": {"domain": names}}

    points, missing_points = [], []
    lines: list[Json] = []
    for name, effect in zip(names, effects, strict=True):
        for index in _drawn_points(effect):
            point, value = effect["grid"][index], effect["values"][index]
            band = {"lower": effect["lower"][index], "upper": effect["upper"][index]} if effect["lower"] else {}
            shown = point if is_categorical else f"{point:.6g}"
            note = f"{shown}: {value:.4g} ({name}, {effect['counts'][index]:,} rows)"
            points.append({"series": name, "x": point, "y": value, "note": note, **band})
        own = effect["ice"]["lines"][: max(MOST_LINES // len(effects), 1)] if effect["ice"] else []
        lines += [
            {"series": name, "line": len(lines) + i, "x": effect["grid"], "y": line} for i, line in enumerate(own)
        ]
        if missing := effect["missing"]:
            missing_points.append(
                {
                    "series": name,
                    "y": missing["value"],
                    "note": f"missing: {missing['value']:.4g} ({missing['count']:,} rows)",
                }
            )

    layers = []
    if bulk:
        tails = [{"x": end, "to": near} for end, near in zip(whole, bulk, strict=True) if end != near]
        layers.append(layer(tails, {"type": "rect", "color": "#f1f2f4"}, x=place["x"], x2={"field": "to"}))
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
    if missing_points:
        beside = {"x": {"value": WIDTH + 26}, "y": y}
        layers.append(
            layer(
                missing_points,
                {"type": "point", "shape": "diamond", "filled": True, "opacity": 1, "size": 110},
                **beside,
                color=color,
            )
        )
        top = [{"y": max(missing["y"] for missing in missing_points)}]
        layers.append(layer(top, {"type": "text", "text": "missing", "dy": -13, "fontSize": 10}, **beside))
    curves = {"width": WIDTH, "height": HEIGHT, "layer": layers}
    return {
        "title": title(heading, *_subtitles(effects, bulk is not None)),
        "spacing": 4,
        "vconcat": [curves, _distribution(effects, x, grid, parameters["grid_size"])],
    }


def _distribution(effects: list[Json], x: Json, grid: list[float] | list[str], grid_size: int) -> Json:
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
        bounds = points if is_binned else cell_bounds(points)
        widths = cell_widths(points, is_binned, has_all_values=len(points) < grid_size)
        spans = [
            {"x": low, "to": high, "rows": counts[point] / width, "zero": 0}
            for (low, high), point, width in zip(pairwise(bounds), points[is_binned:], widths, strict=True)
            if counts[point]
        ]
        # The flat keeps a narrow bar, such as that of a dominant value, in sight.
        x["axis"] = {**x["axis"], "grid": False}
        bars = layer(
            spans,
            {**mark, "type": "rect", "stroke": mark["color"], "strokeWidth": 1.5},
            x=x,
            x2={"field": "to"},
            y=y,
            y2={"field": "zero"},
        )
    return {"width": WIDTH, "height": 30, **bars}
