"""Small ONNX models written out by hand, whose answers are known in closed form."""

import ast
import itertools

import numpy as np
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Pow: "Pow"}


def model_of(nodes, inputs, outputs, initializers=(), opsets=OPSETS):
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def tensor(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def formula(text, dtype=np.float64, also=()):
    """`formula("sign(b) * a**2")` has one input for each name, and the output `y`."""
    nodes, names, counter = [], dict.fromkeys(also), itertools.count()

    def emit(operator, inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [f"t{next(counter)}"], **attributes))
        return nodes[-1].output[0]

    def visit(node):
        match node:
            case ast.Name(name):
                return names.setdefault(name) or name
            case ast.Constant(value):
                return emit("Constant", [], value=numpy_helper.from_array(np.array(value, dtype)))
            case ast.UnaryOp():
                return emit("Neg", [visit(node.operand)])
            case ast.BinOp(left, operator, right):
                return emit(OPERATORS[type(operator)], [visit(left), visit(right)])
        return emit(node.func.id.capitalize().replace("Isnan", "IsNaN"), [visit(argument) for argument in node.args])

    nodes.append(helper.make_node("Identity", [visit(ast.parse(text, mode="eval").body)], ["y"]))
    return model_of(nodes, [tensor(name, dtype, [None, 1]) for name in sorted(names)], [tensor("y", dtype, [None, 1])])


def from_text(text):
    header = '<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 3]>\n'
    return onnx.parser.parse_model(header + text).SerializeToString()


def linear(weights, dtype=np.float64):
    weights = np.array(weights, dtype).reshape(len(weights), -1)
    return model_of(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        [tensor("x", dtype, [None, len(weights)])],
        [tensor("y", dtype, [None, weights.shape[1]])],
        [numpy_helper.from_array(weights, "w")],
    )


def looping(turns):
    """y = a·b, after `turns` empty turns of a loop for each batch whose `a` passes 1000. Registration stays below."""
    return from_text(f"""
        g (double[N,1] a, double[N,1] b) => (double[N,1] y) {{
            top = ReduceMax <keepdims = 0> (a)
            limit = Constant <value = double {{1000}}> ()
            many = Constant <value = int64 {{{turns}}}> ()
            is_large = Greater (top, limit)
            flag = Cast <to = 7> (is_large)
            count = Mul (flag, many)
            start = Mul (a, b)
            y = Loop (count, "", start) <body = g (int64 i, bool go, double[N,1] v)
                    => (bool again, double[N,1] same) {{
                again = Identity (go)
                same = Identity (v)
            }}>
        }}""")


def random_trees(random, *, trees, depth, width, modes, values, targets=1, leaf_chance=0.15):
    """Attributes of an opset-3 tree operator, without the prefix of its leaf attributes."""
    nodes, leaves = [], []

    def grow(tree, ids, level):
        own = next(ids)
        node = {"treeids": tree, "nodeids": own, "featureids": 0, "values": 0.0, "modes": "LEAF"}
        node |= {"truenodeids": 0, "falsenodeids": 0, "missing_value_tracks_true": 0}
        nodes.append(node)
        if level >= depth or random.random() < leaf_chance:
            leaves.extend(
                {"treeids": tree, "nodeids": own, "ids": k, "weights": random.normal()} for k in range(targets)
            )
            return own
        node |= {"featureids": int(random.integers(width)), "values": float(random.choice(values))}
        node |= {"modes": f"BRANCH_{random.choice(modes)}", "missing_value_tracks_true": int(random.integers(2))}
        node["truenodeids"] = grow(tree, ids, level + 1 if depth < 20 else depth)
        node["falsenodeids"] = grow(tree, ids, level + 1)
        return own

    for tree in range(trees):
        grow(tree, itertools.count(), 0)
    return _as_attributes(nodes, leaves)


def tree_model(nodes, leaves, width, dtype=np.float32, classes=0, **attributes):
    prefix, outputs = ("class", ["label", "y"]) if classes else ("target", ["y"])
    attributes |= {"classlabels_int64s": list(range(classes))} if classes else {"n_targets": max(leaves["ids"]) + 1}
    operator = "TreeEnsembleClassifier" if classes else "TreeEnsembleRegressor"
    leaves = {f"{prefix}_{name}": values for name, values in leaves.items()}
    node = helper.make_node(operator, ["x"], outputs, domain="ai.onnx.ml", **nodes, **leaves, **attributes)
    return model_of(
        [node], [tensor("x", dtype, [None, width])], [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    )


def symmetric_trees(random, depths, width, modes, values, targets):
    """As `random_trees`, with one test for each level of a tree."""
    nodes, leaves = [], []
    for tree, depth in enumerate(depths):
        for level in range(depth + 1):
            test = {"featureids": int(random.integers(width)), "values": float(random.choice(values))}
            test["modes"] = f"BRANCH_{random.choice(modes)}" if level < depth else "LEAF"
            test["missing_value_tracks_true"] = int(random.integers(2))
            for own in range(2**level - 1, 2 ** (level + 1) - 1):
                children = {
                    "truenodeids": (2 * own + 1) * (level < depth),
                    "falsenodeids": (2 * own + 2) * (level < depth),
                }
                nodes.append({"treeids": tree, "nodeids": own} | test | children)
                for target in range(targets if level == depth else 0):
                    leaves.append({"treeids": tree, "nodeids": own, "ids": target, "weights": random.normal()})
    return _as_attributes(nodes, leaves)


def _as_attributes(nodes, leaves):
    by_name = {f"nodes_{name}": [node[name] for node in nodes] for name in nodes[0]}
    return by_name, {name: [leaf[name] for leaf in leaves] for name in leaves[0]}
