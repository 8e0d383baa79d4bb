"""Which rows a computation uses: filtered, sampled, grouped, and without those that the model cannot take."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from effectd.arrays import Floats, Indices, Mask
from effectd.effects.correlation import Design
from effectd.effects.curve import FEWEST_ROWS
from effectd.effects.moments import weighted_std
from effectd.errors import Code, EffectdError, quoted
from effectd.models.bound import BoundFeature
from effectd.models.evaluator import Evaluator, Pairing
from effectd.models.links import CLIP
from effectd.settings import Limits
from effectd.tables.conditions import Rule
from effectd.tables.variables import ALL, Rows, without_copying
from effectd.tasks.groups import subsets_of
from effectd.workers.messages import Scope, Screen, Subset, Track

ROWS_FOR_WARNINGS = 4096
BLOCK_ROWS = 16_384
LARGEST_PREDICTION = 1e150
"""Past this, squares overflow."""


def are_scorable(predictions: Floats) -> Mask:
    """For [outputs, points, rows]."""
    with np.errstate(all="ignore"):
        by_row = predictions.reshape(-1, predictions.shape[-1])
        return np.asarray(np.abs(np.ones(len(by_row)) @ by_row) < LARGEST_PREDICTION)


@dataclass(frozen=True)
class Flaw:
    """Something wrong with some of the sampled rows."""

    positions: Indices
    code: str
    detail: str
    """Follows "3 row(s)" in a sentence."""
    skips: bool = True
    gap_in: str | None = None


@dataclass(frozen=True)
class Group:
    subset: Subset
    rows: Indices
    skipped: int
    warnings: list[tuple[str, str]]
    weight: float

    def track(self) -> Track:
        return Track(self.subset.label, len(self.rows), self.skipped, list(self.warnings), self.weight)


class Selection:
    def __init__(self, pairing: Pairing, scope: Scope, screen: Screen, limits: Limits) -> None:
        self.pairing, self.scope, self._limits = pairing, scope, limits
        self.evaluator = Evaluator(pairing, scope.outputs, scope.scale)
        self._weights = self._read_weights()
        kept = self._meet(scope.rules, ALL, pairing.table.rows)
        if not kept.any():
            raise EffectdError(Code.NO_USABLE_ROWS, f"No row meets the filter {quoted(scope.rules)}. Loosen it.")
        if self._weights is not None:
            kept &= self._weights != 0
        self.sample = np.flatnonzero(kept)
        self.filtered: Rows = ALL if kept.all() else self.sample
        if scope.sample_size is not None and scope.sample_size < len(self.sample):
            self.sample = draw(self.sample, scope.sample_size, scope.seed)
        self._flaws = [flaw for feature in pairing.features.values() for flaw in self._flaws_of(feature)]
        if self._weights is not None:
            gaps = np.flatnonzero(np.isnan(self._weights[self.sample]))
            self._flaws.append(Flaw(gaps, "rows_skipped", f"lack the weight {scope.weight!r}"))
        if screen.own_predictions:
            self._flaws.append(self._unscorable(screen))

    def _read_weights(self) -> Floats | None:
        if self.scope.weight is None:
            return None
        weights = self.pairing.table.columns[self.scope.weight].numbers("`weight` needs numbers")
        if (is_wrong := (weights < 0) | np.isinf(weights)).any() or not (weights > 0).any():
            raise EffectdError(
                Code.INVALID_PARAMETER,
                f"The `weight` column {self.scope.weight!r} has {weights[np.argmax(is_wrong)]} in row "
                f"{np.argmax(is_wrong) + 1}. Weights are finite, none is negative, and some are above 0.",
            )
        # Only ratios matter. A power of two changes no digit, and keeps sums of squares finite.
        return np.asarray(np.ldexp(weights, -np.frexp(np.nanmax(weights))[1]))

    def weights(self, rows: Indices) -> Floats:
        return np.ones(len(rows)) if self._weights is None else self._weights[rows]

    def _meet(self, rules: Iterable[Rule], rows: Rows, count: int) -> Mask:
        met = np.ones(count, bool)
        for rule in rules:
            met &= self.pairing.variable(rule.column).meets(rule, rows)
        return met

    def _flaws_of(self, bound: BoundFeature) -> list[Flaw]:
        if bound.is_flawless:
            return []
        name, feature, values = bound.name, bound.feature, bound.values(self.sample)
        flaws = bound.flaws(values)
        unknown = quoted((bound.variable.levels or [])[int(level)] for level in np.unique(values[flaws.unknown]))
        found = [
            Flaw(
                np.flatnonzero(flaws.out_of_range), "rows_skipped", f"have a {name!r} too large for the model's input"
            ),
            Flaw(
                np.flatnonzero(flaws.unknown),
                "unknown_category",
                f"have a value of {name!r} that the model does not know ({unknown})",
                skips=not feature.scores_unknown,
            ),
        ]
        if not feature.accepts_missing:
            detail = f"lack {name!r}, and the model is not known to handle that (see `accepts_missing`)"
            found.append(Flaw(np.flatnonzero(flaws.gap), "rows_skipped", detail, gap_in=name))
        return [flaw for flaw in found if len(flaw.positions)]

    def _usable(self, flaws: Iterable[Flaw]) -> Mask:
        usable = np.ones(len(self.sample), bool)
        for flaw in flaws:
            usable[flaw.positions] &= not flaw.skips
        return usable

    def _unscorable(self, screen: Screen) -> Flaw:
        """Rows whose own prediction is not finite come first, as their values can spoil other rows' bins."""
        is_bad = np.isin(self.sample, screen.rows)
        positions = np.flatnonzero(self._usable(self._flaws))
        for start in range(0, len(positions), BLOCK_ROWS):
            block = positions[start : start + BLOCK_ROWS]
            is_bad[block] |= ~are_scorable(self.evaluator.predict(self.sample[block]))
        gappy = [name for name, f in self.pairing.features.items() if np.isnan(f.values(self.sample[is_bad])).any()]
        cause = f"; some lack {quoted(gappy)}" if gappy else ""
        return Flaw(
            np.flatnonzero(is_bad), "rows_skipped", f"get no finite prediction, as they are or on the grid{cause}"
        )

    @cached_property
    def _members(self) -> list[tuple[Subset, Indices | slice]]:
        """Each group's positions in the sample."""
        subsets = list(self.scope.subsets)
        if not subsets and self.scope.group_by is not None:
            variable = self.pairing.variable(self.scope.group_by)
            subsets = subsets_of(
                variable, variable.values(self.filtered), self.scope.group_bins, self._limits.max_groups
            )
        if not subsets:
            return [(Subset(None, ()), ALL)]
        return [(subset, np.flatnonzero(self._meet(subset.rules, self.sample, len(self.sample)))) for subset in subsets]

    def groups(self, overridden: Collection[str] = (), extra: Iterable[Flaw] = ()) -> list[Group]:
        """The usable rows of each group that has any. A gap in an overridden feature does no harm."""
        flaws = [flaw for flaw in self._flaws if flaw.gap_in not in overridden] + list(extra)
        usable = self._usable(flaws)
        groups, lost = [], []
        for subset, members in self._members:
            sampled = self.sample[members]
            rows = sampled if usable.all() else sampled[usable[members]]
            if len(rows):
                warnings = self._explain(flaws, members) + self._cautions()
                if len(rows) < FEWEST_ROWS and subset.rules:
                    warnings.append(("sparse_data", f"This group rests on only {len(rows)} row(s)."))
                weight = len(rows) if self._weights is None else self._weights[rows].sum()
                groups.append(Group(subset, rows, len(sampled) - len(rows), warnings, float(weight)))
            elif len(sampled):
                reasons = self._why_skipped(flaws, members)
                lost.append(("empty_group", f"The group {subset.label!r} has no usable row and is left out. {reasons}"))
        if not groups:
            raise EffectdError(
                Code.NO_USABLE_ROWS,
                f"No row can be used. {self._why_skipped(flaws, ALL)} Correct the table, "
                "or set `filter`, `grid` or the model's `accepts_missing`.",
            )
        for group in groups:
            group.warnings.extend(lost)
        return groups

    def _why_skipped(self, flaws: list[Flaw], members: Indices | slice) -> str:
        return " ".join(detail for _, detail in self._explain([flaw for flaw in flaws if flaw.skips], members))

    def _explain(self, flaws: list[Flaw], members: Indices | slice) -> list[tuple[str, str]]:
        warnings = []
        for flaw in flaws:
            count = len(flaw.positions) if isinstance(members, slice) else int(np.isin(flaw.positions, members).sum())
            if count:
                outcome = "They are skipped." if flaw.skips else "It scores them as it does any unknown category."
                warnings.append((flaw.code, f"{count} row(s) {flaw.detail}. {outcome}"))
        return warnings

    def _cautions(self) -> list[tuple[str, str]]:
        warnings = []
        if self.pairing.model.clips(self.scope.scale):
            detail = f"The graph has no link to undo, so `scale={self.scope.scale}` clips predictions at {CLIP:g}."
            warnings.append(("scale_clipped", detail))
        return warnings

    def feature_values(self, rows: Indices, without: str = "") -> dict[str, tuple[Floats, bool]]:
        """Each feature's values, and whether it is categorical."""
        features, taken = self.pairing.features.items(), without_copying(rows)
        return {name: (bound.values(taken), bound.kind == "categorical") for name, bound in features if name != without}

    @cached_property
    def _rows_for_warnings(self) -> Indices:
        return draw(self.sample[self._usable(self._flaws)], ROWS_FOR_WARNINGS, 0)

    @cached_property
    def design(self) -> Design:
        return Design(self.feature_values(self._rows_for_warnings))

    @cached_property
    def prediction_std(self) -> Floats:
        rows = self._rows_for_warnings
        predictions = self.evaluator.predict(rows) if len(rows) else np.zeros((len(self.scope.outputs), 1, 0))
        if not len(rows) or not (scorable := are_scorable(predictions)).any():
            return np.zeros(len(predictions))
        weights = self.weights(rows[scorable])
        return np.array([weighted_std(values[0, scorable], weights / weights.sum()) for values in predictions])


def draw(rows: Indices, count: int, seed: int) -> Indices:
    """At most `count` of the rows, in their order."""
    if not 0 < count < len(rows):
        return rows[:count]
    return np.asarray(rows[_drawn_positions(len(rows), count, seed)])


@lru_cache(2)
def _drawn_positions(size: int, count: int, seed: int) -> Indices:
    return np.sort(np.random.default_rng(seed).choice(size, count, replace=False, shuffle=False))
