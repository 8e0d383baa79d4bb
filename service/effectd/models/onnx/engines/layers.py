"""Reads the linear layers at the start of a network, or the only layer of a linear model."""

from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array, Floats
from effectd.engines import Unsupported
from effectd.models.onnx.graph import Graph, attribute
from effectd.models.onnx.link_removal import changes_nothing
from effectd.models.onnx.trace_rules import batch_norm

LINEAR_OPERATORS = frozenset({"MatMul", "Gemm", "LinearRegressor", "ReduceSum"})


@dataclass(frozen=True)
class Layer:
    weights: Floats
    """Shaped [inputs, units]."""
    bias: Floats
    output: str


def read_layers(graph: Graph, first: NodeProto, width: int) -> list[Layer]:
    """Up to three layers with a ReLU between each and the next, and nothing else."""
    layers: list[Layer] = []
    following: NodeProto | None = first
    while following is not None and len(layers) < 3 and (layer := _linear(graph, following, width, not layers)):
        while (reader := graph.only_reader(layer.output)) and (folded := _fold(graph, layer, reader)):
            layer = folded
        layers.append(layer)
        width = len(layer.bias)
        following = graph.only_reader(reader.output[0]) if reader and reader.op_type == "Relu" else None
        while following and changes_nothing(following):
            following = graph.only_reader(following.output[0])
    if not layers:
        raise Unsupported(f"its {first.op_type} node is not a layer with fixed weights")
    return layers


def _linear(graph: Graph, node: NodeProto, width: int, is_first: bool) -> Layer | None:
    weights: Array | None
    bias: Array | None
    if node.op_type == "LinearRegressor" and attribute(node, "post_transform", "NONE") == "NONE":
        weights = attribute(node, "coefficients").reshape(attribute(node, "targets", 1), -1).T
        bias = attribute(node, "intercepts", np.zeros(1))
    elif node.op_type == "ReduceSum" and is_first:
        weights, bias = np.ones(width), np.zeros(1)
    elif node.op_type in ("MatMul", "Gemm") and not attribute(node, "transA", 0):
        weights = graph.constant(node.input[1])
        bias = graph.constant(node.input[2]) if len(node.input) > 2 and node.input[2] else np.zeros(1)
    else:
        return None
    if weights is None or bias is None or weights.ndim not in (1, 2) or weights.dtype.kind != "f":
        return None
    weights = weights.reshape(len(weights), -1)
    weights = attribute(node, "alpha", 1.0) * (weights.T if attribute(node, "transB", 0) else weights).astype(
        np.float64
    )
    per_unit = _per_unit(bias, weights.shape[1])
    if len(weights) != width or per_unit is None or not np.isfinite(weights).all():
        return None
    return Layer(weights, attribute(node, "beta", 1.0) * per_unit, node.output[0])


def _per_unit(values: Array | None, units: int) -> Floats | None:
    if values is None or values.shape not in ((), (1,), (units,), (1, 1), (1, units)):
        return None
    return np.zeros(units) + values.ravel()


def _fold(graph: Graph, layer: Layer, node: NodeProto) -> Layer | None:
    """The layer with a following affine step folded in."""
    if changes_nothing(node):
        return Layer(layer.weights, layer.bias, node.output[0])
    if node.op_type == "BatchNormalization":
        try:
            times, plus = batch_norm(graph.constant, node)
        except ValueError:
            return None
        return Layer(layer.weights * times, layer.bias * times + plus, node.output[0])
    others = [name for name in node.input if name != layer.output]
    constant = graph.constant(others[0]) if len(others) == 1 else None
    # A product may make several units of one, as when a logit becomes the scores of two classes.
    is_spread = node.op_type == "Mul" and len(layer.bias) == 1
    values = _per_unit(constant, constant.size if constant is not None and is_spread else len(layer.bias))
    if values is not None and node.op_type == "Add":
        return Layer(layer.weights, layer.bias + values, node.output[0])
    if values is not None and node.op_type == "Mul":
        return Layer(layer.weights * values, layer.bias * values, node.output[0])
    return None
