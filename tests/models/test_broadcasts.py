"""Expanding a graph's constants changes no result."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from effectd.models.onnx.engines.broadcasts import with_expanded_constants
from effectd.models.onnx.graph import Graph
from effectd.models.onnx.parsing import parse_model
from effectd.models.onnx.session import Session
from tests.support.graphs import formula, model_of, tensor


def expansions(graph):
    return sum(node.op_type == "Expand" for node in graph.nodes)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("row", "constant"), [((), ()), ((1,), ()), ((1,), (3,)), ((3,), (1, 3)), ((1, 3), (1, 2, 3)), ((2, 3), (2, 1))]
)
def test_arithmetic_equals_numpy(dtype, row, constant):
    random = np.random.default_rng(0)
    x, c = random.normal(size=(50, *row)).astype(dtype), random.uniform(1, 2, constant).astype(dtype)
    x[:3].flat[:3] = np.nan, np.inf, 0
    for operator, function in ("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply), ("Div", np.divide):
        for names, operands in (["x", "c"], (x, c)), (["c", "x"], (c, x)):
            ends = [tensor("x", dtype, None)], [tensor("y", dtype, None)]
            content = model_of([helper.make_node(operator, names, ["y"])], *ends, [numpy_helper.from_array(c, "c")])
            graph = with_expanded_constants(Graph.of(parse_model(content, {}), "y"))
            with np.errstate(all="ignore"):
                np.testing.assert_array_equal(Session(graph).run({"x": x}), function(*operands).reshape(50, -1))
            assert expansions(graph) == 1


@pytest.mark.parametrize(("text", "count"), [("2 * a + 1", 2), ("2 * sign(a)", 1), ("sign(2 * a) + 1", 0)])
def test_nothing_is_expanded_where_a_jump_follows(text, count):
    assert expansions(with_expanded_constants(Graph.of(parse_model(formula(text), {}), "y"))) == count
