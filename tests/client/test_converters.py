"""Fitted objects through a real service, against their own predictions and brute-force curves."""

import json
import pickle
import subprocess
import sys

import catboost
import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
import yaml
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from effectd.client import Client
from effectd.client.converters import export_mlflow, export_model

pytestmark = pytest.mark.filterwarnings("ignore")

TOWNS = ["Zürich", "Bern", "St. Gallen", "Basel", "Genève", "Chur", "Zug", "Thun"]
NUMBERS = ["age", "income (€)", "rate"]
TEXTS = ["town", "plan"]
XGB = {"n_estimators": 15, "max_depth": 4, "n_jobs": 1}
LGBM = {"n_estimators": 15, "min_child_samples": 5, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
CAT = {"iterations": 15, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
FOREST = {"n_estimators": 8, "random_state": 0}


def register_fitted(service, model, sample, **metadata):
    """Registers a fitted object or an MLflow folder, and returns the model's description."""
    with Client(service.url) as client:
        described = client.register_model(model, sample=sample, **metadata).model_dump()
    export = (export_mlflow if hasattr(model, "glob") else export_model)(model, sample, metadata)
    if export.sample is not None:
        served = predictions(service, described, export.sample)
        np.testing.assert_allclose(served, export.sample[export.expected], atol=1e-3 * served.std(), rtol=0)
        assert described["verified"]
    return described


def lines(service, described, table, feature, **parameters):
    """The grid, and every row's ICE curves, shaped [rows, points, outputs]."""
    with Client(service.url) as client:
        pair = {"model": described["id"], "dataset": client.register_dataset(table).id}
    effects = service.effects(
        pair, feature=feature, method="ice", output=described["outputs"], ice_lines=len(table), **parameters
    )
    effects.sort(key=lambda effect: described["outputs"].index(effect["output"]))
    assert effects[0]["ice"]["row_ids"] == list(range(len(table)))
    return effects[0]["grid"], np.stack([effect["ice"]["lines"] for effect in effects], axis=2)


def predictions(service, described, table):
    """Each row's ICE curve at its own age, shaped [rows, outputs]."""
    ages, positions = np.unique(table.age.to_numpy(float), return_inverse=True)
    return lines(service, described, table, "age", grid=ages.tolist())[1][np.arange(len(table)), positions]


def own_scores(model, table):
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    scores = np.reshape(getattr(model, method)(table), (len(table), -1))
    return (
        np.hstack([-scores, scores])
        if method == "decision_function" and len(getattr(model, "classes_", ())) == 2
        else scores
    )


def assert_curves(service, described, predict, table, features=("age", "town"), tolerance=2e-5, **parameters):
    for feature in (name for name in features if name in table):
        grid, curves = lines(service, described, table, feature, grid_size=6, **parameters)
        column = table[feature]
        dtype = column.dtype if isinstance(grid[0], str) or column.dtype == np.float32 else float
        expected = np.stack(
            [predict(table.assign(**{feature: pd.Series(point, table.index, dtype)})) for point in grid], 1
        )
        np.testing.assert_allclose(
            curves, expected.reshape(curves.shape), atol=tolerance * np.abs(expected).max(), rtol=0
        )


def customers(seed=0, rows=240, missing=False):
    """A table, and targets that depend on all of its columns."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "town": random.choice(TOWNS, rows, p=[0.3, 0.2, 0.15, 0.1, 0.1, 0.1, 0.03, 0.02]),
            "income (€)": random.lognormal(10, 0.5, rows).round(2),
            "plan": random.choice(["free", "basic", "premium"], rows),
            "rate": random.integers(0, 30, rows) / 10,
            "member": random.random(rows) < 0.4,
            "store": random.choice([3, 7, 20, 16_777_217], rows),
        }
    )
    signal = np.sin(table.age / 9) + np.log(table["income (€)"]) - 10 + table.rate / 2 + table.member
    signal += table.town.map(TOWNS.index) % 3 - (table.plan == "free") + (table.store == 7) - 2
    if missing:
        for name in ["income (€)", "rate", "town"]:
            is_missing = random.random(rows) < 0.15
            table[name], signal = table[name].mask(is_missing), signal + 2 * is_missing - 0.3
    noisy = signal + random.normal(0, 0.3, rows)
    return table, {
        "number": noisy,
        "count": random.poisson(np.exp(signal / 3)) + 0.5,
        "two": np.where(noisy > 0, "yes", "no"),
        "flag": noisy > 0,
        "three": np.digitize(noisy, [-0.5, 1]),
        "pair": np.column_stack([noisy, table.age / 10]),
    }


def numbers(table):
    return table[NUMBERS]


def singles(table):
    return table[NUMBERS].astype(np.float32)


def as_categories(table):
    plans = pd.CategoricalDtype(["free", "basic", "premium"])
    return table.astype({"town": pd.CategoricalDtype(TOWNS), "plan": plans, "store": "category"})


def as_objects(table):
    return table.astype(dict.fromkeys(TEXTS, object))


def with_none(table):
    return as_objects(table).assign(town=table.town.astype(object).where(table.town.notna(), None))


def nullable(table):
    return table.convert_dtypes().assign(town=table.town.fillna("?").astype("string"))


def encoded(*last, encoder=None, texts=TEXTS, numeric=None, **options):
    encoder = OneHotEncoder(handle_unknown="ignore") if encoder is None else encoder
    numeric = StandardScaler() if numeric is None else numeric
    return make_pipeline(make_column_transformer((numeric, NUMBERS), (encoder, texts), **options), *last)


def imputed(*last, marker=np.nan, **options):
    text = make_pipeline(SimpleImputer(missing_values=marker, **options), OneHotEncoder())
    return encoded(*last, encoder=text, numeric=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()))


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


def passed_on(last):
    columns = make_column_transformer(
        (StandardScaler(), NUMBERS), remainder="passthrough", verbose_feature_names_out=False
    )
    return make_pipeline(columns.set_output(transform="pandas"), last)


def case(name, model, target="number", columns=lambda table: table, missing=False, engine="trees"):
    return pytest.param(model, target, columns, missing, engine, id=name)


TREE = DecisionTreeRegressor(random_state=0)
HGB = {"max_iter": 12, "min_samples_leaf": 5}
LOGISTIC = linear_model.LogisticRegression()
ORDINAL = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
CASES = [
    case("scaler, XGBoost", scaled(xgboost.XGBRegressor(**XGB)), columns=numbers, missing=True),
    case("float32 scaler, XGBoost", scaled(xgboost.XGBRegressor(**XGB)), columns=singles),
    case(
        "sparse one-hot, XGBoost",
        encoded(xgboost.XGBClassifier(**XGB), numeric="passthrough", sparse_threshold=1),
        "three",
    ),
    case(
        "sparse scaler, XGBoost",
        encoded(StandardScaler(with_mean=False), xgboost.XGBRegressor(**XGB), sparse_threshold=1),
    ),
    case("one-hot, LightGBM", encoded(lightgbm.LGBMClassifier(**LGBM), sparse_threshold=1), "two", missing=True),
    case("one-hot, CatBoost", encoded(catboost.CatBoostRegressor(**CAT))),
    case(
        "categories, XGBoost",
        passed_on(xgboost.XGBRegressor(**XGB, enable_categorical=True)),
        columns=as_categories,
        missing=True,
    ),
    case("categories, LightGBM", passed_on(lightgbm.LGBMRegressor(**LGBM)), columns=as_categories, missing=True),
    case(
        "text, CatBoost",
        passed_on(catboost.CatBoostRegressor(**CAT, cat_features=[*TEXTS, "store"], one_hot_max_size=9)),
    ),
    case("bare XGBoost", xgboost.XGBClassifier(**XGB, enable_categorical=True), "flag", as_categories, True),
    case("bare XGBoost, 0 is missing", xgboost.XGBRegressor(**XGB, missing=0), columns=numbers),
    case("bare LightGBM", lightgbm.LGBMClassifier(**LGBM), "two", as_categories, True),
    case("bare CatBoost", catboost.CatBoostClassifier(**CAT), "three", numbers, True),
    case("bare CatBoost, Poisson", catboost.CatBoostRegressor(**CAT, loss_function="Poisson"), "count", numbers),
    case("deep tree, standard", scaled(TREE), columns=numbers),
    case("deep tree, min-max", make_pipeline(preprocessing.MinMaxScaler(clip=True), TREE), columns=numbers),
    case("deep tree, robust", make_pipeline(preprocessing.RobustScaler(), TREE), columns=singles),
    case("deep tree, max-abs", make_pipeline(preprocessing.MaxAbsScaler(), TREE), "pair", numbers),
    case("forest, missing", ensemble.RandomForestClassifier(**FOREST), "two", numbers, True),
    case(
        "extra trees, missing", encoded(ensemble.ExtraTreesClassifier(**FOREST), encoder=ORDINAL), "three", missing=True
    ),
    case("bagging", ensemble.BaggingClassifier(max_features=2, **FOREST), "three", numbers, True),
    case("boosting", encoded(ensemble.GradientBoostingClassifier(**FOREST)), "three"),
    case("boosting, exponential", ensemble.GradientBoostingClassifier(loss="exponential", **FOREST), "flag", numbers),
    case("histogram, categories", ensemble.HistGradientBoostingClassifier(**HGB), "three", as_categories, True),
    case(
        "histogram, text",
        ensemble.HistGradientBoostingRegressor(categorical_features=[*TEXTS, "store"], **HGB),
        missing=True,
    ),
    case("histogram, Poisson", encoded(ensemble.HistGradientBoostingRegressor(loss="poisson", **HGB)), "count"),
    case("discriminant", encoded(LinearDiscriminantAnalysis()), "two", engine="dense"),
    case("imputed text", imputed(ensemble.GradientBoostingRegressor(**FOREST), strategy="most_frequent"), missing=True),
    case("imputed objects", imputed(LOGISTIC, strategy="constant"), "two", as_objects, True, "dense"),
    case(
        "imputed categories",
        imputed(TREE, strategy="most_frequent", add_indicator=True),
        columns=as_categories,
        missing=True,
    ),
    case("None is not imputed", imputed(TREE, strategy="constant"), columns=with_none, missing=True),
    case("None is imputed", imputed(TREE, marker=None, strategy="constant"), columns=with_none, missing=True),
    case("nothing to impute", imputed(TREE, marker="?", strategy="constant")),
    case("nullable types", imputed(TREE, marker="?", strategy="most_frequent"), columns=nullable, missing=True),
    case(
        "numbers as levels",
        encoded(LOGISTIC, encoder=OneHotEncoder(drop="first"), texts=[*TEXTS, "store", "member"]),
        "three",
        engine="dense",
    ),
    case(
        "rare levels",
        encoded(
            linear_model.Ridge(),
            encoder=OneHotEncoder(min_frequency=15, handle_unknown="infrequent_if_exist"),
            texts=["town", "store"],
        ),
        engine="dense",
    ),
    case(
        "target encoder",
        encoded(ensemble.HistGradientBoostingClassifier(**HGB), encoder=preprocessing.TargetEncoder()),
        "three",
        missing=True,
    ),
    case("bins", make_pipeline(preprocessing.KBinsDiscretizer([3, 6, 4]), LOGISTIC), "flag", numbers, engine="dense"),
    case(
        "union",
        make_pipeline(
            make_union(FunctionTransformer(np.log1p), StandardScaler()),
            SelectKBest(f_regression, k=5),
            linear_model.Lasso(0.01),
        ),
        "number",
        numbers,
        engine="dense",
    ),
    case(
        "search",
        GridSearchCV(encoded(xgboost.XGBClassifier(**XGB)), {"xgbclassifier__max_depth": [1, 3]}, cv=2),
        "flag",
    ),
    case("threshold", FixedThresholdClassifier(encoded(LOGISTIC), threshold=0.3), "two", engine="dense"),
    case(
        "frozen", make_pipeline(FrozenEstimator(StandardScaler().fit(numbers(customers(2)[0]))), TREE), columns=numbers
    ),
    case("elimination", RFE(TREE, n_features_to_select=2), columns=numbers),
    case(
        "voting",
        ensemble.VotingClassifier(
            [("a", encoded(LOGISTIC)), ("b", encoded(lightgbm.LGBMClassifier(**LGBM)))], voting="soft", weights=[1, 3]
        ),
        "two",
    ),
    case(
        "stacking",
        encoded(
            ensemble.StackingClassifier(
                [("a", ensemble.RandomForestClassifier(**FOREST)), ("b", xgboost.XGBClassifier(**XGB))], cv=2
            )
        ),
        "flag",
    ),
    case("calibrated", CalibratedClassifierCV(encoded(lightgbm.LGBMClassifier(**LGBM)), cv=2), "three"),
    *(
        case(f"calibrated {name}, {target}", CalibratedClassifierCV(encoded(member), cv=2), target, engine=engine)
        for name, member, engine in [
            ("forest", ensemble.RandomForestClassifier(7, random_state=0), "trees"),
            ("XGBoost", xgboost.XGBClassifier(**XGB), "trees"),
            ("boosting", ensemble.GradientBoostingClassifier(n_estimators=30), "trees"),
            ("logistic", LOGISTIC, None),
        ]
        for target in ("flag", "three")
    ),
    case(
        "isotonic boosting",
        CalibratedClassifierCV(encoded(lightgbm.LGBMClassifier(**LGBM)), method="isotonic", cv=2),
        "two",
        engine=None,
    ),
    *(
        case(f"categorical {type(model).__name__}", model.set_params(categorical_features=TEXTS), target, missing=True)
        for model, target in [
            (DecisionTreeRegressor(random_state=0), "number"),
            (ensemble.RandomForestClassifier(5, random_state=0), "two"),
            (ensemble.ExtraTreesRegressor(5, random_state=0), "number"),
        ]
    ),
    case("isotonic", CalibratedClassifierCV(encoded(svm.LinearSVC()), method="isotonic", cv=2), "two", engine=None),
    case("several targets", MultiOutputRegressor(xgboost.XGBRegressor(**XGB)), "pair", numbers),
    case("scaled target", TransformedTargetRegressor(TREE, transformer=StandardScaler()), columns=numbers),
    case("ridge classifier", encoded(linear_model.RidgeClassifier()), "two", engine="dense"),
    case("support vectors", scaled(svm.SVC()), "two", numbers, engine="svm"),
    case("support vector regression", encoded(svm.SVR()), engine="svm"),
    case("network", encoded(MLPClassifier((8,), max_iter=20, random_state=0)), "two", engine="dense"),
    case("neighbours", scaled(KNeighborsRegressor()), columns=numbers, engine="neighbours"),
    case("components", scaled(PCA(2), TREE), columns=numbers, engine=None),
    case("polynomial", scaled(preprocessing.PolynomialFeatures(), linear_model.Ridge()), columns=numbers, engine=None),
    case("naive Bayes", scaled(GaussianNB()), "three", numbers, engine=None),
]


@pytest.mark.parametrize(("model", "target", "columns", "missing", "engine"), CASES)
def test_curves_are_the_fitted_objects_own(service, model, target, columns, missing, engine):
    table, targets = customers(missing=missing)
    model = pickle.loads(pickle.dumps(model)).fit(columns(table), targets[target])
    before, sample = own_scores(model, columns(table)), columns(table)
    described = register_fitted(service, model, sample)
    assert described["engine"] == (engine or described["engine"]), described["engine_reason"]
    labels = {"two": ["no", "yes"], "flag": ["false", "true"], "three": ["0", "1", "2"]}
    if target in labels:
        assert [
            label.replace("0", "false").replace("1", "true") if target == "flag" else label
            for label in described["outputs"]
        ] == labels[target]
    pd.testing.assert_frame_equal(sample, columns(table))
    np.testing.assert_array_equal(own_scores(model, sample), before)
    others = columns(customers(seed=1, rows=60, missing=missing)[0])
    assert_curves(service, described, lambda rows: own_scores(model, rows), others)


@pytest.mark.parametrize(
    "model",
    [
        encoded(ensemble.HistGradientBoostingRegressor(loss="gamma", **HGB)),
        encoded(linear_model.PoissonRegressor(alpha=0, tol=1e-15)),
        encoded(linear_model.GammaRegressor(alpha=0, tol=1e-15)),
        encoded(linear_model.TweedieRegressor(power=1.5, alpha=0, tol=1e-15)),
        encoded(lightgbm.LGBMRegressor(objective="gamma", **LGBM)),
        TransformedTargetRegressor(encoded(linear_model.Ridge()), func=np.log, inverse_func=np.exp),
    ],
)
def test_the_log_scale_is_exact_below_where_predictions_would_be_clipped(service, model):
    table, targets = customers()
    model.fit(table, targets["count"] * 1e-7)
    assert np.log(model.predict(table)).std() > 0.1
    described = register_fitted(service, model, table)
    assert described["engine"] in ("trees", "dense")
    assert_curves(service, described, lambda rows: np.log(model.predict(rows)), table[:40], tolerance=1e-6, scale="log")


def test_levels_and_missing_values_come_from_the_model_and_not_from_the_sample(service):
    table, targets = customers(missing=True)
    steps = (SimpleImputer(), ["rate"]), ("passthrough", ["age"]), (OneHotEncoder(handle_unknown="ignore"), ["town"])
    model = make_pipeline(make_column_transformer(*steps, (OneHotEncoder(), ["plan"])), linear_model.Ridge())
    model.fit(table, targets["number"])
    described = register_fitted(service, model, table.dropna().query("town == 'Bern'").assign(target=1).iloc[:, ::-1])
    features = {own["name"]: own for own in described["features"]}
    assert {name: own["accepts_missing"] for name, own in features.items()} == {
        "age": False,
        "town": True,
        "plan": False,
        "rate": True,
    }
    assert sorted(features["town"]["levels"]) == sorted(TOWNS)
    others = table[:40].assign(town=table.town[:40].replace("Basel", "Paris"))
    assert_curves(service, described, model.predict, others, ["age"])
    # The model raises an error for a plan that it has not seen, so such rows are left out.
    pair = {
        "model": described["id"],
        "dataset": service.register("dataset", table.replace("free", "gold").to_csv().encode()),
    }
    known = table[table.plan != "free"]
    assert service.effect(pair, feature="age", grid=[30])["values"] == pytest.approx(
        [model.predict(known.assign(age=30)).mean()]
    )


def test_missing_values_are_refused_where_the_public_converter_loses_them(service):
    table = numbers(customers()[0])
    model = make_pipeline(preprocessing.SplineTransformer(handle_missing="zeros"), linear_model.Ridge())
    described = register_fitted(service, model.fit(table, customers()[1]["number"]), table)
    assert not any(own["accepts_missing"] for own in described["features"])
    assert_curves(service, described, model.predict, table[:40])
    with pytest.raises(ValueError, match=r"SplineTransformer.*(other results|missing values)"):
        export_model(model, numbers(customers(missing=True)[0]), {})


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize(
    "member",
    [
        ensemble.HistGradientBoostingClassifier(max_iter=60, learning_rate=0.7),
        lightgbm.LGBMClassifier(n_estimators=60, learning_rate=0.7, n_jobs=1, verbose=-1),
        scaled(MLPClassifier((8,), learning_rate_init=0.05, random_state=0)),
    ],
    ids=lambda member: type(member).__name__,
)
def test_the_calibration_of_probabilities_that_float32_rounds_to_one(service, member, method):
    table, target = load_breast_cancer(return_X_y=True, as_frame=True)
    table = table.rename(columns={"worst radius": "age"})
    model = CalibratedClassifierCV(member, method=method, cv=2).fit(table[100:], target[100:])
    assert (model.calibrated_classifiers_[0].estimator.predict_proba(table)[:, 1] > 1 - 1e-8).any()
    described = register_fitted(service, model, table[100:])
    assert_curves(service, described, lambda rows: own_scores(model, rows), table[:100], tolerance=3e-4)


def test_an_isolation_forest_with_missing_values(service):
    table = numbers(customers(missing=True)[0])
    model = ensemble.IsolationForest(n_estimators=3, max_samples=16, random_state=0).fit(table)
    assert_curves(service, register_fitted(service, model, table), model.decision_function, table[:40])


@pytest.mark.parametrize(
    "model",
    [scaled(TREE), xgboost.XGBRegressor(**XGB), lightgbm.LGBMRegressor(**LGBM), catboost.CatBoostRegressor(**CAT)],
)
def test_an_array_takes_the_users_names_labels_and_link(service, model):
    table, targets = customers()
    codes = table[NUMBERS].assign(town=table.town.map(TOWNS.index)).to_numpy()
    model.fit(codes, targets["number"])
    with pytest.raises(ValueError, match="`feature_names`"):
        export_model(model, codes, {})
    names = [*NUMBERS, "town"]
    described = register_fitted(service, model, codes, feature_names=names, categories={"town": TOWNS}, link="exp")
    assert_curves(
        service,
        described,
        lambda rows: np.exp(model.predict(rows.assign(town=rows.town.map(TOWNS.index)).to_numpy())),
        table[names][:40],
    )


@pytest.mark.parametrize("model", [imputed(TREE, strategy="constant"), encoded(xgboost.XGBRegressor(**XGB))])
def test_a_polars_frame(service, model):
    polars = pytest.importorskip("polars")
    table, targets = customers(missing=True)
    model.fit(polars.from_pandas(table), targets["number"])
    described = register_fitted(service, model, polars.from_pandas(table))
    assert_curves(service, described, lambda rows: model.predict(polars.from_pandas(rows)), table[:40])


def test_the_users_one_hot_columns_are_one_feature(service):
    table, targets = customers()
    plans = ["plan_basic", "plan_free", "plan_premium"]
    dummies = pd.get_dummies(table[["age", "plan"]])
    model = DecisionTreeRegressor(max_depth=5).fit(dummies, targets["number"])
    described = register_fitted(service, model, dummies, one_hot={"plan": {"columns": plans}})

    def predict(rows):
        return model.predict(pd.get_dummies(rows).reindex(columns=dummies.columns, fill_value=False))

    assert_curves(service, described, predict, table[["age", "plan"]][:40], ["plan"])


def train_xgboost(table, target, **parameters):
    rows = xgboost.DMatrix(table, target, enable_categorical=True)
    noise = xgboost.DMatrix(table, np.roll(target, 1), enable_categorical=True)
    parameters |= {"nthread": 1}
    return xgboost.train(parameters, rows, 20, evals=[(noise, "noise")], early_stopping_rounds=5, verbose_eval=False)


def test_boosters_without_a_wrapper(service):
    table, targets = customers(missing=True)
    table = as_categories(table)
    booster = train_xgboost(table, targets["flag"], objective="binary:logistic")
    best = booster.best_iteration
    assert best + 1 < booster.num_boosted_rounds()

    def both(second):
        return np.column_stack([1 - second, second])

    described = register_fitted(service, booster, table)
    assert booster.best_iteration == best
    assert_curves(service, described, lambda rows: both(booster.inplace_predict(rows)), table[:40])
    register_fitted(service, train_xgboost(table, targets["three"], objective="multi:softmax", num_class=3), table)
    booster = lightgbm.train(LGBM | {"objective": "binary"}, lightgbm.Dataset(table, targets["flag"]))
    assert_curves(
        service, register_fitted(service, booster, table), lambda rows: both(booster.predict(rows)), table[:40]
    )


def test_a_booster_needs_no_sample_and_a_large_one_is_cut_down(service):
    table, targets = customers(rows=5000)
    model = lightgbm.LGBMClassifier(**LGBM).fit(numbers(table), targets["two"])
    alone, sampled = export_model(model, None, {}), export_model(model, table, {"classes": ["stays", "leaves"]})
    assert (alone.file, alone.sample, alone.expected) == (model.booster_.model_to_string().encode(), None, [])
    assert register_fitted(service, model, None)["outputs"] == ["no", "yes"]
    assert sampled.metadata == {"feature_names": NUMBERS, "classes": ["stays", "leaves"]}
    assert list(sampled.sample) == NUMBERS + sampled.expected
    assert len(sampled.sample) == 2000
    np.testing.assert_array_equal(sampled.sample[sampled.expected], model.predict_proba(sampled.sample[NUMBERS]))


class Capped(DecisionTreeRegressor):
    def predict(self, rows):
        return np.minimum(super().predict(rows), 100)


@pytest.mark.parametrize(
    ("model", "target", "error", "cause"),
    [
        (
            make_pipeline(FunctionTransformer(lambda rows: rows.clip(0, 1e9)), TREE),
            "number",
            ValueError,
            "calls <lambda>",
        ),
        (Capped(), "number", ValueError, "Capped.*`predict` is not scikit-learn's"),
        (
            make_pipeline(RBFSampler(), TREE),
            "number",
            ValueError,
            "RBFSampler.*skl2onnx cannot",
        ),
        (ensemble.BaggingRegressor(DecisionTreeRegressor(categorical_features=[0]), 2), "number", ValueError, "Encode"),
        (ensemble.AdaBoostRegressor(DecisionTreeRegressor(categorical_features=[0])), "number", ValueError, "Encode"),
        (scaled(KernelRidge()), "count", ValueError, "KernelRidge.*skl2onnx"),
        (ensemble.VotingClassifier([("a", DecisionTreeClassifier())]), "two", ValueError, "no probabilities or scores"),
        (MultiOutputClassifier(DecisionTreeClassifier()), "flags", ValueError, "several targets"),
        (scaled(xgboost.XGBRegressor(booster="gblinear", n_jobs=1)), "number", ValueError, "gblinear"),
        (KMeans(2), "number", TypeError, "regressor, a classifier"),
        (StandardScaler(), "number", TypeError, "regressor, a classifier"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_its_cause(model, target, error, cause):
    table, targets = customers()
    model.fit(numbers(table), (targets | {"flags": targets["pair"] > 2})[target])
    with pytest.raises(error, match=cause):
        export_model(model, numbers(table), {})


@pytest.mark.parametrize(
    "model",
    [
        scaled(DecisionTreeRegressor()),
        GridSearchCV(TREE, {}),
        xgboost.XGBRegressor(),
        xgboost.Booster(),
        lightgbm.LGBMClassifier(),
        catboost.CatBoostRegressor(),
    ],
)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(ValueError, match="is not fitted"):
        export_model(model, numbers(customers()[0]), {})


def test_wrong_arguments_get_a_clear_error():
    table, targets = customers()
    rows = numbers(table)
    model = linear_model.Ridge().fit(rows, targets["number"])
    for given, sample, metadata, error, cause in [
        ({"weights": 1}, rows, {}, TypeError, "not a dict"),
        (rows, model, {}, TypeError, "not a DataFrame"),
        (linear_model.Ridge, rows, {}, TypeError, "not the class Ridge"),
        (xgboost.DMatrix(rows), None, {}, TypeError, "not a DMatrix"),
        (model, None, {}, ValueError, "needs a `sample`"),
        (model, "rows.csv", {}, TypeError, "not a str"),
        (model, rows.age, {}, TypeError, "not a Series"),
        (model, rows.age.to_numpy(), {}, ValueError, r"\[rows, features\]"),
        (model, rows[:0], {}, ValueError, "no rows"),
        (model, rows.drop(columns="rate"), {}, ValueError, "lacks the column.*'rate'"),
        (model, rows.to_numpy()[:, :2], {}, ValueError, "2 columns for the 3 features"),
        (model, rows.assign(age="old"), {}, ValueError, "cannot score the sample"),
        (model, rows, {"feature_names": NUMBERS[::-1]}, ValueError, "in that order"),
    ]:
        with pytest.raises(error, match=cause):
            export_model(given, sample, metadata)


def test_the_converters_load_nothing_heavy_and_name_their_extra(tmp_path):
    code = """
import sys, effectd.client.converters as converters
assert not {"onnx", "onnxruntime", "pandas", "sklearn", "skl2onnx", "yaml"} & set(sys.modules)
sys.modules["yaml"] = None
converters.export_mlflow(".", None, {})
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert "needs yaml. Install it with `pip install 'effectd[sklearn]'`" in ended.stderr


def mlflow_folder(folder, flavor, names=NUMBERS, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    inputs = [{"type": "double", "name": name, "required": True} for name in names]
    described = {
        "flavors": {"python_function": {"loader_module": f"mlflow.{flavor}"}, flavor: settings},
        "signature": {"inputs": json.dumps(inputs), "outputs": None, "params": None},
    }
    (folder / "MLmodel").write_text(yaml.safe_dump(described))
    return folder


def save_onnx(model, path):
    exported = to_onnx(model, np.zeros((1, len(NUMBERS)), np.float32))
    for tensor in exported.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    onnx.save_model(exported, path, save_as_external_data=True, size_threshold=0)


@pytest.mark.parametrize(
    ("flavor", "file", "model", "save"),
    [
        ("xgboost", "model.ubj", xgboost.XGBRegressor(**XGB), lambda model, path: model.save_model(path)),
        ("lightgbm", "model.lgb", lightgbm.LGBMRegressor(**LGBM), lambda model, path: model.booster_.save_model(path)),
        ("catboost", "model.cb", catboost.CatBoostRegressor(**CAT), lambda model, path: model.save_model(path)),
        ("onnx", "model.onnx", scaled(MLPRegressor(hidden_layer_sizes=(4,), max_iter=5, random_state=0)), save_onnx),
    ],
)
def test_an_mlflow_folder_is_named_by_its_signature(service, tmp_path, flavor, file, model, save):
    table, targets = customers()
    model.fit(numbers(table).to_numpy(), targets["number"])
    save(model, str(mlflow_folder(tmp_path / "artifacts", flavor, data=file) / file))
    described = register_fitted(service, tmp_path, None)
    assert_curves(service, described, lambda rows: model.predict(rows.to_numpy()), numbers(table)[:40])


def test_an_mlflow_folder_without_a_usable_file_is_refused(tmp_path):
    (tmp_path / "outside.ubj").touch()
    (mlflow_folder(tmp_path / "damaged", "onnx") / "MLmodel").write_text("flavors: [")
    (mlflow_folder(tmp_path / "cut", "onnx", data="model.onnx") / "model.onnx").write_text("not a model")
    for folder, cause in [
        (mlflow_folder(tmp_path / "a", "sklearn", pickled_model="model.pkl"), "`mlflow.sklearn.load_model`, and pass"),
        (mlflow_folder(tmp_path / "b", "lightgbm", data="model.skops"), "`mlflow.lightgbm.load_model`, and pass"),
        (mlflow_folder(tmp_path / "c", "xgboost", data="../outside.ubj"), "does not hold its model's file"),
        (tmp_path / "damaged", "is damaged"),
        (tmp_path / "cut", "is damaged"),
        (tmp_path / "absent", "no MLmodel file"),
        (tmp_path, "several MLflow models"),
    ]:
        with pytest.raises(ValueError, match=cause):
            export_mlflow(folder, None, {})
