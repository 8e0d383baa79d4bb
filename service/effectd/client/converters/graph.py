"""Builds the ONNX graph of a pipeline, and learns on the way which features it reads and what they may hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from effectd.arrays import Array
from effectd.client.converters.export import label_of
from effectd.models.importers.builder import OPSETS as PART_OPSETS
from effectd.models.importers.builder import tensor_type
from effectd.tables.names import spell

OPSETS = {**PART_OPSETS, "ai.onnx.ml": 4}
"""Those of the parts that are taken in, but with the LabelEncoder that takes doubles."""
IR_VERSION = 9
ML_OPERATORS = ("LabelEncoder", "SVMRegressor")
MISSING_TEXT = ""
"""What the service sends to a text input for a missing value."""


@dataclass(eq=False)
class Feature:
    """One of the sample's columns. The steps that read it narrow down what it may hold."""

    name: str
    dtype: type
    """np.float32, np.float64, or object for text."""
    accepts_missing: bool = True
    only_levels: list[Any] | None = None
    """Set if the model refuses every other value."""

    def allow_only(self, levels: Iterable[Any]) -> None:
        """Notes that a step refuses every other value."""
        earlier = None if self.only_levels is None else set(self.only_levels)
        self.only_levels = [level for level in levels if earlier is None or level in earlier]


@dataclass(frozen=True)
class Tensor:
    """A matrix in the graph, shaped [rows, width]."""

    name: str
    dtype: type
    width: int


@dataclass(frozen=True)
class Column:
    """A column between two steps: one of a tensor's, or else `feature` as it comes in."""

    tensor: Tensor | None = None
    position: int = 0
    feature: Feature | None = None
    """Set while the column holds that feature's own values, of which some may have been imputed."""
    missing_with: frozenset[Feature] = frozenset()
    """The features whose missing values are still missing here."""
    replaced: Mapping[str, Any] = field(default_factory=dict)
    """For text: the Python value that stands here for a label. A missing value is listed under MISSING_TEXT."""

    @property
    def is_text(self) -> bool:
        return self.feature is not None and self.feature.dtype is object


@dataclass(frozen=True)
class Data:
    """What one step hands to the next."""

    columns: list[Column]
    example: Any
    """Rows as scikit-learn itself hands them on. They show the precision, and whether the matrix is sparse."""


def columns_of(tensor: Tensor, like: Sequence[Column] | None = None) -> list[Column]:
    """A tensor's columns. Each is missing where its counterpart in `like` is, and otherwise never."""
    missing = [column.missing_with for column in like] if like else [frozenset()] * tensor.width
    return [Column(tensor, position, missing_with=own) for position, own in enumerate(missing)]


def refuse_missing(columns: Iterable[Column]) -> None:
    """Notes that the model gives no answer where one of these columns is missing."""
    for column in columns:
        for feature in column.missing_with:
            feature.accepts_missing = False


class Graph:
    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._reads: list[tuple[Tensor, list[Feature]]] = []
        self._numbers = count()
        self.wants_doubles = False
        """Whether probabilities need float64. A calibration tells apart those that float32 rounds to 1."""

    def add(
        self,
        operator: str,
        *operands: Tensor | Array | float,
        dtype: type | None = None,
        width: int | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Adds a node. Its result is like its last tensor unless stated, and a plain number takes that type too."""
        like = [operand for operand in operands if isinstance(operand, Tensor)][-1]
        inputs = [
            operand.name
            if isinstance(operand, Tensor)
            else self._constant(operand if isinstance(operand, np.ndarray) else np.array(operand, like.dtype))
            for operand in operands
        ]
        result = self._tensor(operator, dtype or like.dtype, width or like.width)
        domain = "ai.onnx.ml" if operator in ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, inputs, [result.name], domain=domain, **attributes))
        return result

    def cast(self, tensor: Tensor, dtype: type) -> Tensor:
        return tensor if tensor.dtype is dtype else self.add("Cast", tensor, dtype=dtype, to=tensor_type(dtype))

    def take(self, tensor: Tensor, positions: Sequence[int]) -> Tensor:
        """These columns of a tensor."""
        if list(positions) == list(range(tensor.width)):
            return tensor
        return self.add("Gather", tensor, np.array(positions, np.int64), width=len(positions), axis=1)

    def side_by_side(self, parts: Sequence[Tensor]) -> Tensor:
        width = sum(part.width for part in parts)
        return parts[0] if len(parts) == 1 else self.add("Concat", *parts, width=width, axis=1)

    def both_classes(self, second: Tensor) -> Tensor:
        """From the second class's probability to both."""
        return self.side_by_side([self.add("Sub", 1, second), second])

    def matrix(self, columns: Sequence[Column], dtype: type) -> Tensor:
        """The columns as one tensor of this type."""
        if dtype is not object and (text := next((own.feature for own in columns if own.is_text), None)):
            raise ValueError(
                f"The sample's column {text.name!r} does not hold numbers, but the model uses it as a number. "
                "Convert it to a numeric type."
            )
        parts = []
        for tensor, run in groupby(columns, lambda column: column.tensor):
            if tensor:
                parts.append(self.cast(self.take(tensor, [column.position for column in run]), dtype))
            else:
                # The inputs are laid out at the end, when it is known which features are read.
                features = [column.feature for column in run if column.feature]
                parts.append(self._tensor("features", dtype, len(features)))
                self._reads.append((parts[-1], features))
        return self.side_by_side(parts)

    def look_up(self, column: Column, keys: Sequence[Any], values: Array, default: Any) -> Tensor:
        """The value at each row's key, shaped [rows, 1]. Keys are labels for text, and otherwise numbers or NaN."""
        dtype = object if column.is_text else np.float64
        return self._translate(self.matrix([column], dtype), np.array(keys, dtype), values, default)

    def inline(self, model: ModelProto, inputs: Mapping[str, Tensor], output: str, dtype: type, width: int) -> Tensor:
        """Adds another model's nodes, fed with these tensors, and returns the tensor that is named `output` there."""
        prefix = f"part_{next(self._numbers)}/"
        graph = onnx.compose.add_prefix_graph(model.graph, prefix, inplace=True)
        self._nodes += [helper.make_node("Identity", [own.name], [prefix + name]) for name, own in inputs.items()]
        self._nodes += graph.node
        self._constants += graph.initializer
        return Tensor(prefix + output, dtype, width)

    def finish(self, scores: Tensor, name: str, features: Sequence[Feature]) -> tuple[bytes, dict[str, Any]]:
        """The ONNX file, whose output has this name, and its metadata. It takes those features that were read."""
        body, self._nodes = [*self._nodes, helper.make_node("Identity", [scores.name], [name])], []
        read = {feature for _, own in self._reads for feature in own}
        features = [feature for feature in features if feature in read]
        inputs: dict[Tensor, list[Feature]] = {}
        places: dict[Feature, Column] = {}
        # Neighbouring numbers of one type share an input.
        for _, run in groupby(features, lambda own: own if own.dtype is object or own.only_levels else own.dtype):
            first, *_ = shared = list(run)
            given = self._tensor("input", np.float64 if first.only_levels else first.dtype, len(shared))
            inputs[given] = shared
            values = self._decode(given, first) if first.only_levels else given
            places |= zip(shared, columns_of(values), strict=True)
        for tensor, own in self._reads:
            gathered = self.matrix([places[feature] for feature in own], tensor.dtype)
            self._nodes.append(helper.make_node("Identity", [gathered.name], [tensor.name]))
        declared = [_declared(tensor.name, tensor) for tensor in inputs]
        graph = helper.make_graph(self._nodes + body, "model", declared, [_declared(name, scores)], self._constants)
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="effectd")
        return model.SerializeToString(), {
            "inputs": {tensor.name: [feature.name for feature in own] for tensor, own in inputs.items()},
            "categories": {own.name: list(map(_spelled, own.only_levels)) for own in features if own.only_levels},
            "accepts_missing": [feature.name for feature in features if feature.accepts_missing],
        }

    def _decode(self, codes: Tensor, feature: Feature) -> Tensor:
        """Such a feature comes as codes, because the service then leaves out the rows with any other level."""
        levels = np.array(feature.only_levels, object if feature.dtype is object else np.float64)
        missing = MISSING_TEXT if feature.dtype is object else np.nan
        return self._translate(codes, np.arange(len(levels), dtype=np.float64), levels, missing)

    def _translate(self, tensor: Tensor, keys: Array, values: Array, default: Any) -> Tensor:
        table = {"keys": keys, "values": values, "default": np.array([default], values.dtype)}
        attributes: dict[str, Any] = {f"{name}_tensor": numpy_helper.from_array(own) for name, own in table.items()}
        return self.add(
            "LabelEncoder", tensor, dtype=object if values.dtype == object else values.dtype.type, **attributes
        )

    def _tensor(self, stem: str, dtype: type, width: int) -> Tensor:
        return Tensor(f"{stem}_{next(self._numbers)}", dtype, width)

    def _constant(self, value: Array) -> str:
        self._constants.append(numpy_helper.from_array(value, f"constant_{next(self._numbers)}"))
        return self._constants[-1].name


def _declared(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, tensor_type(tensor.dtype), [None, tensor.width])


def _spelled(level: Any) -> str:
    return spell(level) if isinstance(level, float) else label_of(level)
