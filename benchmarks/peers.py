"""The other ways to get the same numbers. Each may use every core, and each gets its best settings."""

import contextlib
import io
import os
from concurrent.futures import ThreadPoolExecutor

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import daal4py.mb
import effector
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import PyALE
import treelite
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestRegressor
from sklearn.inspection import partial_dependence
from woodelf.pdp import woodelf_fast_pdp

CORES = len(os.sched_getaffinity(0))
BATCH = 4096
TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64, "tensor(string)": object}
THROUGH_TREELITE = GradientBoostingClassifier, GradientBoostingRegressor, RandomForestRegressor


class Runtime:
    """onnxruntime without ZipMap, in batches of 4,096 rows, with a thread for each core."""

    def __init__(self, workload):
        model = onnx.load_from_string(workload.onnx)
        zipped = [node for node in model.graph.node if node.op_type == "ZipMap"]
        self._output = zipped[0].input[0] if zipped else model.graph.output[-1].name
        for node in zipped:
            model.graph.node.remove(node)
        del model.graph.output[:]
        model.graph.output.add(name=self._output)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self._threads = ThreadPoolExecutor(CORES)
        inputs, self.table = self._session.get_inputs(), workload.table
        self._inputs, self._categories = [given.name for given in inputs], workload.metadata.get("categories", {})
        apart = [list(self.table)] if len(inputs) == 1 else [[column] for column in self.table]
        columns = workload.metadata.get("inputs") or dict(zip(self._inputs, apart, strict=True))
        self._places = {feature: (name, at) for name, own in columns.items() for at, feature in enumerate(own)}
        coded = self.table.assign(**{name: self.table[name].map(own.index) for name, own in self._categories.items()})
        self._feed = {}
        for given in inputs:
            matrix = np.ascontiguousarray(coded[columns[given.name]].to_numpy(TYPES[given.type]))
            self._feed[given.name] = matrix[:, 0] if len(given.shape) == 1 else matrix

    def _score(self, feed):
        scores = self._session.run(None, feed)[0]
        scores = scores.reshape(len(scores), -1)
        return scores[:, 1:] if scores.shape[1] == 2 else scores

    def matrix(self, rows):
        """For the peers that take a function."""
        rows = np.ascontiguousarray(rows, np.float32)
        parts = np.array_split(rows, max(CORES, len(rows) // BATCH) if len(rows) > 64 else 1)
        return np.concatenate(list(self._threads.map(lambda part: self._score({self._inputs[0]: part}), parts)))[:, 0]

    def predict(self, settings, rows=None):
        """[settings, rows, outputs]. A setting maps features to one value, or to one for each row."""
        count = rows or len(self.table)

        def run(job):
            setting, start = job
            block = slice(start, min(start + BATCH, count))
            feed = {name: values[block] for name, values in self._feed.items()}
            for feature, value in setting.items():
                name, column = self._places[feature]
                value = self._categories[feature].index(value) if feature in self._categories else value
                feed[name] = feed[name].copy()
                matrix = feed[name].reshape(len(feed[name]), -1)
                matrix[:, column] = value[block] if isinstance(value, np.ndarray) else value
            return self._score(feed)

        jobs = [(setting, start) for setting in settings for start in range(0, count, BATCH)]
        return np.concatenate(list(self._threads.map(run, jobs))).reshape(len(settings), count, -1)


def one_dal(workload):
    """oneDAL's predictor of a tree model, from rows to [rows, outputs], or None for any other model."""
    if isinstance(workload.native, THROUGH_TREELITE):
        model = daal4py.mb.convert_model(treelite.sklearn.import_model(workload.native))
    elif workload.upload and workload.onnx and workload.native is not None:
        model = daal4py.mb.convert_model(workload.native)
    else:
        return None
    if not hasattr(workload.native, "predict_proba"):
        return lambda rows: model.predict(rows).reshape(len(rows), -1)
    return lambda rows: model.predict_proba(rows)[:, int(len(workload.native.classes_) == 2) :]


def pdp_peers(workload, runtime, dal, feature, grid):
    """Each gives the PDP as [outputs, points], after computing every ICE line."""
    grid = grid if workload.table[feature].dtype.kind not in "if" else [float(point) for point in grid]

    def own_loop():
        return np.array([[workload.native.predict(workload.table.assign(**{feature: point})).mean() for point in grid]])

    if runtime is None:
        return {"the library's own loop": own_loop}

    def dal_loop():
        rows, means = np.array(workload.table, np.float32, order="C"), []
        for point in grid:
            rows[:, workload.table.columns.get_loc(feature)] = point
            means.append(dal(rows).mean(axis=0, dtype=np.float64))
        return np.array(means).T

    def loop():
        return runtime.predict([{feature: point} for point in grid]).mean(axis=1, dtype=np.float64).T

    is_matrix = "feature_names" in workload.metadata

    def scikit_learn():
        table = workload.table.to_numpy(np.float32) if is_matrix else workload.table
        key = workload.table.columns.get_loc(feature) if is_matrix else feature
        categorical = [key] if isinstance(grid[0], str) else None
        arguments = {
            "method": "brute",
            "kind": "both",
            "custom_values": {key: grid},
            "categorical_features": categorical,
        }
        return partial_dependence(workload.native, table, [key], **arguments)["average"]

    def by_effector():
        curves = effector.PDP(workload.table.to_numpy(), runtime.matrix, nof_instances="all")
        return curves.eval(workload.table.columns.get_loc(feature), np.array(grid), centering=False)[None]

    peers = {"onnxruntime loop": loop} | ({"scikit-learn": scikit_learn} if workload.native is not None else {})
    has_one_output = len(getattr(workload.native, "classes_", "ab")) == 2
    peers |= {"oneDAL loop": dal_loop} if dal else {}
    return peers | ({"effector": by_effector} if is_matrix and has_one_output else {})


def ale_peers(workload, runtime, feature, edges):
    """Each gives the uncentred curve. PyALE places its own edges, so it is only timed."""

    def loop():
        points = np.array(edges, np.float32)
        bins = np.maximum(np.searchsorted(points, workload.table[feature].to_numpy(np.float32)), 1)
        low, high = runtime.predict([{feature: points[bins - 1]}, {feature: points[bins]}])[:, :, 0]
        return np.cumsum(np.bincount(bins, high - low) / np.maximum(np.bincount(bins), 1))[None]

    def pyale():
        model = type("Model", (), {"predict": staticmethod(runtime.matrix)})
        PyALE.ale(workload.table, model, [feature], "continuous", grid_size=20, include_CI=False, plot=False)

    return {"onnxruntime loop": loop, "PyALE": pyale}


def woodelf(workload, grids):
    """The PDP alone, for all features."""
    names = [f"f{position}" for position in range(len(grids))]
    points = pd.DataFrame({name: np.resize(grid, 50) for name, grid in zip(names, grids, strict=True)})
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        table = workload.table.astype(np.float32).set_axis(names, axis=1)
        found = woodelf_fast_pdp(workload.native, points, table, centered=False, verbose=False)
    return np.concatenate([found[name][: len(grid)] for name, grid in zip(names, grids, strict=True)])[None]


def effector_regions(workload, runtime, feature):
    """Its search differs from ours, so it is only timed."""
    curves = effector.PDP(workload.table.to_numpy(), runtime.matrix, nof_instances="all")
    curves.find_regions(workload.table.columns.get_loc(feature))


def surface_loop(runtime, features, grids):
    first, second = features
    rows = [runtime.predict([{first: a, second: b} for b in grids[1]]).mean(axis=1, dtype=np.float64) for a in grids[0]]
    return np.array(rows).reshape(1, -1)


def h_loop(runtime, pairs):
    """Overall H for every feature, then H for the pairs, on all rows of a small table."""
    table = runtime.table

    def dependence(names):
        distinct, positions = np.unique(table[names].to_numpy(), axis=0, return_inverse=True)
        lines = runtime.predict([dict(zip(names, point, strict=True)) for point in distinct])[:, :, 0].astype(float)
        return lines.mean(axis=1)[positions], np.bincount(positions) @ lines / len(table)

    own, single = runtime.predict([{}])[0, :, 0], {name: dependence([name]) for name in table}
    overall = [np.std(own - these - others) / np.std(own) for these, others in single.values()]
    joint = [dependence(pair)[0] for pair in pairs]
    paired = [
        np.std(both - single[a][0] - single[b][0]) / np.std(both) for both, (a, b) in zip(joint, pairs, strict=True)
    ]
    return np.array([overall + paired])
