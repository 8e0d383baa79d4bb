"""Chooses the report's charts from those of its parts."""

from collections.abc import Iterator

from effectd.analyses.comparisons import views as comparisons
from effectd.analyses.effects import views as effects
from effectd.analyses.marginals import views as marginals
from effectd.analyses.monotonicity import views as monotonicity
from effectd.analyses.regions import views as regions
from effectd.analyses.summary import views as summary
from effectd.formats import Json

VIEWS = {own.VIEW.name: own.VIEW for own in (summary, effects, regions, marginals, monotonicity, comparisons)}


def figures(parts: dict[str, list[Json]], top: list[str]) -> Iterator[tuple[str, str | None, Json]]:
    """For each panel: the analysis that it shows, the top feature that it belongs to if any, and its Vega-Lite."""
    notable = {row["feature"] for row in parts["summary"][0]["features"] if not row["negligible"]}
    for name, results in parts.items():
        for result in results:
            for feature, shown in _selections(name, result, top):
                if name == "effects" and feature not in notable:
                    # The ranking's verdict holds for ALE too, whose disagreement adds up over the bins.
                    shown[name] = [entry | {"negligible": True} for entry in shown[name]]
                yield from ((name, feature, panel) for panel in VIEWS[name].panels(shown))


def _selections(name: str, result: Json, top: list[str]) -> list[tuple[str | None, Json]]:
    if name in ("effects", "marginals"):
        return [(own, result | {name: [entry for entry in result[name] if entry["feature"] == own]}) for own in top]
    if name == "regions":
        return [(result["feature"], result)] if len(result["regions"]) > 1 else []
    if name == "comparisons":
        return [(None, result | {name: [entry for entry in result[name][: len(top)] if entry["relative_shift"]]})]
    return [] if result.get("passed") else [(None, result)]  # Rules that all hold have nothing to draw.
