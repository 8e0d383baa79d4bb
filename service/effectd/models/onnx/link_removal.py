"""Takes the link off the end of a graph, so that engines and `scale` can work on raw scores."""

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, helper

from effectd.models.manifest import Link
from effectd.models.onnx.graph import Graph, attribute
from effectd.models.onnx.packing import sliced

LINK_OPERATORS: dict[str, tuple[Link, ...]] = {
    "Sigmoid": ("sigmoid", "binary"),
    "Softmax": ("softmax",),
    "Exp": ("exp",),
}
POST_TRANSFORMS: dict[str | int, tuple[Link, ...]] = {
    "NONE": ("identity", "complement", "mirror"),
    "LOGISTIC": ("sigmoid", "binary"),
    "SOFTMAX": ("softmax",),
    0: ("identity",),
    1: ("softmax",),
    2: ("sigmoid",),
}
SCORE_OPERATORS = frozenset(
    {"TreeEnsembleClassifier", "TreeEnsembleRegressor", "TreeEnsemble", "LinearClassifier", "LinearRegressor"}
)
RESHAPING = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})
# No kinks among these, so agreement on probe rows holds for all rows.
SMOOTH = RESHAPING | {"Constant", "Mul", "Sub", "Div", "Concat", "Normalizer", "ReduceSum"}


def changes_nothing(node: NodeProto) -> bool:
    is_float_cast = node.op_type == "Cast" and attribute(node, "to") in (TensorProto.FLOAT, TensorProto.DOUBLE)
    return is_float_cast or node.op_type == "Identity"


def only_reshapes(node: NodeProto) -> bool:
    return changes_nothing(node) or node.op_type in RESHAPING


def remove_link(graph: Graph) -> tuple[Graph, tuple[Link, ...]] | None:
    """The graph of raw scores, and the links that may lead from it to the output. Registration tries each."""
    after: set[str] = set()
    for node in reversed(graph.nodes):
        if node.op_type in LINK_OPERATORS:
            raw, links = graph.ending_at(node.input[0]), LINK_OPERATORS[node.op_type]
        elif node.op_type in SCORE_OPERATORS:
            links = POST_TRANSFORMS.get(attribute(node, "post_transform", "NONE"), ())
            is_plain = "Classifier" not in node.op_type and "identity" in links
            plain = node if is_plain else _as_plain_regressor(node)
            raw = graph.with_nodes([plain]).ending_at(plain.output[0])
        elif node.op_type in SMOOTH or only_reshapes(node):
            after.add(node.op_type)
            continue
        else:
            return None
        if "sigmoid" in links and after & {"Normalizer", "Div"}:
            links = ("binary", "normalized")
        return raw, links
    return None


def _as_plain_regressor(node: NodeProto) -> NodeProto:
    operator = node.op_type.replace("Classifier", "Regressor")
    plain = helper.make_node(operator, node.input, [f"{node.output[-1]}/raw"], domain=node.domain)
    if node.op_type == "LinearClassifier":
        intercepts = attribute(node, "intercepts", np.zeros(1, np.float32))
        weights = attribute(node, "coefficients").reshape(len(intercepts), -1)
        is_mirrored = len(weights) == 2 and (weights[0] == -weights[1]).all() and intercepts[0] == -intercepts[1]
        if is_mirrored and attribute(node, "post_transform") != "SOFTMAX":
            weights, intercepts = weights[1:], intercepts[1:]
        settings = {
            "coefficients": weights.ravel().tolist(),
            "intercepts": intercepts.tolist(),
            "targets": len(weights),
        }
        plain.attribute.extend(helper.make_attribute(name, value) for name, value in settings.items())
        return plain
    for found in node.attribute:
        if found.name != "post_transform" and not found.name.startswith("classlabels"):
            plain.attribute.append(found)
            plain.attribute[-1].name = found.name.replace("class_", "target_")
    if node.op_type == "TreeEnsembleClassifier":
        _count_targets(node, plain)
    return plain


def _count_targets(classifier: NodeProto, plain: NodeProto) -> None:
    """A binary classifier usually keeps one score, under either class's id."""
    classes = len(attribute(classifier, "classlabels_strings", attribute(classifier, "classlabels_int64s", [])))
    ids = attribute(classifier, "class_ids", np.zeros(1, np.int64))
    if classes == 2 and _is_mirrored(classifier):
        for found in plain.attribute:
            if found.name.startswith("target_"):
                found.CopyFrom(sliced(found, slice(1, None, 2)))
        ids = ids[1::2]
    has_one_score = classes == 2 and ids.min() == ids.max()
    plain.attribute.append(helper.make_attribute("n_targets", 1 if has_one_score else classes))
    for found in plain.attribute if has_one_score else []:
        if found.name == "target_ids" and ids[0]:
            found.CopyFrom(AttributeProto(name=found.name, type=found.type, ints=[0] * len(ids)))
        elif found.name == "base_values":
            found.CopyFrom(sliced(found, slice(-1, None)))


def _is_mirrored(classifier: NodeProto) -> bool:
    """CatBoost gives the first class the second's score, negated. Summing one of them is enough."""
    if attribute(classifier, "post_transform") != "LOGISTIC" or any(
        found.name.startswith("base_values") or found.name == "class_weights_as_tensor"
        for found in classifier.attribute
    ):
        return False
    ids, trees, leaves, weights = (
        attribute(classifier, f"class_{name}", np.zeros(1)) for name in ("ids", "treeids", "nodeids", "weights")
    )
    pairs = (ids[::2], 1 - ids[1::2]), (trees[::2], trees[1::2]), (leaves[::2], leaves[1::2])
    return not ids[::2].any() and all(np.array_equal(*pair) for pair in (*pairs, (weights[::2], -weights[1::2])))
