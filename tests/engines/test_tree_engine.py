"""The tree kernels against onnxruntime."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite.binding import get_host_cpu_features
from onnx import helper, numpy_helper

from effectd.engines import Unsupported
from effectd.engines.trees import kernels, symmetric
from effectd.engines.trees.kernels import GridChunk, RowLists
from effectd.errors import EffectdError
from effectd.models.loaded import LoadedModel
from effectd.models.onnx import forest_parts
from effectd.models.onnx.engines.tree_reader import read_forest
from effectd.models.onnx.graph import Graph
from effectd.models.onnx.parsing import parse_model
from tests.support.engines import WIDTH, assert_agrees, dtypes, load, passes_trial, seeds
from tests.support.graphs import model_of, random_trees, symmetric_trees, tensor, tree_model
from tests.support.oracle import session_of

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
THRESHOLDS = np.float32([-1.5, -0.1, 0, 0.1, 1 / 3, 1, 2])


def awkward(random, dtype):
    """Values on the thresholds, one step to either side, and NaN."""
    exact = THRESHOLDS.astype(dtype)
    values = np.concatenate(
        [exact, exact, np.nextafter(exact, dtype(9)), np.nextafter(exact, dtype(-9)), [np.nan] * 3]
    ).astype(dtype)
    return lambda shape: random.choice(values, shape)


@settings(max_examples=60)
@given(seeds, st.sets(st.sampled_from(MODES), min_size=1), st.sampled_from([0, 1, 4, 7]), st.sampled_from([1, 7, 64]))
def test_row_lists(seed, modes, depth, count):
    """The kernel for large trees, which registration would not choose for these."""
    random = np.random.default_rng(seed)
    trees = random_trees(random, trees=9, depth=depth, width=WIDTH, modes=sorted(modes), values=THRESHOLDS, targets=2)
    content, draw = tree_model(*trees, WIDTH), awkward(random, np.float32)
    kernel = RowLists(read_forest(onnx.load_from_string(content).graph.node[0], WIDTH))
    rows, swept = draw((WIDTH, 300)), random.permutation(WIDTH)[: random.integers(3)]
    points, curves = draw((len(swept), count)), np.empty((2, count, 300))
    kernel.prepare(GridChunk.of(WIDTH, swept, points, 0)).fill(rows.astype(np.float64), curves)
    session = session_of(content)
    for point in range(count):
        rows[swept] = points[:, point, None]
        np.testing.assert_allclose(curves[:, point].T, session.run(None, {"x": rows.T.copy()})[0], atol=1e-5)


def test_large_trees():
    random = np.random.default_rng(0)
    trees = random_trees(random, trees=2, depth=11, width=WIDTH, modes=MODES, values=THRESHOLDS, leaf_chance=0)
    assert_agrees(tree_model(*trees, WIDTH), "trees", awkward(random, np.float32), random)


@settings(max_examples=40)
@given(
    seeds,
    dtypes,
    st.sets(st.sampled_from(MODES), min_size=1),
    st.sampled_from([0, 1, 4, 7, 300]),
    st.sampled_from(["SUM", "AVERAGE"]),
)
def test_regressors(seed, dtype, modes, depth, aggregate):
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
def test_classifiers(seed, shape, link, is_positive):
    random, (classes, targets) = np.random.default_rng(seed), shape
    nodes, leaves = random_trees(
        random, trees=6, depth=4, width=WIDTH, modes=["LEQ", "LT"], values=THRESHOLDS, targets=targets
    )
    leaves["weights"] = (np.abs(leaves["weights"]) / 20).tolist() if is_positive else leaves["weights"]
    content = tree_model(nodes, leaves, WIDTH, classes=classes, post_transform=link)
    # No exporter writes these two, and onnxruntime's answer for them follows no link.
    is_odd = targets == 1 and (link == "SOFTMAX" or (link == "LOGISTIC" and is_positive))
    engine = load(content).manifest.engine if is_odd else "trees"
    assert_agrees(content, engine, awkward(random, np.float32), random)


@settings(max_examples=20)
@given(seeds, dtypes, st.sampled_from([30, 31]))
def test_opset_5_trees_with_sets(seed, dtype, largest):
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


@settings(max_examples=30)
@given(seeds, st.sampled_from([4, 5, 6, 7, 8, 9, 11]), st.sets(st.sampled_from(MODES[:4]), min_size=1), st.booleans())
def test_symmetric_trees(seed, depth, modes, is_spoiled):
    random = np.random.default_rng(seed)
    depths, targets = [depth, *random.integers(depth + 1, size=3)], int(random.integers(1, 3))
    nodes, leaves = symmetric_trees(random, depths, WIDTH, sorted(modes), THRESHOLDS, targets)
    nodes["nodes_values"][2**depth - 2] += 0.5 * is_spoiled
    content = tree_model(nodes, leaves, WIDTH, base_values=random.normal(size=targets).tolist())
    kernel = kernels.best_kernel(read_forest(onnx.load_from_string(content).graph.node[0], WIDTH), np.dtype("f"))
    assert isinstance(kernel, kernels.Symmetric) != is_spoiled
    assert_agrees(content, "trees", awkward(random, np.float32), random, most_rows=3 * symmetric.BAND)


@pytest.mark.parametrize("flaw", [None, "weight", "base", "link"])
def test_a_mirrored_classifier_sums_one_score(flaw):
    random = np.random.default_rng(0)
    nodes, leaves = symmetric_trees(random, [5] * 4, WIDTH, ["GT"], THRESHOLDS, 2)
    leaves["weights"][::2] = [-weight for weight in leaves["weights"][1::2]]
    leaves["weights"][-2] += flaw == "weight"
    attributes = {"post_transform": "SOFTMAX" if flaw == "link" else "LOGISTIC"}
    content = tree_model(
        nodes, leaves, WIDTH, classes=2, **attributes, base_values=[1.0, 2.0] if flaw == "base" else None
    )
    assert load(content).scores_for((1,)) == (2 if flaw else 1)
    # With base values, onnxruntime's two scores follow no link.
    assert_agrees(content, "onnxruntime" if flaw == "base" else "trees", awkward(random, np.float32), random)


@pytest.mark.parametrize(
    "change",
    [{"graph_link": "sigmoid"}, {"graph_link": None, "engine": "trees"}, {"graph_link": "exp", "engine": "retired"}],
)
def test_a_manifest_that_no_longer_fits_its_graph_is_derived_again(change):
    random = np.random.default_rng(0)
    nodes, leaves = symmetric_trees(random, [4], WIDTH, ["GT"], THRESHOLDS, 1)
    if change["graph_link"]:
        content = tree_model(nodes, leaves, WIDTH, classes=2, post_transform="LOGISTIC")
    else:
        content = tree_model(nodes, leaves, WIDTH, aggregate_function="MAX")
    right, rows = load(content), list(awkward(random, np.float32)((WIDTH, 50)))
    stored = LoadedModel(onnx.load_from_string(content), right.manifest.model_copy(update=change))
    assert (stored.manifest.engine, stored.manifest.graph_link) == (right.manifest.engine, right.manifest.graph_link)
    np.testing.assert_array_equal(*(model.sweep({}, (0,), "response")(rows) for model in (stored, right)))


def test_sweeps_of_a_column_that_never_reaches_the_trees():
    random = np.random.default_rng(0)
    nodes, leaves = random_trees(random, trees=5, depth=4, width=2, modes=["LEQ"], values=THRESHOLDS)
    model = onnx.load_from_string(tree_model(nodes, leaves, WIDTH))
    model.graph.node[0].input[0] = "picked"
    model.graph.node.insert(0, helper.make_node("Gather", ["x", "columns"], ["picked"], axis=1))
    model.graph.initializer.append(numpy_helper.from_array(np.array([1, 3]), "columns"))
    assert_agrees(content := model.SerializeToString(), "trees", awkward(random, np.float32), random)
    loaded, rows = load(content), list(awkward(random, np.float32)((WIDTH, 50)))
    plain = loaded.sweep({}, (0,), "response")(rows)
    for slot, count in (0, 7), (2, 3), (0, 70), (2, 7):
        found = loaded.sweep({slot: np.zeros(count, np.float32)}, (0,), "response")(rows)
        np.testing.assert_array_equal(found, plain.repeat(count, axis=1))


def test_a_long_sweep_keeps_few_plans():
    random = np.random.default_rng(0)
    content = tree_model(*symmetric_trees(random, [10] * 20, WIDTH, ["LEQ"], THRESHOLDS, 1), WIDTH)
    model, points = load(content), {0: np.zeros(64 * 2000, np.float32)}
    tracemalloc.start()
    sweep = model.sweep(points, (0,), "response")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert sweep and held < 80_000_000
    assert_agrees(content, "trees", awkward(random, np.float32), random)


FEATURES = ["avx2", "fma", "avx512f", "avx512bw", "avx512vbmi"]
# The newest that this machine can run is the one that every other test uses.
OLDER_CPUS = [FEATURES[:count] for count in (0, 2, 4, 5) if all(map(get_host_cpu_features().get, FEATURES[:count]))][
    :-1
]


@pytest.mark.parametrize("features", [",".join(f"+{name}" for name in cpu) for cpu in OLDER_CPUS or [[]]])
def test_the_kernels_for_other_cpus(features):
    cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "test_regressors or symmetric"]
    run = subprocess.run(command, env=os.environ | cpu, capture_output=True, text=True)
    assert run.returncode == 0 and "2 passed" in run.stdout, run.stdout


def small_trees(seed):
    return random_trees(
        np.random.default_rng(seed), trees=3, depth=3, width=WIDTH, modes=MODES, values=THRESHOLDS, leaf_chance=0
    )


def test_the_demo_takes_the_tree_engine(service):
    """Unlike exporters, it numbers its nodes across all trees."""
    assert service.http.get("/v1/models/demo").json()["engine"] == "trees"


def test_a_doubt_means_the_general_engine_and_a_reason():
    description = load(tree_model(*small_trees(0), WIDTH, aggregate_function="MAX")).manifest.description
    assert description.engine == "onnxruntime" and "minimum or maximum" in description.engine_reason


def test_an_engine_that_is_off_by_the_last_digit_of_a_threshold_fails_its_trial():
    nodes, leaves = small_trees(0)
    shifted = nodes | {"nodes_values": np.nextafter(np.float32(nodes["nodes_values"]), np.float32(-9)).tolist()}
    content = tree_model(nodes, leaves, WIDTH)
    assert passes_trial(content, content) and not passes_trial(content, tree_model(shifted, leaves, WIDTH))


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


@pytest.fixture
def loaded_sizes(monkeypatch):
    """Makes a forest of 100 nodes a large one, and notes the size of each graph that onnxruntime is given."""
    sizes, serialize = [], Graph.serialize
    monkeypatch.setattr(forest_parts, "NODES_PER_PART", 50)
    monkeypatch.setattr(Graph, "serialize", lambda graph: sizes.append(len(content := serialize(graph))) or content)
    return sizes


def many_trees(targets=1):
    random = np.random.default_rng(0)
    return random_trees(random, trees=21, depth=4, width=WIDTH, modes=MODES, values=THRESHOLDS, targets=targets)


@pytest.mark.parametrize(
    ("targets", "attributes"),
    [
        (1, {"base_values": [3.0], "aggregate_function": "AVERAGE"}),
        (1, {"classes": 2, "post_transform": "LOGISTIC"}),
        (3, {"classes": 3, "post_transform": "SOFTMAX"}),
    ],
)
def test_a_large_forest_is_tried_in_parts(loaded_sizes, targets, attributes):
    random, content = np.random.default_rng(0), tree_model(*many_trees(targets), WIDTH, **attributes)
    assert_agrees(content, "trees", awkward(random, np.float32), random)
    assert max(loaded_sizes) < len(content) / 3


def test_parts_that_need_different_links_are_tried_as_a_whole(loaded_sizes):
    """onnxruntime gives the other class 1 − s if no vote is negative, and else −s."""
    random, (nodes, leaves) = np.random.default_rng(0), many_trees()
    leaves["weights"] = [*np.abs(leaves["weights"][:-1]).tolist(), -1.0]
    assert_agrees(content := tree_model(nodes, leaves, WIDTH, classes=2), "trees", awkward(random, np.float32), random)
    assert max(loaded_sizes) > 0.9 * len(content)


def test_a_fault_in_the_last_part_is_found(loaded_sizes):
    nodes, leaves = many_trees()
    nodes["nodes_featureids"][max(np.flatnonzero(np.array(nodes["nodes_modes"]) != "LEAF"))] = WIDTH
    with pytest.raises(EffectdError, match="cannot score"):
        load(tree_model(nodes, leaves, WIDTH))


@pytest.mark.parametrize("targets", [1, 3])
def test_a_forest_read_in_parts_is_the_same_forest(monkeypatch, targets):
    content = tree_model(*many_trees(targets), WIDTH, aggregate_function="AVERAGE")
    whole = read_forest(onnx.load_from_string(content).graph.node[0], WIDTH)
    monkeypatch.setattr(forest_parts, "NODES_PER_PART", 50)
    (node,) = parse_model(content, {}).graph.node
    assert len(list(forest_parts.ensemble_parts(node))) > 2 and len(whole.members)
    for own, expected in zip(read_forest(node, WIDTH), whole, strict=True):
        np.testing.assert_array_equal(own, expected)


@pytest.mark.parametrize("largest", [127, 128, -129, 2**15, -(2**31) - 1, 2**63 - 1])
def test_packed_trees_reach_onnxruntime_as_the_file_has_them(largest):
    nodes, leaves = many_trees(3)
    nodes["nodes_featureids"][-1] = largest
    content = tree_model(nodes, leaves, WIDTH, classes=3)
    packed, original = parse_model(content, {}), onnx.load_from_string(content)
    assert packed.graph.node[0] != original.graph.node[0]
    sent = onnx.load_from_string(Graph.of(packed, packed.graph.output[-1].name).serialize())
    assert sent.graph.node[0] == original.graph.node[0]
