"""The engine for graphs with several tree ensembles or linear models, as from voting, stacking or calibration.

Each member is swept on its own, and onnxruntime runs the rest of the graph on their scores.
"""

from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from effectd.arrays import Floats
from effectd.engines import Block, Cost, Unsupported
from effectd.engines.simd import LANES, TILE
from effectd.models.links import apply_link, can_follow
from effectd.models.manifest import Columns, Input, Link, Points, point_count
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.broadcasts import with_expanded_constants
from effectd.models.onnx.engines.dense import DenseEngine
from effectd.models.onnx.engines.discontinuities import refuse_discontinuities
from effectd.models.onnx.engines.processing import Preprocessing, as_matrix, as_sweep, takes_row
from effectd.models.onnx.engines.runtime import cells_of
from effectd.models.onnx.engines.trees import TreeEngine
from effectd.models.onnx.graph import TREE_OPERATORS, Graph
from effectd.models.onnx.link_removal import SCORE_OPERATORS, remove_link
from effectd.models.onnx.session import BEST_BATCH, Session, feed_of
from effectd.models.onnx.traces import Lineage

MOST_HELD_SCORES = 8_000_000


def members_of(lineage: Lineage) -> list[NodeProto]:
    """The models that take columns, and of which only the scores are used."""
    return [
        node
        for node in lineage.mixers
        if node.op_type in SCORE_OPERATORS
        and takes_row(lineage, node)
        and not lineage.graph.tensors_read.intersection(node.output[:-1])
    ]


@dataclass(frozen=True)
class _Member:
    engine: TreeEngine | DenseEngine
    link: Link
    width: int

    @property
    def is_exact(self) -> bool:
        return self.engine.is_exact and self.link in ("identity", "complement", "mirror")


def _member(graph: Graph, preprocessing: Preprocessing, inputs: list[Input], example: Columns) -> _Member:
    """For a graph that ends with the member."""
    raw, links = remove_link(graph) or (graph, ())
    core = raw.producers[raw.output]
    engine = (TreeEngine if core.op_type in TREE_OPERATORS else DenseEngine)(raw, core, preprocessing)
    scores = engine.sweep({})(example)
    if links and raw.output == graph.output:
        return _Member(engine, "identity", len(scores))
    expected = Session(graph).run(feed_of(inputs, example))[0]
    for link in links:
        if not can_follow(link, len(scores)):
            continue
        found = apply_link(scores.copy(), link).ravel()
        if found.shape == expected.shape and np.allclose(found, expected, 1e-4, 1e-5):
            return _Member(engine, link, len(found))
    raise Unsupported("one of its models ends in a link that is not known")


class EnsembleEngine:
    cheap_points = 0
    cost = Cost(per_row=0.5, per_point=0.2)

    def __init__(self, lineage: Lineage, inputs: list[Input], example: Columns) -> None:
        graph, cores = lineage.graph, members_of(lineage)
        by_input = {core.input[0]: core for core in cores}
        preprocessors = {name: Preprocessing(lineage, core, inputs, example) for name, core in by_input.items()}
        self._members = {
            core.output[-1]: _member(graph.ending_at(core.output[-1]), preprocessors[core.input[0]], inputs, example)
            for core in cores
        }
        refuse_discontinuities(graph, [name for name, member in self._members.items() if not member.is_exact])
        self._width = sum(member.width for member in self._members.values())
        self.block = Block(*map(max, zip(*(member.engine.block for member in self._members.values()), strict=True)))
        rest = graph.starting_at({name: member.engine.dtype for name, member in self._members.items()})
        self._inputs, self._rest = inputs, Session(with_expanded_constants(rest))
        self._still_read = [given.name for given in inputs if given.name in rest.tensors_read]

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
            rows, scores = len(columns[0]), {}
            for name, member in members.items():
                scores[name] = as_matrix(apply_link(sweeps[name](columns), member.link), member.engine.dtype)
            parts = []
            for start in range(0, count * rows, BEST_BATCH):
                feed = {name: values[start : start + BEST_BATCH] for name, values in scores.items()}
                if self._still_read:
                    cells = np.divmod(np.arange(start, min(start + BEST_BATCH, count * rows)), rows)
                    feed |= feed_of(self._inputs, cells_of(columns, points, *cells), self._still_read)
                parts.append(self._rest.run(feed))
            return as_sweep(np.concatenate(parts), count)

        def score(columns: Columns) -> Floats:
            starts = range(0, len(columns[0]), size)
            return np.concatenate([score_some([own[first : first + size] for own in columns]) for first in starts], 2)

        return score
