"""Linear models and networks against onnxruntime."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from effectd.errors import EffectdError
from effectd.models.onnx.engines.layers import read_layers
from effectd.models.onnx.graph import Graph
from effectd.models.onnx.parsing import parse_model
from tests.support.engines import WIDTH, assert_agrees, dtypes, load, seeds
from tests.support.graphs import from_text, model_of, tensor
from tests.support.oracle import session_of


@settings(max_examples=40)
@given(
    seeds,
    dtypes,
    st.lists(st.integers(1, 40) | st.sampled_from([64, 130]), min_size=1, max_size=4),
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
    np.testing.assert_allclose(found, session_of(content).run(None, {"x": rows})[0][:, 0], atol=1e-5)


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


def test_a_step_after_a_layer_means_the_general_engine():
    content = from_text("""g (float[N,4] x) => (float[N,1] y) {
        w = Constant <value = float[4,1] {0.1, 0.2, 0.3, 0.4}> ()
        z = MatMul (x, w)
        y = Floor (z) }""")
    description = load(content).manifest.description
    assert description.engine == "onnxruntime" and "Floor node could turn a rounding error" in description.engine_reason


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
        engine = load(content).manifest.engine
    except EffectdError as error:
        assert error.code.text == "invalid_model"
    else:
        assert_agrees(content, engine, lambda shape: np.float32(random.uniform(-1, 1, shape)), random, 2e-4)
