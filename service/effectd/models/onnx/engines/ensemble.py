"""The engine for graphs with several tree ensembles or linear models, as from voting, stacking or calibration.

Each member is swept on its own, and onnxruntime runs the rest of the graph on their scores. Where a step follows,
the few predictions that are within rounding of it are left to onnxruntime altogether.
"""

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, blocks_of
from effectd.engines import Block, Cost, Unsupported
from effectd.engines.simd import LANES, TILE
from effectd.models.links import apply_link
from effectd.models.manifest import Columns, Points, point_count
from effectd.models.onnx.dependence import Dependence
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.broadcasts import with_expanded_constants
from effectd.models.onnx.engines.dense import DenseEngine
from effectd.models.onnx.engines.discontinuities import THRESHOLDS, StepFollows, refuse_discontinuities
from effectd.models.onnx.engines.layers import read_layers
from effectd.models.onnx.engines.members import Member, member_ending
from effectd.models.onnx.engines.processing import Preprocessing, as_matrix, as_sweep
from effectd.models.onnx.engines.runtime import cells_of
from effectd.models.onnx.engines.stacked import trees_on_top
from effectd.models.onnx.engines.steps import changes, run_with_margin
from effectd.models.onnx.graph import TREE_OPERATORS
from effectd.models.onnx.link_removal import SCORE_OPERATORS
from effectd.models.onnx.session import BEST_BATCH, Session, feed_of

MOST_HELD_SCORES = 8_000_000
LINK_ERROR = 5e-7
"""How far onnxruntime's probabilities may be from the exact ones for its raw scores."""


class EnsembleEngine:
    cheap_points = 0
    cost = Cost(per_row=0.5, per_point=0.2)

    def __init__(self, dependence: Dependence, cores: list[NodeProto]) -> None:
        graph, inputs = dependence.lineage.graph, dependence.inputs
        by_input = {core.input[0]: core for core in cores}
        preprocessors = {name: Preprocessing(dependence, core) for name, core in by_input.items()}
        self._members: dict[str, Member] = {}
        for core in cores:
            preprocessing = preprocessors[core.input[0]]
            if core.op_type in SCORE_OPERATORS:
                output = core.output[-1]
                self._members[output] = member_ending(graph.ending_at(output), preprocessing, dependence)
            else:
                last = read_layers(graph, core, preprocessing.width)[-1]
                if dependence.one_row.get(last.output, np.zeros(())).shape != (1, len(last.bias)):
                    raise Unsupported(f"its {core.op_type} node does not give one row of columns")
                engine = DenseEngine(graph.ending_at(last.output), core, preprocessing)
                self._members[last.output] = Member(engine, "identity", len(last.bias))
        rest = graph.starting_at({name: member.engine.dtype for name, member in self._members.items()})
        self._still_read = [given.name for given in inputs if given.name in rest.tensors_read]
        # Along a row's curve the scores of trees change at few points, and the rest need only run there.
        self._skips_repeats = not self._still_read and all(core.op_type in TREE_OPERATORS for core in cores)
        rounded = [name for name, member in self._members.items() if not member.is_exact]
        self._before_step, self._top = [], None
        try:
            refuse_discontinuities(graph, rounded)
        except StepFollows:
            # Trying both sides of a score runs the rest three times, which pays only in these two cases.
            if all(core.op_type in SCORE_OPERATORS and core.input[0] in dependence.lineage.traces for core in cores):
                self._top = trees_on_top(rest, inputs, self._members)
            refuse_discontinuities(graph, rounded, THRESHOLDS if self._top or self._skips_repeats else ())
            self._before_step = rounded
        self._width = sum(member.width for member in self._members.values())
        self.block = Block(*map(max, zip(*(member.engine.block for member in self._members.values()), strict=True)))
        self._inputs, self._whole = inputs, Session(graph)
        self._rest = Session(with_expanded_constants(rest))

    def sweep(self, points: Points) -> Sweep:
        # Trees want a whole tile of rows, so what would be too many scores is split by points first.
        size = max(LANES, MOST_HELD_SCORES // (TILE * self._width))
        if point_count(points) <= size:
            return self._sweep(points)
        starts = range(0, point_count(points), size)
        parts = [{slot: values[first : first + size] for slot, values in points.items()} for first in starts]
        return lambda columns: np.concatenate([self._sweep(part)(columns) for part in parts], axis=1)

    def _sweep(self, points: Points) -> Sweep:
        count, members = point_count(points), self._members
        sweeps = {name: member.engine.sweep(points) for name, member in members.items()}
        size = max(1, MOST_HELD_SCORES // (count * self._width))

        def score_some(columns: Columns) -> Floats:
            scores = {name: apply_link(sweeps[name](columns), member.link) for name, member in members.items()}
            return self._finish(scores, columns, points)

        def score(columns: Columns) -> Floats:
            starts = range(0, len(columns[0]), size)
            return np.concatenate([score_some([own[first : first + size] for own in columns]) for first in starts], 2)

        return score

    def _finish(self, scores: dict[str, Floats], columns: Columns, points: Points) -> Floats:
        """From each member's scores to the graph's, all shaped [columns, points, rows]."""
        margins = self._margins(columns, points)
        result = (self._top.scores if self._top else self._run_rest)(scores, margins, columns, points)
        if margins and len(unsure := np.flatnonzero(np.isnan(result).any(axis=0))):
            cells = np.divmod(unsure, len(columns[0]))
            result[:, *cells] = self._whole.run(feed_of(self._inputs, cells_of(columns, points, *cells))).T
        return result

    def _run_rest(
        self, scores: dict[str, Floats], margins: dict[str, Array], columns: Columns, points: Points
    ) -> Floats:
        count, rows, parts = point_count(points), len(columns[0]), []
        cells, latest = changes(list(scores.values())) if self._skips_repeats else (np.arange(count * rows), None)
        for batch in blocks_of(cells, BEST_BATCH):
            taken = slice(batch[0], batch[-1] + 1) if latest is None else batch
            feed = {
                name: as_matrix(own.reshape(len(own), -1)[:, taken], self._members[name].engine.dtype)
                for name, own in scores.items()
            }
            if self._still_read:
                feed |= feed_of(self._inputs, cells_of(columns, points, *np.divmod(batch, rows)), self._still_read)
            parts.append(run_with_margin(self._rest.run, feed, margins) if margins else self._rest.run(feed))
        found = np.concatenate(parts)
        return as_sweep(found, count) if latest is None else np.array(found.T, np.float64).take(latest, axis=1)

    def _margins(self, columns: Columns, points: Points) -> dict[str, Array]:
        """How far to move each score to find a step. Each has its own, so that two that tie come apart."""
        members, margins, column = [self._members[name] for name in self._before_step], {}, 0
        errors = [own.engine.largest_error(columns, points) + LINK_ERROR * (own.link != "identity") for own in members]
        for name, member in zip(self._before_step, members, strict=True):
            factors = 1 + 2 * np.arange(column, column := column + member.width)
            margins[name] = (2 * max(errors) * factors).astype(member.engine.dtype)
        return margins
