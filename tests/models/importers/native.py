"""What the importers' tests share: data, and ways to score a library's file."""

import numpy as np
import pandas as pd
import pytest

from effectd.errors import Code, EffectdError
from effectd.models.importers import import_model
from effectd.models.onnx.parsing import parse_model
from effectd.models.validation import validate
from effectd.schemas.registry import ModelMetadata
from tests.support.oracle import session_of
from tests.support.processes import as_csv

CITIES = [f"city {number}" for number in np.random.default_rng(0).permutation(40)]
PLANS = ["free", "basic", "premium"]
STORES = [3, 7, 10, 20, 101, 205, 1000]
NUMBERS = ["age", "income", "balance"]


def convert(content, **metadata):
    return import_model(content, ModelMetadata(**metadata))


def validated(imported):
    """What registration makes of an imported model."""
    return validate(parse_model(imported.onnx, {}), imported.metadata, 1000)


def assert_refused(content, *phrases, **metadata):
    with pytest.raises(EffectdError) as caught:
        convert(content, **metadata)
    assert caught.value.code == Code.INVALID_MODEL
    assert all(phrase in caught.value.detail for phrase in phrases), caught.value.detail


def customers(seed=0, rows=400):
    """A table with missing values, zeros and levels, and a number that depends on all of its columns."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 80, rows).astype(float),
            "city": pd.Categorical(random.choice(CITIES, rows), CITIES),
            "income": random.lognormal(10, 0.5, rows),
            "balance": np.where(random.random(rows) < 0.25, 0, random.normal(size=rows)),
            "plan": pd.Categorical(random.choice(PLANS, rows), PLANS),
            "store": pd.Categorical(random.choice(STORES, rows), STORES),
        }
    )
    city, plan, store = (table[name].cat.codes.to_numpy() for name in ("city", "plan", "store"))
    target = np.sin(table.age / 9) + np.log(table.income) - 10 + table.balance + (table.balance == 0)
    target += np.sin(city * 2.0) + plan % 2 + (store % 3 == plan) * (1 + (table.age > 50)) + np.cos(store * 2.0)
    for name in ("age", "city"):
        absent = random.random(rows) < 0.1
        table.loc[absent, name] = np.nan
        target[absent] += 1.5
    return table, (target + random.normal(0, 0.1, rows)).to_numpy()


def thirds(target):
    return np.searchsorted(np.quantile(target, [1 / 3, 2 / 3]), target)


def awkward_rows(table, thresholds, seed=0):
    """The table, with numbers on and beside the `thresholds` of each column, near 0 and missing."""
    random, rows = np.random.default_rng(seed), table.copy()
    for name in table.select_dtypes("float"):
        on = np.array([*thresholds.get(name, []), 0.0, 1e-36, -1e-36, float(np.float32(-1e-35))])
        on = on[np.abs(on) < 1e30]
        beside = [
            np.nextafter(on.astype(dtype), dtype(end)) for dtype in (np.float32, np.float64) for end in (-9e9, 9e9)
        ]
        values = random.choice(np.concatenate([on, on, *beside]), len(rows))
        draw = random.random(len(rows))
        rows[name] = np.where(draw < 0.1, np.nan, np.where(draw < 0.7, values, rows[name]))
    return rows


def with_unseen_levels(rows):
    """The rows as a user's table, with some levels that training never saw, and as a frame of the training types."""
    table, frame = rows.copy(), rows.copy()
    for offset, name in enumerate(rows.select_dtypes("category")):
        unseen = np.arange(len(rows)) % 11 == offset
        table[name] = rows[name].astype(object).mask(unseen, 55 if name == "store" else "unseen")
        frame[name] = rows[name].mask(unseen)
    return table, frame


def as_matrix(scores):
    return np.asarray(scores, np.float64).reshape(len(scores), -1)


def run_onnx(imported, table):
    """The imported graph's predictions, [rows, outputs], straight from onnxruntime."""
    session, feed = session_of(imported.onnx), {}
    for given in session.get_inputs():
        columns = table[imported.metadata.inputs.get(given.name, imported.metadata.feature_names)]
        if given.type == "tensor(string)":
            feed[given.name] = np.array([["" if pd.isna(cell) else str(cell)] for cell in columns.iloc[:, 0]], object)
        else:
            dtype = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}[given.type]
            feed[given.name] = columns.to_numpy(dtype)
    return session.run(None, feed)[0]


def assert_close(found, expected):
    np.testing.assert_allclose(found, as_matrix(expected), rtol=1e-5, atol=1e-5)


def assert_served(service, content, table, expected, engine="trees", **metadata):
    """Checks that onnxruntime and a real service both give the expected predictions. Returns the description."""
    expected = as_matrix(expected)
    assert_close(run_onnx(convert(content, **metadata), table), expected)
    model = service.http.get(f"/v1/models/{service.register('model', content, **metadata)}").json()
    assert model["engine"] == engine, model["engine_reason"]
    scores = {f"expected_{column}": values for column, values in enumerate(expected.T)}
    pair = {"model": model["id"], "dataset": service.register("dataset", as_csv(table.assign(**scores)))}
    result = service.result("checks", pair, expected=list(scores), output=model["outputs"])
    assert [check["rows_used"] for check in result["checks"]] == [len(table)] * len(scores)
    assert result["max_difference"] <= 1e-5 * max(1, np.abs(expected).max())
    return model
