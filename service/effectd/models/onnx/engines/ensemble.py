"""The engine for graphs with several tree ensembles or linear models, as from voting, stacking or calibration.

Each member is swept on its own, and onnxruntime runs the rest of the graph on their scores. Where a step follows,
the few scores that are within rounding of it are left to onnxruntime.
"""

from functools import partial

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices, blocks_of
from effectd.engines import Block, Cost
from effectd.engines.simd import LANES, TILE
from effectd.models.links import apply_link
from effectd.models.manifest import Columns, Points, point_count
from effectd.models.onnx.dependence import Dependence
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.broadcasts import with_expanded_constants
from effectd.models.onnx.engines.dense import DenseEngine
from effectd.models.onnx.engines.discontinuities import StepFollows, refuse_discontinuities
from effectd.models.onnx.engines.members import after_members, read_members
from effectd.models.onnx.engines.processing import as_matrix, as_sweep
from effectd.models.onnx.engines.runtime import cells_of
from effectd.models.onnx.engines.stacked import trees_on_top
from effectd.models.onnx.engines.steps import Step, find_steps
from effectd.models.onnx.session import BEST_BATCH, Session, feed_of

MOST_HELD_SCORES = 8_000_000
VALUES_AT_ONCE = 32_768


class EnsembleEngine:
    cheap_points = 0
    cost = Cost(per_row=0.5, per_point=0.2)

    def __init__(self, dependence: Dependence, cores: list[NodeProto]) -> None:
        graph, self._inputs = dependence.lineage.graph, dependence.inputs
        self._members = members = read_members(dependence, cores)
        self._width = sum(member.width for member in members.values())
        self.block = Block(*map(max, zip(*(member.engine.block for member in members.values()), strict=True)))
        self._whole, after = Session(graph.starting_at({})), after_members(dependence, members)
        self._alone = {name: Session(graph.ending_at(name).starting_at({})) for name in members}
        rest, rounded = after.lineage.graph, [name for name, member in members.items() if not member.is_exact]

        self._steps: list[Step] = []
        self._top = None
        try:
            refuse_discontinuities(rest, rounded)
        except StepFollows:
            if not all(members[name].has_known_error for name in rounded):
                raise
            self._top = trees_on_top(after, rounded)
            if not self._top:
                self._steps = find_steps(after, [given for given in after.inputs if given.name in rounded])
                rest = rest.starting_at({step.output: after.one_row[step.output].dtype for step in self._steps})
                refuse_discontinuities(rest, rounded)

        self._still_read = [given.name for given in self._inputs if given.name in rest.tensors_read]
        self._fed = {info.name: after.one_row[info.name] for info in rest.inputs if info.name not in self._still_read}
        # Along a row's curve, trees and steps change at few points, and the rest need only run there.
        is_smooth = any(isinstance(members[name].engine, DenseEngine) for name in self._fed.keys() & members)
        self._skips_repeats = not (is_smooth or self._still_read)
        widest = max(after.one_row[name].size for name in rest.tensors_read & after.one_row.keys())
        self._rest = Session(with_expanded_constants(rest), max(BEST_BATCH, VALUES_AT_ONCE // widest))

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
            if len(starts := range(0, len(columns[0]), size)) == 1:
                return score_some(columns)
            return np.concatenate([score_some([own[first : first + size] for own in columns]) for first in starts], 2)

        return score

    def _finish(self, scores: dict[str, Floats], columns: Columns, points: Points) -> Floats:
        """From each member's scores to the graph's, all shaped [columns, points, rows]."""
        members = self._members if self._top or self._steps else {}
        margins = {name: member.margin(columns, points) for name, member in members.items()}

        def exactly(session: Session, cells: Indices) -> Array:
            rows = cells_of(columns, points, *np.divmod(cells, len(columns[0])))
            return session.run(feed_of(self._inputs, rows, session.graph.tensors_read))

        if self._top:
            result, unsure = self._top.scores(list(scores.values()), list(margins.values()), columns, points)
            if len(unsure):
                result[:, *np.divmod(unsure, len(columns[0]))] = exactly(self._whole, unsure).T
            return result
        for step in self._steps:
            exact = partial(exactly, self._alone[step.member])
            scores[step.output] = step.outcomes(scores[step.member], margins[step.member], exact)
        return self._run_rest({name: scores[name] for name in self._fed}, columns, points)

    def _run_rest(self, scores: dict[str, Array], columns: Columns, points: Points) -> Floats:
        count, rows, parts = point_count(points), len(columns[0]), []
        cells, latest = _changes(list(scores.values())) if self._skips_repeats else (np.arange(count * rows), None)
        for batch in blocks_of(cells, self._rest.batch):
            taken, feed = slice(batch[0], batch[-1] + 1) if latest is None else batch, {}
            for name, row in self._fed.items():
                feed[name] = as_matrix(scores[name].reshape(row.size, -1)[:, taken], row.dtype).reshape(
                    -1, *row.shape[1:]
                )
            if self._still_read:
                feed |= feed_of(self._inputs, cells_of(columns, points, *np.divmod(batch, rows)), self._still_read)
            parts.append(self._rest.run(feed))
        found = np.concatenate(parts)
        return as_sweep(found, count) if latest is None else np.array(found.T, np.float64).take(latest, axis=1)


def _changes(scores: list[Array]) -> tuple[Indices, Indices]:
    """For scores shaped [columns, points, rows]: the cells that differ from their row's last point.

    Also gives, shaped [points, rows], the position among those of each cell's latest equal.
    """
    is_new = np.zeros(scores[0].shape[1:], bool)
    is_new[0] = True
    for column in (column for own in scores for column in own):
        is_new[1:] |= column[1:] != column[:-1]
    cells, latest = np.flatnonzero(is_new), np.zeros(is_new.shape, np.intp)
    latest.ravel()[cells] = np.arange(len(cells))
    for point in range(1, len(latest)):
        np.maximum(latest[point - 1], latest[point], out=latest[point])
    return cells, latest
