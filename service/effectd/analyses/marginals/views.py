"""Bands as records, and as panels of outcomes, predictions and the PDP over bars of exposure."""

from collections.abc import Iterator
from itertools import pairwise, repeat

from effectd.formats import Json
from effectd.formats.curve_charts import Panel, Series
from effectd.formats.style import in_group, strip_name, value_title
from effectd.formats.view import Record, View, per_point, warning_codes
from effectd.formats.wording import point_name, rows_of

NAMES = ("feature", "kind", "output", "group")
PER_BAND = ("counts", "weights", "observed", "predicted", "pdp", "lower", "upper")
COLUMNS = (*NAMES, "band", "x", "level", "count", "weight", *PER_BAND[2:], "from", "to", "warnings")


def records(result: Json) -> Iterator[Record]:
    for entry in result["marginals"]:
        head, codes = tuple(map(entry.get, NAMES)), warning_codes(entry)
        edges = pairwise(entry["edges"]) if entry["edges"] else repeat((None, None))
        for at, (band, (low, high)) in enumerate(zip(per_point(entry, PER_BAND), edges, strict=False)):
            yield *head, band_name(entry, at), *band, *((None, None) if isinstance(low, str) else (low, high)), codes
        if own := entry["missing"]:
            yield (
                *head,
                "(missing)",
                None,
                None,
                own["count"],
                None,
                own["observed"],
                own["predicted"],
                *[None] * 5,
                codes,
            )


def band_name(entry: Json, position: int) -> str:
    """One of an entry's bands: its value, or "18 to 25"."""
    if edges := entry["edges"]:
        return " to ".join(point_name(edge, edges) for edge in edges[position : position + 2])
    return point_name(entry["grid"][position])


def _panel(entry: Json, result: Json) -> Json:
    parameters = result["parameters"]
    grid, counts, missing = entry["grid"], entry["counts"], entry["missing"] or {}
    edges = entry["edges"] if entry["kind"] == "numeric" else None

    def series(name: str, field: str, lower: list[float] | None = None, upper: list[float] | None = None) -> Series:
        beside = None if missing.get(field) is None else (missing[field], missing["count"])
        return Series(name, grid, entry[field], counts, lower, upper, missing=beside, is_dashed=field != "predicted")

    drawn = [
        series("predicted", "predicted"),
        series("observed", "observed", entry["lower"], entry["upper"]),
        series("PDP", "pdp"),
    ]
    panel = Panel(entry["feature"], [edges or grid])
    measure = value_title(entry["output"], parameters, is_mean=True)
    panel.add_curves([own for own in drawn if own.values is not None], measure)
    amounts = dict(zip(edges[1:] if edges else grid, entry["weights"] or counts, strict=True))
    panel.add_strip(strip_name(parameters), amounts, edges, has_all_values=True)
    shown = "observed and predicted" if entry["observed"] else "mean prediction"
    return panel.finish(
        f"{entry['feature']}: {shown}{in_group(entry, parameters)}",
        rows_of(entry["rows_used"], result),
    )


def panels(result: Json) -> list[Json]:
    return [_panel(entry, result) for entry in result["marginals"]]


def footnote(_: Json) -> str:
    return "Predicted and observed are means over each band's own rows. The PDP changes only the one feature."


PRINTED = ("feature", "output", "group", "band", "count", "weight", "observed", "predicted", "pdp")
VIEW = View("marginals", COLUMNS, PRINTED, records, panels, footnote=footnote)
