"""The engines for distance models and for several tree ensembles against onnxruntime, on fitted models."""

import numpy as np
import onnx
import pytest
import skl2onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, OneClassSVM

from effectd.models.onnx.engines.choice import fast_engine
from tests.support.engines import WIDTH, assert_agrees, dtypes, load, passes_trial, seeds
from tests.support.graphs import random_trees, tree_model
from tests.support.oracle import session_of

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
BOOSTED, BOOSTED_CLASSES = GradientBoostingRegressor(n_estimators=9), GradientBoostingClassifier(n_estimators=9)


def fitted(model, rows, classes=0, **options):
    a, b, c, _ = (rows - rows.mean(axis=0)).T
    signal = a * b + c + np.random.default_rng(0).normal(size=len(rows))
    target = np.argsort(np.argsort(signal)) * classes // len(rows) if classes else signal
    model.set_params(**{name: 0 for name in model.get_params() if name.endswith("random_state")})
    model.fit(rows, np.column_stack([target, -rows[:, 0]]) if isinstance(model, MultiOutputRegressor) else target)
    options = {"options": {"zipmap": False} if classes else None} | options
    return skl2onnx.to_onnx(model, rows[:1], **options).SerializeToString()


def drawing(random, dtype=np.float32, digits=6, gaps=0.0):
    return lambda shape: np.where(random.random(shape) < gaps, np.nan, random.normal(size=shape).round(digits)).astype(
        dtype
    )


@settings(max_examples=25)
@given(
    seeds,
    dtypes,
    st.sampled_from([0, 3]),
    st.sampled_from([1, 2]),
    st.sampled_from(["uniform", "distance"]),
    st.sampled_from([0, 1, 6]),
)
def test_neighbours_even_with_ties(seed, dtype, classes, power, weights, digits):
    random = np.random.default_rng(seed)
    draw, kind = drawing(random, dtype, digits), KNeighborsClassifier if classes else KNeighborsRegressor
    model = make_pipeline(StandardScaler(), kind(int(random.integers(1, 9)), p=power, weights=weights))
    content = fitted(model, draw((int(random.choice([9, 64, 150])), WIDTH)), classes)
    assert_agrees(content, "neighbours", draw, random, most_rows=60)


@settings(max_examples=20)
@given(seeds, st.sampled_from([0, 2, 3, 5]), st.booleans())
def test_support_vectors(seed, classes, has_probabilities):
    random = np.random.default_rng(seed)
    model = SVC(probability=has_probabilities) if classes else OneClassSVM() if has_probabilities else SVR()
    content = fitted(model, drawing(random)((120, WIDTH)), classes)
    sign = -1 if (classes, has_probabilities) == (2, False) else 1  # The file gives each class the other's score.
    assert_agrees(content, "svm", drawing(random, gaps=0.02 * (classes == 0)), random, most_rows=200, sign=sign)


def test_very_many_classes_take_the_general_engine():
    content = fitted(SVC(probability=True), drawing(np.random.default_rng(0))((450, WIDTH)), 40)
    assert "so many classes" in load(content).manifest.description.engine_reason


def test_a_vote_within_rounding_of_a_tie_is_left_to_onnxruntime():
    content = fitted(SVC(), rows := drawing(np.random.default_rng(0))((120, WIDTH)), 3)
    fast = load(content)
    general = type(fast)(onnx.load_from_string(content), fast.manifest.model_copy(update={"engine": "onnxruntime"}))
    points, jumps = np.linspace(-3, 3, 50, dtype=np.float32), 0
    for row in rows[:20]:
        near = points
        for _ in range(6):  # Zooms in on the largest jump, down to neighbouring numbers.
            found, expected = (m.sweep({2: near}, (0, 1, 2), "response")(list(row[:, None])) for m in (fast, general))
            np.testing.assert_allclose(found, expected, atol=1e-5)
            steps = np.abs(np.diff(expected[..., 0])).max(axis=0)
            near = np.linspace(*near[steps.argmax() :][:2], 50, dtype=np.float32)
        jumps += steps.max() > 0.5
    assert fast.manifest.engine == "svm" and jumps > 10


def test_probes_reach_support_vectors_far_from_zero():
    content = fitted(SVR(), drawing(np.random.default_rng(0))((120, WIDTH)) + 1000)
    doubled = onnx.load_from_string(content)
    (coefficients,) = (
        own.floats for node in doubled.graph.node for own in node.attribute if own.name == "coefficients"
    )
    coefficients[:] = [2 * value for value in coefficients]
    assert passes_trial(content, content) and not passes_trial(content, doubled.SerializeToString())


@pytest.mark.parametrize(
    ("model", "classes", "engine"),
    [
        (AdaBoostRegressor(n_estimators=7), 0, "trees"),
        (AdaBoostClassifier(n_estimators=7), 3, "trees"),
        (BaggingClassifier(n_estimators=4), 2, "trees"),
        (CalibratedClassifierCV(BOOSTED_CLASSES, cv=2), 2, "trees"),
        (CalibratedClassifierCV(RandomForestClassifier(3), cv=2), 3, "trees"),
        (CalibratedClassifierCV(BOOSTED_CLASSES, cv=2, method="isotonic"), 2, "trees"),
        (CalibratedClassifierCV(LinearSVC(), cv=2), 2, "dense"),
        (MultiOutputRegressor(BOOSTED), 0, "trees"),
        (make_pipeline(StandardScaler(), VotingRegressor([("a", BOOSTED), ("b", LinearRegression())])), 0, "trees"),
        (
            VotingClassifier(
                [("a", BOOSTED_CLASSES), ("b", LogisticRegression())], voting="soft", flatten_transform=False
            ),
            3,
            "trees",
        ),
        (StackingRegressor([("a", BOOSTED)], passthrough=True), 0, "trees"),
        (StackingRegressor([("a", BOOSTED), ("b", LinearRegression())], BOOSTED), 0, "trees"),
        (StackingRegressor([("a", BOOSTED)], BOOSTED, passthrough=True), 0, "trees"),
        (StackingClassifier([("a", BOOSTED_CLASSES), ("b", RandomForestClassifier(3))], BOOSTED_CLASSES), 3, "trees"),
        (CalibratedClassifierCV(LinearSVC(), cv=2, method="isotonic"), 2, "dense"),
        (CalibratedClassifierCV(RandomForestClassifier(3), cv=2, method="isotonic"), 3, "trees"),
    ],
    ids=lambda value: value if isinstance(value, str | int) else type(value).__name__,
)
def test_several_ensembles(model, classes, engine):
    random = np.random.default_rng(0)
    draw = drawing(random, digits=1)
    assert_agrees(fitted(model, draw((150, WIDTH)), classes), engine, draw, random)


CALIBRATIONS = {
    "nearest knot": """
        offsets = Sub (y, knots)
        distances = Abs (offsets)
        nearest = ArgMin <axis = 1> (distances)
        z = Gather (heights, nearest)""",
    "broken line": """
        passed = Less (knots, y)
        ones = Cast <to = 7> (passed)
        piece = ReduceSum (ones, across)
        start = Gather (knots, piece)
        slope = Gather (slopes, piece)
        offset = Sub (y, start)
        z = Mul (offset, slope)""",
}


@pytest.mark.parametrize("kind", CALIBRATIONS)
def test_a_calibration_that_jumps_or_is_steep_at_every_score(kind):
    random = np.random.default_rng(0)
    draw = drawing(random, digits=0)
    trees = tree_model(*random_trees(random, trees=30, depth=2, width=WIDTH, modes=["LEQ"], values=[0.5]), WIDTH)
    scores = np.unique(session_of(trees).run(None, {"x": draw((500, WIDTH))})[0])
    knots = np.float32([*np.add.outer(scores, [-2e-3, 2e-3]).ravel(), 1e3])
    steep = np.arange(len(knots)) % 2
    constants = {"knots": knots, "heights": np.float32(random.random(len(knots))), "slopes": np.float32(500 * steep)}
    after = onnx.parser.parse_graph(f"g (float[N,1] y) => (float[N,1] z) {{ {CALIBRATIONS[kind]} }}")
    model = onnx.load_from_string(trees)
    model.graph.node.extend(after.node)
    model.graph.output[0].name = "z"
    for name, values in (constants | {"across": np.array([1])}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    assert_agrees(model.SerializeToString(), "trees", draw, random)


def with_trees_on_top(random, rows, mode):
    """The top trees' thresholds are the very scores that onnxruntime gives these rows."""
    trees = tree_model(*random_trees(random, trees=30, depth=2, width=WIDTH, modes=["LEQ"], values=[0.5]), WIDTH)
    scores = session_of(trees).run(None, {"x": rows})[0].ravel()
    top = tree_model(*random_trees(random, trees=9, depth=3, width=1, modes=[mode], values=scores), 1)
    below, above = map(onnx.load_from_string, (trees, top))
    (node,) = above.graph.node
    node.input[0], node.output[0], below.graph.output[0].name = "y", "z", "z"
    below.graph.node.append(node)
    return below.SerializeToString()


@pytest.mark.parametrize(("rows", "mode"), [(1, "LEQ"), (300, "GTE")])
def test_trees_on_top_of_scores_that_are_at_their_thresholds(rows, mode):
    random = np.random.default_rng(0)
    draw = drawing(random, digits=0)
    assert_agrees(with_trees_on_top(random, draw((rows, WIDTH)), mode), "trees", draw, random)


def test_trees_that_test_a_rounded_score_for_equality_are_left_to_the_general_engine():
    manifest = load(with_trees_on_top(np.random.default_rng(0), np.zeros((1, WIDTH), np.float32), "EQ")).manifest
    assert manifest.engine == "onnxruntime"
    assert "rounding error into a jump" in manifest.description.engine_reason


def test_a_classifier_alone_is_an_ensemble_of_one():
    draw = drawing(np.random.default_rng(0), digits=1)
    model, rows = load(fitted(RandomForestClassifier(3), draw((150, WIDTH)), 3)), list(draw((WIDTH, 9)))
    _, engine = fast_engine(model.graph, model.manifest.inputs, model.manifest.description.features)
    np.testing.assert_allclose(engine.sweep({})(rows), model.sweep({}, (0, 1, 2), "response")(rows), atol=1e-6)


def test_many_points_and_rows_of_several_ensembles_are_scored_in_parts():
    draw = drawing(np.random.default_rng(0), digits=1)
    model = load(fitted(AdaBoostRegressor(n_estimators=40, learning_rate=0.01), draw((150, WIDTH)), 0))
    rows, points = list(draw((WIDTH, 600))), draw(500)
    whole = model.sweep({1: points}, (0,), "response")(rows)
    np.testing.assert_array_equal(whole[:, ::49], model.sweep({1: points[::49]}, (0,), "response")(rows))
