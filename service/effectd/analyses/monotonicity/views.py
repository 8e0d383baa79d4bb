"""Rules as records, and as panels of the rows that violate them most."""

from collections.abc import Iterator

from effectd.formats import Json
from effectd.formats.bar_charts import bar_panels
from effectd.formats.curve_charts import Panel, Series
from effectd.formats.style import in_group, value_title
from effectd.formats.view import Record, View, warning_codes
from effectd.formats.wording import rows_of, rows_used

NAMES = ("feature", "direction", "output", "group", "passed", "exact", "rows_used", "rows_violating")
EXAMPLE = ("row_id", "from", "to", "size")
DRAWN_ROWS = 4


def records(result: Json) -> Iterator[Record]:
    for rule in result["rules"]:
        for example in rule["worst"] or [{}]:
            yield *map(rule.get, NAMES), *map(example.get, EXAMPLE), warning_codes(rule)


def _violations(rule: Json, parameters: Json) -> Json:
    series = [
        Series(
            f"row {own['row_id']}", own["grid"], own["values"], marked=(own["from"], own["to"]), has_steps=rule["exact"]
        )
        for own in rule["worst"][:DRAWN_ROWS]
    ]
    panel = Panel(rule["feature"], [own.grid for own in series])
    panel.add_curves(series, value_title(rule["output"], parameters))
    return panel.finish(
        f"{rule['feature']} is not {rule['direction']}{in_group(rule, parameters)}",
        f"{rule['rows_violating']:,} of {rule['rows_used']:,} rows go the other way somewhere.",
        "These are the worst. Rings mark each one's largest wrong move.",
    )


def panels(result: Json) -> list[Json]:
    parameters, rules = result["parameters"], result["rules"]
    bars = [
        (f"{rule['feature']} {rule['direction']}{in_group(rule, parameters)}", rule["output"], rule["rows_violating"])
        for rule in rules
    ]
    note = (
        "Every rule holds."
        if result["passed"]
        else f"Rules that fail: {sum(not rule['passed'] for rule in rules)} of {len(rules)}."
    )
    note += "" if all(rule["exact"] for rule in rules) else " Some were tried on a grid, not at every value."
    notes = [rows_of(rows_used(rules), result), note]
    overview = bar_panels("Monotonicity rules", notes, "Rows that violate the rule", bars, "output")
    return [*overview, *(_violations(rule, parameters) for rule in rules if rule["worst"])]


def failure(result: Json) -> str:
    broken = dict.fromkeys(f"{rule['feature']} {rule['direction']}" for rule in result["rules"] if not rule["passed"])
    return f"Some rows violate these rules: {', '.join(broken)}."


VIEW = View("monotonicity", (*NAMES, *EXAMPLE, "warnings"), NAMES, records, panels, failure)
