"""Steps in a graph that could make a rounding error large."""

from collections.abc import Iterable

from onnx import TensorProto

from effectd.engines import Unsupported
from effectd.models.onnx.graph import TREE_OPERATORS, Graph, attribute, reads
from effectd.models.onnx.link_removal import changes_nothing

DISCONTINUOUS = TREE_OPERATORS | {
    *("ArgMax", "ArgMin", "TopK", "Hardmax", "SVMClassifier", "Binarizer", "LabelEncoder", "OneHotEncoder"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "ThresholdedRelu", "Shrink", "Scan", "Loop"),
    *("Sign", "Floor", "Ceil", "Round", "Mod", "QuantizeLinear", "DynamicQuantizeLinear"),
}


class StepFollows(Unsupported):
    """A step could turn a rounding error into a jump."""


def refuse_discontinuities(graph: Graph, rounded: Iterable[str]) -> None:
    """Raises StepFollows if a step follows these tensors, whose last digit will differ from onnxruntime's."""
    affected = set(rounded)
    for node in graph.nodes:
        # A cast to bool is how exporters guard a division by a sum of probabilities.
        is_guard = node.op_type == "Cast" and attribute(node, "to") == TensorProto.BOOL
        if node.op_type != "Shape" and not is_guard and reads(node) & affected:
            is_label = "Classifier" in node.op_type and node.output[0] in graph.tensors_read
            only_sorts = node.op_type == "TopK" and node.output[-1] not in graph.tensors_read
            is_step = node.op_type in DISCONTINUOUS and not only_sorts
            if is_step or is_label or (node.op_type == "Cast" and not changes_nothing(node)):
                raise StepFollows(f"its {node.op_type} node could turn a rounding error into a jump")
            affected.update(node.output)
