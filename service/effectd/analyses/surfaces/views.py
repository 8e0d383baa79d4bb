"""Surfaces as records, and as heat maps that are greyed where the data has no rows."""

from collections.abc import Iterator
from itertools import pairwise, product

from effectd.formats import Json
from effectd.formats.scales import TICKS, bulk_of, cell_bounds, compressed_axis
from effectd.formats.style import (
    METHOD_NAMES,
    MOST_LABELS,
    WIDTH,
    in_group,
    label,
    layer,
    number,
    output_name,
    printable,
    size_for,
    title,
)
from effectd.formats.view import Record, View, number_or_level
from effectd.formats.wording import point_name, rounded, rows_of

SURFACE_HEIGHT = 300
Tile = tuple[Json, tuple[int, ...]]
"""Where a tile lies along one axis, and the grid points whose mean it shows. The last has its count."""


def _axis(surface: Json, position: int, channel: str) -> tuple[list[Tile], Json]:
    grid, name = surface["grid"][position], surface["features"][position]
    is_ale = surface["method"] == "ale"
    if surface["kinds"][position] == "categorical" or len(grid) == 1 or (len(grid) <= 12 and not is_ale):
        labels = [printable(point_name(point, grid)) for point in grid]
        angle = -60 if channel == "x" and sum(map(len, labels)) > 45 else 0
        encoding = label(
            channel,
            name,
            labels if channel == "x" else labels[::-1],
            axis={"labelAngle": angle, "labelOverlap": len(labels) > MOST_LABELS},
        )
        return [({channel: text}, (index,)) for index, text in enumerate(labels)], {channel: encoding}
    bounds = grid if is_ale else cell_bounds(grid)
    tiles: list[Tile] = [
        ({channel: low, f"{channel}2": high}, (index, index + 1) if is_ale else (index,))
        for index, (low, high) in enumerate(pairwise(bounds))
    ]
    encoding = number(channel, name, scale={"zero": False, "nice": False}, axis={"tickCount": TICKS})
    pixels = (0, WIDTH) if channel == "x" else (SURFACE_HEIGHT, 0)
    encoding |= compressed_axis((grid[0], grid[-1]), bulk_of(grid), pixels)
    encoding["axis"]["grid"] = False
    return tiles, {channel: encoding, f"{channel}2": {"field": f"{channel}2"}}


def _near_points(surface: Json, position: int) -> list[int]:
    grid = surface["grid"][position]
    if surface["kinds"][position] == "categorical":
        return list(range(len(grid)))
    low, high = bulk_of(grid)
    return [index for index, point in enumerate(grid) if low <= point <= high]


def _panel(surface: Json, result: Json) -> Json:
    parameters = result["parameters"]
    (across, x), (down, y) = _axis(surface, 0, "x"), _axis(surface, 1, "y")
    cells = []
    for (left, firsts), (top, seconds) in product(across, down):
        value = sum(surface["values"][i][j] for i, j in product(firsts, seconds)) / (len(firsts) * len(seconds))
        count = surface["counts"][firsts[-1]][seconds[-1]]
        cells.append(
            {**left, **top, "value": value, "has_rows": count > 0, "note": f"{rounded(value, 4)} ({count:,} rows)"}
        )
    is_ale = surface["method"] == "ale"
    # A far end's values would leave one colour for all the rest.
    near = [surface["values"][i][j] for i, j in product(_near_points(surface, 0), _near_points(surface, 1))]
    has_far_ends = len(near) < len(surface["grid"][0]) * len(surface["grid"][1])
    limits = {}
    if has_far_ends and min(near) < max(near):
        reach = max(map(abs, near))
        limits = {"domain": [-reach, reach] if is_ale else [min(near), max(near)], "clamp": True}
    color = number(
        "value",
        f"{'Joint effect' if is_ale else 'Prediction'} ({output_name(surface['output'], parameters)})",
        scale=limits | ({"scheme": "blueorange", "domainMid": 0} if is_ale else {"scheme": "viridis"}),
        legend={"orient": "bottom", "direction": "horizontal", "gradientLength": 240, "titleLimit": WIDTH},
    )
    opacity = {
        "field": "has_rows",
        "type": "ordinal",
        "scale": {"domain": [False, True], "range": [0.2, 1]},
        "legend": None,
    }
    heading = f"{' × '.join(surface['features'])}: {METHOD_NAMES[surface['method']]}"
    note = rows_of(surface["rows_used"], result) + (
        "" if all(c["has_rows"] for c in cells) else " · greyed cells hold no rows"
    )
    note += " · the far ends are not to scale" * has_far_ends
    tiles = layer(cells, {"type": "rect"}, **x, **y, color=color, fillOpacity=opacity)
    return {
        "title": title(heading + in_group(surface, parameters), note),
        "width": size_for(x["x"], WIDTH),
        "height": size_for(y["y"], SURFACE_HEIGHT),
        "view": {"fill": "#c4c7cc"},
        **tiles,
    }


def panels(result: Json) -> list[Json]:
    return [_panel(surface, result) for surface in result["surfaces"]]


def records(result: Json) -> Iterator[Record]:
    for surface in result["surfaces"]:
        weights = surface["weights"]
        head = (*surface["features"], surface["method"], surface["output"], surface["group"])
        for (i, first), (j, second) in product(*map(enumerate, surface["grid"])):
            place = (*number_or_level(first), *number_or_level(second))
            yield *head, *place, surface["values"][i][j], surface["counts"][i][j], weights and weights[i][j]


NAMES = ("feature_1", "feature_2", "method", "output", "group")
COLUMNS = (*NAMES, "x_1", "level_1", "x_2", "level_2", "value", "count", "weight")
VIEW = View("surfaces", columns=COLUMNS, printed=NAMES, records=records, panels=panels)
