"""Saves small models with their predictions, for whichever version of a library is installed.

Run `python save.py xgboost` or `python save.py lightgbm` in an environment that has the old version.
"""

import importlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

random = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": random.integers(-3, 4, 200).astype(float), "z": random.normal(size=200).round(2)})
TABLE["plan"] = pd.Categorical(random.choice(list("abcde"), 200), list("ecabd"))
TARGET = (np.sin(TABLE.x) + TABLE.z / 2 + TABLE.plan.isin(["a", "d"]) + random.normal(size=200) / 2).to_numpy()
TABLE.loc[::5, "x"] = TABLE.loc[::7, "plan"] = np.nan
CLASSES, NUMBERS, ROWS = np.digitize(TARGET, [0, 1]), TABLE[["x", "z"]], 16


def xgboost_models(xgboost):
    def booster(table, target, **parameters):
        options = {"enable_categorical": True} if "plan" in table else {}
        model = xgboost.train({"max_depth": 2} | parameters, xgboost.DMatrix(table, target, **options), 2)
        metadata = {"feature_names": list(table), "categories": {"plan": list("ecabd")} if options else {}}
        return model, model.predict(xgboost.DMatrix(table, **options)), metadata

    version = [int(part) for part in xgboost.__version__.split(".")]
    yield booster(NUMBERS, TARGET > 0, objective="binary:logitraw", base_score=0.3)
    if version >= [1, 6]:
        yield booster(TABLE, TARGET, tree_method="hist")
    if version >= [2]:
        yield booster(NUMBERS, np.c_[TARGET, CLASSES], multi_strategy="multi_output_tree")
        return
    model = xgboost.XGBClassifier(max_depth=1, learning_rate=1.5, num_parallel_tree=2, missing=0.0)
    model.fit(NUMBERS[:40], CLASSES[:40], eval_set=[(NUMBERS[40:], CLASSES[40:])], early_stopping_rounds=1)
    yield model, model.predict_proba(NUMBERS), {"feature_names": list(NUMBERS)}


def lightgbm_models(lightgbm):
    small = {"num_leaves": 5, "min_data_per_group": 5, "cat_smooth": 1, "zero_as_missing": True}
    model = lightgbm.train(small | {"objective": "binary", "sigmoid": 2}, lightgbm.Dataset(TABLE, TARGET > 0), 2)
    yield model, model.predict(TABLE), {}


library, cases = importlib.import_module(sys.argv[1]), []
for model, predictions, metadata in {"xgboost": xgboost_models, "lightgbm": lightgbm_models}[sys.argv[1]](library):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path))
        cases.append({"file": path.read_text(), "metadata": metadata, "predictions": predictions[:ROWS].tolist()})
saved = {"table": TABLE[:ROWS].to_csv(index=False), "cases": cases}
Path(__file__).with_name(f"{sys.argv[1]}-{library.__version__}.json").write_text(json.dumps(saved) + "\n")
