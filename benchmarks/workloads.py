"""The tables and models that the benchmarks time."""

import contextlib
import io
import os
import tempfile
import warnings
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

from tests.support.exports import export

ROWS = 20_640


@dataclass
class Workload:
    native: object
    """None where scikit-learn cannot score it."""
    onnx: bytes
    table: pd.DataFrame
    features: list
    metadata: dict = field(default_factory=dict)


def generated(rows, width, seed=0):
    """Correlated, skewed features, with steps and interactions in the target."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, width))
    x[:, 1::2] += 0.7 * x[:, ::2][:, : width // 2]
    x[:, ::3] = np.exp(x[:, ::3] / 2)
    weights = 1 / np.arange(1, width + 1) ** 0.7
    y = np.sin(x * 1.5) @ weights + x[:, 0] * (x[:, 1] > 0) + 0.4 * x[:, 2] * x[:, 3] + random.normal(0, 0.5, rows)
    return pd.DataFrame(x.round(4), columns=[f"x{i}" for i in range(width)]), y


def numeric_table(path):
    """A CSV file's numeric columns, the last of them as the target, gaps filled. Without a path, generated."""
    if path is None:
        return generated(ROWS, 8)
    table = pd.read_csv(path, sep=None, engine="python").select_dtypes("number").astype(float)
    table = table.fillna(table.median())
    target = table.pop(table.columns[-1]).to_numpy()
    return table, (target - target.mean()) / target.std()


def with_categories(table, target):
    """Adds three text columns that matter, and gaps in one number."""
    random, table = np.random.default_rng(1), table.copy()
    for name, count in ("region", 12), ("kind", 6), ("grade", 4):
        codes = random.integers(count, size=len(table))
        table[name] = np.array([f"{name}-{code}" for code in range(count)], object)[codes]
        target = target + 0.3 * random.normal(size=count)[codes]
    table.loc[random.random(len(table)) < 0.05, table.columns[1]] = np.nan
    return table, target


def spread_out(table):
    """The first, a middle and the last feature, whatever their importance."""
    return [table.columns[position] for position in (0, table.shape[1] // 2, -1)]


def plain(model, table, target, rows=None, train=None):
    with warnings.catch_warnings(action="ignore"):
        model.fit(table.to_numpy(np.float32)[:train], target[:train])
    used = table if rows is None else table.sample(rows, replace=rows > len(table), random_state=0, ignore_index=True)
    return Workload(model, export(model, table), used, spread_out(table), {"feature_names": list(table)})


def encoded(model, table, target, classify):
    numbers = list(table)
    table, target = with_categories(table, target)
    front = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["region", "kind", "grade"]),
    )
    table = table.astype(dict.fromkeys(numbers, np.float32))
    pipeline = make_pipeline(front, model).fit(table, (target > np.median(target)).astype(int) if classify else target)
    return Workload(pipeline, export(pipeline, table), table, [numbers[0], numbers[-1], "region"])


def network(table, target, framework):
    """The scikit-learn network's weights, in another framework's layers and through its exporter."""
    import torch

    source = plain(_mlp(), table, target)
    scaler, fitted = source.native
    weights = [fitted.coefs_[0] / scaler.scale_[:, None], *fitted.coefs_[1:]]
    biases = [fitted.intercepts_[0] - scaler.mean_ @ weights[0], *fitted.intercepts_[1:]]
    if framework == "keras":
        os.environ["KERAS_BACKEND"] = "torch"
        import keras

        dense = [keras.layers.Dense(len(bias), "relu" if len(bias) > 1 else None) for bias in biases]
        model = keras.Sequential([keras.Input((table.shape[1],)), *dense])
        model.set_weights([array for pair in zip(weights, biases, strict=True) for array in pair])
    else:
        layers = [torch.nn.Linear(*matrix.shape) for matrix in weights]
        for layer, matrix, bias in zip(layers, weights, biases, strict=True):
            layer.weight.data, layer.bias.data = torch.tensor(matrix.T).float(), torch.tensor(bias).float()
        model = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path, example = Path(folder, "model.onnx"), torch.zeros(2, table.shape[1])
        model(example)
        if framework == "keras":
            model.export(str(path), format="onnx")
        else:
            torch.onnx.export(model.eval(), (example,), path, dynamic_shapes=({0: "rows"},), external_data=False)
        return Workload(None, onnx.load(path).SerializeToString(), table, source.features, source.metadata)


def _mlp():
    return make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=(128, 64), max_iter=15, random_state=0))


def catalogue(table, y):
    """Each workload's name, the least ratio and the aim, and how to build it."""
    two, five = (y > np.median(y)).astype(int), pd.qcut(y, 5, labels=False)
    xgb, lgbm = {"n_estimators": 300, "max_depth": 6}, {"n_estimators": 300, "verbose": -1}
    cat, gb = {"iterations": 300, "verbose": 0, "allow_writing_files": False}, {"n_estimators": 300, "max_depth": 4}
    boosted, forest, relu, linear, other = (50, 100), (20, 50), (3, 5), (5, 20), (0.9, 2)
    found = {
        "XGBoost regressor": (boosted, lambda: plain(XGBRegressor(**xgb), table, y)),
        "XGBoost classifier": (boosted, lambda: plain(XGBClassifier(**xgb), table, two)),
        "XGBoost, 5 classes": (boosted, lambda: plain(XGBClassifier(n_estimators=100, max_depth=6), table, five)),
        "XGBoost, 1,000 rows": (boosted, lambda: plain(XGBRegressor(**xgb), table, y, rows=1000)),
        "XGBoost, 10× the rows": (boosted, lambda: plain(XGBRegressor(**xgb), table, y, rows=10 * len(table))),
        "XGBoost, 100 features": (boosted, lambda: plain(XGBRegressor(**xgb), *generated(ROWS, 100))),
        "LightGBM regressor": (boosted, lambda: plain(LGBMRegressor(**lgbm), table, y)),
        "LightGBM classifier": (boosted, lambda: plain(LGBMClassifier(**lgbm), table, two)),
        "CatBoost regressor": (boosted, lambda: plain(CatBoostRegressor(**cat), table, y)),
        "CatBoost classifier": (boosted, lambda: plain(CatBoostClassifier(**cat), table, two)),
        "CatBoost, 1,000 trees of depth 8": (
            boosted,
            lambda: plain(CatBoostRegressor(**cat | {"iterations": 1000, "depth": 8}), table, y),
        ),
        "scikit-learn boosting": (boosted, lambda: plain(GradientBoostingRegressor(**gb), table, y, train=8000)),
        "scikit-learn boosting classifier": (
            boosted,
            lambda: plain(GradientBoostingClassifier(**gb), table, two, train=8000),
        ),
        "Random forest, 100 deep trees": (
            forest,
            lambda: plain(RandomForestRegressor(n_jobs=-1, random_state=0), table, y),
        ),
        "Imputer, one-hot, boosted trees": (
            forest,
            lambda: encoded(GradientBoostingRegressor(**gb, subsample=0.3), table, y, False),
        ),
        "ReLU network, scikit-learn": (relu, lambda: plain(_mlp(), table, y)),
        "One-hot, logistic regression": (linear, lambda: encoded(LogisticRegression(), table, y, True)),
        "One-hot, linear regression": (linear, lambda: encoded(LinearRegression(), table, y, False)),
        "Scaler, logistic regression, 5 classes": (
            linear,
            lambda: plain(make_pipeline(StandardScaler(), LogisticRegression()), table, five),
        ),
        "Calibrated boosting, 3 ensembles": (
            other,
            lambda: plain(CalibratedClassifierCV(GradientBoostingClassifier(), cv=3), table, two, train=8000),
        ),
        "Naive Bayes, by the general engine": (other, lambda: plain(GaussianNB(), table, two)),
        "SVC, 4,000 rows": (
            other,
            lambda: plain(make_pipeline(StandardScaler(), SVC(probability=True)), table, two, 4000, 1000),
        ),
        "Nearest neighbours, 4,000 rows": (
            other,
            lambda: plain(make_pipeline(StandardScaler(), KNeighborsRegressor()), table, y, 4000, 1000),
        ),
    }
    for name, package in ("PyTorch", "torch"), ("Keras", "keras"):
        if find_spec(package):
            found[f"ReLU network, {name}"] = relu, lambda package=package: network(table, y, package)
    return found
