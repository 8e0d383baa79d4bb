"""The definitions, by brute force and in the plainest way. Shares no code with the service."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

INPUT_TYPES = {"float": np.float32, "double": np.float64, "int64": np.int64, "string": object}


def session_of(model):
    """onnxruntime on the unchanged file."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model, options)


class Scorer:
    """Runs an unchanged ONNX file on a data frame. `inputs` maps each input to its columns."""

    def __init__(self, model, inputs, output=None, categories=None, batch=None):
        self.session = session_of(model)
        self.inputs, self.categories, self.batch = inputs, categories or {}, batch
        self.output = output or self.session.get_outputs()[-1].name
        self.vectors = {given.name for given in self.session.get_inputs() if len(given.shape) == 1}
        self.types = {given.name: INPUT_TYPES[given.type[7:-1]] for given in self.session.get_inputs()}

    def __call__(self, table):
        """[rows, outputs]"""
        table = table.assign(
            **{
                name: table[name].map({label: code for code, label in enumerate(labels)})
                for name, labels in self.categories.items()
            }
        )
        feed = {
            name: (table[columns].astype(object).fillna("") if self.types[name] is object else table[columns])
            .to_numpy()
            .astype(self.types[name])
            for name, columns in self.inputs.items()
        }
        feed = {name: values[:, 0] if name in self.vectors else values for name, values in feed.items()}
        size, parts = self.batch or len(table), []
        for start in range(0, len(table), size):
            rows = np.arange(start, start + size) % len(table)
            (scores,) = self.session.run([self.output], {name: values[rows] for name, values in feed.items()})
            parts.append(
                np.reshape([list(row.values()) for row in scores] if isinstance(scores, list) else scores, (size, -1))
            )
        return np.concatenate(parts)[: len(table)].astype(np.float64)


def lines(predict, table, feature, grid):
    """[rows, points]"""
    return np.stack([predict(table.assign(**{feature: point})) for point in grid], axis=1)


def default_grid(values, size=50):
    """For many distinct fractions."""
    return [min(values), *np.linspace(*np.percentile(values, [1, 99]), size - 2), max(values)]


def pdp(ice, own_values, grid):
    own_values = pd.Series(own_values).dropna()
    if isinstance(grid[0], str):
        counts = np.array([(own_values.astype(str) == level).sum() for level in grid])
    else:
        distances = np.abs(own_values.to_numpy(float)[:, None] - grid).round(12)  # A tie goes to the lower point.
        counts = np.bincount(distances.argmin(axis=1), minlength=len(grid))
    w = counts / counts.sum() if (counts > 0).sum() > 1 else np.full(len(grid), 1 / len(grid))
    centred, values = ice - (ice @ w)[:, None], ice.mean(axis=0)
    std = centred.std(axis=0)
    score, importance = np.sqrt(w @ std**2), np.sqrt(w @ (values - w @ values) ** 2)
    with np.errstate(invalid="ignore"):
        return {
            "values": values,
            "counts": counts,
            "std": std,
            "spread": np.ptp(centred, axis=0),
            "importance": importance,
            "score": score,
            "share": score**2 / (score**2 + importance**2),
            "cancellation": 1 - w @ np.abs(centred.mean(axis=0)) / (w @ np.abs(centred).mean(axis=0)),
        }


def ale(predict, table, feature, edges, dtype=np.float64):
    x, edges = table[feature].to_numpy(float).astype(dtype).astype(float), np.array(edges)
    bins = np.array([next(k for k in range(1, len(edges)) if value <= edges[k]) for value in x])
    effects = predict(table.assign(**{feature: edges[bins]})) - predict(table.assign(**{feature: edges[bins - 1]}))
    steps = [effects[bins == k] for k in range(1, len(edges))]
    counts = np.array([len(step) for step in steps])
    values = np.cumsum([0, *(step.mean() for step in steps)])
    values -= counts @ (values[1:] + values[:-1]) / 2 / len(x)
    return _local(steps, values, [0, *counts], np.interp(x, edges, values).std())


def categorical_ale(predict, table, feature, levels):
    steps = []
    for this, following in zip(levels, levels[1:], strict=False):  # noqa: RUF007
        rows = table[table[feature].isin([this, following])]
        steps.append(predict(rows.assign(**{feature: following})) - predict(rows.assign(**{feature: this})))
    counts = np.array([(table[feature] == level).sum() for level in levels])
    values = np.cumsum([0, *(step.mean() for step in steps)])
    values -= counts @ values / counts.sum()
    return _local(steps, values, counts, values.repeat(counts).std())


def _local(steps, values, counts, importance):
    every = np.concatenate(steps)
    with np.errstate(invalid="ignore"):
        return {
            "values": values,
            "counts": counts,
            "std": [np.nan, *(step.std() for step in steps)],
            "importance": importance,
            "score": sum(step.std() for step in steps),
            "share": sum(len(step) * step.var() for step in steps) / (every**2).sum(),
            "cancellation": 1 - sum(abs(step.sum()) for step in steps) / np.abs(every).sum(),
        }


def assert_matches(effect, expected, tolerance):
    """`tolerance` is in the output's units. Shares are compared only where the effect stands well above it."""
    found, size = effect | effect["heterogeneity"], expected["importance"] + expected["score"]
    for name, value in expected.items():
        if name in ("share", "cancellation"):
            if size > 100 * tolerance:
                assert found[name] == pytest.approx(value, abs=20 * tolerance / size), name
        else:
            allowed = 0 if name == "counts" else tolerance * (len(effect["grid"]) if name == "score" else 1)
            np.testing.assert_allclose(np.array(found[name], float), value, rtol=0, atol=allowed, err_msg=name)


def codes(entry):
    return {warning["code"] for warning in entry["warnings"]}


def assert_problem(response, status, code, *phrases):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    problem = response.json()
    assert (problem["status"], problem["code"]) == (status, code), problem
    for phrase in phrases:
        assert phrase in problem["detail"], problem["detail"]
    assert "Traceback" not in response.text and "/onnxruntime" not in response.text and "/tmp/" not in response.text
