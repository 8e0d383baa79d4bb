"""Curves as records, and as a panel for each feature and method."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from effectd.formats import Json
from effectd.formats.curve_charts import Panel, Series
from effectd.formats.style import METHOD_NAMES, output_name, series_name, strip_name, value_title
from effectd.formats.view import Record, View, number_or_level, per_point, warning_codes

NAMES = ("feature", "kind", "method", "output", "group")
PER_POINT = ("values", "std", "spread", "counts", "lower", "upper", "weights")
HETEROGENEITY = ("score", "share", "cancellation")
CURVE_COLUMNS = (
    *(*NAMES, "series", "row_id", "x", "level"),
    *("value", "std", "spread", "count", "lower", "upper", "importance", *HETEROGENEITY, "warnings", "weight"),
)
CAUTIONS = {
    "average_hides_effect": "The average hides opposite effects.",
    "correlated_feature": "Correlated feature: prefer ALE.",
    "effect_off_grid": "Flat here, but other or missing values matter.",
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
    return Series(
        *(series_name(effect, parameters), effect["grid"], values, counts, effect["lower"], effect["upper"]),
        lines=effect["ice"]["lines"] if effect["ice"] else (),
        missing=effect["missing"] and (effect["missing"]["value"], effect["missing"]["count"]),
        marked=[] if effect["base"] is None else [effect["base"]],
    )


def _subtitles(effects: list[Json]) -> list[str]:
    rows = sum({effect["group"]: effect["rows_used"] for effect in effects}.values())
    facts = f"{rows:,} rows"
    if len(effects) == 1:
        facts += f" · {effects[0]['heterogeneity']['share']:.0%} of the effect differs between rows"
    codes = [{warning["code"] for warning in effect["warnings"]} for effect in effects]
    cautions = [text for code, text in CAUTIONS.items() if any(code in own for own in codes)]
    cautions += ["The model ignores this feature in these rows."] * all("no_effect" in own for own in codes)
    return [facts, " ".join(cautions)]


def curve_panel(effects: list[Json], parameters: Json, heading: str, same_scale: Sequence[Json] = ()) -> Json:
    """One feature's entries as a panel. `same_scale` are those of all panels that share its vertical axis."""
    first, panel = effects[0], Panel(effects[0]["feature"], [effect["grid"] for effect in effects])
    output = first["output"] if len({effect["output"] for effect in effects}) == 1 else ""
    measure = value_title(output, parameters, first["method"] in ("ale", "rhale") or first["center"] != "none")
    if first["method"] == "derivative":
        measure = f"Slope of the prediction ({output_name(output, parameters)})".removesuffix(" ()")
    series, shared = ([_series(effect, parameters) for effect in own] for own in (effects, same_scale))
    panel.add_curves(series, measure, parameters["group_by"] or "output", same_scale=shared)

    amounts: Counter[Any] = Counter()
    for effect in (effect for effect in effects if effect["output"] == first["output"]):
        amounts.update(dict(zip(effect["grid"], effect["weights"] or effect["counts"], strict=True)))
    panel.add_curve_strip(strip_name(parameters), first["method"], dict(amounts), parameters["grid_size"])
    return panel.finish(heading, *_subtitles(effects))


def panels(result: Json) -> list[Json]:
    curves = defaultdict(list)
    for effect in result["effects"]:
        # Colour tells groups apart or, without groups, outputs.
        curves[effect["feature"], effect["method"], effect["group"] is not None and effect["output"]].append(effect)
    return [curve_panel(own, result["parameters"], f"{key[0]}: {METHOD_NAMES[key[1]]}") for key, own in curves.items()]


PRINTED = ("feature", "method", "output", "group", "importance", *HETEROGENEITY)
VIEW = View("effects", CURVE_COLUMNS, PRINTED, records, panels)
