"""From an ONNX file to its model. Nothing here reads a path named inside it."""

from collections.abc import Mapping
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from onnx import AttributeProto, ModelProto, TensorProto

from effectd.errors import quoted
from effectd.models.onnx.graph import TREE_OPERATORS, invalid_model, messages
from effectd.models.onnx.packing import packed


def parse_model(content: bytes, external_data: Mapping[str, bytes]) -> ModelProto:
    """An ONNX file, with its trees' lists packed, and the weights from `external_data` (by file name) put inside it."""
    try:
        if any(operator.encode() in content for operator in TREE_OPERATORS):
            shallow = _shallow_model_type().FromString(content)
            del content  # A large file would add to the peak.
            model = _with_packed_trees(shallow)
        else:
            model = ModelProto.FromString(content)
    except DecodeError:
        model = ModelProto()
    if not model.graph.output:
        raise invalid_model("The file is not an ONNX model, or is cut short. Export the model to ONNX and upload that.")
    _embed(model, external_data)
    return model


@cache
def _shallow_model_type() -> Any:
    """As `ModelProto`, but it leaves each of a node's attributes as bytes."""
    schema = FileDescriptorProto.FromString(ModelProto.DESCRIPTOR.file.serialized_pb)
    (node,) = (message for message in schema.message_type if message.name == "NodeProto")
    (field,) = (field for field in node.field if field.name == "attribute")
    field.type = field.TYPE_BYTES
    field.ClearField("type_name")
    return message_factory.GetMessages([schema], DescriptorPool())[ModelProto.DESCRIPTOR.full_name]


def _with_packed_trees(shallow: Any) -> ModelProto:
    """Parses the trees' attributes one at a time, as all together take three times the file's size."""
    ensembles = {}
    for position, node in enumerate(shallow.graph.node):
        if node.op_type in TREE_OPERATORS:
            ensembles[position] = [packed(AttributeProto.FromString(found)) for found in node.attribute]
            node.ClearField("attribute")
    model = ModelProto.FromString(shallow.SerializeToString())
    for position, attributes in ensembles.items():
        model.graph.node[position].attribute.extend(attributes)
    return model


def _embed(model: ModelProto, files: Mapping[str, bytes]) -> None:
    outside = [
        (tensor, {entry.key: entry.value for entry in tensor.external_data})
        for tensor in messages(model, TensorProto)
        if tensor.data_location == TensorProto.EXTERNAL
    ]
    named = {PurePosixPath(place.get("location", "")).name for _, place in outside}
    if len(named) == len(files) == 1:
        files = dict(zip(named, files.values(), strict=True))  # The only file needs no matching name.
    if absent := sorted(named - set(files)):
        raise invalid_model(
            f"The model keeps its weights in {quoted(absent)}. Upload each such file in an `external_data` field."
        )
    for tensor, place in outside:
        name = PurePosixPath(place.get("location", "")).name
        offset, length = place.get("offset", "0"), place.get("length", "0")
        if not (offset.isdecimal() and length.isdecimal()) or int(offset) + int(length) > len(files[name]):
            raise invalid_model(f"The external data {name!r} is cut short, or belongs to another model.")
        tensor.raw_data = files[name][int(offset) : int(offset) + int(length) if "length" in place else None]
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]
