"""Small exports of each kind, built here."""

import numpy as np
import onnx
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from onnx import helper, numpy_helper
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR
from xgboost import XGBClassifier, XGBRegressor

from tests.support import oracle
from tests.support.exports import export, without_directions
from tests.support.graphs import formula, from_text, linear, model_of, tensor
from tests.support.oracle import assert_problem, codes
from tests.support.processes import Service

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(300, 3)).round(2), columns=list("abc"))
SIGNAL = (TABLE.a * TABLE.b + TABLE.a + TABLE.c / 2).to_numpy()
TARGETS = {
    "number": SIGNAL,
    "count": np.exp(SIGNAL / 3).round(),
    "two numbers": np.column_stack([SIGNAL, TABLE.a**2]),
    "binary": (SIGNAL > 0).astype(int),
    "binary text": np.where(SIGNAL > 0, "yes", "no"),
    "three": np.digitize(SIGNAL, [-0.5, 0.5]),
    "three text": np.array(["low", "mid", "top"])[np.digitize(SIGNAL, [-0.5, 0.5])],
}
CAT = {"iterations": 20, "verbose": 0, "allow_writing_files": False}
CASES = [
    (XGBRegressor(n_estimators=20), "number", "trees"),
    (XGBClassifier(n_estimators=20), "binary", "trees"),
    (XGBClassifier(n_estimators=20), "three", "trees"),
    (LGBMRegressor(n_estimators=20, objective="poisson", verbose=-1), "count", "trees"),
    (LGBMRegressor(n_estimators=9, boosting_type="rf", subsample=0.5, subsample_freq=1, verbose=-1), "number", "trees"),
    (LGBMClassifier(n_estimators=20, verbose=-1), "binary text", "trees"),
    (LGBMClassifier(n_estimators=20, verbose=-1), "three", "trees"),
    (CatBoostRegressor(**CAT), "number", "trees"),
    (CatBoostClassifier(**CAT), "binary", "trees"),
    (CatBoostClassifier(**CAT), "three text", "trees"),
    (GradientBoostingClassifier(n_estimators=20), "three text", "trees"),
    (HistGradientBoostingClassifier(max_iter=20), "binary", "trees"),
    (ExtraTreesClassifier(10), "binary text", "trees"),
    (make_pipeline(MinMaxScaler(), RandomForestRegressor(10)), "two numbers", "trees"),
    (LinearRegression(), "two numbers", "dense"),
    (PoissonRegressor(), "count", "dense"),
    (LogisticRegression(), "three text", "dense"),
    (RidgeClassifier(), "three", "dense"),
    (make_pipeline(StandardScaler(), MLPClassifier((16, 8), max_iter=30)), "binary text", "dense"),
    (MLPClassifier((16,), max_iter=30), "three", "dense"),
    (MLPRegressor(hidden_layer_sizes=(8, 8, 8), activation="tanh", max_iter=30), "number", "dense"),
    (OneVsRestClassifier(LogisticRegression()), "three", "dense"),
    (make_pipeline(PolynomialFeatures(), LinearRegression()), "number", "dense"),
    (SVR(), "number", "svm"),
    (SVR(kernel="poly"), "number", "onnxruntime"),
    (KNeighborsClassifier(), "three text", "neighbours"),
    (OneVsRestClassifier(GradientBoostingClassifier(n_estimators=9)), "three", "trees"),
]


def assert_equals_oracle(service, pair, score, table, features, tolerance=2e-5):
    outputs = service.http.get(f"/v1/models/{pair['model']}").json()["outputs"]
    effects = service.effects(pair, feature=features, method=["ice", "ale"], output=outputs, grid_size=12)
    for effect in effects:
        column, feature, grid = outputs.index(effect["output"]), effect["feature"], effect["grid"]

        def predict(rows, column=column):
            return score(rows)[:, column]

        if effect["method"] == "ice":
            expected = oracle.lines(predict, table, feature, grid).mean(axis=0)
            np.testing.assert_allclose(effect["values"], expected, atol=tolerance)
        elif effect["kind"] == "categorical":
            oracle.assert_matches(
                effect, oracle.categorical_ale(predict, table.dropna(subset=feature), feature, grid), tolerance
            )
        else:
            oracle.assert_matches(
                effect, oracle.ale(predict, table.dropna(subset=feature), feature, grid, np.float32), tolerance
            )
    return effects


@pytest.mark.parametrize(
    ("model", "target", "engine"), CASES, ids=lambda value: value if isinstance(value, str) else type(value).__name__
)
def test_a_matrix_export(service, model, target, engine):
    content = export(model.fit(TABLE.to_numpy(np.float32), TARGETS[target]), TABLE)
    pair = service.pair(content, TABLE[["c", "b", "a"]], feature_names=list(TABLE))
    score = oracle.Scorer(content, {onnx.load_from_string(content).graph.input[0].name: list(TABLE)})
    effects = assert_equals_oracle(service, pair, score, TABLE, ["a"])
    assert effects[0]["engine"] == engine
    labels = [str(label) for label in getattr(model, "classes_", [])]
    default = [effect["output"] for effect in service.effects(pair, feature="a")]
    assert default == (labels[1:] if len(labels) == 2 else labels or default) and len(default) == {
        "two": 2,
        "three": 3,
    }.get(target.split()[0], 1)
    if labels and hasattr(model, "predict_proba"):
        assert np.sum([effect["values"] for effect in effects if effect["method"] == "ice"], axis=0) == pytest.approx(
            1, abs=1e-6
        )
    assert (
        service.effects(pair, method="ice", output=default[0])[0]
        == service.ask(
            "effects", pair, {"Cache-Control": "no-cache"}, feature="a", method="ice", output=default[0]
        ).json()["effects"][0]
    )


PEOPLE = pd.DataFrame(
    {
        "hours-per-week": RANDOM.integers(10, 60, 300),
        "Net Worth": np.where(RANDOM.random(300) < 0.1, np.nan, RANDOM.normal(size=300).round(2)),
        "home town": RANDOM.choice(["NA", "none", "007", "Zürich"], 300).astype(object),
    }
)


def people_model(ending, encoder):
    front = make_column_transformer(
        (StandardScaler(), ["hours-per-week"]),
        (SimpleImputer(), ["Net Worth"]),
        (encoder, ["home town"]),
        sparse_threshold=0,
    )
    target = PEOPLE["hours-per-week"] / 20 * (PEOPLE["home town"] == "NA") + PEOPLE["Net Worth"].fillna(2) > 0.7
    return export(make_pipeline(front, ending).fit(PEOPLE, target.astype(int)), PEOPLE)


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OneHotEncoder(drop="first"), OrdinalEncoder()])
@pytest.mark.parametrize(
    ("ending", "engine"),
    [
        (GradientBoostingClassifier(n_estimators=20), "trees"),
        (LogisticRegression(), "dense"),
        (MLPClassifier((8, 8), max_iter=20), "dense"),
        (SVC(probability=True, gamma=0.5), "svm"),
        (KNeighborsClassifier(), "neighbours"),
    ],
)
def test_a_pipeline_with_an_input_for_each_column(service, ending, engine, encoder):
    content = people_model(ending, encoder)
    pair = service.pair(content, PEOPLE)
    score = oracle.Scorer(content, {name: [name] for name in PEOPLE})
    effects = assert_equals_oracle(service, pair, score, PEOPLE, list(PEOPLE))
    assert {(effect["engine"], effect["rows_used"]) for effect in effects if effect["method"] == "ice"} == {
        (engine, 300)
    }
    gap = service.effect(pair, feature="Net_Worth")
    assert gap["feature"] == "Net Worth"
    assert gap["missing"] == {
        "value": pytest.approx(score(PEOPLE.assign(**{"Net Worth": np.nan}))[:, 1].mean(), abs=1e-6),
        "count": PEOPLE["Net Worth"].isna().sum(),
    }
    assert service.effect(pair, feature="HOME_TOWN")["grid"] == ["007", "NA", "none", "Zürich"]


@pytest.mark.parametrize(("unknown", "skipped"), [("ignore", 0), ("error", 7)])
def test_unknown_categories(service, unknown, skipped):
    content = people_model(LogisticRegression(), OneHotEncoder(handle_unknown=unknown))
    table = PEOPLE.assign(**{"home town": PEOPLE["home town"].mask(PEOPLE.index < 7, "Oslo")})
    effect = service.effect(service.pair(content, table), feature="hours-per-week")
    (warning,) = effect["warnings"]
    assert effect["rows_skipped"] == skipped and warning["code"] == "unknown_category"
    assert all(part in warning["detail"] for part in ("7 row", "'home town'", "'Oslo'"))
    strangers = service.pair(content, PEOPLE.assign(**{"home town": "Oslo"}))
    assert_problem(service.ask("effects", strangers), 422, "column_mismatch", "knows none", "'Oslo'")


def test_a_wide_encoding_is_made_a_few_rows_at_a_time(tmp_path):
    table = pd.DataFrame({"size": np.arange(40_000) % 97 / 10, "shop": [f"s{row % 4000}" for row in range(40_000)]})
    front = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    content = export(make_pipeline(front, LinearRegression()).fit(table, 2 * table["size"]), table)
    with Service(tmp_path, workers=1, worker_memory_bytes=700 << 20) as small:
        effect = small.effect(small.pair(content, table), feature="size", method="ale", sample_size="all")
    assert effect["engine"] == "dense"
    np.testing.assert_allclose(np.diff(effect["values"]), 2 * np.diff(effect["grid"]), rtol=1e-3)


def test_inputs_whose_names_an_exporter_has_changed_find_their_columns(service):
    pair = service.pair(formula("hours_per_week * 2 + Net_Worth"), {"hours-per-week": [1, 2], "Net Worth": [10, 30]})
    assert service.effect(pair, feature="hours-per-week")["values"] == [22, 24]


def test_tables_with_other_labels_do_not_share_their_encodings(service):
    content = people_model(LogisticRegression(), OneHotEncoder(handle_unknown="ignore"))
    inputs = {name: [name] for name in PEOPLE}
    for table in PEOPLE, PEOPLE.replace({"none": "Aarau"}), PEOPLE:
        assert_equals_oracle(
            service, service.pair(content, table), oracle.Scorer(content, inputs), table, ["Net Worth"]
        )


def test_labels_match_without_case_and_spaces(service):
    content = people_model(LogisticRegression(), OneHotEncoder())
    untidy = PEOPLE.assign(**{"home town": PEOPLE["home town"].replace({"Zürich": " ZÜRICH ", "007": "7"})}).rename(
        columns=str.upper
    )
    assert [e["values"] for e in service.effects(service.pair(content, untidy))] == [
        e["values"] for e in service.effects(service.pair(content, PEOPLE))
    ]


def test_gaps_reach_only_models_that_handle_them(service):
    table = TABLE.assign(b=TABLE.b.mask(TABLE.index < 20))
    models = XGBRegressor(n_estimators=3), RandomForestRegressor(3), SVR()
    boosted, forest, vectors = (export(model.fit(TABLE.to_numpy(), SIGNAL), TABLE) for model in models)
    for content, skipped in (boosted, 0), (forest, 0), (without_directions(forest), 20), (vectors, 20):
        effect = service.effect(service.pair(content, table, feature_names=list(TABLE)), feature="a")
        assert (effect["rows_skipped"], "rows_skipped" in codes(effect)) == (skipped, bool(skipped))
    assert_problem(
        service.ask("effects", service.pair(content, TABLE.assign(b=np.nan), feature_names=list(TABLE)), feature="a"),
        422,
        "no_usable_rows",
        "'b'",
    )


@pytest.mark.parametrize("base", [None, "grey"])
@pytest.mark.parametrize("holds_labels", [False, True])
def test_one_hot_columns_are_swept_together(service, base, holds_labels):
    colour = pd.Series(["red", "blue", "red", base or "blue"] * 10)
    table = pd.DataFrame(
        {"x": range(40), "colour": colour}
        if holds_labels
        else {"x": range(40), "colour_red": colour == "red", "colour_blue": 1 * (colour == "blue")}
    )
    pair = service.pair(
        linear([10, 1, 100]),
        table,
        feature_names=["colour_red", "x", "colour_blue"],
        one_hot={"colour": {"columns": ["colour_red", "colour_blue"], "base": base}},
    )
    expected = {"red": 29.5, "blue": 119.5} | ({"grey": 19.5} if base else {})
    pdp, ale = (
        dict(zip(effect["grid"], effect["values"], strict=True))
        for effect in service.effects(pair, feature="colour", method=["pdp", "ale"])
    )
    assert pdp == pytest.approx(expected)
    assert ale == pytest.approx({level: value - colour.map(expected).mean() for level, value in expected.items()})
    assert [row["feature"] for row in service.http.get("/v1/features", params=pair).json()] == ["colour", "x"]


def test_rows_that_are_not_one_hot_are_skipped(service):
    table = {"p": [1, 0, 1, 0], "q": [0, 1, 1, 0]}
    effect = service.effect(
        service.pair(linear([1, 2]), table, feature_names=["p", "q"], one_hot={"kind": {"columns": ["p", "q"]}})
    )
    assert (effect["grid"], effect["values"], effect["rows_skipped"]) == (["p", "q"], [1, 2], 2)


@pytest.mark.parametrize(
    ("link", "weights", "expected"),
    [
        ("sigmoid", [[1], [1]], lambda s: 1 / (1 + np.exp(-s))),
        ("exp", [[1], [1]], np.exp),
        ("softmax", [[0, 1], [0, 1]], lambda s: 1 / (1 + np.exp(-s))),
    ],
)
def test_a_link_is_applied_before_averaging(service, link, weights, expected):
    effect = service.effect(service.pair(linear(weights), TABLE, feature_names=["a", "b"], link=link), feature="a")
    assert effect["values"] == pytest.approx([expected(point + TABLE.b).mean() for point in effect["grid"]])


@pytest.mark.parametrize(
    ("body", "engine"),
    [
        ("y = MatMul (x, w)", "dense"),
        ("shape = Constant <value = int64[2] {4, 2}> ()\n flat = Reshape (x, shape)\n y = MatMul (flat, w)", "dense"),
        (
            "z = Constant <value = float[4,2] {0,0,0,0,0,0,0,0}> ()\n moved = Add (x, z)\n y = MatMul (moved, w)",
            "onnxruntime",
        ),
    ],
)
def test_a_fixed_batch(service, body, engine):
    content = from_text(
        f"g (float[4,2] x) => (float[4,1] y) {{ w = Constant <value = float[2,1] {{2, 3}}> ()\n {body} }}"
    )
    effect = service.effect(service.pair(content, TABLE[:37], feature_names=["a", "b"]), feature="a")
    assert effect["values"] == pytest.approx(2 * np.array(effect["grid"]) + 3 * TABLE.b[:37].mean(), abs=1e-5)
    assert effect["engine"] == engine


def test_external_data_comes_only_from_the_upload(service, tmp_path):
    weights = numpy_helper.from_array(np.array([[2.0], [3.0]]), "w")
    (beside := tmp_path / "weights.data").write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, str(beside), offset=0, length=16)
    weights.ClearField("raw_data")
    content = model_of(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        [tensor("x", float, [None, 2])],
        [tensor("y", float, None)],
        [weights],
    )
    names = {"feature_names": ["a", "b"]}
    assert_problem(service.upload("model", content, **names), 422, "invalid_model", "external_data", "weights.data")
    assert_problem(
        service.upload("model", content, files=[("external_data", ("w", b"short"))], **names),
        422,
        "invalid_model",
        "cut short",
    )
    pair = service.pair(
        content, {"a": [0, 1], "b": [0, 0]}, files=[("external_data", ("other", np.array([5.0, 0]).tobytes()))], **names
    )
    assert service.effect(pair, feature="a")["values"] == [0, 5]


def test_names_can_come_from_the_file(service):
    model = onnx.load_from_string(linear([1, 10]))
    helper.set_model_props(model, {"feature_names": '["b", "a"]'})
    assert service.effect(service.pair(model.SerializeToString(), {"a": [0, 1], "b": [0, 0]}), feature="a")[
        "values"
    ] == [0, 10]


def test_names_that_were_mangled_alike_are_not_guessed(service):
    content, table = formula("a_b + 10 * a_b1"), {"a-b": [0, 1], "a.b": [0, 0]}
    assert_problem(
        service.ask("effects", service.pair(content, table)), 422, "column_mismatch", "'a-b', 'a.b'", "`inputs`"
    )
    assert service.effect(service.pair(content, table, inputs={"a_b": ["a-b"], "a_b1": ["a.b"]}), feature="a-b")[
        "values"
    ] == [0, 1]


def test_rows_that_the_runtime_cannot_score_are_skipped(service):
    content = from_text("""g (int64[N] k, double[N] a) => (double[N] y) {
        table = Constant <value = double[9] {1, 2, 3, 4, 5, 6, 7, 8, 9}> ()
        twice = Add (k, k)
        gain = Gather (table, twice)
        y = Mul (gain, a) }""")
    effect = service.effect(service.pair(content, {"k": [0, 1, 50, 1], "a": [0, 1, 0, 1]}), feature="a")
    assert (effect["values"], effect["rows_skipped"]) == (pytest.approx([0, 7 / 3]), 1)


def test_an_output_for_each_class_is_one_classifier(service):
    model = LogisticRegression().fit(TABLE.to_numpy(), TARGETS["binary text"])
    split, whole = (
        service.effects(service.pair(export(model, TABLE, options={"zipmap": way}), TABLE, feature_names=list(TABLE)))
        for way in ("columns", True)
    )
    assert split == whole and split[0]["output"] == "yes"


@pytest.mark.parametrize(("labels", "metadata"), [(["a", "b"], {}), (["A", "B"], {"accepts_missing": ["c"]})])
def test_a_level_for_none_gets_the_gaps(service, labels, metadata):
    table = pd.DataFrame({"c": pd.Series([*labels, None] * 5, dtype=object)})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["c"])), LinearRegression()).fit(
        table, [1, 2, 7] * 5
    )
    effect = service.effect(service.pair(export(model, table), table.assign(other=1), **metadata))
    assert (effect["grid"], effect["missing"]) == (labels, {"value": pytest.approx(7, abs=1e-3), "count": 5})


def test_an_embedding_behind_a_wrap_of_negative_codes_is_categorical(service):
    content = from_text("""g (int64[N] k) => (float[N] y) {
        table = Constant <value = float[3] {5, 6, 9}> ()
        zero = Constant <value = int64 {0}> ()
        size = Constant <value = int64 {3}> ()
        negative = Less (k, zero)
        wrapped = Add (k, size)
        code = Where (negative, wrapped, k)
        y = Gather (table, code) }""")
    effect = service.effect(service.pair(content, {"k": [0, 1, 2, 7]}))
    assert (effect["grid"], effect["values"], codes(effect)) == (
        ["0", "1", "2"],
        pytest.approx([5, 6, 9]),
        {"unknown_category"},
    )


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(
    ("target", "classes", "output"),
    [("binary", None, "1"), ("binary text", None, "yes"), ("binary", ["bad", "good"], "good"), ("binary", [1, 0], "1")],
)
def test_a_binary_svc_gives_its_decision_function(service, kernel, target, classes, output):
    model = SVC(kernel=kernel).fit(TABLE.to_numpy(), TARGETS[target])
    pair = service.pair(export(model, TABLE), TABLE, feature_names=list(TABLE), classes=classes)
    effect = service.effect(pair, feature="a", output=output, grid_size=6)
    expected = oracle.lines(lambda rows: model.decision_function(rows.to_numpy()), TABLE, "a", effect["grid"])
    assert effect["values"] == pytest.approx(expected.mean(axis=0), abs=1e-3) and not codes(effect)
    assert effect["engine"] == ("svm" if kernel == "rbf" else "onnxruntime")


@pytest.mark.parametrize(
    ("model", "phrase"),
    [(ExtraTreesClassifier(3), "shape [3, 512, 2]"), (MultiOutputClassifier(LogisticRegression()), "sequence")],
)
def test_a_multi_label_model_is_refused_by_its_shape(service, model, phrase):
    content = export(model.fit(TABLE.to_numpy(), 1 * (TABLE.to_numpy() > 0)), TABLE, options={"zipmap": False})
    refusal = service.upload("model", content, feature_names=list(TABLE))
    assert_problem(refusal, 422, "invalid_model", phrase, "multi-label")


def test_labels_in_the_place_of_category_codes_are_refused(service):
    table = pd.DataFrame({"shop": pd.Categorical(np.arange(300) % 3 * 10 + 10), "b": TABLE.b})
    model = LGBMRegressor(verbose=-1).fit(table, (table.shop == 20) + 2 * (table.shop == 30) + table.b)
    content, names = export(model, table), ["shop", "b"]
    for metadata in {}, {"categorical": ["shop"]}:
        refusal = service.ask("effects", service.pair(content, table, feature_names=names, **metadata), feature="b")
        assert_problem(refusal, 422, "column_mismatch", "'shop'", "`categories`", "'10', '20', '30'")
    labelled = service.pair(content, table, feature_names=names, categories={"shop": [10, 20, 30]})
    coded = service.pair(content, table.assign(shop=table.shop.cat.codes), feature_names=names)
    for pair in labelled, coded:
        assert service.effect(pair, feature="shop", center="start")["values"] == pytest.approx([0, 1, 2], abs=0.1)


def one_input(body, shape="N,1", output="float[N,1] y"):
    return from_text(f"g (float[{shape}] x) => ({output}) {{ {body} }}")


def future_opset():
    model = onnx.load_from_string(one_input("y = Relu (x)"))
    model.opset_import[0].version = 999
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("content", "metadata", "phrase"),
    [
        (b"", {}, "not an ONNX model"),
        (b"a,b\n1,2\n", {}, "not an ONNX model"),
        (linear([1, 2])[:-30], {}, "not an ONNX model"),
        (one_input("y = Frobnicate (x)"), {}, "Frobnicate"),
        (future_opset(), {}, "999"),
        (one_input("y = Relu (x)", "N,3,8,8"), {}, "not tabular"),
        (one_input("noise = RandomNormalLike (x)\n y = Add (x, noise)"), {}, "random"),
        (
            one_input(
                "p = Constant <value = float {0.5}> ()\n on = Constant <value = bool {1}> ()\n y = Dropout (x, p, on)"
            ),
            {},
            "random",
        ),
        (one_input("mean = ReduceMean (x)\n y = Sub (x, mean)"), {}, "affect each other"),
        (one_input("y = Softmax <axis = 0> (x)", "8,1"), {}, "affect each other"),
        (one_input("axis = Constant <value = int64 {0}> ()\n y = CumSum (x, axis)"), {}, "affect each other"),
        (one_input("y = ArgMax <axis = 1> (x)", output="int64[N,1] y"), {}, "only labels"),
        (linear([1, 2]), {}, "`feature_names`"),
        (linear([1, 2]), {"feature_names": ["a"]}, "takes 2"),
        (linear([1, 2]), {"feature_names": ["a", "b"], "categorical": ["aa"]}, "Did you mean 'a'"),
        (linear([1, 2]), {"feature_names": ["a", "b"], "output_tensor": "z"}, "no output 'z'"),
        (linear([1, 2]), {"feature_names": ["a", "b"], "classes": [1, 2, 3]}, "3 labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_is_refused_with_the_reason_and_leaves_nothing(service, content, metadata, phrase):
    before = set(service.storage.rglob("*"))
    assert_problem(service.upload("model", content, "refused", **metadata), 422, "invalid_model", phrase)
    assert set(service.storage.rglob("*")) == before
