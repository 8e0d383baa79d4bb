"""Curves as records, and as a panel for each feature and method."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat

from effectd.formats import Json
from effectd.formats.curve_charts import curve_panel
from effectd.formats.style import METHOD_NAMES
from effectd.formats.view import Record, View, number_or_level, warning_codes

NAMES = ("feature", "kind", "method", "output", "group")
PER_POINT = ("values", "std", "spread", "counts", "lower", "upper")
HETEROGENEITY = ("score", "share", "cancellation")
CURVE_COLUMNS = (
    *(*NAMES, "series", "row_id", "x", "level"),
    *("value", "std", "spread", "count", "lower", "upper", "importance", *HETEROGENEITY, "warnings"),
)


def curve_records(effect: Json) -> Iterator[Record]:
    """An entry's curve, its missing point and its ICE curves, under CURVE_COLUMNS."""
    head = tuple(map(effect.get, NAMES))
    tail = (effect["importance"], *map(effect["heterogeneity"].get, HETEROGENEITY), warning_codes(effect))
    places = [number_or_level(point) for point in effect["grid"]]
    for place, *numbers in zip(places, *(effect[name] or repeat(None) for name in PER_POINT), strict=False):
        yield *head, "curve", None, *place, *numbers, *tail
    if missing := effect["missing"]:
        yield *head, "missing", None, None, None, missing["value"], None, None, missing["count"], None, None, *tail
    if ice := effect["ice"]:
        rest = (None,) * (len(PER_POINT) - 1 + len(tail))
        for row_id, line in zip(ice["row_ids"], ice["lines"], strict=True):
            yield from ((*head, "ice", row_id, *place, value, *rest) for place, value in zip(places, line, strict=True))


def records(result: Json) -> Iterator[Record]:
    return (record for effect in result["effects"] for record in curve_records(effect))


def panels(result: Json) -> list[Json]:
    curves = defaultdict(list)
    for effect in result["effects"]:
        # Colour tells groups apart or, without groups, outputs.
        curves[effect["feature"], effect["method"], effect["group"] is not None and effect["output"]].append(effect)
    return [curve_panel(own, result["parameters"], f"{key[0]}: {METHOD_NAMES[key[1]]}") for key, own in curves.items()]


VIEW = View(
    "effects",
    columns=CURVE_COLUMNS,
    printed=("feature", "method", "output", "group", "importance", *HETEROGENEITY),
    records=records,
    panels=panels,
)
