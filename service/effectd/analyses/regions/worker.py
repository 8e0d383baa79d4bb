"""Gathers each row's local effects, grows a tree on them, and writes its leaves as rules."""

from itertools import compress

import numpy as np

from effectd.analyses.effects.specs import AleSpec
from effectd.analyses.effects.worker import AleAggregator, IceAggregator
from effectd.analyses.regions.plan import RegionFacts, RegionSpec
from effectd.arrays import Floats, Indices, Mask, blocks_of
from effectd.compute.runner import Handlers
from effectd.compute.selection import Selection
from effectd.compute.skipping import Unscorable, require_scorable
from effectd.compute.worker_cache import WorkerCache
from effectd.messages import ShardResult, Subset
from effectd.models.bound import feature_values
from effectd.schemas.results import Operator
from effectd.stats import ale, pdp
from effectd.stats.curve import FEWEST_ROWS, noise_floor
from effectd.stats.disagreement import Disagreement
from effectd.stats.regions import Grower, Path
from effectd.stats.splits import Split
from effectd.stats.sums import PartialSums
from effectd.tables.conditions import Rule

SMALLEST_SHARE = 0.05

CurveAggregator = IceAggregator | AleAggregator


def find_regions(cache: WorkerCache, spec: RegionSpec) -> ShardResult[RegionFacts, PartialSums]:
    """Each group's regions. The task is never split, as the search needs all of a group's rows."""
    selection, curve = cache.selection(spec.rows, spec.shard.excluded), spec.curve
    aggregator = AleAggregator(selection, curve) if isinstance(curve, AleSpec) else IceAggregator(selection, curve)
    result: ShardResult[RegionFacts, PartialSums] = ShardResult()
    for position, group in enumerate(aggregator.groups):
        effects, magnitude = _gather(aggregator, position, result.unscorable)
        if not result.unscorable:
            result.groups.append((group.info, _search(aggregator, position, spec, effects, magnitude)))
            result.sums.append((position, PartialSums()))
    return result


def _gather(aggregator: CurveAggregator, group: int, unscorable: list[int]) -> tuple[Disagreement, float]:
    """Each row's centred ICE curve or local effects, and the root mean square of the predictions."""
    rows, outputs = aggregator.groups[group].rows, len(aggregator.selection.spec.outputs)
    length = aggregator.cells if isinstance(aggregator, IceAggregator) else 1 + aggregator.grids[group].is_categorical
    vectors, cells, squares = np.empty((len(rows), outputs * length)), np.zeros(len(rows), np.intp), 0.0
    for block in blocks_of(np.arange(len(rows)), aggregator.block_rows):
        try:
            if isinstance(aggregator, IceAggregator):
                shares, predictions = aggregator.shares[group], aggregator.sweep(rows[block])[:, :length]
                require_scorable(predictions, rows[block])
                effects = (predictions - pdp.origin(predictions, shares, "mean")) * np.sqrt(shares)[:, None]
                squares += (shares @ predictions**2).sum()
            else:
                predictions, cells[block] = aggregator.predictions(group, rows[block])
                effects = np.diff(predictions, axis=1)
                squares += (predictions**2).sum()
            vectors[block[0] : block[-1] + 1] = effects.reshape(outputs * length, -1).T
        except Unscorable as failure:
            unscorable += failure.rows
    return Disagreement(vectors, cells, aggregator.selection.weights(rows)), float(np.sqrt(squares / len(rows)))


def _search(
    aggregator: CurveAggregator, position: int, spec: RegionSpec, effects: Disagreement, magnitude: float
) -> RegionFacts:
    selection, group = aggregator.selection, aggregator.groups[position]
    noise = noise_floor(2 * magnitude, selection.predictor.model.manifest.rounding)
    # The search centres the vectors in place, which would hide how a level's two local effects differ.
    local = effects.vectors.copy() if isinstance(aggregator, AleAggregator) else None

    def squared_score(parts: list[Indices]) -> float:
        """The group's, with each row measured against its own part's mean. Nothing else depends on the parts."""
        if local is None:
            variance = sum(map(effects.centre, parts)) / effects.weights.sum()
            return float(variance * (variance > noise**2))
        shaped = local.T.reshape(len(spec.rows.outputs), -1, len(local))
        sums = [
            ale.sum_local_effects(shaped[..., rows], effects.cells[rows], aggregator.cells, effects.weights[rows])
            for rows in parts
        ]
        stds = (ale.disagreement([own[output].by_step() for own in sums], noise) for output in range(len(shaped)))
        return float(sum(std.sum() ** 2 for std in stds))

    before = squared_score([np.arange(len(group.rows))])
    min_rows = spec.min_rows or max(FEWEST_ROWS, int(SMALLEST_SHARE * len(group.rows)))
    others = feature_values(selection.features, group.rows, without=spec.curve.feature)
    grower = Grower(effects, others, min_rows, spec.min_gain)
    leaves = [_leaf(selection, path, group.rows) for path in grower.leaves(spec.max_depth, noise)]
    after = squared_score([np.flatnonzero(inside) for _, inside in leaves]) if len(leaves) > 1 else before
    regions = [Subset(group.subset.label, group.subset.rules + rules) for rules, _ in leaves]
    columns = {rule.column: selection.variable(rule.column).values() for rules, _ in leaves for rule in rules}
    binary = [name for name, values in columns.items() if np.isin(values[~np.isnan(values)], (0, 1)).all()]
    return RegionFacts(regions, before, after, binary)


def _leaf(selection: Selection, path: Path, rows: Indices) -> tuple[tuple[Rule, ...], Mask]:
    """A leaf's rules, and which rows meet them. A later split on the same side of a feature replaces an earlier one."""
    rules: dict[tuple[str, str], Rule] = {}
    inside = np.ones(len(rows), bool)
    for split, is_left in path:
        inside &= split.goes_left == is_left
        variable = selection.variable(split.feature)
        rule = _rule(split, is_left, variable.values(rows[inside]), variable.levels)
        rules[rule.column, "levels" if variable.levels else rule.op] = rule
    return tuple(rules.values()), inside


def _rule(split: Split, is_left: bool, values: Floats, levels: list[str] | None) -> Rule:
    """`values` are those of the rows on this side."""
    missing = np.isnan(values)
    if missing.all():
        return Rule(split.feature, "is missing")
    if levels is not None:
        occurs = np.bincount(values[~missing].astype(np.intp), minlength=len(levels)) > 0
        labels, others = tuple(compress(levels, occurs)), tuple(compress(levels, ~occurs))
        if 0 < len(others) < len(labels) - 1:
            return Rule(split.feature, "!=" if len(others) == 1 else "not in", others, bool(missing.any()))
        return Rule(split.feature, "==" if len(labels) == 1 else "in", labels, bool(missing.any()))
    if split.threshold is None or np.isinf(split.threshold):
        return Rule(split.feature, "is not missing")
    op: Operator = "<=" if is_left else ">"
    return Rule.compare(split.feature, op, split.threshold, bool(missing.any()))


HANDLERS: Handlers = {RegionSpec: find_regions}
