"""The engine for linear models and networks: the first layer is a row's part plus a point's part."""

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats
from effectd.engines import Block, Cost, Unsupported
from effectd.engines.dense import relu
from effectd.models.manifest import Columns, Points
from effectd.models.onnx.engines import Sweep
from effectd.models.onnx.engines.discontinuities import refuse_discontinuities
from effectd.models.onnx.engines.layers import read_layers
from effectd.models.onnx.engines.processing import Postprocessing, Preprocessing, as_sweep
from effectd.models.onnx.engines.steps import rounding_of_sum
from effectd.models.onnx.graph import Graph

# With fewer points than this, multiplying out each one is quicker than following the switches.
FEWEST_POINTS_FOR_RELU = 6
WIDEST_THIRD_LAYER = 16
CHEAP_LINEAR_SCORES = 64
RELU_ROWS = 256
FARTHEST_START = 32


class DenseEngine:
    is_exact = False
    cost = Cost(per_row=1, per_point=0.25)

    def __init__(self, graph: Graph, core: NodeProto, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        self.dtype = np.dtype(np.float32) if core.op_type == "LinearRegressor" else preprocessing.dtype
        if self.dtype not in (np.float32, np.float64):
            raise Unsupported(f"its layers work in {self.dtype}")
        refuse_discontinuities(graph, core.output)
        layers = read_layers(graph, core, preprocessing.width)
        self._layers = layers[:2] if len(layers[-1].bias) > WIDEST_THIRD_LAYER else layers
        self._after_first = Postprocessing(graph, {layers[0].output: self.dtype})
        self.block = Block(width=max(preprocessing.width, len(layers[0].bias)))
        self.cheap_points = CHEAP_LINEAR_SCORES // len(layers[0].bias) if self._after_first.is_empty else 0
        self._after_last = Postprocessing(graph, {self._layers[-1].output: self.dtype})

    def sweep(self, points: Points) -> Sweep:
        changed, values = self._preprocessing.on_points(points)
        joint = self._preprocessing.joint(points)
        is_line = len(changed) == 1 and joint is None
        if len(self._layers) > 1 and is_line and self._suits_relu_kernel(int(changed[0]), values[0]):
            return self._with_relu_kernel(points, int(changed[0]), values[0])
        first = self._layers[0]
        # A linear model is cheap enough to sum in float64.
        dtype = np.dtype(np.float64) if self._after_first.is_empty else self.dtype
        by_point = (values.T.astype(np.float64) @ first.weights[changed] + first.bias).astype(dtype)
        weights = first.weights.astype(dtype)

        varying = changed if joint is None else np.append(changed, joint[0])

        def score(columns: Columns) -> Floats:
            by_row = self._rows(columns, points, varying, 0).astype(dtype, copy=False) @ weights
            by_group, groups = [by_row], np.zeros(len(by_point), np.intp)
            if joint is not None:
                by_group = [by_row + own.astype(dtype).dot(weights[joint[0]]) for own in joint[1].on_rows(columns)]
                groups = joint[1].groups
            if self._after_first.is_empty:
                sums = np.ascontiguousarray(np.transpose(by_group, (2, 0, 1)))
                sums = sums if joint is None else sums.take(groups, axis=1)
                return np.asarray(np.add(sums, by_point.T[:, :, None], order="C"))
            scores = [
                self._after_first.on_matrices(by_group[at] + own) for at, own in zip(groups, by_point, strict=True)
            ]
            return as_sweep(np.concatenate(scores), len(by_point))

        return score

    def largest_error(self, columns: Columns, points: Points) -> float:
        """How far onnxruntime's scores for these rows and points may be from those of a model with one layer."""
        changed, values = self._preprocessing.on_points(points)
        sizes = np.fmax.reduce(np.abs(self._preprocessing.on_rows(columns, points)), axis=1, initial=0)
        sizes[changed] = np.fmax.reduce(np.abs(values), axis=1, initial=0)
        layer = self._layers[0]
        return rounding_of_sum(len(sizes) + 1, float((sizes @ np.abs(layer.weights) + np.abs(layer.bias)).max()))

    def _suits_relu_kernel(self, column: int, values: Array) -> bool:
        """Steps are measured from the lowest point, so one far below the rest, such as -999999, would drown them."""
        if len(values) < FEWEST_POINTS_FOR_RELU or not np.isfinite(values).all():
            return False
        sizes = np.abs(values.astype(np.float64)) * np.abs(self._layers[0].weights[column]).max()
        return bool(sizes[values.argmin()] <= FARTHEST_START * max(sizes.min(), 1))

    def _rows(self, columns: Columns, points: Points, changed: Array | int, value: float) -> Array:
        rows = np.array(self._preprocessing.on_rows(columns, points).T, self.dtype)
        rows[:, changed] = value
        return rows

    def _with_relu_kernel(self, points: Points, column: int, values: Array) -> Sweep:
        dtype, layers = self.dtype, self._layers
        first, second = layers[0].weights.astype(dtype), relu.in_lanes(layers[1].weights, dtype)
        third = relu.in_lanes(layers[2].weights.T if len(layers) > 2 else np.zeros((0, 1)), dtype)
        biases = [layer.bias.astype(dtype) for layer in layers]
        second_bias = relu.in_lanes(layers[1].bias, dtype)
        order = np.argsort(values)
        steps = relu.in_lanes(values[order] - values[order[0]], dtype, np.nan)
        direction = np.ascontiguousarray(first[column])
        slope_by_unit = direction[:, None] * second
        seconds, thirds = relu.in_slices(second), relu.in_slices(third)

        def score_some(rows: Array) -> Array:
            hidden = rows @ first
            hidden += biases[0]
            is_on = (hidden > 0).astype(dtype)
            offsets, slopes = (hidden * is_on) @ second, is_on @ slope_by_unit
            offsets += second_bias
            out = np.empty((len(order), len(rows), len(biases[-1])), dtype)
            relu.run(hidden, direction, steps, seconds, offsets, slopes, thirds, out)
            if len(third):
                out += biases[2]
            # The kernel's comparisons would hide a row that is not finite.
            out[:, ~np.isfinite(offsets[:, 0])] = np.nan
            return self._after_last.on_matrices(out.reshape(-1, out.shape[2])).reshape(len(order), len(rows), -1)

        def score(columns: Columns) -> Floats:
            rows = self._rows(columns, points, column, values[order[0]])
            parts = [score_some(rows[start : start + RELU_ROWS]) for start in range(0, len(rows), RELU_ROWS)]
            scores = np.concatenate(parts, axis=1)[np.argsort(order)]
            return as_sweep(scores.reshape(-1, scores.shape[2]), len(order))

        return score
