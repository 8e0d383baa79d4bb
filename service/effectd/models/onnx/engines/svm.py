"""The engine for support vector machines with the RBF kernel.

The kernel is a row's factor times a point's, so a sweep is one matrix product.
"""

from itertools import combinations

import numpy as np
from onnx import NodeProto, helper

from effectd.arrays import Floats
from effectd.engines import Block, Cost, Unsupported
from effectd.models.manifest import Input, Points
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.distances import Combine, Distances
from effectd.models.onnx.engines.processing import Postprocessing, Preprocessing
from effectd.models.onnx.graph import Graph, attribute

SVM_OPERATORS = frozenset({"SVMClassifier", "SVMRegressor"})
ROUNDING = 1e-6
"""How far onnxruntime's sum may be from the exact one, relative to the sum of its terms' sizes."""
SMALLEST_JUMP = 2e-6
MOST_CLASSES = 32


class SvmEngine:
    cheap_points, cost = 0, Cost(per_row=0.5, per_point=0.05)

    def __init__(self, graph: Graph, core: NodeProto, preprocessing: Preprocessing, inputs: list[Input]) -> None:
        if attribute(core, "kernel_type") != "RBF":
            raise Unsupported("its support vectors have another kernel than RBF")
        try:
            self._read(core)
            vectors = attribute(core, "support_vectors").reshape(self._coefficients.shape[1], -1)
        except (ValueError, IndexError, TypeError, AttributeError) as error:
            raise Unsupported("its support vector attributes are inconsistent") from error
        if (classes := len(self._classes)) > MOST_CLASSES or classes**3 > vectors.size:
            raise Unsupported("it has so many classes that their votes cost more than its support vectors")
        self.block = Block(values=50_000, width=preprocessing.width)
        self._distances = Distances(graph, inputs, preprocessing, vectors, is_squared=True)
        decisions = core.output[0]
        if core.op_type == "SVMClassifier":
            decisions = f"{decisions}/decisions"
            graph = graph.with_nodes([_on_decisions(core, decisions, classes)])
        elif attribute(core, "one_class", 0) or attribute(core, "post_transform", "NONE") != "NONE":
            raise Unsupported("its SVMRegressor node transforms its score")
        self._postprocessing = Postprocessing(graph, {decisions: np.dtype(np.float32)})

    def _read(self, core: NodeProto) -> None:
        """A classifier has a decision for each pair of classes, to which the vectors of both add."""
        counts = attribute(core, "vectors_per_class", [attribute(core, "n_supports")])
        ends, pairs = np.cumsum(counts), list(combinations(range(len(counts)), 2)) or [(0, 0)]
        self._classes = [
            (slice(end - counts[own], end), [position for position, pair in enumerate(pairs) if own in pair])
            for own, end in enumerate(ends)
        ]
        self._coefficients = attribute(core, "coefficients").reshape(max(len(counts) - 1, 1), ends[-1]).astype(float)
        self._offsets = attribute(core, "rho").reshape(len(pairs), 1, 1).astype(float)
        self._gamma = float(attribute(core, "kernel_params")[0])
        if not self._gamma > 0:
            raise ValueError

    def sweep(self, points: Points) -> Sweep:
        return self._distances.sweep(points, self._combiner)

    def _combiner(self, by_point: Floats) -> Combine:
        factors = np.exp(-self._gamma * by_point)
        weights = [self._coefficients[:, None, own] * factors[:, own] for own, _ in self._classes]
        sizes = np.abs(self._coefficients).max(axis=0)

        def combine(by_row: Floats) -> Floats:
            by_row *= -self._gamma
            np.exp(by_row, out=by_row)
            decisions = np.zeros((1, len(factors), len(by_row))) + self._offsets
            for (own, pairs), weight in zip(self._classes, weights, strict=True):
                decisions[pairs] += weight @ by_row[:, own].T
            if self._postprocessing.is_empty:
                return np.asarray(decisions)
            # Votes jump, and so do probabilities, where the iteration that finds them takes one more step.
            margin = ROUNDING * (by_row @ sizes + np.abs(self._offsets).max())
            low, scores, high = (self._postprocessing.on_sweep(decisions + shift) for shift in (-margin, 0, margin))
            is_smooth = np.abs(low + high - 2 * scores) <= SMALLEST_JUMP * np.maximum(np.abs(scores), 1)
            return np.where(is_smooth & np.isfinite(decisions).all(axis=0), scores, np.nan)

        return combine


def _on_decisions(core: NodeProto, decisions: str, classes: int) -> NodeProto:
    """A linear classifier whose decisions are its input, so that onnxruntime still makes votes and probabilities."""
    pairs = list(combinations(range(classes), 2))
    # A vector for each pair, under its first class. The last class needs one too, which adds nothing.
    coefficients = np.zeros((classes - 1, len(pairs) + 1))
    coefficients[[second - 1 for _, second in pairs], range(len(pairs))] = 1
    coefficients[0, -1] = -1
    settings = {
        "kernel_type": "LINEAR",
        "support_vectors": np.eye(len(pairs) + 1, len(pairs)).ravel().tolist(),
        "vectors_per_class": [*range(classes - 1, 0, -1), 1],
        "coefficients": coefficients.ravel().tolist(),
        "rho": [0.0] * len(pairs),
    }
    node = helper.make_node(core.op_type, [decisions], core.output, domain=core.domain)
    node.attribute.extend(helper.make_attribute(name, value) for name, value in settings.items())
    node.attribute.extend(found for found in core.attribute if found.name not in settings)
    return node
