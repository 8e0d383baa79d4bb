"""Regions as records, and as a panel each on one scale."""

from collections.abc import Iterator

from effectd.analyses.effects.views import CURVE_COLUMNS, curve_panels, curve_records, footnote
from effectd.formats import Json
from effectd.formats.view import Record, View


def _effects(region: Json) -> list[Json]:
    return [region["effect"], *region["other_outputs"]]


def records(result: Json) -> Iterator[Record]:
    for region in result["regions"]:
        head = " and ".join(region["filter"]) or "all rows", region["rows"]
        for effect in _effects(region):
            yield from ((*head, *record, region["description"]) for record in curve_records(effect))


def panels(result: Json) -> list[Json]:
    together = [effect for region in result["regions"] for effect in _effects(region)]
    return [
        panel
        for region in result["regions"]
        for panel in curve_panels(_effects(region), result, region["description"], together)
    ]


VIEW = View(
    "regions",
    columns=("region", "region_rows", *CURVE_COLUMNS, "description"),
    printed=("description", "region_rows", "output", "importance", "score", "share"),
    records=records,
    panels=panels,
    footnote=footnote,
)
