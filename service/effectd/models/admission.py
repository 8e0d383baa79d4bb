"""Decides at registration whether a model can be explained, and by which engine."""

import time

import numpy as np
from onnx import ModelProto

from effectd.arrays import Floats
from effectd.errors import Code, EffectdError
from effectd.models.engines.runtime import RuntimeEngine
from effectd.models.features import list_features
from effectd.models.graph import invalid_model
from effectd.models.lineage import trace_columns
from effectd.models.links import apply_link
from effectd.models.probes import probe_rows
from effectd.models.recipe import Link, Recipe
from effectd.models.session import RuntimeFailure, Session, feed_of
from effectd.models.signature import (
    choose_output,
    class_labels,
    fixed_batch,
    read_inputs,
    scores_graph,
    with_upright_scores,
)
from effectd.models.trials import Choice, Trial, check_behaviour, choose_engine, first_scores, free_batch
from effectd.schemas.registry import ModelDescription, ModelMetadata

PROBE_ROWS = 512
LARGEST_FIXED_BATCH = 100_000


@np.errstate(all="ignore")
def admit(model: ModelProto, metadata: ModelMetadata, max_columns: int) -> Recipe:
    output = choose_output(model, metadata.output_tensor)
    graph = with_upright_scores(scores_graph(model, output), metadata.classes)
    inputs = read_inputs(graph, metadata)
    if sum(len(given.columns) for given in inputs) > max_columns:
        raise EffectdError(Code.TOO_LARGE, f"The model takes over {max_columns:,} columns. Raise EFFECTD_MAX_COLUMNS.")
    batch = fixed_batch(inputs)
    if batch and batch > LARGEST_FIXED_BATCH:
        raise invalid_model(f"The model's batch is fixed at {batch:,} rows. Export it with a dynamic batch size.")
    original = Session(graph, batch, fixed=True) if batch else Session(graph)
    try:
        _ = original.loaded
    except RuntimeFailure as failure:
        lacks_double = "an implementation" in str(failure) and any(given.dtype == "float64" for given in inputs)
        fix = "with float32 inputs" if lacks_double else "with standard operators and opsets"
        raise invalid_model(
            f"onnxruntime cannot load the model: {str(failure).rstrip('.')}. Export it again, {fix}."
        ) from None

    lineage = trace_columns(graph, inputs)
    features = list_features(inputs, lineage.facts, metadata)
    probes, scores = first_scores(original, inputs, features, probe_rows(features, lineage, PROBE_ROWS))
    rounding = float(max(np.finfo(dtype).eps for dtype in ("float64", scores.dtype) if np.dtype(dtype).kind == "f"))
    if any(given.dtype == "float32" for given in inputs):
        rounding = max(rounding, float(np.finfo(np.float32).eps))
    check_behaviour(original, inputs, probes, rounding)

    batching, session = free_batch(original, inputs, probes, rounding)
    started = time.perf_counter()
    scores = session.run(feed_of(inputs, probes))
    seconds_per_row = (time.perf_counter() - started) / len(scores)

    trial = Trial(RuntimeEngine(session, inputs), features, probes, rounding)
    choice = Choice("The general engine runs: its fixed batch size cannot be freed.")
    if batching != "fixed":
        choice = choose_engine(session.graph, inputs, trial)
    added_link = _added_link(metadata, scores.shape[1])
    outputs, classifier = _name_outputs(
        model, output, metadata, apply_link(scores.T.astype(float), added_link or "identity")
    )
    description = ModelDescription(
        features=features,
        output_tensor=output,
        outputs=outputs,
        classifier=classifier,
        engine=choice.engine,
        engine_reason=choice.reason,
    )
    return Recipe(
        description=description,
        inputs=inputs,
        batching=batching,
        engine=choice.engine,
        graph_link=choice.link,
        added_link=added_link,
        rounding=rounding,
        seconds_per_row=seconds_per_row,
        cost=choice.cost,
    )


def _added_link(metadata: ModelMetadata, width: int) -> Link | None:
    if metadata.link == "softmax" and width == 1:
        raise invalid_model("A softmax over one score is always 1. For one logit, set `link` to 'sigmoid'.")
    is_binary = metadata.link == "sigmoid" and width == 1 and len(metadata.classes or []) == 2
    return "binary" if is_binary else metadata.link


def _name_outputs(model: ModelProto, output: str, metadata: ModelMetadata, scores: Floats) -> tuple[list[str], bool]:
    width = len(scores)
    in_file = class_labels(model, output, width)
    finite = scores[:, np.isfinite(scores).all(axis=0)]
    classifier = bool(in_file) or (
        width > 1 and finite.size > 0 and bool(np.allclose(finite.sum(axis=0), 1, atol=1e-3))
    )
    if metadata.classes and width == 1 and len(metadata.classes) == 2:
        return metadata.classes[1:], True
    if metadata.classes and len(metadata.classes) != width:
        raise invalid_model(
            f"`classes` has {len(metadata.classes)} labels, but output {output!r} has {width} column(s)."
        )
    numbered = [str(column) if classifier else f"{output}_{column}" for column in range(width)]
    return metadata.classes or in_file or (numbered if width > 1 else [output]), classifier
