"""An ONNX graph that can be cut and rewritten."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from google.protobuf.message import Message
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from effectd.arrays import Array
from effectd.errors import Code, EffectdError
from effectd.models.onnx.packing import is_packed, listed, unpack

TREE_OPERATORS = frozenset({"TreeEnsembleRegressor", "TreeEnsembleClassifier", "TreeEnsemble"})


def invalid_model(detail: str) -> EffectdError:
    return EffectdError(Code.INVALID_MODEL, detail)


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    """An attribute as text, a number or an array. `<name>_as_tensor` counts as `<name>`."""
    for found in node.attribute:
        if found.name not in (name, f"{name}_as_tensor"):
            continue
        match found.type:
            case AttributeProto.INTS | AttributeProto.FLOATS:
                return listed(found)
            case AttributeProto.STRINGS:
                # A large forest repeats a few words millions of times.
                return list(map(cache(bytes.decode), listed(found)))
            case AttributeProto.STRING:
                return found.s.decode()
            case AttributeProto.TENSOR:
                return numpy_helper.to_array(found.t)
        return helper.get_attribute_value(found)
    return default


def reads(node: NodeProto) -> set[str]:
    """The tensors that a node uses, including from inside its branches and loops."""
    names = set(node.input)
    for found in node.attribute:
        if found.type == AttributeProto.GRAPH:
            names.update(output.name for output in found.g.output)
            names.update(*map(reads, found.g.node))
    return names - {""}


def messages(root: Message, kind: type[Any]) -> Iterator[Any]:
    """Every message of a kind, at any depth."""
    if isinstance(root, kind):
        yield root
    for field, value in root.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from messages(child, kind)


@dataclass(frozen=True)
class Graph:
    """The nodes that lead from `inputs` to one `output`. Declared shapes, often wrong, are left out."""

    source: ModelProto
    inputs: list[ValueInfoProto]
    all_nodes: list[NodeProto]
    initializers: dict[str, TensorProto]
    output: str
    further_outputs: tuple[str, ...] = ()

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.output, *self.further_outputs]))

    @classmethod
    def of(cls, model: ModelProto, output: str) -> Graph:
        """The part of a model that gives this output."""
        initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        inputs = [info for info in model.graph.input if info.name not in initializers]
        return cls(model, inputs, list(model.graph.node), initializers, output)

    @cached_property
    def producers(self) -> dict[str, NodeProto]:
        given = {info.name for info in self.inputs}
        return {name: node for node in self.all_nodes for name in node.output if name and name not in given}

    @cached_property
    def nodes(self) -> list[NodeProto]:
        """Only those that the output needs, each after those that it reads."""
        needs: dict[int, list[int]] = {}
        found: dict[int, NodeProto] = {}
        waiting = [self.producers[name] for name in self.outputs if name in self.producers]
        while waiting:
            node = waiting.pop()
            if id(node) not in found:
                parents = [self.producers[name] for name in sorted(reads(node)) if name in self.producers]
                found[id(node)], needs[id(node)] = node, [id(parent) for parent in parents]
                waiting += parents
        try:
            return [found[key] for key in TopologicalSorter(needs).static_order()]
        except CycleError:
            raise invalid_model("The model's graph has a cycle. Export it again.") from None

    @cached_property
    def tensors_read(self) -> set[str]:
        return set(self.outputs).union(*map(reads, self.nodes))

    @cached_property
    def _readers(self) -> dict[str, list[NodeProto]]:
        readers: dict[str, list[NodeProto]] = {}
        for node in self.nodes:
            for name in reads(node):
                readers.setdefault(name, []).append(node)
        return readers

    def only_reader(self, tensor: str) -> NodeProto | None:
        """The node that reads a tensor, or None if none or several do."""
        found = self._readers.get(tensor, [])
        return found[0] if len(found) == 1 and tensor != self.output else None

    def constant(self, name: str) -> Array | None:
        """A tensor's value, or None if it depends on the rows or on more than a cast or a transpose."""
        if name in self.initializers:
            return numpy_helper.to_array(self.initializers[name])
        node = self.producers.get(name)
        if node is not None and node.op_type == "Constant" and node.attribute:
            return np.asarray(attribute(node, node.attribute[0].name))
        if node is None or node.op_type not in ("Identity", "Cast", "Transpose"):
            return None
        if (value := self.constant(node.input[0])) is not None and node.op_type == "Cast":
            return value.astype(helper.tensor_dtype_to_np_dtype(attribute(node, "to")))
        return value.transpose(attribute(node, "perm")) if value is not None and node.op_type == "Transpose" else value

    def ending_at(self, output: str, *further: str) -> Graph:
        return replace(self, output=output, further_outputs=further)

    def starting_at(self, tensors: Mapping[str, np.dtype[Any]]) -> Graph:
        """With these as inputs too, and without any input that is then not needed."""
        kinds = {name: helper.np_dtype_to_tensor_dtype(dtype) for name, dtype in tensors.items()}
        given = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
        cut = replace(self, inputs=given + [info for info in self.inputs if info.name not in tensors])
        return replace(cut, inputs=[info for info in cut.inputs if info.name in cut.tensors_read])

    def with_nodes(self, nodes: Iterable[NodeProto]) -> Graph:
        """Adds nodes, which replace earlier ones with the same outputs."""
        return replace(self, all_nodes=[*self.all_nodes, *nodes])

    def serialize(self) -> bytes:
        """The graph as an ONNX file of its own."""
        model = ModelProto(
            ir_version=max(4, self.source.ir_version),
            opset_import=self.source.opset_import,
            functions=self.source.functions,
        )
        model.graph.name = "model"
        model.graph.input.extend(self.inputs)
        model.graph.sparse_initializer.extend(self.source.graph.sparse_initializer)
        given = {info.name: info for info in self.inputs}
        model.graph.output.extend(given.get(name, ValueInfoProto(name=name)) for name in self.outputs)
        model.graph.node.extend(self.nodes)
        for node in (node for node in model.graph.node if node.op_type in TREE_OPERATORS):
            for found in filter(is_packed, node.attribute):
                unpack(found)
        model.graph.initializer.extend(
            tensor for name, tensor in self.initializers.items() if name in self.tensors_read
        )
        return bytes(model.SerializeToString())
