"""Regions as records, and as a panel each on one scale."""

from collections.abc import Iterator

from effectd.analyses.effects.views import CURVE_COLUMNS, curve_panel, curve_records
from effectd.formats import Json
from effectd.formats.view import Record, View


def _title(region: Json) -> str:
    return " and ".join(region["filter"]) or "all rows"


def _effects(region: Json) -> list[Json]:
    return [region["effect"], *region["other_outputs"]]


def records(result: Json) -> Iterator[Record]:
    for region in result["regions"]:
        for effect in _effects(region):
            yield from ((_title(region), region["rows"], *record) for record in curve_records(effect))


def panels(result: Json) -> list[Json]:
    together = [effect for region in result["regions"] for effect in _effects(region)]
    return [
        curve_panel(_effects(region), result["parameters"], _title(region), together) for region in result["regions"]
    ]


VIEW = View(
    "regions",
    columns=("region", "region_rows", *CURVE_COLUMNS),
    printed=("region", "region_rows", "output", "importance", "score", "share"),
    records=records,
    panels=panels,
)
