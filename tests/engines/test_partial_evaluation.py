"""Graphs that are evaluated in parts, each against onnxruntime on the unchanged file."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingRegressor, IsolationForest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, PolynomialFeatures, StandardScaler

from tests.support.engines import WIDTH, assert_agrees, load
from tests.support.graphs import model_of, tensor
from tests.support.oracle import session_of


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def draw(random):
    return lambda shape: random.normal(size=shape).round(1).astype(np.float32)


class Builder:
    """Called with an operator and its operands, which are tensors' names or constants. Gives the output's name."""

    def __init__(self):
        self.nodes, self.constants = [], []

    def __call__(self, operator, *operands, **attributes):
        names = [own if isinstance(own, str) else self._constant(np.asarray(own)) for own in operands]
        self.nodes.append(helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, values):
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def column(self, position):
        return self("Gather", "x", [position], axis=1)

    def model(self, batch=None):
        ends = [tensor("x", np.float32, [batch, WIDTH])], [tensor(self.nodes[-1].output[0], np.float32, None)]
        return model_of(self.nodes, *ends, self.constants)


def exported(model, rows):
    model.fit(rows, np.sin(rows).sum(axis=1) + rows[:, 0] * rows[:, 1])
    return to_onnx(model, rows[:1], target_opset={"": 18, "ai.onnx.ml": 3}).SerializeToString()


@pytest.mark.parametrize(
    ("steps", "engine"),
    [
        ([KBinsDiscretizer(5, encode="onehot-dense", strategy="uniform"), LinearRegression()], "dense"),
        ([StandardScaler(), PolynomialFeatures(3), LinearRegression()], "dense"),
        ([PolynomialFeatures(), GradientBoostingRegressor(n_estimators=9)], "trees"),
        ([StandardScaler(), IsolationForest(n_estimators=6)], "trees"),
    ],
    ids=["bins", "polynomial", "products before trees", "isolation forest"],
)
def test_fitted_pipelines(steps, engine, draw, random):
    assert_agrees(exported(make_pipeline(*steps), draw((200, WIDTH))), engine, draw, random)


@pytest.mark.parametrize(("accepts_missing", "engine"), [([], "dense"), (["a"], "onnxruntime")])
def test_zero_times_a_value_is_constant_only_if_that_is_never_missing(accepts_missing, engine, draw):
    add = Builder()
    ones = add("Add", add("Mul", add.column(0), np.float32(0)), np.float32(1))
    terms = [add("Mul", ones, add("Sin", add.column(column))) for column in range(1, WIDTH)]
    add("MatMul", add("Concat", *terms, axis=1), np.ones((WIDTH - 1, 1), np.float32))
    model, rows, points = load(add.model(), accepts_missing=accepts_missing), draw((WIDTH, 5)), draw(3)
    rows[0, 0] = np.nan if accepts_missing else 7
    expected = (0 * rows[0] + 1) * (np.sin(points)[:, None] + np.sin(rows[2:]).sum(axis=0))
    assert model.manifest.engine == engine
    np.testing.assert_allclose(model.sweep({1: points}, (0,), "response")(list(rows))[0], expected, atol=1e-5)


def test_an_isolation_forest_becomes_one_ensemble(draw):
    assert len(load(exported(IsolationForest(n_estimators=6), draw((200, WIDTH)))).engine.forest.roots) == 6


def test_a_sum_of_tables_for_features_and_pairs(draw, random):
    add = Builder()
    is_above = [add("Greater", add.column(column), np.float32([-1, 0, 1])) for column in range(WIDTH)]
    bins = [add("ReduceSum", add("Cast", own, to=onnx.TensorProto.INT64), [1]) for own in is_above]
    terms = [add("GatherND", draw((4, 1)), own) for own in bins]
    terms += [add("GatherND", draw((4, 4, 1)), add("Concat", bins[a], bins[b], axis=1)) for a, b in [(0, 1), (0, 2)]]
    add("Sigmoid", add("ReduceSum", add("Concat", *terms, axis=1), [1]))
    assert_agrees(add.model(), "dense", draw, random)


def test_a_product_of_a_curve_for_each_feature(draw, random):
    add, total = Builder(), np.float32(1)
    for column in range(WIDTH):
        hidden = add("Erf", add("Add", add("Mul", add.column(column), draw(5)), draw(5)))
        total = add("Mul", total, add("Floor", add("ReduceMax", add("Mul", hidden, 9 * draw(5)), [1])))
    assert_agrees(add.model(), "partial", draw, random)


def test_a_wide_and_a_deep_part(draw, random):
    add = Builder()
    deep = add("Gemm", add("Relu", add("Gemm", "x", draw((WIDTH, 9)), draw(9))), draw((9, 1)))
    add("Add", add("MatMul", "x", draw((WIDTH, 1))), deep)
    assert_agrees(add.model(), "dense", draw, random)


@pytest.mark.parametrize("step", ["comparison", "tree"])
def test_a_step_right_at_a_rounded_sum(step, draw, random):
    """The step lies at a sum that onnxruntime gives, and from which the exact sum differs."""
    rows = draw((200, WIDTH))
    model = onnx.load_from_string(exported(GradientBoostingRegressor(n_estimators=40, max_depth=1), rows))
    name, session = model.graph.output[0].name, session_of(model.SerializeToString())
    sums = session.run(None, {"X": rows})[0].ravel()
    exact = load(model.SerializeToString()).sweep({}, (0,), "response")(list(rows.T)).ravel().astype(np.float32)
    limit = sums[exact > sums][0]
    if step == "comparison":
        model.graph.initializer.append(numpy_helper.from_array(np.array(limit), "limit"))
        nodes = [
            helper.make_node("Greater", [name, "limit"], ["above"]),
            helper.make_node("Cast", ["above"], ["y"], to=1),
        ]
    else:
        tree = {"nodes_treeids": [0] * 3, "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0] * 3, "n_targets": 1}
        tree |= {"nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_values": [float(limit), 0.0, 0.0]}
        tree |= {"nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0], "target_treeids": [0, 0]}
        tree |= {"target_nodeids": [1, 2], "target_ids": [0, 0], "target_weights": [0.0, 1.0]}
        nodes = [helper.make_node("TreeEnsembleRegressor", [name], ["y"], domain="ai.onnx.ml", **tree)]
    model.graph.node.extend(nodes)
    model.graph.output[0].name = "y"
    stepped = load(model.SerializeToString())
    assert stepped.manifest.engine == "trees"
    np.testing.assert_array_equal(stepped.sweep({}, (0,), "response")(list(rows.T)).ravel(), sums > limit)
    assert_agrees(model.SerializeToString(), "trees", draw, random)


def test_a_step_that_turns_back_within_a_narrow_band_means_the_general_engine(draw):
    model = onnx.load_from_string(exported(GradientBoostingRegressor(n_estimators=9), draw((200, WIDTH))))
    model.graph.initializer.append(numpy_helper.from_array(np.array(1e-5, np.float32), "limit"))
    model.graph.node.extend(
        [
            helper.make_node("Abs", [model.graph.output[0].name], ["distance"]),
            helper.make_node("Less", ["distance", "limit"], ["inside"]),
            helper.make_node("Cast", ["inside"], ["y"], to=1),
        ]
    )
    model.graph.output[0].name = "y"
    assert "Less node could turn a rounding error" in load(model.SerializeToString()).manifest.description.engine_reason


@pytest.mark.parametrize("batch", [1, 2])
def test_a_fixed_batch_is_freed_wherever_its_axis_goes(batch, draw):
    """As in attention: tokens come first, and the rows share an axis with the heads and then with the tokens."""
    add = Builder()
    tokens = add("Transpose", add("Mul", add("Unsqueeze", "x", [2]), draw((WIDTH, 6))), perm=[1, 0, 2])
    heads = add("Transpose", add("Reshape", tokens, [WIDTH, batch * 2, 3]), perm=[1, 0, 2])
    mixed = add("MatMul", add("Softmax", add("MatMul", heads, add("Transpose", heads, perm=[0, 2, 1]))), heads)
    flat = add("Reshape", add("Transpose", mixed, perm=[1, 0, 2]), [WIDTH * batch, 6])
    add("ReduceMean", add("Reshape", add("Gemm", flat, draw((6, 1))), [WIDTH, batch, 1]), [0], keepdims=0)
    model, session, rows = load(add.model(batch)), session_of(add.model(batch)), draw((50, WIDTH))
    assert model.manifest.batching == "reshaped"
    expected = [session.run(None, {"x": some})[0] for some in np.split(rows, 50 // batch)]
    np.testing.assert_allclose(model.sweep({}, (0,), "response")(list(rows.T)).ravel(), np.ravel(expected), 1e-5, 1e-6)
