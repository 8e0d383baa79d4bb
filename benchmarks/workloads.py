"""The tables and models that the benchmarks time."""

import contextlib
import io
import json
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
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

from effectd.models.loaded import graph_of
from effectd.models.onnx.parsing import parse_model
from effectd.models.validation import validate
from effectd.schemas.registry import ModelMetadata
from tests.support.exports import export

ROWS = 20_640


@dataclass
class Workload:
    native: object
    """None where scikit-learn cannot score it."""
    onnx: bytes | None
    """What onnxruntime scores, as a peer. None where no exporter can write the model."""
    table: pd.DataFrame
    metadata: dict = field(default_factory=dict)
    upload: bytes | None = None
    """What effectd gets, if that is not `onnx`."""

    @property
    def features(self):
        """The five with the most values, up to a full grid, whatever their importance."""
        return list(self.table.nunique().clip(upper=50).sort_values(ascending=False, kind="stable").index[:5])

    def register(self, service):
        return service.pair(self.upload or self.onnx, self.table, **self.metadata)


def generated(rows, width, seed=0):
    """Correlated, skewed features, with steps and interactions in the target."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, width))
    x[:, 1::2] += 0.7 * x[:, ::2][:, : width // 2]
    x[:, ::3] = np.exp(x[:, ::3] / 2)
    weights = 1 / np.arange(1, width + 1) ** 0.7
    y = np.sin(x * 1.5) @ weights + x[:, 0] * (x[:, 1] > 0) + 0.4 * x[:, 2] * x[:, 3] + random.normal(0, 0.5, rows)
    return pd.DataFrame(x.round(4), columns=[f"x{i}" for i in range(width)]), y


def numeric_table(path, without=()):
    """A CSV file's numeric columns, the last of them as the target, gaps filled. Without a path, generated."""
    if path is None:
        return generated(ROWS, 8)
    table = (
        pd.read_csv(path, sep=None, engine="python").select_dtypes("number").astype(float).drop(columns=list(without))
    )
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


def own_file(model):
    """The file that a boosting library saves, or None for any other model."""
    with tempfile.TemporaryDirectory() as folder:
        saver, path = getattr(model, "booster_", model), Path(folder, "model.ubj")
        if not hasattr(saver, "save_model"):
            return None
        saver.save_model(str(path))
        return path.read_bytes()


def plain(model, table, target, rows=None, train=None):
    with warnings.catch_warnings(action="ignore"):
        model.fit(table.to_numpy(np.float32)[:train], target[:train])
    used = table if rows is None else table.sample(rows, replace=rows > len(table), random_state=0, ignore_index=True)
    return Workload(model, export(model, table), used, {"feature_names": list(table)}, own_file(model))


def encoded(model, table, target, classify):
    numbers = list(table)
    table, target = with_categories(table, target)
    front = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["region", "kind", "grade"]),
    )
    table = table.astype(dict.fromkeys(numbers, np.float32))
    pipeline = make_pipeline(front, model).fit(table, (target > np.median(target)).astype(int) if classify else target)
    return Workload(pipeline, export(pipeline, table), table)


def unexportable(model, table, target):
    model.fit(table, target)
    return Workload(model, None, table, upload=own_file(model))


def isolation_forest(table):
    rows = table.to_numpy(np.float32)
    model = to_onnx(IsolationForest(n_estimators=30).fit(rows), rows[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    return Workload(None, model.SerializeToString(), table, {"feature_names": list(table)})


def from_folder(folder):
    """A case with `model.onnx`, `data.csv` and `case.json`, on rows drawn from its table."""
    case, content = json.loads((folder / "case.json").read_text()), (folder / "model.onnx").read_bytes()
    table = pd.read_csv(folder / "data.csv")[[name for names in case["inputs"].values() for name in names]]
    table = table.sample(20_000, replace=True, random_state=0, ignore_index=True)
    # The peer gets a free batch size too, or it would be no match.
    proto = parse_model(content, {})
    freed = graph_of(proto, validate(proto, ModelMetadata(**case["metadata"]), table.shape[1])).serialize()
    metadata = case["metadata"] | {"inputs": case["inputs"]}
    return Workload(None, freed, table, {key: own for key, own in metadata.items() if key != "feature_names"}, content)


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
        return Workload(None, onnx.load(path).SerializeToString(), table, source.metadata)


def _mlp():
    return make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=(128, 64), max_iter=15, random_state=0))


def main_set(table, y, folder):
    """For each workload's name: the least ratios for a first request and for a new feature, and how to build it."""
    two, cat = (y > np.median(y)).astype(int), {"iterations": 350, "verbose": 0, "allow_writing_files": False}
    forest = RandomForestRegressor(80, n_jobs=-1, random_state=0)
    binned = make_pipeline(KBinsDiscretizer(10, encode="onehot-dense"), LogisticRegression())
    isotonic = CalibratedClassifierCV(RandomForestClassifier(50, max_depth=8), method="isotonic", cv=3)
    found = {
        "XGBoost regressor": ((40, 60), lambda: plain(XGBRegressor(n_estimators=350, max_depth=6), table, y)),
        "LightGBM regressor": ((100, 150), lambda: plain(LGBMRegressor(n_estimators=350, verbose=-1), table, y)),
        "Random forest, 80 deep trees": ((15, 25), lambda: plain(forest, table, y)),
        "CatBoost regressor": (None, lambda: plain(CatBoostRegressor(**cat), table, y)),
        "CatBoost, feature combinations": (
            None,
            lambda: unexportable(
                CatBoostRegressor(**cat, cat_features=["region", "kind", "grade"]), *with_categories(table, y)
            ),
        ),
        "LightGBM, linear leaves": (None, lambda: unexportable(LGBMRegressor(linear_tree=True, verbose=-1), table, y)),
        "Isolation forest": ((None, 10), lambda: isolation_forest(table)),
        "Isotonic calibration, 3 forests": ((None, 10), lambda: plain(isotonic, table, two, train=8000)),
        "Binned logistic regression": ((None, 10), lambda: plain(binned, table, two)),
        "Polynomial features": (
            (None, 2),
            lambda: plain(make_pipeline(StandardScaler(), PolynomialFeatures(), LinearRegression()), table, y),
        ),
        "ReLU network, scikit-learn": ((None, 3), lambda: plain(_mlp(), table, y)),
        "One-hot, logistic regression": ((None, 5), lambda: encoded(LogisticRegression(), table, y, True)),
    }
    for case in sorted(folder.iterdir()) if folder else ():
        least = 0.5 if "transformer" in case.name else 2 if "poly" in case.name or "wide" in case.name else 10
        found[case.name] = (None, least), lambda case=case: from_folder(case)
    return found


def further_set(table, y):
    """As `main_set`, for more sizes and kinds of model. These have no targets."""
    two, five = (y > np.median(y)).astype(int), pd.qcut(y, 5, labels=False)
    xgb, gb = {"n_estimators": 300, "max_depth": 6}, {"n_estimators": 300, "max_depth": 4}
    cat = {"iterations": 300, "verbose": 0, "allow_writing_files": False}
    found = {
        "XGBoost classifier": lambda: plain(XGBClassifier(**xgb), table, two),
        "XGBoost, 5 classes": lambda: plain(XGBClassifier(n_estimators=100, max_depth=6), table, five),
        "XGBoost, 1,000 rows": lambda: plain(XGBRegressor(**xgb), table, y, rows=1000),
        "XGBoost, 10× the rows": lambda: plain(XGBRegressor(**xgb), table, y, rows=10 * len(table)),
        "XGBoost, 100 features": lambda: plain(XGBRegressor(**xgb), *generated(ROWS, 100)),
        "LightGBM classifier": lambda: plain(LGBMClassifier(n_estimators=300, verbose=-1), table, two),
        "CatBoost classifier": lambda: plain(CatBoostClassifier(**cat), table, two),
        "CatBoost, 1,000 trees of depth 8": lambda: plain(
            CatBoostRegressor(**cat | {"iterations": 1000, "depth": 8}), table, y
        ),
        "scikit-learn boosting": lambda: plain(GradientBoostingRegressor(**gb), table, y, train=8000),
        "scikit-learn boosting classifier": lambda: plain(GradientBoostingClassifier(**gb), table, two, train=8000),
        "Imputer, one-hot, boosted trees": lambda: encoded(
            GradientBoostingRegressor(**gb, subsample=0.3), table, y, False
        ),
        "One-hot, linear regression": lambda: encoded(LinearRegression(), table, y, False),
        "Scaler, logistic regression, 5 classes": lambda: plain(
            make_pipeline(StandardScaler(), LogisticRegression()), table, five
        ),
        "Calibrated boosting, 3 ensembles": lambda: plain(
            CalibratedClassifierCV(GradientBoostingClassifier(), cv=3), table, two, train=8000
        ),
        "Naive Bayes, by the general engine": lambda: plain(GaussianNB(), table, two),
        "SVC, 4,000 rows": lambda: plain(
            make_pipeline(StandardScaler(), SVC(probability=True)), table, two, 4000, 1000
        ),
        "Nearest neighbours, 4,000 rows": lambda: plain(
            make_pipeline(StandardScaler(), KNeighborsRegressor()), table, y, 4000, 1000
        ),
    }
    for name, package in ("PyTorch", "torch"), ("Keras", "keras"):
        if find_spec(package):
            found[f"ReLU network, {name}"] = lambda package=package: network(table, y, package)
    return {name: (None, build) for name, build in found.items()}
