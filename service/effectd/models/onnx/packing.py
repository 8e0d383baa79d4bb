"""Holds a forest's lists as tensors of the narrowest type, in a fifth of the memory that protobuf's lists take.

A packed attribute keeps its name and type, and has its values in `t`. Those of words are positions in `strings`.
"""

from collections import defaultdict
from itertools import count

import numpy as np
from onnx import AttributeProto, numpy_helper

from effectd.arrays import Array

FIELDS = {AttributeProto.INTS: "ints", AttributeProto.FLOATS: "floats", AttributeProto.STRINGS: "strings"}


def is_packed(found: AttributeProto) -> bool:
    return found.type in FIELDS and found.HasField("t")


def packed(found: AttributeProto) -> AttributeProto:
    """A list of numbers or words, packed. Any other attribute stays as it is."""
    positions: dict[bytes, int] = defaultdict(count().__next__)
    match found.type:
        case AttributeProto.INTS:
            values = _narrowest(np.array(found.ints, np.int64))
        case AttributeProto.FLOATS:
            values = np.array(found.floats, np.float32)
        case AttributeProto.STRINGS:
            values = _narrowest(np.fromiter(map(positions.__getitem__, found.strings), np.int32))
        case _:
            return found
    return AttributeProto(name=found.name, type=found.type, t=numpy_helper.from_array(values), strings=positions)


def _narrowest(numbers: Array) -> Array:
    copies = map(numbers.astype, (np.int8, np.int16, np.int32))
    return next((copy for copy in copies if np.array_equal(copy, numbers)), numbers)


def listed(found: AttributeProto) -> Array:
    """A list's values, whether it is packed or not: as int64, as float32, or as bytes."""
    values = numpy_helper.to_array((found := found if is_packed(found) else packed(found)).t)
    if found.type == AttributeProto.STRINGS:
        return np.asarray(np.array(found.strings[:], object)[values])
    return values.astype(np.int64 if found.type == AttributeProto.INTS else np.float32)


def sliced(found: AttributeProto, run: slice) -> AttributeProto:
    """Part of a list or a tensor."""
    found = found if found.HasField("t") else packed(found)
    tensor = numpy_helper.from_array(numpy_helper.to_array(found.t)[run])
    return AttributeProto(name=found.name, type=found.type, t=tensor, strings=found.strings)


def unpack(found: AttributeProto) -> None:
    """Makes a packed attribute a list again, as onnxruntime needs it."""
    getattr(found, FIELDS[found.type])[:] = listed(found).tolist()
    found.ClearField("t")
