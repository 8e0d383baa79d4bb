"""Sums up outcomes, predictions and the PDP by band."""

from functools import cached_property, partial

import numpy as np

from effectd.analyses.marginals.bands import bands_of, read_point
from effectd.analyses.marginals.plan import BandFacts, MarginalSpec, MarginalSums
from effectd.arrays import Floats, Indices
from effectd.compute.runner import Aggregator, Handlers, run_shard
from effectd.compute.selection import Selection, all_rows
from effectd.compute.skipping import SkipReason, require_scorable
from effectd.errors import Code, EffectdError, quoted
from effectd.models.predictor import Predictor
from effectd.stats.moments import by_cell, count_cells, mean_over_rows
from effectd.stats.pdp import BandSums
from effectd.tables.names import LabelIndex
from effectd.tables.variables import level_variable


def _outcomes(selection: Selection, target: str, positive: str | None) -> Floats:
    """For each output and row of the table: the target per unit of exposure, or whether it is the output's class."""
    column, description = selection.table.columns[target], selection.predictor.model.manifest.description
    if positive is None and not description.classifier:
        return selection.per_exposure(column.numbers("`target` needs numbers. For labels, name one in `positive`"))[
            None
        ]

    variable = level_variable(column, [], ordered=False)[0]
    labels, values = variable.levels or [], variable.values()
    wanted = [description.outputs[output] for output in selection.spec.outputs] if positive is None else [positive]
    classes = LabelIndex(description.outputs if positive is None else wanted)
    found = [classes.find(label) for label in labels]
    known = len(found) - found.count(None)
    # A model may name only one class of two, or lack a rare one of many. Of two named ones, both must match.
    if not known or (
        positive is None and None in found and (len(labels) > 2 if len(description.outputs) == 1 else known < 2)
    ):
        hint = f"The model's classes are {quoted(description.outputs)}. Name the label that counts in `positive`."
        raise EffectdError(
            Code.COLUMN_MISMATCH if positive is None else Code.INVALID_PARAMETER,
            f"The `target` column {target!r} holds {quoted(labels)}. "
            + (hint if positive is None else f"`positive` must be one of these, not {positive[:80]!r}."),
        )
    counted = [[at for at, own in enumerate(found) if own == classes.find(label)] for label in wanted]
    return selection.per_exposure(np.where(np.isnan(values), np.nan, [np.isin(values, own) for own in counted]))


class MarginalAggregator(Aggregator[BandFacts, MarginalSums]):
    def __init__(self, selection: Selection, spec: MarginalSpec) -> None:
        self.selection, self._spec, variable = selection, spec, selection.variable(spec.column)
        self._outcomes, reasons = None, []
        if spec.target is not None:
            self._outcomes = _outcomes(selection, spec.target, spec.positive)
            reasons.append(SkipReason(~np.isfinite(self._outcomes[0, selection.sample]), f"lack {spec.target!r}"))
        used = variable.values(all_rows(selection.groups(extra=reasons)))
        self._bands = bands = bands_of(variable, used, spec.grid, spec.bins, spec.grid_size)
        is_outside = bands.cells(variable.values(selection.sample)) < 0
        self.groups = selection.groups(
            extra=[*reasons, SkipReason(is_outside, f"have a value of {spec.column!r} in no band")]
        )
        self._centres = [bands.centres(variable.values(own.rows), selection.weights(own.rows)) for own in self.groups]
        self.points = self.cells = len(bands) + 1

        self._sweeps = []
        if feature := selection.features.get(spec.column):
            # A ratio of PDPs is taken on the log scale, as in `/v1/effects`.
            scale = "log" if spec.centring.is_ratio else selection.spec.scale
            predictor = Predictor(selection.models[0], selection.spec.outputs, scale)
            is_float = feature.feature.dtype.startswith("float")
            self._sweeps = [predictor.sweep({spec.column: own if is_float else np.round(own)}) for own in self._centres]

    def sums(self, group: int, rows: Indices) -> MarginalSums:
        cells, weights = self._bands.cells(self._bands.variable.values(rows)), self.selection.weights(rows)
        predictions = require_scorable(self.selection.predictor.predict(rows), rows)[:, 0]
        sums = MarginalSums(by_cell(predictions, cells, self.cells, weights), None, None)
        if self._outcomes is not None:
            sums.observed = BandSums(
                *(by_cell(self._outcomes[:, rows], cells, self.cells, own) for own in (weights, weights**2))
            )
        if self._sweeps:
            sums.pdp = mean_over_rows(require_scorable(self._sweeps[group](rows), rows), weights)
        return sums

    def facts(self, group: int) -> BandFacts:
        bands, rows = self._bands, self.groups[group].rows
        counts = np.bincount(bands.cells(bands.variable.values(rows)), minlength=self.cells)
        edges = bands.as_list(bands.points) if bands.has_edges else None
        return BandFacts(bands.as_list(self._centres[group]), edges, counts, self._base, bands.warnings)

    @cached_property
    def _base(self) -> int | None:
        """The band that holds the caller's base, or else the one of most weight."""
        bands, centring = self._bands, self._spec.centring
        if centring.center != "base":
            return None
        if centring.base is None:
            rows = all_rows(self.groups)
            totals = count_cells(bands.cells(bands.variable.values(rows)), self.cells, self.selection.weights(rows))[1]
            return int(totals[:-1].argmax())
        if (base := int(bands.cells(np.array([read_point(bands.variable, centring.base, "base")], np.float64))[0])) < 0:
            raise EffectdError(
                Code.INVALID_PARAMETER, f"The `base` of {self._spec.column!r}, {centring.base}, is in no band."
            )
        return base


HANDLERS: Handlers = {MarginalSpec: partial(run_shard, MarginalAggregator)}
