"""Each fast engine against onnxruntime on the unchanged file, without a service."""

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from effectd.errors import EffectdError
from effectd.models.admission import admit
from effectd.models.engines import Unsupported, sweepers, trees
from effectd.models.engines.forest import read_forest
from effectd.models.engines.layers import read_layers
from effectd.models.graph import Graph, parse_model
from effectd.models.model import LoadedModel
from effectd.schemas.registry import ModelMetadata
from tests.support.graphs import from_text, model_of, random_trees, tensor, tree_model

WIDTH = 4
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
THRESHOLDS = np.float32([-1.5, -0.1, 0, 0.1, 1 / 3, 1, 2])
seeds, dtypes = st.integers(0, 10**6), st.sampled_from([np.float32, np.float64])


def load(content):
    proto = parse_model(content, {})
    recipe = admit(proto, ModelMetadata(feature_names=list("abcd")), 100)
    return LoadedModel(proto, recipe)


def assert_agrees(content, engine, draw, random, tolerance=2e-5):
    model = load(content)
    assert model.recipe.engine == engine, model.recipe.description.engine_reason
    session = onnxruntime.InferenceSession(content)
    rows, outputs = draw((int(random.integers(1, 700)), WIDTH)), tuple(range(len(model.recipe.description.outputs)))
    for slots in [], [int(random.integers(WIDTH))], [0, 2]:
        count = int(random.choice([1, 7, 64, 65, 130])) if slots else 1
        points = {slot: draw(count) for slot in slots}
        found = model.sweep(points, outputs, "response")(list(rows.T))
        for point in range(count):
            changed = rows.copy()
            changed[:, slots] = [points[slot][point] for slot in slots]
            expected = session.run(["y"], {"x": changed})[0].reshape(len(rows), -1).T
            np.testing.assert_allclose(
                found[:, point], expected, rtol=tolerance, atol=tolerance * np.nanmax(np.abs(expected), initial=1)
            )


def awkward(random, dtype):
    """Values on the thresholds, one step to either side, and NaN."""
    exact = THRESHOLDS.astype(dtype)
    values = np.concatenate(
        [exact, exact, np.nextafter(exact, dtype(9)), np.nextafter(exact, dtype(-9)), [np.nan] * 3]
    ).astype(dtype)
    return lambda shape: random.choice(values, shape)


@pytest.fixture(params=["bitsets", "row lists"])
def kernel(request, monkeypatch):
    monkeypatch.setattr(sweepers, "MOST_NODES_FOR_BITSETS", 10**9 if request.param == "bitsets" else 0)


@settings(max_examples=40)
@given(
    seeds,
    dtypes,
    st.sets(st.sampled_from(MODES), min_size=1),
    st.sampled_from([0, 1, 4, 7, 300]),
    st.sampled_from(["SUM", "AVERAGE"]),
)
def test_regressors(kernel, seed, dtype, modes, depth, aggregate):
    random = np.random.default_rng(seed)
    targets = int(random.integers(1, 4))
    nodes, leaves = random_trees(
        random,
        trees=int(random.integers(1, 40 if depth < 20 else 3)),
        depth=depth,
        width=WIDTH,
        modes=sorted(modes),
        values=THRESHOLDS,
        targets=targets,
        leaf_chance=0.15 * (depth < 20),
    )
    content = tree_model(
        nodes, leaves, WIDTH, dtype, aggregate_function=aggregate, base_values=random.normal(size=targets).tolist()
    )
    assert_agrees(content, "trees", awkward(random, dtype), random)


@settings(max_examples=25)
@given(
    seeds, st.sampled_from([(2, 1), (2, 2), (3, 3)]), st.sampled_from(["NONE", "LOGISTIC", "SOFTMAX"]), st.booleans()
)
def test_classifiers(kernel, seed, shape, link, is_positive):
    random, (classes, targets) = np.random.default_rng(seed), shape
    nodes, leaves = random_trees(
        random, trees=6, depth=4, width=WIDTH, modes=["LEQ", "LT"], values=THRESHOLDS, targets=targets
    )
    leaves["weights"] = (np.abs(leaves["weights"]) / 20).tolist() if is_positive else leaves["weights"]
    content = tree_model(nodes, leaves, WIDTH, classes=classes, post_transform=link)
    # No exporter writes these two, and onnxruntime's answer for them follows no link.
    is_odd = targets == 1 and (link == "SOFTMAX" or (link == "LOGISTIC" and is_positive))
    engine = load(content).recipe.engine if is_odd else "trees"
    assert_agrees(content, engine, awkward(random, np.float32), random)


@settings(max_examples=20)
@given(seeds, dtypes, st.sampled_from([30, 31]))
def test_opset_5_trees_with_sets(kernel, seed, dtype, largest):
    random, splits = np.random.default_rng(seed), 15
    modes = random.choice([0, 1, 2, 3, 4, 5, 6, 6], splits)
    children = [np.array([2 * node + side for node in range(splits)]) for side in (1, 2)]
    members = [
        value for mode in modes if mode == 6 for value in (*random.choice([0, 1, 2, largest], 2, replace=False), np.nan)
    ]
    attributes = {"membership_values": numpy_helper.from_array(np.array(members, dtype))} if members else {}
    for name, ids in zip(("true", "false"), children, strict=True):
        attributes |= {
            f"nodes_{name}nodeids": np.where(ids < splits, ids, ids - splits).tolist(),
            f"nodes_{name}leafs": (ids >= splits).astype(int).tolist(),
        }
    node = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0],
        nodes_modes=numpy_helper.from_array(modes.astype(np.uint8)),
        nodes_featureids=random.integers(WIDTH, size=splits).tolist(),
        nodes_splits=numpy_helper.from_array(random.choice(THRESHOLDS, splits).astype(dtype)),
        nodes_missing_value_tracks_true=random.integers(2, size=splits).tolist(),
        leaf_targetids=[0] * 16,
        leaf_weights=numpy_helper.from_array(random.normal(size=16).astype(dtype)),
        **attributes,
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    content = model_of([node], [tensor("x", dtype, [None, WIDTH])], [tensor("y", dtype, [None, 1])], opsets=opsets)
    assert_agrees(content, "onnxruntime" if 31 in members else "trees", awkward(random, dtype), random)


@settings(max_examples=40)
@given(
    seeds,
    dtypes,
    st.lists(st.integers(1, 40), min_size=1, max_size=4),
    st.sampled_from(["Relu", "Tanh"]),
    st.sampled_from(["Identity", "Sigmoid", "Softmax", "Abs"]),
)
def test_networks(seed, dtype, widths, activation, ending):
    random = np.random.default_rng(seed)
    nodes, weights, tensor_name, width = [], [], "x", WIDTH
    for layer, units in enumerate(widths):
        matrix = random.normal(size=(width, units)) * (random.random((width, units)) < 0.8) / np.sqrt(width)
        weights += [
            numpy_helper.from_array(array.astype(dtype), f"{name}{layer}")
            for name, array in (("w", matrix), ("b", random.normal(size=units)))
        ]
        if random.random() < 0.5:
            nodes.append(helper.make_node("Gemm", [tensor_name, f"w{layer}", f"b{layer}"], [f"z{layer}"], alpha=0.5))
        else:
            nodes += [
                helper.make_node("MatMul", [tensor_name, f"w{layer}"], [f"m{layer}"]),
                helper.make_node("Add", [f"b{layer}", f"m{layer}"], [f"z{layer}"]),
            ]
        tensor_name, width = "y" if layer == len(widths) - 1 else f"h{layer}", units
        nodes.append(helper.make_node(ending if tensor_name == "y" else activation, [f"z{layer}"], [tensor_name]))
    content = model_of(nodes, [tensor("x", dtype, [None, WIDTH])], [tensor("y", dtype, [None, width])], weights)
    tolerance = 2e-5 if dtype == np.float32 else 1e-11
    assert_agrees(
        content, "dense", lambda shape: (random.normal(size=shape).round(1) * 2).astype(dtype), random, tolerance
    )


def test_a_sentinel_on_the_grid_does_not_drown_a_networks_other_points():
    random = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(np.float32(random.normal(size=shape)), name)
        for name, shape in (("u", (WIDTH, 9)), ("v", (9, 1)))
    ]
    nodes = [helper.make_node(*node) for node in (("MatMul", "xu", "z"), ("Relu", "z", "h"), ("MatMul", "hv", "y"))]
    content = model_of(nodes, [tensor("x", np.float32, [None, WIDTH])], [tensor("y", np.float32, None)], weights)
    rows, points = np.float32(random.normal(size=(20, WIDTH))), np.float32([-999_999, 0, 0.1, 0.2, 0.3, 0.4, 0.5])
    found = load(content).sweep({0: points}, (0,), "response")(list(rows.T))[0, -1]
    rows[:, 0] = points[-1]
    np.testing.assert_allclose(found, onnxruntime.InferenceSession(content).run(None, {"x": rows})[0][:, 0], atol=1e-5)


def test_casts_between_layers_do_not_end_the_fast_path():
    graph = Graph.of(
        parse_model(
            from_text("""g (float[N,1] x) => (float[N,1] y) {
        stored = Constant <value = float[1,1] {2}> ()
        w = Cast <to = 1> (stored)
        a = MatMul (x, w)
        b = Cast <to = 1> (a)
        c = Relu (b)
        d = Cast <to = 1> (c)
        y = MatMul (d, w) }"""),
            {},
        ),
        "y",
    )
    assert [layer.output for layer in read_layers(graph, graph.producers["a"], 1)] == ["b", "y"]


def small_trees(seed):
    return random_trees(
        np.random.default_rng(seed), trees=3, depth=3, width=WIDTH, modes=MODES, values=THRESHOLDS, leaf_chance=0
    )


def test_a_doubt_means_the_general_engine_and_a_reason():
    description = load(tree_model(*small_trees(0), WIDTH, aggregate_function="MAX")).recipe.description
    assert description.engine == "onnxruntime" and "minimum or maximum" in description.engine_reason


def test_an_engine_that_disagrees_is_not_used(monkeypatch):
    def shifted(*arguments):
        forest = read_forest(*arguments)
        forest.nodes["threshold"] = np.nextafter(forest.nodes["threshold"], -np.inf)
        return forest

    monkeypatch.setattr(trees, "read_forest", shifted)
    description = load(tree_model(*small_trees(0), WIDTH)).recipe.description
    assert description.engine == "onnxruntime" and "disagreed" in description.engine_reason


@settings(max_examples=300)
@given(seeds, st.integers(-2, 17) | st.sampled_from([2**31, 2**40, -(2**40)]), st.booleans())
def test_no_broken_index_reaches_a_kernel(seed, value, is_cut):
    random, (nodes, leaves) = np.random.default_rng(seed), small_trees(seed)
    lists = [values for values in (*nodes.values(), *leaves.values()) if isinstance(values[0], int)]
    target = lists[random.integers(len(lists))]
    target[random.integers(len(target))] = value
    if is_cut:
        lists[random.integers(len(lists))].pop()
    node = onnx.load_from_string(tree_model(nodes, leaves, WIDTH)).graph.node[0]
    next(found for found in node.attribute if found.name == "n_targets").i = 1
    try:
        forest = read_forest(node, WIDTH)
    except Unsupported:
        return
    waiting, seen = [(root, 1) for root in forest.roots], set()
    for position, depth in waiting:
        assert 0 <= position < len(forest.nodes) and position not in seen and depth <= forest.depth
        seen.add(position)
        found = forest.nodes[position]
        assert found["column"] < WIDTH
        assert found["first"] + found["count"] <= len(forest.weights if found["column"] < 0 else forest.members)
        waiting += [(found[side], depth + 1) for side in ("left", "right") if found["column"] >= 0]
    assert (forest.targets == 0).all()


UNARY = ["Relu", "Abs", "Neg", "Identity", "Sigmoid", "Floor", "Softmax", "Flatten", "Transpose", "Exp"]


@settings(max_examples=150)
@given(seeds)
def test_any_small_graph_is_refused_or_scored_right(seed):
    """Fuzzes the graph analysis with random wirings of the operators that it follows."""
    random, nodes, constants, widths = np.random.default_rng(seed), [], [], {"x": WIDTH}

    def constant(array):
        constants.append(numpy_helper.from_array(array, f"c{len(constants)}"))
        return constants[-1].name

    for step in range(length := int(random.integers(1, 8))):
        source, other = list(widths)[-1], str(random.choice(list(widths)))
        width, output = widths[source], "y" if step == length - 1 else f"t{step}"
        kind = random.choice(["unary", "constant", "binary", "Concat", "Gather", "Slice", "MatMul", "MatMul"])
        operator, inputs, attributes = kind, [source], {}
        if kind == "unary":
            operator = random.choice(UNARY)
        elif kind in ("constant", "binary"):
            operator = random.choice(["Add", "Sub", "Mul", "Max"])
            inputs.insert(
                int(random.integers(2)), other if kind == "binary" else constant(np.float32(random.normal(size=width)))
            )
        elif kind == "Concat":
            inputs, attributes, width = [source, other], {"axis": int(random.choice([1, -1]))}, width + widths[other]
        elif kind == "Gather":
            inputs, attributes, width = [source, constant(random.integers(-width, width, 3))], {"axis": 1}, 3
        elif kind == "Slice":
            inputs, width = [source, *(constant(np.array([n])) for n in (width // 2, 99, 1))], width - width // 2
        else:
            inputs, width = [source, constant(np.float32(random.normal(size=(width, 3))))], 3
        nodes.append(helper.make_node(str(operator), inputs, [output], **attributes))
        widths[output] = width
    content = model_of(nodes, [tensor("x", np.float32, [None, WIDTH])], [tensor("y", np.float32, None)], constants)
    try:
        engine = load(content).recipe.engine
    except EffectdError as error:
        assert error.code.text == "invalid_model"
    else:
        assert_agrees(content, engine, lambda shape: np.float32(random.uniform(-1, 1, shape)), random, 2e-4)
