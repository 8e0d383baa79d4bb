"""Curves as records, and as a panel for each feature and method."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from effectd.formats import Json
from effectd.formats.curve_charts import Panel, Series
from effectd.formats.style import METHOD_NAMES, batches, in_group, output_name, series_name, strip_name, value_title
from effectd.formats.view import Record, View, number_or_level, per_point, warning_codes
from effectd.formats.wording import TWO_DISAGREEMENTS, listing, percent, rows_of, rows_used

NAMES = ("feature", "kind", "method", "output", "group")
PER_POINT = ("values", "std", "spread", "counts", "lower", "upper", "weights")
HETEROGENEITY = ("score", "share", "cancellation")
CURVE_COLUMNS = (
    *(*NAMES, "series", "row_id", "x", "level"),
    *("value", "std", "spread", "count", "lower", "upper", "importance", *HETEROGENEITY, "warnings", "weight"),
)
CAUTIONS = {
    "average_hides_effect": "The average hides opposite effects",
    "correlated_feature": "Correlated feature: prefer ALE",
    "effect_off_grid": "Flat here, but other or missing values matter",
    "no_effect": "The model ignores this feature in these rows",
    "sparse_data": "Parts rest on very few rows",
}


def curve_records(effect: Json) -> Iterator[Record]:
    """An entry's curve, its missing point and its ICE curves, under CURVE_COLUMNS."""
    head = tuple(map(effect.get, NAMES))
    rest = (effect["importance"], *map(effect["heterogeneity"].get, HETEROGENEITY), warning_codes(effect))
    for *numbers, weight in per_point(effect, PER_POINT):
        yield *head, "curve", None, *numbers, *rest, weight
    if missing := effect["missing"]:
        yield (
            *head,
            "missing",
            None,
            None,
            None,
            missing["value"],
            None,
            None,
            missing["count"],
            None,
            None,
            *rest,
            None,
        )
    if ice := effect["ice"]:
        places, blanks = list(map(number_or_level, effect["grid"])), (None,) * (len(PER_POINT) - 1 + len(rest))
        for row_id, line in zip(ice["row_ids"], ice["lines"], strict=True):
            yield from (
                (*head, "ice", row_id, *place, value, *blanks) for place, value in zip(places, line, strict=True)
            )


def records(result: Json) -> Iterator[Record]:
    return (record for effect in result["effects"] for record in curve_records(effect))


def _series(effect: Json, parameters: Json) -> Series:
    values, counts = effect["values"], effect["counts"]
    if effect["kind"] == "numeric" and effect["method"] in ("ale", "rhale") and any(counts):
        # An ALE curve is drawn only as far as its rows reach. A group's rows may fill few of the shared bins.
        filled = [at for at, count in enumerate(counts) if count]
        values = [value if filled[0] - 1 <= at <= filled[-1] else None for at, value in enumerate(values)]
        counts = None if len(counts) == 2 else counts  # One bin's rows belong to neither of its ends.
    return Series(
        *(series_name(effect, parameters), effect["grid"], values, counts, effect["lower"], effect["upper"]),
        lines=effect["ice"]["lines"] if effect["ice"] else (),
        missing=effect["missing"] and (effect["missing"]["value"], effect["missing"]["count"]),
        marked=[] if effect["base"] is None else [effect["base"]],
    )


def _subtitles(effects: list[Json], result: Json) -> list[str]:
    facts, cautions = rows_of(rows_used(effects), result), []
    if all(effect["negligible"] for effect in effects):
        facts += " · the effect is negligible"
    elif len(effects) == 1:
        kind = "local effect" if effects[0]["method"] in ("ale", "rhale") else "effect"
        facts += f" · {percent(effects[0]['heterogeneity']['share'])} of the {kind} differs between rows"
    for code, text in CAUTIONS.items():
        warned = [own for own in effects if code in warning_codes(own).split()]
        if warned := [own for own in warned if not (own["negligible"] and code == "average_hides_effect")]:
            names = listing((series_name(own, result["parameters"]) for own in warned), 2)
            cautions.append(f"{text}." if len(warned) == len(effects) else f"{text} ({names}).")
    return [facts, " ".join(cautions)]


def curve_panels(effects: list[Json], result: Json, heading: str, same_scale: Sequence[Json] = ()) -> list[Json]:
    """One feature's entries as a panel, or as several if they are many. `same_scale` all share one vertical axis."""
    cut = batches(effects)
    shared = [_series(effect, result["parameters"]) for effect in same_scale or effects * (len(cut) > 1)]
    return [_panel(list(own), result, heading + part, shared) for part, own in cut]


def _panel(effects: list[Json], result: Json, heading: str, same_scale: list[Series]) -> Json:
    first, parameters = effects[0], result["parameters"]
    panel = Panel(first["feature"], [effect["levels"] or effect["grid"] for effect in effects])
    output = first["output"] if len({effect["output"] for effect in effects}) == 1 else ""
    measure = value_title(output, parameters, first["method"] in ("ale", "rhale") or first["center"] != "none")
    if first["method"] == "derivative":
        measure = f"Slope of the prediction ({output_name(output, parameters)})".removesuffix(" ()")
    series = [_series(effect, parameters) for effect in effects]
    panel.add_curves(series, measure, parameters["group_by"] if output else "output", same_scale=same_scale)

    amounts: Counter[Any] = Counter()
    for effect in (effect for effect in effects if effect["output"] == first["output"]):
        amounts.update(dict(zip(effect["grid"], effect["weights"] or effect["counts"], strict=True)))
    panel.add_curve_strip(strip_name(parameters), first["method"], dict(amounts), parameters["grid_size"])
    return panel.finish(heading, *_subtitles(effects, result))


def panels(result: Json) -> list[Json]:
    curves = defaultdict(list)
    for effect in result["effects"]:
        # Colour tells groups apart or, without groups, outputs.
        curves[effect["feature"], effect["method"], effect["group"] is not None and effect["output"]].append(effect)
    found = []
    for (feature, method, _), own in curves.items():
        # A lone group has no legend to name it.
        group = in_group(own[0], result["parameters"]) if len(own) == 1 else ""
        found += curve_panels(own, result, f"{feature}: {METHOD_NAMES[method]}{group}")
    return found


def footnote(result: Json) -> str:
    return TWO_DISAGREEMENTS if {"ale", "rhale"} & set(result["parameters"]["method"]) else ""


PRINTED = ("feature", "method", "output", "group", "importance", *HETEROGENEITY)
VIEW = View("effects", CURVE_COLUMNS, PRINTED, records, panels, footnote=footnote)
