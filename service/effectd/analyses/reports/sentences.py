"""Phrases that the findings share."""

from itertools import accumulate

from effectd.formats import Json
from effectd.formats.wording import group_name, point_name, rounded

TAIL = 0.01
"""The share of the rows at each end of a curve that its description passes over."""


def scope(entry: Json, parameters: Json) -> str:
    """An entry's output and group, where the result has several: " for setosa among rows with size = 1"."""
    output = f" for {entry['output']}" if len(parameters["output"]) > 1 else ""
    group = entry["group"]
    return output if group is None else f"{output} among rows with {group_name(group, parameters['group_by'])}"


def course(effect: Json) -> str:
    """How a curve runs where the rows are: "rises from 3 (at 18) to 9 (at 65)"."""
    points, counts = list(zip(effect["grid"], effect["values"], strict=True)), effect["counts"]
    if effect["kind"] == "numeric" and (total := sum(counts)):
        reached = zip(points, accumulate(counts), counts, strict=True)
        inner = [point for point, upto, own in reached if upto > TAIL * total and upto - own < (1 - TAIL) * total]
        points = inner if len({value for _, value in inner}) > 1 else points
    low, high = (pick(points, key=lambda point: point[1]) for pick in (min, max))
    if effect["negligible"] or effect["importance"] == 0 or low[1] == high[1]:
        return "hardly moves"
    digits = next((count for count in range(3, 16) if rounded(low[1], count - 1) != rounded(high[1], count - 1)), 3)
    (lowest, low_at), (highest, high_at) = (
        (rounded(value, digits), point_name(point, effect["grid"])) for point, value in (low, high)
    )
    direction = effect["monotonicity"] or ""
    if direction.startswith("increasing"):
        return f"rises from {lowest} (at {low_at}) to {highest} (at {high_at})"
    if direction.startswith("decreasing"):
        return f"falls from {highest} (at {high_at}) to {lowest} (at {low_at})"
    return f"is highest at {high_at} ({highest}) and lowest at {low_at} ({lowest})"
