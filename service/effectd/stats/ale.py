"""Accumulated local effects (Apley and Zhu 2020), for numbers and for ordered levels.

Every row has a cell: the edge that ends its bin, or its level. A number's row gives the local effect into its
cell. A level's row gives the one into its cell and the one out of it.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from effectd.arrays import Array, Floats, Indices
from effectd.stats.curve import Curve, Origin, noise_by_point, share_of
from effectd.stats.moments import Moments, by_cell, ratio
from effectd.stats.sums import Maximum, PartialSums


class LocalEffects(PartialSums):
    """The moments of rows' local effects, by cell. Only levels have `out`, and `both` is the two added up."""

    into: Moments
    out: Moments | None = None
    both: Moments | None = None

    def by_step(self) -> Moments:
        """One output's moments of the local effects that end at each point. The first point has none."""
        data = self.into.data.copy()
        if self.out is not None:
            data[:, 1:] = Moments.merge([Moments(data[:, 1:]), Moments(self.out.data[:, :-1])]).data
        data[:, 0] = 0
        return Moments(data)


class AleSums(PartialSums):
    effects: LocalEffects
    magnitude: Maximum
    """Of the predictions of each cell's rows."""
    position: Moments | None
    """For a number: of where the rows lie in their bin, from 0 to 1."""
    band: LocalEffects | None
    """As `effects`, with the weights squared."""


def neighbours(cells: Indices, count: int, is_categorical: bool) -> Indices:
    """The points at which each row is predicted, [2 or 3, rows]. At an end of the `count` points, one repeats."""
    offsets = np.arange(-1, 2 if is_categorical else 1)
    return np.asarray(np.clip(cells + offsets[:, None], 0, count - 1))


def sum_local_effects(effects: Floats, cells: Indices, count: int, weights: Floats) -> LocalEffects:
    """Sums up local effects, shaped [outputs, 1 or 2, rows], in each of `count` cells."""
    series = [effects[:, 0]] if effects.shape[1] == 1 else [effects[:, 0], effects[:, 1], effects.sum(axis=1)]
    return LocalEffects(*(by_cell(values, cells, count, weights) for values in series))


def at_cells(values: Floats, is_categorical: bool) -> Floats:
    """A curve's height where each cell's rows stand: at their level, or midway along their bin. On axis 0."""
    return values if is_categorical else (values + np.concatenate([values[:1], values[:-1]])) / 2


def join_cells(values: Array, kept: Indices) -> Array:
    """From a value for each cell to a sum for each `kept` point, over the cells that it ends."""
    return np.asarray(np.add.reduceat(values, np.append(0, kept[:-1] + 1)))


def disagreement(parts: Sequence[Moments], noise: Floats | float) -> Floats:
    """At each point: the standard deviation of the local effects about their own part's mean, if above `noise`."""
    std = np.sqrt(ratio(np.sum([part.squares for part in parts], 0), np.sum([part.weight for part in parts], 0)))
    return np.asarray(std * (std > noise))


def finish(sums: AleSums, counts: Array, center: Origin, rounding: float, kept: Indices, edges: Floats) -> Curve:
    """One output's curve at the `kept` ones of the edges or levels. Keeping fewer than all joins bins.

    `counts` holds the rows in each cell, and `rounding` is the relative precision of a prediction.
    """
    is_categorical = sums.position is None
    steps = fine = sums.effects.by_step()
    position, totals = sums.position, sums.effects.into.weight
    if position is not None and len(kept) < len(edges):
        steps, position = _join_bins(fine, position, kept, edges)
        totals = steps.weight
    shares, values = totals / totals.sum(), np.cumsum(fine.mean)[kept]
    heights = at_cells(values, is_categorical)
    level = shares @ heights

    def centred(own: Floats) -> Floats:
        return np.asarray(
            own
            - (0 if center == "none" else shares @ at_cells(own, is_categorical) if center == "mean" else own[center])
        )

    error = None
    if sums.band is not None:
        # Each value is a fixed mix of the local effects, also after centring.
        mix = centred((np.arange(len(edges)) <= kept[:, None]).astype(np.float64))
        # The cells' shares, which set the centre, are sampled too.
        pull = (heights - level)[np.searchsorted(kept, np.arange(len(edges)))] / totals.sum() * (center == "mean")
        error = np.sqrt(np.maximum(_variance(sums.band, fine, counts, mix, pull), 0))

    # The spread of the curve at each row's own value: between cells, and along each bin.
    along = np.zeros(len(kept))
    if position is not None:
        rises = np.diff(values, prepend=values[0])
        heights, along = heights + rises * (position.mean - 0.5), rises**2 * position.variance
    importance = float(np.sqrt(shares @ ((heights - shares @ heights) ** 2 + along)))

    noise = join_cells(noise_by_point(sums.magnitude.data, rounding), kept)
    std, energy = disagreement([steps], noise), steps.squares_about(np.zeros(1))
    has_effect = bool((np.sqrt(ratio(energy, steps.weight)) > noise).any())
    moved = steps.absolute.sum() * std.any()
    return Curve(
        values=centred(values),
        std=np.where(steps.weight > 0, std, np.nan),
        importance=importance * has_effect,
        score=float(std.sum()),
        share=share_of(float(steps.weight @ std**2), energy.sum()),
        cancellation=share_of(moved - float(steps.weight @ np.abs(steps.mean)), moved),
        has_effect=has_effect,
        error=error,
    )


def _variance(band: LocalEffects, steps: Moments, counts: Array, mix: Floats, pull: Floats) -> Floats:
    """Sampling variance of `mix @ steps.mean`, where each row also lowers the curve by its cell's `pull`.

    It is the sum of each row's squared influence. A level's rows serve two local effects, which therefore covary.
    """
    unbiased, own = counts / np.maximum(counts - 1, 1), band.into
    into, into_squares = ratio(mix, steps.weight), own.squares_about(steps.mean) * unbiased
    variance = into**2 @ into_squares + own.weight @ pull**2 - 2 * into @ (pull * own.weight * (own.mean - steps.mean))
    if band.out is None or band.both is None:
        return np.asarray(variance)
    own, next_mean = band.out, np.append(steps.mean[1:], 0)
    out, out_squares = np.pad(into[:, 1:], ((0, 0), (0, 1))), own.squares_about(next_mean) * unbiased
    variance += out**2 @ out_squares - 2 * out @ (pull * own.weight * (own.mean - next_mean))
    products = band.both.squares_about(steps.mean + next_mean) * unbiased - into_squares - out_squares
    return np.asarray(variance + (into * out) @ products)


def _join_bins(fine: Moments, position: Moments, kept: Indices, edges: Floats) -> tuple[Moments, Moments]:
    """Wide bins from narrow ones. A row's local effect becomes its slope times the wide bin's width."""
    wide = np.maximum(np.searchsorted(kept, np.arange(len(edges))), 1)
    starts, widths = edges[kept[wide - 1]], np.diff(edges[kept])[wide - 1]
    narrow = np.diff(edges, prepend=edges[0])

    def joined(moments: Moments) -> Moments:
        spans = pairwise([0, *(kept + 1)])
        return Moments(np.stack([Moments(moments.data[:, first:end]).pooled().data for first, end in spans], axis=1))

    places = position.rescaled(narrow / widths, (edges - narrow - starts) / widths)
    return joined(fine.rescaled(ratio(widths, narrow))), joined(places)
