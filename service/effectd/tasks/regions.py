"""Finds regions: gathers each row's local effects once, grows the tree, and writes its leaves as rules."""

import numpy as np

from effectd.arrays import Floats, Indices
from effectd.effects.curve import FEWEST_ROWS, noise_floor
from effectd.effects.disagreement import Disagreement
from effectd.effects.moments import Moments
from effectd.effects.regions import Grower, Path
from effectd.effects.splits import Split
from effectd.schemas.results import Operator
from effectd.tables.conditions import Rule
from effectd.tasks.lines import LineStudy
from effectd.tasks.selection import Selection
from effectd.tasks.steps import StepStudy
from effectd.tasks.study import Unscorable, block_rows
from effectd.tasks.workspace import workspace
from effectd.workers.messages import Measurement, Part, RegionSpec, Subset, Tally
from effectd.workers.tallies import merge_tallies

SMALLEST_SHARE = 0.05


def find(part: Part[RegionSpec]) -> Measurement:
    """The measurement holds the regions, and the sums over all rows."""
    spec, curve = part.spec, part.spec.curve
    selection = workspace().selection(curve.scope, part.screen)
    study = StepStudy(selection, curve) if curve.is_local else LineStudy(selection, curve)
    measurement = Measurement()
    for index, group in enumerate(study.groups):
        disagreement = _gather(study, index, measurement)
        if measurement.unscorable:
            continue
        min_rows = spec.min_rows or max(FEWEST_ROWS, int(SMALLEST_SHARE * len(group.rows)))
        grower = Grower(
            disagreement, selection.feature_values(group.rows, without=curve.feature), min_rows, spec.min_gain
        )
        magnitude = sum(Moments(data).magnitude for data in measurement.tallies[-1][1].values())
        floor = noise_floor(magnitude, selection.pairing.model.recipe.rounding) * np.sqrt(len(curve.scope.outputs))
        measurement.subsets += [
            Subset(group.subset.label, group.subset.rules + _rules(selection, path, group.rows))
            for path in grower.leaves(spec.max_depth, floor)
        ]
    measurement.tracks = study.tracks()
    return measurement


def _gather(study: LineStudy | StepStudy, group: int, measurement: Measurement) -> Disagreement:
    rows, outputs = study.groups[group].rows, len(study.selection.scope.outputs)
    length = study.effect_length
    vectors, cells = np.empty((len(rows), outputs * length)), np.zeros(len(rows), np.intp)
    total: list[Tally] = []
    size = block_rows(study)
    for start in range(0, len(rows), size):
        block = slice(start, start + size)
        try:
            tally, effects, cells[block] = study.local_effects(group, rows[block])
        except Unscorable as failure:
            measurement.unscorable += failure.rows
            continue
        vectors[block] = effects.reshape(outputs * length, -1).T
        total = [merge_tallies([*total, tally])]
    measurement.tallies += [(group, tally) for tally in total]
    return Disagreement(vectors, cells, study.selection.weights(rows))


def _rules(selection: Selection, path: Path, rows: Indices) -> tuple[Rule, ...]:
    """One rule for each bound. A later split on the same side of a feature replaces an earlier one."""
    rules: dict[tuple[str, str], Rule] = {}
    inside = np.ones(len(rows), bool)
    for split, is_left in path:
        inside &= split.goes_left == is_left
        variable = selection.pairing.variable(split.feature)
        rule = _rule(split, is_left, variable.values(rows[inside]), variable.levels)
        rules[rule.column, "levels" if variable.levels else rule.op] = rule
    return tuple(rules.values())


def _rule(split: Split, is_left: bool, values: Floats, levels: list[str] | None) -> Rule:
    """`values` are those of the rows on this side."""
    gaps = np.isnan(values)
    if gaps.all():
        return Rule(split.feature, "is missing")
    if levels is not None:
        labels = tuple(levels[int(level)] for level in np.unique(values[~gaps]))
        others = tuple(sorted(set(levels) - set(labels), key=levels.index))
        if 0 < len(others) < len(labels) - 1:
            return Rule(split.feature, "!=" if len(others) == 1 else "not in", others, bool(gaps.any()))
        return Rule(split.feature, "==" if len(labels) == 1 else "in", labels, bool(gaps.any()))
    if split.threshold is None or np.isinf(split.threshold):
        return Rule(split.feature, "is not missing")
    op: Operator = "<=" if is_left else ">"
    return Rule.compare(split.feature, op, split.threshold, bool(gaps.any()))
