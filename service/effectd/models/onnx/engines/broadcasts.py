"""Spares onnxruntime its loop over rows in arithmetic with small constants, which is ten times as slow as the rest.

A constant is expanded to the other operand's shape first. Whatever that shape is, the result is the same.
"""

import math

from onnx import NodeProto, helper

from effectd.engines import Unsupported
from effectd.models.onnx.engines.discontinuities import refuse_discontinuities
from effectd.models.onnx.graph import Graph

ARITHMETIC = ("Add", "Sub", "Mul", "Div")
STANDARD = ("", "ai.onnx")
WIDEST_EXPANDED = 32
# With larger weights, tensors are wide enough for the loop not to matter, and expanding would cost time.
LARGEST_WEIGHTS = 1024
OPSET_WITH_EXPAND = 8


def with_expanded_constants(graph: Graph) -> Graph:
    """The graph with small constants expanded, or as it is where that would not help or is not safe."""
    opset = max((found.version for found in graph.source.opset_import if found.domain in STANDARD), default=0)
    weights = [graph.initializers[name] for name in graph.tensors_read if name in graph.initializers]
    if opset < OPSET_WITH_EXPAND or any(math.prod(tensor.dims) > LARGEST_WEIGHTS for tensor in weights):
        return graph
    made = [new for node in graph.nodes for new in _expanded(graph, node)]
    try:
        # onnxruntime may now fuse fewer nodes, and so round differently.
        refuse_discontinuities(graph, [node.output[0] for node in made])
    except Unsupported:
        return graph
    return graph.with_nodes(made)


def _expanded(graph: Graph, node: NodeProto) -> list[NodeProto]:
    if node.op_type not in ARITHMETIC or node.domain not in STANDARD or len(node.input) != 2:
        return []
    for side in 0, 1:
        constant, other = graph.constant(node.input[side]), node.input[1 - side]
        # A bias is best left to be fused with its product.
        is_bias = node.op_type == "Add" and other in graph.producers and graph.producers[other].op_type == "MatMul"
        if constant is not None and constant.dtype.kind == "f" and constant.size <= WIDEST_EXPANDED and not is_bias:
            shape, expanded = f"{node.output[0]}/shape", f"{node.output[0]}/expanded"
            return [
                helper.make_node("Shape", [other], [shape]),
                helper.make_node("Expand", [node.input[side], shape], [expanded]),
                helper.make_node(node.op_type, [other, expanded] if side else [expanded, other], node.output),
            ]
    return []
