"""Collects the nodes and constants of an ONNX graph, and names their tensors."""

from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, helper, numpy_helper

from effectd.arrays import Array

ML_OPERATORS = frozenset({"LabelEncoder", "TreeEnsembleRegressor"})
OPSETS = {"": 17, "ai.onnx.ml": 3}
IR_VERSION = 8


def tensor_type(dtype: Any) -> int:
    """ONNX's number for a NumPy type."""
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class GraphBuilder:
    def __init__(self) -> None:
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        self._model = ModelProto(ir_version=IR_VERSION, opset_import=opsets, producer_name="effectd")
        self._graph = self._model.graph
        self._graph.name = "booster"

    def input(self, dtype: Any, width: int) -> str:
        """Adds an input shaped [rows, width], and returns its name."""
        name = f"input_{len(self._graph.input)}"
        self._graph.input.append(helper.make_tensor_value_info(name, tensor_type(dtype), [None, width]))
        return name

    def add(self, operator: str, *operands: str | Array, **attributes: Any) -> str:
        """Adds a node, and returns its output's name. An operand is a tensor's name or a constant.

        An attribute may be an array of integers, of float32 or of bytes, or any array if its name ends in `_tensor`.
        """
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        output = f"{operator}_{len(self._graph.node)}"
        domain = "ai.onnx.ml" if operator in ML_OPERATORS else ""
        node = self._graph.node.add(op_type=operator, domain=domain, input=inputs, output=[output])
        if operator == "TopK":
            node.output.append(f"{output}_positions")
        node.attribute.extend(_attribute(name, value) for name, value in attributes.items())
        return output

    def cast(self, tensor: str, dtype: Any) -> str:
        return self.add("Cast", tensor, to=tensor_type(dtype))

    def take(self, matrix: str, columns: Any) -> str:
        """These columns of a matrix."""
        return self.add("Gather", matrix, np.asarray(columns, np.int64), axis=1)

    def side_by_side(self, matrices: list[str]) -> str:
        return matrices[0] if len(matrices) == 1 else self.add("Concat", *matrices, axis=1)

    def finish(self, output: str, width: int) -> bytes:
        """The model's file. Its one output, float32 shaped [rows, width], is the last node's, and gets this name."""
        self._graph.node[-1].output[0] = output
        self._graph.output.append(helper.make_tensor_value_info(output, tensor_type(np.float32), [None, width]))
        return bytes(self._model.SerializeToString())

    def _constant(self, value: Array) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name


def _attribute(name: str, value: Any) -> AttributeProto:
    if name.endswith("_tensor"):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    # make_attribute would check the type of each of a forest's millions of values.
    if value.dtype.kind == "i":
        return AttributeProto(name=name, type=AttributeProto.INTS, ints=value.tolist())
    if value.dtype.kind == "f":
        return AttributeProto(name=name, type=AttributeProto.FLOATS, floats=value.tolist())
    return AttributeProto(name=name, type=AttributeProto.STRINGS, strings=value.tolist())
