"""Steps that follow a rounded score, as in isotonic calibration: their outcomes, and where rounding could flip them."""

from collections.abc import Callable

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats, Indices, blocks_of
from effectd.models.manifest import Input
from effectd.models.onnx.dependence import Dependence
from effectd.models.onnx.graph import Graph
from effectd.models.onnx.link_removal import only_reshapes
from effectd.models.onnx.session import BEST_BATCH, Session

THRESHOLDS = frozenset({"ArgMax", "ArgMin", "Binarizer", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
SHIFTS = frozenset({"Constant", "ArrayFeatureExtractor", "Gather", "Slice", "Clip", "Min", "Max", "Add", "Sub"})
ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div"})
INTERVALS = 2048


def rounding_of_sum(terms: int, size: float) -> float:
    """A generous bound on the error of a float32 sum whose terms' sizes add up to `size`."""
    return float(min(terms, 4 * np.sqrt(terms)) * np.finfo(np.float32).eps / 2 * size)


class Step:
    """Nodes that read one score. If each of their outputs is the same for two values of it, it is so between them."""

    def __init__(self, graph: Graph, scores: Input, column: int) -> None:
        self.output, self.member, self._column = graph.output, scores.name, column
        self._session, self._scores = Session(graph), scores

    @np.errstate(all="ignore")
    def outcomes(self, scores: Floats, margin: float, exact_scores: Callable[[Indices], Array]) -> Array:
        """From the member's scores, [columns, points, rows], to the outcomes, [1, points, rows].

        Cells whose outcome would change if their score were off by `margin` take `exact_scores`, [cells, columns].
        """
        own = scores[self._column].ravel()
        # Most intervals have one outcome throughout, which serves all of their scores.
        edges = np.linspace(own.min(), own.max(), INTERVALS + 1)
        table, is_clear = self._between(edges[:-1] - margin, edges[1:] + margin)
        intervals = ((own - edges[0]) * (1 / (edges[1] - edges[0]))).astype(np.intp)
        found, near = table.take(intervals, mode="clip"), np.flatnonzero(~is_clear.take(intervals, mode="clip"))
        if len(near):
            found[near], is_clear = self._between(own[near] - margin, own[near] + margin)
            if len(near := near[~is_clear]):
                found[near] = self._session.run({self.member: exact_scores(near)})[:, 0]
        return np.reshape(found, (1, *scores.shape[1:]))

    def _between(self, low: Floats, high: Floats) -> tuple[Array, Array]:
        """Each interval's first outcome, and whether that holds throughout."""
        ends = np.append(low, high).astype(self._scores.dtype)[:, None].repeat(len(self._scores.columns), axis=1)
        parts = [self._session.tensors({self.member: block}) for block in blocks_of(ends, BEST_BATCH)]
        outputs = np.reshape([np.concatenate([part[name] for part in parts]) for name in parts[0]], (-1, 2, len(low)))
        return outputs[0, 0], (outputs[:, 0] == outputs[:, 1]).all(axis=0) & np.isfinite(high - low)


def find_steps(rest: Dependence, members: list[Input]) -> list[Step]:
    """The steps that read one score of these members, in the graph that follows them."""
    scores = [(given, column) for given in rest.inputs for column in range(len(given.columns))]
    whole, steps = rest.lineage.graph, []
    for node in (node for node in whole.nodes if node.op_type in THRESHOLDS):
        step = [node, *_counting(whole, node)]
        graph, slots = whole.ending_at(step[-1].output[0]).starting_at({}), rest.slots[node.output[0]]
        is_single = len(slots) == len(graph.inputs) == np.size(rest.one_row.get(graph.output, ())) == 1
        if is_single and scores[min(slots)][0] in members and all(_is_simple(rest, own, step) for own in graph.nodes):
            value = _interpolated(rest, node, graph.output) if len(step) > 1 else None
            steps.append(Step(graph.ending_at(value, graph.output) if value else graph, *scores[min(slots)]))
    return steps


def _counting(graph: Graph, comparison: NodeProto) -> list[NodeProto]:
    """The nodes that count how many thresholds a score has passed, if they follow the comparison."""
    cast = graph.only_reader(comparison.output[0])
    total = cast and graph.only_reader(cast.output[0])
    return [cast, total] if cast and total and (cast.op_type, total.op_type) == ("Cast", "ReduceSum") else []


def _interpolated(rest: Dependence, comparison: NodeProto, count: str) -> str | None:
    """If a count of thresholds picks a piece of a broken line: the tensor of the line's value at the score.

    A piece may be very steep, so only a flat one can take a rounded score.
    """
    (score,) = (name for name in comparison.input if rest.slots.get(name))
    given = {name: rest.one_row[name].dtype for name in (score, count)}
    graph, value = rest.lineage.graph.starting_at(given), score
    while (node := graph.only_reader(value)) and list(node.input).count(value) == 1:
        needs = {info.name for info in graph.ending_at(node.output[0]).starting_at({}).inputs}
        is_single = needs <= given.keys() and np.size(rest.one_row.get(node.output[0], ())) == 1
        if not (is_single and (node.op_type in ARITHMETIC or only_reshapes(node))):
            break
        value = node.output[0]
    return None if value == score else value


def _is_simple(rest: Dependence, node: NodeProto, step: list[NodeProto]) -> bool:
    """Whether a node only shifts the score, or is the distance from which the step picks the nearest."""
    is_distance = node.op_type == "Abs" and step[0].op_type == "ArgMin" and step[0].input[0] == node.output[0]
    is_known = node in step or is_distance or node.op_type in SHIFTS or only_reshapes(node)
    return is_known and sum(bool(rest.slots.get(name)) for name in node.input) <= 1
