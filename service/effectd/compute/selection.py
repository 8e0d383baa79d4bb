"""Which rows a computation uses: filtered, grouped, sampled, and without those that a model cannot take."""

import copy
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from effectd.arrays import Floats, Indices, Mask
from effectd.compute.groups import cut_rows, group_rows
from effectd.compute.reference import REFERENCE_ROWS, Reference
from effectd.compute.skipping import SkipReason, are_scorable, explain, reasons_in, usable_rows
from effectd.errors import Code, EffectdError, quoted
from effectd.messages import GroupInfo, RowSpec, Subset
from effectd.models.links import CLIP
from effectd.models.predictor import BoundModel, Predictor
from effectd.settings import Limits
from effectd.stats.curve import FEWEST_ROWS
from effectd.tables.conditions import Rule
from effectd.tables.variables import ALL, Rows, Variable, plain_variable

ALL_ROWS = Subset(None, ())


@dataclass(frozen=True)
class Group:
    """The usable rows of one subset, as ascending positions in the table."""

    subset: Subset
    rows: Indices
    info: GroupInfo


class Selection:
    """A spec's rows, and a predictor for each of its models."""

    def __init__(
        self, models: list[BoundModel], spec: RowSpec, excluded: tuple[int, ...] | None, limits: Limits
    ) -> None:
        """`models` are all bound to the same table. `excluded` is as in `Shard`."""
        self.spec, self.models, self.table, self._is_screened = spec, models, models[0].table, excluded is not None
        self.features = {name: feature for model in reversed(models) for name, feature in model.features.items()}
        """Those of all models. Where two have the same one, it is as the first takes it."""
        self.grids: dict[str, tuple[int, object]] = {}
        """For `/v1/whatif`: each feature's latest grid, and the size that was asked for."""

        self._weights, self._weight_unit = self._read_weights()
        kept = self._meet(spec.rules, ALL, self.table.rows)
        if not kept.any():
            raise EffectdError(Code.NO_USABLE_ROWS, f"No row meets the filter {quoted(spec.rules)}. Loosen it.")
        if self._weights is not None:
            kept &= self._weights != 0
        rows = np.flatnonzero(kept)
        self.filtered: Rows = ALL if len(rows) == self.table.rows else rows
        self.sample, self._members = self._draw_groups(rows, limits.max_groups)
        self._is_drawn = len(self.sample) < len(rows)
        self.predictors = [
            Predictor(model, own.outputs, spec.scale, len(self.sample))
            for model, own in zip(models, spec.models, strict=True)
        ]
        self.predictor = self.predictors[0]

        self._reasons = [
            reason for model in models for own in model.features.values() for reason in reasons_in(own, self.sample)
        ]
        if self._weights is not None:
            self._reasons.append(
                SkipReason(
                    np.isnan(self._weights[self.sample]),
                    f"lack the weight {quoted(filter(None, (spec.weight, spec.exposure)))}",
                )
            )
        if excluded is not None:
            self._reasons.append(self._unscorable(excluded))
        some = draw(self.sample[usable_rows(self._reasons, len(self.sample))], REFERENCE_ROWS, 0)
        self.reference = Reference(self.features, self.predictors, some, self.weights(some))

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it holds: its rows, their kept columns, and the reference."""
        held: list[object] = [self.filtered, self._weights, self.sample]
        held += [members for _, members in self._members] + [reason.applies for reason in self._reasons]
        kept = sum(predictor.kept.most_bytes for predictor in self.predictors)
        return self.reference.nbytes + kept + sum(getattr(array, "nbytes", 0) for array in held)

    def variable(self, name: str) -> Variable:
        """A feature as its model takes it, or any other column by its own type."""
        return self.features[name].variable if name in self.features else plain_variable(self.table.columns[name])

    def weights(self, rows: Indices) -> Floats:
        """These rows' weights, up to a common factor. All are 1 without `weight`."""
        return np.ones(len(rows)) if self._weights is None else self._weights[rows]

    def _read_weights(self) -> tuple[Floats | None, float | None]:
        """Each row's weight times its exposure, divided by a common unit, and that unit."""
        product, unit = None, 1.0
        for parameter, name in ("weight", self.spec.weight), ("exposure", self.spec.exposure):
            if name is None:
                continue
            weights = self.table.columns[name].numbers(f"`{parameter}` needs numbers")
            if (is_wrong := (weights < 0) | np.isinf(weights)).any() or not (weights > 0).any():
                raise EffectdError(
                    Code.INVALID_PARAMETER,
                    f"The `{parameter}` column {name!r} has {weights[np.argmax(is_wrong)]} in row "
                    f"{np.argmax(is_wrong) + 1}. Weights are finite, none is negative, and some are above 0.",
                )
            # A power of two changes no digit, and keeps sums of squares finite.
            own = math.ldexp(1, math.frexp(np.nanmax(weights))[1] - 1)
            product, unit = weights / own * (1 if product is None else product), unit * own
        return product, None if product is None else unit

    def per_exposure(self, values: Floats) -> Floats:
        """A column of amounts, [all rows], as rates: divided by the exposure, if there is one."""
        if self.spec.exposure is None:
            return values
        with np.errstate(all="ignore"):
            return values / self.table.columns[self.spec.exposure].numbers("`exposure` needs numbers")

    def of_model(self, position: int) -> Selection:
        """The same rows, with another of the models as `predictor`."""
        view = copy.copy(self)
        view.predictor, view.features = self.predictors[position], self.features | self.models[position].features
        return view

    def sampled(self) -> dict[Subset, Indices]:
        """Each group's sampled rows, usable or not."""
        return {subset: self.sample[members] for subset, members in self._members}

    def _meet(self, rules: Iterable[Rule], rows: Rows, count: int) -> Mask:
        met = np.ones(count, bool)
        for rule in rules:
            met &= self.variable(rule.column).meets(rule, rows)
        return met

    def _draw_groups(self, rows: Indices, most_groups: int) -> tuple[Indices, list[tuple[Subset, Rows]]]:
        """Samples each group on its own. Gives all sampled rows, and each subset's positions among them."""
        spec, size = self.spec, self.spec.sample_size or len(rows)
        members: list[tuple[Subset, Rows]] = [(ALL_ROWS, ALL)]
        if spec.group_by is None:
            sample = draw(rows, size, spec.seed)
        else:
            variable = self.variable(spec.group_by)
            groups = (
                cut_rows(variable, rows, spec.group_edges)
                if spec.group_edges
                else group_rows(variable, rows, spec.group_bins, most_groups)
            )
            drawn = {subset: draw(own, size, spec.seed) for subset, own in groups}
            sample = np.sort(np.concatenate([rows[:0], *drawn.values()]))
            members = [(subset, np.searchsorted(sample, own)) for subset, own in drawn.items()]
        regions: list[tuple[Subset, Rows]] = [
            (region, np.flatnonzero(self._meet(region.rules, sample, len(sample)))) for region in spec.regions
        ]
        return sample, regions or members

    def _have_finite_predictions(self, rows: Indices) -> Mask:
        is_finite = np.ones(len(rows), bool)
        for predictor in self.predictors:
            is_finite &= are_scorable(predictor.predict_all(rows))
        return is_finite

    def _unscorable(self, excluded: tuple[int, ...]) -> SkipReason:
        is_bad, usable = np.isin(self.sample, excluded), usable_rows(self._reasons, len(self.sample))
        is_bad[usable] |= ~self._have_finite_predictions(self.sample[usable])
        lacking = [name for name, own in self.features.items() if np.isnan(own.values(self.sample[is_bad])).any()]
        cause = f"; some lack {quoted(lacking)}" if lacking else ""
        return SkipReason(is_bad, f"get no finite prediction, as they are or on the grid{cause}")

    @cached_property
    def grid_rows(self) -> Rows:
        """The rows whose values a grid covers: all that pass the filter.

        Once a prediction has not been finite, rows whose own is not are left out. A single 0 in front of a
        logarithm would otherwise be a grid point, at which every row fails.
        """
        if not self._is_screened:
            return self.filtered
        rows = np.arange(self.table.rows)[self.filtered]
        return rows[self._have_finite_predictions(rows)]

    def groups(self, overridden: Collection[str] = (), extra: Iterable[SkipReason] = ()) -> list[Group]:
        """The groups that have usable rows.

        A row may lack an `overridden` feature, as its own value is not used. `extra` are further reasons to skip rows.
        """
        reasons = [reason for reason in self._reasons if reason.missing_feature not in overridden] + list(extra)
        usable, skipping = usable_rows(reasons, len(self.sample)), [reason for reason in reasons if reason.skips]

        def why_skipped(members: Rows) -> str:
            return " ".join(detail for _, detail in explain(skipping, members, self._is_drawn))

        if not usable.any():
            raise EffectdError(
                Code.NO_USABLE_ROWS,
                f"No row can be used. {why_skipped(ALL)} Correct the table, "
                "or set `filter`, `grid` or the model's `accepts_missing`.",
            )
        common = [
            ("empty_group", f"The group {subset.label!r} has no usable row and is left out. {why_skipped(members)}")
            for subset, members in self._members
            if len(usable[members]) and not usable[members].any()
        ]
        if any(predictor.model.clips(self.spec.scale) for predictor in self.predictors):
            detail = f"The graph has no link to undo, so `scale={self.spec.scale}` clips predictions at {CLIP:g}."
            common.append(("scale_clipped", detail))

        groups = []
        for subset, members in self._members:
            sampled = self.sample[members]
            if len(rows := sampled if usable.all() else sampled[usable[members]]):
                warnings = explain(reasons, members, self._is_drawn) + common
                if len(rows) < FEWEST_ROWS and subset.rules:
                    warnings.append(("sparse_data", f"This group rests on only {len(rows)} row(s)."))
                weight, engine = float(self.weights(rows).sum()), self.predictor.model.manifest.engine
                info = GroupInfo(
                    subset.label, len(rows), len(sampled) - len(rows), weight, engine, warnings, self._weight_unit
                )
                groups.append(Group(subset, rows, info))
        return groups

    @property
    def prediction_std(self) -> Floats:
        """For each of the predictor's outputs."""
        return self.reference.prediction_stds[self.predictor]


def draw(rows: Indices, count: int, seed: int) -> Indices:
    """A seeded draw of at most `count` of the rows, in their order."""
    if not 0 < count < len(rows):
        return rows[:count]
    return np.asarray(rows[np.sort(np.random.default_rng(seed).choice(len(rows), count, replace=False, shuffle=False))])


def all_rows(groups: list[Group]) -> Indices:
    return np.concatenate([group.rows for group in groups])
