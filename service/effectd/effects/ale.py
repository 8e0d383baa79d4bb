"""Accumulated local effects (Apley and Zhu 2020), for numbers and for ordered levels.

Every row has a cell: the edge that ends its bin, or its level. A number's row gives the step into its
cell. A level's row gives the step into its cell and the step out of it.
"""

from collections.abc import Mapping

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.effects.curve import Curve, noise_floor, share_of
from effectd.effects.moments import Moments, by_cell, merge, ratio
from effectd.schemas.requests import Center


def neighbours(cells: Indices, count: int, is_categorical: bool) -> Indices:
    """The points at which each row is predicted, [2 or 3, rows]. At an end, a point repeats."""
    offsets = np.arange(-1, 2 if is_categorical else 1)
    return np.asarray(np.clip(cells + offsets[:, None], 0, count - 1))


def tally_steps(steps: Floats, cells: Indices, count: int, weights: Floats, band: bool) -> dict[str, Floats]:
    """`steps` is [outputs, 1 or 2, rows]."""
    series = {"into": steps[:, 0]} | ({"out": steps[:, 1]} if steps.shape[1] > 1 else {})
    tally = {name: by_cell(values, cells, count, weights).data for name, values in series.items()}
    if band:
        series["both"] = steps.sum(axis=1)
        tally |= {f"{name}_twice": by_cell(values, cells, count, weights**2).data for name, values in series.items()}
    return tally


def step_moments(tally: Mapping[str, Moments]) -> Moments:
    """Of the step that ends at each point. The first point has none."""
    data = tally["into"].data.copy()
    if "out" in tally:
        data[:, 1:] = merge([data[:, 1:], tally["out"].data[:, :-1]]).data
    data[:, 0] = 0
    return Moments(data)


def at_cells(values: Floats, is_categorical: bool) -> Floats:
    """A curve's height where each cell's rows stand: at their level, or midway along their bin. On axis 0."""
    return values if is_categorical else (values + np.concatenate([values[:1], values[:-1]])) / 2


def finish(
    tally: Mapping[str, Moments], counts: Array, center: Center, rounding: float, kept: Indices, edges: Floats
) -> Curve:
    """One output's curve at the `kept` points. Keeping fewer than all joins the bins between them."""
    is_categorical = "out" in tally
    fine = step_moments(tally)
    steps, position = fine, tally.get("position")
    totals = tally["into"].weight
    if len(kept) < len(edges):
        steps, position, totals = _join(fine, tally["position"], kept, edges)
    shares = totals / totals.sum()
    values = np.cumsum(fine.mean)[kept]

    # Each value is a fixed mix of the steps, also after centring. The band needs that mix.
    mix = np.zeros((len(kept), 1))
    if "into_twice" in tally:
        mix = (np.arange(len(edges)) <= kept[:, None]).astype(np.float64)
    heights = at_cells(values, is_categorical)
    offsets = heights - shares @ heights
    if center == "mean":
        values, mix = values - shares @ heights, mix - shares @ at_cells(mix, is_categorical)

    error = None
    if "into_twice" in tally:
        # The cells' shares, which set the centre, are sampled too.
        pull = offsets[np.searchsorted(kept, np.arange(len(edges)))] / totals.sum() * (center == "mean")
        error = np.sqrt(np.maximum(_variance(tally, fine, counts, mix, pull), 0))

    # The spread of the curve at each row's own value: between cells, and along each bin.
    along = np.zeros(len(kept))
    if position is not None:
        rises = np.diff(values, prepend=values[0])
        heights, along = heights + rises * (position.mean - 0.5), rises**2 * position.variance
    importance = float(np.sqrt(shares @ ((heights - shares @ heights) ** 2 + along)))

    std = np.where(steps.weight > 0, np.sqrt(steps.variance), np.nan)
    energy = steps.squares_about(np.zeros(1))
    has_effect = bool(np.sqrt(ratio(energy, steps.weight)).max() > noise_floor(tally["levels"].magnitude, rounding))
    moved = steps.absolute.sum() * has_effect
    return Curve(
        values=values,
        std=std,
        importance=importance * has_effect,
        score=float(np.nansum(std)) * has_effect,
        share=share_of(steps.squares.sum(), energy.sum() * has_effect),
        cancellation=share_of(moved - steps.weight @ np.abs(steps.mean), moved),
        has_effect=has_effect,
        error=error,
    )


def sum_between(values: Array, kept: Indices) -> Array:
    """Adds up the cells that each kept point ends."""
    return np.add.reduceat(values, np.append(0, kept[:-1] + 1))


def _variance(tally: Mapping[str, Moments], steps: Moments, counts: Array, mix: Floats, pull: Floats) -> Floats:
    """Sampling variance of `mix @ steps.mean`, where each row also lowers the curve by its cell's `pull`.

    It is the sum of each row's squared influence. A level's rows serve two steps, which therefore covary.
    """
    unbiased, own = counts / np.maximum(counts - 1, 1), tally["into_twice"]
    into, into_squares = ratio(mix, steps.weight), own.squares_about(steps.mean) * unbiased
    variance = into**2 @ into_squares + own.weight @ pull**2 - 2 * into @ (pull * own.weight * (own.mean - steps.mean))
    if "out" not in tally:
        return np.asarray(variance)
    own, next_mean = tally["out_twice"], np.append(steps.mean[1:], 0)
    out, out_squares = np.pad(into[:, 1:], ((0, 0), (0, 1))), own.squares_about(next_mean) * unbiased
    variance += out**2 @ out_squares - 2 * out @ (pull * own.weight * (own.mean - next_mean))
    products = tally["both_twice"].squares_about(steps.mean + next_mean) * unbiased - into_squares - out_squares
    return np.asarray(variance + (into * out) @ products)


def rescaled(moments: Moments, times: Floats, plus: Floats | float = 0.0) -> Floats:
    """The data of the moments of times·x + plus. `absolute` is right only where plus is 0."""
    ones = np.ones_like(times)
    data = moments.data * np.stack([ones, times, times**2, times, ones, ones])
    data[1] += plus
    return np.asarray(data)


def _join(fine: Moments, position: Moments, kept: Indices, edges: Floats) -> tuple[Moments, Moments, Floats]:
    """Wide bins from narrow ones. A row's local effect becomes its slope times the wide bin's width."""
    wide = np.maximum(np.searchsorted(kept, np.arange(len(edges))), 1)
    starts, widths = edges[kept[wide - 1]], np.diff(edges[kept])[wide - 1]
    narrow = np.diff(edges, prepend=edges[0])
    slopes = rescaled(fine, ratio(widths, narrow))
    places = rescaled(position, narrow / widths, (edges - narrow - starts) / widths)
    spans = [slice(first, last + 1) for first, last in zip(np.append(0, kept[:-1] + 1), kept, strict=True)]
    steps, position = (
        Moments(np.stack([merge(data[:, span].T).data for span in spans], axis=1)) for data in (slopes, places)
    )
    return steps, position, steps.weight
