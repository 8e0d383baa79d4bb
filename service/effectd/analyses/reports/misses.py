"""Finds the bands of a column in which predictions miss outcomes by much, and by more than chance."""

import math
from collections.abc import Iterator
from statistics import NormalDist, fmean
from typing import NamedTuple

from effectd.analyses.marginals.views import band_name
from effectd.formats import Json

FEWEST_ROWS = 30
"""With fewer, a band's standard error is itself too uncertain."""
LARGE_MISS = 0.05
"""As a share of the observed mean or, if that is less, of the range of all bands' observed means."""


class Miss(NamedTuple):
    entry: Json
    band: str
    rows: int
    predicted: float
    observed: float
    error: float
    """The standard error of `observed`."""


def misses(result: Json, is_classifier: bool) -> list[Miss]:
    """From the result of `/v1/marginals`, with bands: those that miss, largest miss first."""
    confidence, quantile = result["parameters"]["confidence"], NormalDist().inv_cdf
    reach = -quantile((1 - confidence) / 2)
    bands = [band for entry in result["marginals"] for band in _bands(entry, reach, is_classifier)]
    if not bands:
        return []
    # Bonferroni's correction: of a hundred bands, five would fall outside their own 95% by chance.
    limit = -quantile((1 - confidence) / 2 / len(bands))
    span = max(band.observed for band in bands) - min(band.observed for band in bands)
    found = [
        band
        for band in bands
        if abs(band.predicted - band.observed) > max(limit * band.error, LARGE_MISS * min(abs(band.observed), span))
        and not math.isclose(band.predicted, band.observed, abs_tol=1e-5 * span, rel_tol=1e-5)
    ]
    return sorted(found, key=lambda band: -abs(band.predicted - band.observed))


def _bands(entry: Json, reach: float, is_classifier: bool) -> Iterator[Miss]:
    for at, rows in enumerate(entry["counts"]):
        predicted, observed, upper = (entry[name][at] for name in ("predicted", "observed", "upper"))
        if rows < FEWEST_ROWS or None in (predicted, observed, upper):
            continue
        error = (upper - observed) / reach
        if (is_classifier or not observed) and 0 < predicted < 1:
            # A band without a single event shows no spread of its own, though it may be one of chance.
            error = max(error, math.sqrt(predicted * (1 - predicted) / rows))
        yield Miss(entry, _condition(entry, at), rows, predicted, observed, error)


def _condition(entry: Json, position: int) -> str:
    """What a band's rows have in common. Only the first band holds its lower edge."""
    name = band_name(entry, position)
    if entry["edges"] and position:
        name = "over " + name.replace(" to ", " and up to ")
    return f"{entry['feature']} is {name}"


def overall_means(result: Json) -> Iterator[tuple[Json, float, float]]:
    """For each output and group: an entry whose bands hold all its rows, the mean prediction and the mean outcome."""
    whole = {
        (entry["output"], entry["group"]): entry
        for entry in result["marginals"]
        if not entry["missing"] and sum(entry["counts"]) == entry["rows_used"] and not entry["rows_skipped"]
    }
    for entry in whole.values():
        bands = zip(entry["predicted"], entry["observed"], entry["weights"] or entry["counts"], strict=True)
        if filled := [band for band in bands if None not in band and band[2]]:
            predicted, observed, weights = zip(*filled, strict=True)
            yield entry, fmean(predicted, weights), fmean(observed, weights)
