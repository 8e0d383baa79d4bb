"""Which columns a model takes, and which output holds its scores."""

import json
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from effectd.errors import quoted, suggestion
from effectd.models.manifest import Batching, Input
from effectd.models.onnx.graph import Graph, attribute, invalid_model
from effectd.models.onnx.link_removal import changes_nothing
from effectd.schemas.registry import ModelMetadata

FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
INPUT_TYPES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
    TensorProto.FLOAT16: "float16",
    TensorProto.INT64: "int64",
    TensorProto.INT32: "int32",
    TensorProto.INT16: "int16",
    TensorProto.INT8: "int8",
    TensorProto.UINT8: "uint8",
    TensorProto.BOOL: "bool",
    TensorProto.STRING: "object",
}
LABEL_ATTRIBUTES = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")


def read_inputs(graph: Graph, metadata: ModelMetadata) -> list[Input]:
    """The graph's inputs, with the names of their columns from the metadata or the file."""
    names = [info.name for info in graph.inputs]
    if not names:
        raise invalid_model("The model has no inputs.")
    for name in set(metadata.inputs) - set(names):
        raise invalid_model(f"`inputs` names {name!r}, which the model does not have. {suggestion(name, names)}")
    columns = dict(metadata.inputs)
    if len(names) == 1 and not columns and (listed := metadata.feature_names or _names_in_file(graph.source)):
        columns[names[0]] = listed
    elif len(names) > 1 and not columns and metadata.feature_names and not all(map(_is_one_column, graph.inputs)):
        raise invalid_model(
            f"`feature_names` is for one input, and the model has {len(names)}: {quoted(names)}. Give their columns "
            "in `inputs`. If some are not features, the exporter has lost their values, and the export is defective."
        )
    inputs = [_read_input(info, columns.get(info.name), len(names)) for info in graph.inputs]
    if len({given.batch for given in inputs} - {None}) > 1:
        raise invalid_model("The model's inputs have different numbers of rows. Only tabular models can be explained.")
    return inputs


def _is_one_column(info: ValueInfoProto) -> bool:
    return [dim.dim_value for dim in info.type.tensor_type.shape.dim[1:]] in ([], [1])


def _names_in_file(model: ModelProto) -> list[str]:
    text = next((entry.value for entry in model.metadata_props if entry.key == "feature_names"), "")
    try:
        names = json.loads(text)
    except ValueError:
        names = text.split(",") if text else []
    return [str(name).strip() for name in names] if isinstance(names, list) else []


def _read_input(info: ValueInfoProto, columns: list[str] | None, input_count: int) -> Input:
    tensor = info.type.tensor_type
    shape = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim]
    shape = shape if tensor.HasField("shape") else [None, None]
    if tensor.elem_type not in INPUT_TYPES or len(shape) not in (1, 2):
        raise invalid_model(
            f"Input {info.name!r} is not tabular. Each input must be a tensor of numbers or text shaped [rows] or "
            f"[rows, columns]; this one has {len(shape)} dimensions or another type."
        )
    width = 1 if len(shape) == 1 else shape[1]
    if columns is None and width != 1:
        field = "`feature_names`" if input_count == 1 else f'`inputs`, as {{"{info.name}": [columns]}},'
        raise invalid_model(
            f"Input {info.name!r} is a matrix of {width or 'several'} columns, and the file does not name them. "
            f"Give {field} in the metadata, in the order used for training."
        )
    if columns is not None and width not in (None, len(columns)):
        raise invalid_model(
            f"Input {info.name!r} takes {width} column(s), but `feature_names` or `inputs` lists {len(columns)}. "
            "List exactly the columns used for training."
        )
    return Input(
        name=info.name,
        dtype=INPUT_TYPES[tensor.elem_type],
        columns=columns or [info.name],
        is_vector=len(shape) == 1,
        batch=shape[0],
    )


def choose_output(model: ModelProto, wanted: str | None) -> str:
    """The name of the tensor to explain: the `wanted` one, else the probabilities, else the first scores."""
    names = [info.name for info in model.graph.output]
    if wanted is not None:
        if wanted not in names:
            raise invalid_model(f"The model has no output {wanted!r}. {suggestion(wanted, names)}")
        return wanted
    scores = [
        info.name
        for info in model.graph.output
        if info.type.tensor_type.elem_type in (*FLOAT_TYPES, TensorProto.UNDEFINED)
    ]
    if not scores:
        raise invalid_model(
            f"The model gives only labels ({quoted(names)}), and an average of labels means nothing. Export it with "
            "probabilities or scores, or name a numeric output in `output_tensor`."
        )
    graph = Graph.of(model, scores[0])
    # scikit-learn's `zipmap="columns"` cuts one tensor of probabilities into an output for each class.
    sources = {_before_slicing(graph, name) for name in scores}
    if len(scores) > 1 and len(sources) == 1 and (whole := sources.pop()):
        return whole

    def rank(name: str) -> tuple[bool, bool]:
        is_squashed = name in graph.producers and graph.producers[name].op_type in ("Softmax", "Sigmoid")
        return "label" in name.lower(), not (is_squashed or "prob" in name.lower())

    return min(scores, key=rank)


def _before_slicing(graph: Graph, name: str) -> str | None:
    for node in reversed(graph.ending_at(name).nodes):
        if node.op_type not in ("Reshape", "Identity", "Cast"):
            return node.input[0] if node.op_type == "Slice" else None
    return None


def scores_graph(model: ModelProto, output: str, classes: list[str] | None) -> Graph:
    """The graph that gives this output as a plain tensor, without ZipMap. `classes` are the user's labels, if any."""
    graph = Graph.of(model, output)
    last = next((node for node in reversed(graph.nodes) if node.op_type != "Identity"), None)
    if last is not None and last.op_type == "ZipMap" and last.input:
        graph = graph.ending_at(last.input[0])
    return _with_upright_scores(graph, classes)


def class_labels(model: ModelProto, output: str, width: int) -> list[str] | None:
    """The file's labels for an output of `width` columns, if it has any."""
    graph = Graph.of(model, output)
    candidates = [attribute(node, name) for node in reversed(graph.nodes) for name in LABEL_ATTRIBUTES]
    # Without a classifier node, the labels are the constant that the best score indexes.
    candidates += [
        graph.constant(node.input[0])
        for node in graph.all_nodes
        if node.op_type == "ArrayFeatureExtractor"
        and len(node.input) == 2
        and node.input[1] in graph.producers
        and graph.producers[node.input[1]].op_type == "ArgMax"
    ]
    for labels in candidates:
        if labels is not None and len(labels) == width > 1:
            texts = [str(label) for label in labels]
            if len(set(texts)) == width:
                return texts
    return None


def _with_upright_scores(graph: Graph, classes: list[str] | None) -> Graph:
    """For two classes and no probabilities, SVMClassifier gives each class the other's score. This undoes that.

    If `classes` are the file's own labels in reverse, they have undone it already.
    """
    node = next((node for node in reversed(graph.nodes) if not changes_nothing(node)), None)
    if node is None or node.op_type != "SVMClassifier" or attribute(node, "prob_a") is not None:
        return graph
    labels = [str(label) for name in LABEL_ATTRIBUTES for label in attribute(node, name, [])]
    if len(labels) != 2 or classes == labels[::-1]:
        return graph
    swapped, order = f"{graph.output}/swapped", f"{graph.output}/order"
    nodes = [
        helper.make_node("Constant", [], [order], value=numpy_helper.from_array(np.array([1, 0], np.int64))),
        helper.make_node("ArrayFeatureExtractor", [graph.output, order], [swapped], domain="ai.onnx.ml"),
    ]
    return graph.with_nodes(nodes).ending_at(swapped)


def with_batching(graph: Graph, batching: Batching, shapes: Mapping[str, list[int]]) -> Graph:
    """Frees a fixed batch size: in the inputs (`relaxed`), and in the Reshape nodes that `shapes` names too."""
    if batching in ("free", "fixed"):
        return graph
    freed = [helper.make_tensor_value_info(info.name, info.type.tensor_type.elem_type, None) for info in graph.inputs]
    rewritten = []
    for output, shape in shapes.items():
        name = f"{output}/any_batch"
        rewritten += [
            helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(shape, np.int64))),
            helper.make_node("Reshape", [graph.producers[output].input[0], name], [output]),
        ]
    return replace(graph, inputs=freed).with_nodes(rewritten)


def fixed_batch(inputs: list[Input]) -> int | None:
    return next((given.batch for given in inputs if given.batch), None)
