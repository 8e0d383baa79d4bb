"""A synthetic bike-rental table and a model of it, made afresh from a seed. No real data is in them.

`feels_like` follows `temperature`, so their PDPs warn of correlation. `hour` interacts strongly with `working_day`:
rush hours on working days, afternoons on the others.
"""

import csv
import io

import numpy as np
from onnx import TensorProto, helper

from effectd.arrays import Array, Floats, Indices
from effectd.schemas.registry import ModelMetadata

ROWS, TREES, DEPTH, LEARNING_RATE, CUTS = 5000, 120, 5, 0.12, 24
WEATHER = ["clear", "cloudy", "rain"]
FEATURES = ["hour", "working_day", "temperature", "feels_like", "humidity", "wind", "weather"]
METADATA = ModelMetadata(feature_names=FEATURES, categories={"weather": WEATHER})


def _rentals(rain: float = 0.55, evening: float = 17.5) -> tuple[Floats, Floats]:
    random = np.random.default_rng(7)
    hour, working_day = random.integers(24, size=ROWS), random.random(ROWS) < 5 / 7
    weather = random.choice(3, ROWS, p=[0.55, 0.3, 0.15])
    temperature = random.normal(16, 7, ROWS)
    humidity = np.clip(random.normal(55 + 10 * weather, 14), 10, 100)
    wind = random.gamma(3, 4, ROWS)
    feels_like = temperature + 0.04 * (humidity - 60) - 0.1 * (wind - 12) + random.normal(0, 1, ROWS)

    def peak(at: float, width: float) -> Floats:
        return np.asarray(np.exp(-(((hour - at) / width) ** 2) / 2))

    by_hour = np.where(
        working_day, 420 * peak(8, 1.1) + 460 * peak(evening, 1.5) + 90 * peak(13, 4), 400 * peak(14, 3.2)
    )
    comfort = 0.45 + 0.35 * np.exp(-(((feels_like - 22) / 9) ** 2)) + 0.3 * np.exp(-(((temperature - 22) / 9) ** 2))
    mean = (15 + by_hour) * comfort * np.array([1, 0.9, rain])[weather] * (1 - 0.006 * wind)
    features = np.stack([hour, working_day, temperature, feels_like, humidity, wind, weather], axis=1).round(1)
    return features, random.poisson(mean).astype(np.float64)


def _boost(features: Floats, target: Floats) -> list[tuple[int, int, int, float, float]]:
    """Gradient-boosted trees as (tree, node, column, threshold, leaf value). Node n's children are 2n+1 and 2n+2."""
    cuts = [np.unique(np.quantile(column, np.arange(1, CUTS) / CUTS, method="lower")) for column in features.T]
    bins = np.stack([np.searchsorted(own, column) for own, column in zip(cuts, features.T, strict=True)], axis=1)
    slots, residuals, nodes = bins + CUTS * np.arange(len(cuts)), target - target.mean(), []

    def below(rows: Indices, values: Array) -> Array:
        totals = np.bincount(slots[rows].ravel(), values.repeat(len(cuts)), CUTS * len(cuts))
        return totals.reshape(-1, CUTS).cumsum(axis=1)

    def grow(tree: int, node: int, rows: Indices) -> None:
        if node < 2**DEPTH - 1:
            counts, sums = (below(rows, np.ones(len(rows))), below(rows, residuals[rows] - residuals[rows].mean()))
            gains = (
                sums**2 / np.maximum(counts * (len(rows) - counts), 1) * (np.minimum(counts, len(rows) - counts) >= 25)
            )
            column, cut = divmod(int(gains.argmax()), CUTS)
            if gains.max() > 0:
                nodes.append((tree, node, column, float(cuts[column][cut]), 0.0))
                grow(tree, 2 * node + 1, rows[bins[rows, column] <= cut])
                return grow(tree, 2 * node + 2, rows[bins[rows, column] > cut])
        value = round(LEARNING_RATE * float(residuals[rows].mean()), 3)
        residuals[rows] -= value
        return nodes.append((tree, node, -1, 0.0, value))

    for tree in range(TREES):
        grow(tree, 0, np.arange(ROWS))
    return nodes


def _as_onnx(nodes: list[tuple[int, int, int, float, float]], base: float) -> bytes:
    ids = {(tree, node): position for position, (tree, node, *_) in enumerate(nodes)}
    leaves = [(tree, ids[tree, node], value) for tree, node, column, _, value in nodes if column < 0]
    ensemble = helper.make_node(
        "TreeEnsembleRegressor",
        ["features"],
        ["rentals"],
        domain="ai.onnx.ml",
        n_targets=1,
        base_values=[base],
        nodes_treeids=[node[0] for node in nodes],
        nodes_nodeids=list(range(len(nodes))),
        nodes_featureids=[max(node[2], 0) for node in nodes],
        nodes_values=[node[3] for node in nodes],
        nodes_modes=["LEAF" if node[2] < 0 else "BRANCH_LEQ" for node in nodes],
        nodes_truenodeids=[ids.get((tree, 2 * node + 1), 0) for tree, node, *_ in nodes],
        nodes_falsenodeids=[ids.get((tree, 2 * node + 2), 0) for tree, node, *_ in nodes],
        target_treeids=[leaf[0] for leaf in leaves],
        target_nodeids=[leaf[1] for leaf in leaves],
        target_ids=[0] * len(leaves),
        target_weights=[leaf[2] for leaf in leaves],
    )
    graph = helper.make_graph(
        [ensemble],
        "synthetic bike rentals",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, len(FEATURES)])],
        [helper.make_tensor_value_info("rentals", TensorProto.FLOAT, [None, 1])],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())


def make_retrained() -> bytes:
    """A second model as an ONNX file, fitted after the evening rush has moved and rain has come to matter more."""
    features, rentals = _rentals(rain=0.3, evening=18.5)
    return _as_onnx(_boost(features, rentals), float(rentals.mean()))


def make_demo() -> tuple[bytes, bytes]:
    """The ONNX file and the CSV file."""
    features, rentals = _rentals()
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*FEATURES, "rentals"])
    writer.writerows(
        [*(f"{value:g}" for value in row[:-1]), WEATHER[int(row[-1])], int(count)]
        for row, count in zip(features, rentals, strict=True)
    )
    return _as_onnx(_boost(features, rentals), float(rentals.mean())), text.getvalue().encode()
