"""What a worker keeps from one feature for the next changes no answer."""

import numpy as np
import pandas as pd
import pytest
from onnx import helper, numpy_helper

from tests.support.graphs import formula, model_of, random_trees, tensor, tree_model
from tests.support.oracle import Scorer, codes


def assert_all_features_equal_brute_force(service, model, table, **metadata):
    pair, score = service.pair(model, table, feature_names=list(table), **metadata), Scorer(model, {"x": list(table)})
    for effect in service.effects(pair, method="ice", grid_size=5, ice_lines=len(table)):
        rows, output = table.iloc[effect["ice"]["row_ids"]], int(effect["output"][2:] or 0)
        expected = np.transpose([score(rows.assign(**{effect["feature"]: at}))[:, output] for at in effect["grid"]])
        np.testing.assert_allclose(effect["ice"]["lines"], expected, atol=1e-5)
    return effect


@pytest.mark.parametrize("targets", [1, 2])
def test_a_wide_forest_in_which_few_trees_read_each_feature(service, targets):
    random, width = np.random.default_rng(targets), 60
    trees = random_trees(
        random, trees=40, depth=3, width=width, modes=["LEQ", "GT"], values=[-0.5, 0, 0.5], targets=targets
    )
    table = pd.DataFrame(random.uniform(-1, 1, (300, width))).add_prefix("x")
    table.iloc[::7, 3] = np.nan
    last = assert_all_features_equal_brute_force(service, tree_model(*trees, width), table)
    assert (last["engine"], last["rows_used"]) == ("trees", 300)


@pytest.mark.parametrize("targets", [1, 2])
def test_a_forest_whose_rows_have_their_own_values_on_the_grid_or_not(service, targets):
    random = np.random.default_rng(targets)
    trees = random_trees(
        random, trees=40, depth=4, width=4, modes=["LEQ", "GT", "EQ"], values=[0, 1, 1.5, 2.5], targets=targets
    )
    table = pd.DataFrame(random.integers(4, size=(300, 4)).astype(float)).add_prefix("x")
    table.loc[290:292, "x1"] = [1.25, 1.75, 2.75]  # Too many values for the grid, and only in late rows.
    table["x2"] = random.uniform(-1, 3, 300)
    last = assert_all_features_equal_brute_force(service, tree_model(*trees, 4), table)
    assert (last["engine"], last["grid"]) == ("trees", [0, 1, 2, 3])


def test_a_value_that_the_preprocessing_refuses_harms_no_curve_of_its_own_feature(service):
    constants = {"first": [0], "second": [1], "effects": np.float32([3, 1, 2]), "weights": np.float32([[1], [2]])}
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(value)))
        for name, value in constants.items()
    ]
    nodes += [
        helper.make_node("Gather", ["x", "first"], ["code"], axis=1),
        helper.make_node("Floor", ["code"], ["whole"]),
        helper.make_node("Cast", ["whole"], ["index"], to=7),
        helper.make_node("Gather", ["effects", "index"], ["effect"]),
        helper.make_node("Gather", ["x", "second"], ["size"], axis=1),
        helper.make_node("Concat", ["effect", "size"], ["row"], axis=1),
        helper.make_node("MatMul", ["row", "weights"], ["y"]),
    ]
    model = model_of(nodes, [tensor("x", np.float32, [None, 2])], [tensor("y", np.float32, [None, 1])])
    pair = service.pair(model, {"code": [0, 1, 2, 9], "size": [1, 2, 3, 4]}, feature_names=["code", "size"])
    effect = service.effect(pair, feature="code", grid=[0, 1, 2])
    assert (effect["engine"], effect["rows_used"], effect["values"]) == ("dense", 4, [8, 6, 7])
    assert service.effect(pair, feature="code", grid=[0, 1, 2], filter="size==4")["values"] == [11, 9, 10]


def test_a_few_usable_rows_of_many_are_enough_for_the_warning_on_correlation(service):
    x = np.random.default_rng(0).random(200_000)
    pair = service.pair(formula("a * b"), {"a": x, "b": np.where(np.arange(len(x)) % 5000, np.nan, x)})
    effect = service.effect(pair, feature="a", sample_size="all")
    assert effect["rows_used"] == 40 and "correlated_feature" in codes(effect)
