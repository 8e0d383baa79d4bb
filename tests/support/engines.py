"""Compares an engine with onnxruntime on the unchanged file, without a service."""

import numpy as np
from hypothesis import strategies as st

from effectd.models.loaded import LoadedModel
from effectd.models.onnx.engines.runtime import RuntimeEngine
from effectd.models.onnx.landmarks import find_landmarks
from effectd.models.onnx.lineage import trace_columns
from effectd.models.onnx.parsing import parse_model
from effectd.models.onnx.probes import probe_rows
from effectd.models.onnx.session import Session
from effectd.models.onnx.signature import scores_graph
from effectd.models.onnx.trials import Trial
from effectd.models.validation import validate
from effectd.schemas.registry import ModelMetadata
from tests.support.oracle import session_of

WIDTH = 4
seeds, dtypes = st.integers(0, 10**6), st.sampled_from([np.float32, np.float64])


def load(content, **metadata):
    proto = parse_model(content, {})
    manifest = validate(proto, ModelMetadata(feature_names=list("abcd"), **metadata), 100)
    return LoadedModel(proto, manifest)


def assert_agrees(content, engine, draw, random, tolerance=2e-5, most_rows=700, sign=1):
    model = load(content)
    assert model.manifest.engine == engine, model.manifest.description.engine_reason
    session = session_of(content)
    rows, outputs = (
        draw((int(random.integers(1, most_rows)), WIDTH)),
        tuple(range(len(model.manifest.description.outputs))),
    )
    for slots in [], [int(random.integers(WIDTH))], [0, 2]:
        count = int(random.choice([1, 7, 64, 65, 130])) if slots else 1
        points = {slot: draw(count) for slot in slots}
        found = model.sweep(points, outputs, "response")(list(rows.T))
        for point in range(count):
            changed = rows.copy()
            changed[:, slots] = [points[slot][point] for slot in slots]
            expected = (
                session.run([model.manifest.description.output_tensor], {session.get_inputs()[0].name: changed})[0]
                .reshape(len(rows), -1)
                .T
            )
            np.testing.assert_allclose(
                found[:, point],
                sign * expected,
                rtol=tolerance,
                atol=tolerance * np.nanmax(np.abs(expected), initial=1),
            )


def passes_trial(content, other):
    """Whether registration would take the fast engine of one file for another file's."""
    manifest = load(content).manifest
    graph = scores_graph(parse_model(content, {}), manifest.description.output_tensor, None)
    features = manifest.description.features
    probes = probe_rows(features, find_landmarks(trace_columns(graph, manifest.inputs)), 512)
    trial = Trial(RuntimeEngine(Session(graph), manifest.inputs), features, probes, manifest.rounding)
    return trial.matching_link(load(other).engine, ("identity",)) is not None
