"""Encodes each distinct text once. Handing strings to onnxruntime costs more than the rest of a fast engine."""

import numpy as np

from effectd.arrays import Array
from effectd.models.encoding import Texts
from effectd.models.manifest import Columns, Input
from effectd.models.onnx.session import RuntimeFailure, Session, feed_of
from effectd.models.onnx.traces import Lineage

ENCODERS = frozenset({"OneHotEncoder", "LabelEncoder", "CategoryMapper"})


class TextEncoder:
    """Makes a tensor of numbers that depends on one text slot alone."""

    def __init__(self, lineage: Lineage, tensor: str, inputs: list[Input], example: Columns) -> None:
        self._slot, self._shape = lineage.traces[tensor].flat[0].slot, lineage.traces[tensor].shape[1:]
        self._inputs, self._example = inputs, example
        self._session = Session(lineage.graph.ending_at(tensor).starting_at({}))
        self.dtype = self._encode(example[self._slot]).dtype

    def _encode(self, texts: Array) -> Array:
        columns = [texts if at == self._slot else own.repeat(len(texts)) for at, own in enumerate(self._example)]
        encoded = self._session.run(feed_of(self._inputs, columns, self._session.graph.tensors_read))
        return encoded.reshape(len(texts), *self._shape)

    def on_rows(self, columns: Columns) -> Array:
        """The tensor for these rows, [rows, …]."""
        texts = columns[self._slot]
        if not isinstance(texts, Texts) or texts.labels is None or len(texts.labels) > len(texts):
            return self._encode(texts)
        # Only labels that occur, as the model may refuse others.
        occurs = np.zeros(len(texts.labels), bool)
        occurs[texts.positions] = True
        return np.asarray(self._encode(texts.labels[occurs]).take((np.cumsum(occurs) - 1)[texts.positions], axis=0))


def text_encoders(lineage: Lineage, end: str, inputs: list[Input], example: Columns) -> dict[str, TextEncoder]:
    """An encoder for each tensor, up to `end`, that is made from one text slot alone."""
    found = {}
    for node in lineage.graph.ending_at(end).nodes:
        slots = {trace.slot for trace in lineage.traces.get(node.output[0], np.zeros(0, object)).flat}
        if node.op_type in ENCODERS and len(slots) == 1 and example[slots.pop()].dtype == object:
            try:
                found[node.output[0]] = TextEncoder(lineage, node.output[0], inputs, example)
            except RuntimeFailure:  # From text to text, as when it fills missing values.
                continue
    return found
