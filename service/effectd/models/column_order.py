"""Notices that a model's feature names are in the wrong order, by comparing a table with its training ranges.

A drifted or filtered table strays from those ranges too. So an order is only called wrong if two columns both fit
much better elsewhere, and the other order leaves no column unexplained. A missed swap is better than a false alarm.
The web process stores `TrainingRange`, so this module must not import onnx.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from effectd.arrays import Floats, Indices, Mask

SAMPLE_ROWS = 512
FEWEST_ROWS = 10
# These are ratios of widths. They were chosen on the drifted and swapped tables in the tests.
MOST_SHORTFALL = 1.6
MOST_OVERSHOOT = 2.0
LEAST_GAIN = 1.5
LEAST_JOINT_GAIN = 4.0
FAR_TOO_WIDE = 3.0
WRONG_KIND = 2.0
"""The misfit of fractions in the place of whole numbers, or the reverse."""


class TrainingRange(BaseModel, frozen=True):
    """Where one input column's training values lay."""

    inner: tuple[float, float]
    """They reached at least this low and this high."""
    outer: tuple[float, float] | None = None
    """Most lay between these. None if the model does not show that."""
    whole: bool | None = None
    """Whether they seem to have been whole numbers."""
    sketchy: bool = False
    """Whether `outer` rests on few thresholds."""


def fitting_order(ranges: Mapping[str, TrainingRange | None], columns: Mapping[str, Floats]) -> list[str] | None:
    """The names in the order that fits the table, or None unless the given order is clearly wrong.

    `ranges` maps each name, in the order given for the model, to the training range at its position. `columns` maps
    names to the table's values, shaped [rows], with NaN for missing. A name without a column keeps its place.
    """
    names = [name for name in ranges if name in columns]
    if len(names) < 2 or len(columns[names[0]]) < FEWEST_ROWS or not any(ranges.values()):
        return None
    fit = _Fit.of([ranges[name] for name in names], [columns[name] for name in names])
    order = _best_order(fit)
    if order is None or not _is_convincing(fit, order):
        return None
    moved = {name: names[column] for name, column in zip(names, order, strict=True)}
    return [moved.get(name, name) for name in ranges]


@dataclass(frozen=True)
class _Fit:
    """How well columns fit slots. Intervals are shaped [columns, 2]. Each measure is a ratio, and 1 is the best."""

    inner: Floats
    outer: Floats
    is_sketchy: Mask
    takes_whole: Mask
    takes_fractions: Mask
    extent: Floats
    middle_96: Floats
    middle_80: Floats
    is_whole: Mask

    @classmethod
    def of(cls, ranges: list[TrainingRange | None], columns: list[Floats]) -> _Fit:
        unknown = (np.nan, np.nan)
        known = [given or TrainingRange(inner=unknown) for given in ranges]
        count = len(columns[0])
        rows = np.random.default_rng(0).choice(count, min(SAMPLE_ROWS, count), replace=False)
        sample = np.array([values[rows] for values in columns])
        # Sorting puts NaN last. This is much faster than nanquantile.
        sample = np.sort(np.where(np.isfinite(sample), sample, np.nan))
        last = np.isfinite(sample).sum(axis=1, keepdims=True) - 1
        places = np.round(last * np.array([0, 1, 0.02, 0.98, 0.1, 0.9])).astype(np.intp)
        extent, middle_96, middle_80 = np.hsplit(np.take_along_axis(sample, places, axis=1), 3)
        return cls(
            inner=np.array([given.inner for given in known]),
            outer=np.array([given.outer or unknown for given in known]),
            is_sketchy=np.array([given.sketchy for given in known]),
            takes_whole=np.array([given.whole is True for given in known]),
            takes_fractions=np.array([given.whole is False for given in known]),
            extent=extent,
            middle_96=middle_96,
            middle_80=middle_80,
            is_whole=~(np.floor(sample) < sample).any(axis=1),
        )

    def shortfall(self, slots: Indices, columns: Indices) -> Floats:
        """How far the columns stop short of values that training had. A filter causes this too."""
        return _stretch(self.extent[columns], self.inner[slots])

    def overshoot(self, slots: Indices, columns: Indices) -> Floats:
        """How far the columns hold values that training lacked. A filter seldom causes this."""
        wrong_kind = np.where(self.takes_whole[slots] & ~self.is_whole[columns], WRONG_KIND, 1)
        return _stretch(self.outer[slots], self.middle_80[columns]) * wrong_kind

    def misfit(self, slots: Indices, columns: Indices) -> Floats:
        wrong_kind = np.where(self.takes_fractions[slots] & self.is_whole[columns], WRONG_KIND, 1)
        return self.overshoot(slots, columns) * _stretch(self.middle_96[columns], self.inner[slots]) * wrong_kind


@np.errstate(all="ignore")
def _stretch(intervals: Floats, others: Floats) -> Floats:
    """How many times wider each interval must be to hold the other too, up to a million. 1 if either is unknown."""
    joint = np.maximum(intervals[:, 1], others[:, 1]) - np.minimum(intervals[:, 0], others[:, 0])
    return np.asarray(np.fmin(np.fmax(joint / (intervals[:, 1] - intervals[:, 0]), 1), 1e6))


def _best_order(fit: _Fit) -> Indices | None:
    """Each slot's column, after swapping while that lowers the product of misfits. None if a slot can take none."""
    slots = np.arange(len(fit.inner))
    order = slots.copy()
    misfits = fit.misfit(slots, order)
    improved = True
    while improved:
        improved = False
        for slot in np.argsort(-misfits)[: np.sum(misfits > LEAST_GAIN)]:
            if fit.shortfall(slots[[slot]], order).min() > MOST_SHORTFALL:
                return None
            here, there = fit.misfit(slots[[slot]], order), fit.misfit(slots, order[[slot]])
            gains = misfits[slot] * misfits / (here * there)
            other = gains.argmax()
            if gains[other] > LEAST_GAIN:
                order[[slot, other]] = order[[other, slot]]
                misfits[[slot, other]] = here[other], there[other]
                improved = True
    return order


def _is_convincing(fit: _Fit, order: Indices) -> bool:
    slots = np.arange(len(order))
    overshoot = fit.overshoot(slots, order)
    gains = fit.misfit(slots, slots) / fit.misfit(slots, order)
    is_worse = (overshoot > MOST_OVERSHOOT) | (gains < 1 / LEAST_GAIN)
    if (fit.shortfall(slots, order) > MOST_SHORTFALL).any() or is_worse[order != slots].any():
        return False
    # A pair is a slot and the `order` slot, from which its new column comes.
    both_gain = (np.minimum(gains, gains[order]) > LEAST_GAIN) & (gains * gains[order] > LEAST_JOINT_GAIN)
    # A column that spans a few thresholds may be one of which the model uses only a part. That says little, unless
    # it is far too wide for a flag or a code, and another column is just right.
    before = fit.overshoot(slots, slots)
    is_code = fit.takes_whole & (before > FAR_TOO_WIDE) & (overshoot == 1)
    is_telling = ~fit.is_sketchy | (fit.shortfall(slots, slots) > MOST_SHORTFALL) | is_code
    pairs = both_gain & is_telling[order] & (before[order] > overshoot) & np.isfinite(fit.outer[:, 0])
    # A long chain of moves has more chances to fit by luck, so it needs more such pairs.
    return bool(3 * pairs.sum() > np.sum(order != slots))
