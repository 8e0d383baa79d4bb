"""Decides at registration whether a model can be explained, and describes it in a manifest."""

import gc
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto

from effectd.arrays import Floats
from effectd.errors import Code, EffectdError
from effectd.fingerprint import source_digest
from effectd.models.features import list_features
from effectd.models.links import apply_link
from effectd.models.manifest import Columns, Input, Link, Manifest
from effectd.models.onnx.forest_parts import forest_parts
from effectd.models.onnx.graph import TREE_OPERATORS, Graph, attribute, invalid_model
from effectd.models.onnx.landmarks import Landmarks, find_landmarks
from effectd.models.onnx.lineage import trace_columns
from effectd.models.onnx.probes import probe_rows
from effectd.models.onnx.session import MOST_BATCH_VALUES, RuntimeFailure, Session
from effectd.models.onnx.signature import choose_output, class_labels, fixed_batch, read_inputs, scores_graph
from effectd.models.onnx.traces import Lineage
from effectd.models.onnx.trials import Outcome, check_behaviour, first_scores, of_whole_forest, try_model
from effectd.schemas.registry import Feature, ModelDescription, ModelMetadata

FEWEST_PROBE_ROWS, MOST_PROBE_ROWS = 64, 512
LARGEST_FIXED_BATCH = 100_000
BUILD = f"{source_digest('models/**/*.py', 'engines/**/*.py')}-{onnxruntime.__version__}"
"""Names the code that chooses engines. A manifest from other code has its choice made again."""


@np.errstate(all="ignore")
def validate(
    model: ModelProto, metadata: ModelMetadata, max_columns: int, hashed: Mapping[str, frozenset[int]] | None = None
) -> Manifest:
    """Tries a model on made-up rows, and gives its manifest. Raises `invalid_model` with the reason if it is unfit.

    `hashed` gives the features that take a hash of each label, with the hashes that the model knows.
    """
    output = choose_output(model, metadata.output_tensor)
    graph = scores_graph(model, output, metadata.classes)
    inputs = read_inputs(graph, metadata)
    if sum(len(given.columns) for given in inputs) > max_columns:
        raise EffectdError(Code.TOO_LARGE, f"The model takes over {max_columns:,} columns. Raise EFFECTD_MAX_COLUMNS.")

    session, lineage = _first_session(graph, inputs), trace_columns(graph, inputs)
    features, landmarks = list_features(inputs, lineage.facts, metadata, hashed or {}), find_landmarks(lineage)
    probes, scores = first_scores(session, inputs, features, probe_rows(features, landmarks, _probe_count(lineage)))
    dtypes: list[Any] = ["float64", scores.dtype, *(given.dtype for given in inputs if given.dtype == "float32")]
    rounding = float(max(np.finfo(dtype).eps for dtype in dtypes if np.dtype(dtype).kind == "f"))
    check_behaviour(session, inputs, probes, rounding)

    derived, reason = _derive(session, lineage, landmarks, inputs, features, probes, rounding)
    added_link = _added_link(metadata, scores.shape[1])
    outputs, classifier = _name_outputs(
        model, output, metadata, apply_link(scores.T.astype(float), added_link or "identity")
    )
    description = ModelDescription(
        features=features,
        output_tensor=output,
        outputs=outputs,
        classifier=classifier,
        engine=derived["engine"],
        engine_reason=reason,
    )
    return Manifest(description=description, inputs=inputs, added_link=added_link, rounding=rounding, **derived)


@np.errstate(all="ignore")
def derive_again(graph: Graph, manifest: Manifest) -> Manifest:
    """A stored manifest with all that follows from the graph, such as the engine, found anew."""
    inputs, features = manifest.inputs, manifest.description.features
    session, lineage = _first_session(graph, inputs), trace_columns(graph, inputs)
    landmarks = find_landmarks(lineage)
    probes, _ = first_scores(session, inputs, features, probe_rows(features, landmarks, _probe_count(lineage)))
    derived, _ = _derive(session, lineage, landmarks, inputs, features, probes, manifest.rounding)
    return manifest.model_copy(update=derived)


def _probe_count(lineage: Lineage) -> int:
    return int(np.clip(MOST_BATCH_VALUES // lineage.width, FEWEST_PROBE_ROWS, MOST_PROBE_ROWS))


def refuse_outputs_without_leaves(model: ModelProto) -> None:
    """Raises `invalid_model` if no leaf adds to some output of a tree ensemble, as happens in defective exports."""
    for node in (node for node in model.graph.node if node.op_type in TREE_OPERATORS):
        classes = len(attribute(node, "classlabels_strings", attribute(node, "classlabels_int64s", [])))
        ids = attribute(node, "target_ids", attribute(node, "class_ids", attribute(node, "leaf_targetids", [])))
        # Two classes may share one score.
        count = attribute(node, "n_targets", classes if classes > 2 else 0)
        if len(empty := np.setdiff1d(np.arange(count), ids)):
            raise invalid_model(
                f"Output {empty[0]} of the model's {count} has no leaves in any tree, so its prediction would be "
                "constant. Converters do that to models with several outputs or quantiles. Upload the library's own "
                "file instead or, if the model is right, verify it with a `sample`."
            )


def _first_session(graph: Graph, inputs: list[Input]) -> Session:
    return _open_session(next(forest_parts(graph), graph), inputs)


def _open_session(graph: Graph, inputs: list[Input]) -> Session:
    batch = fixed_batch(inputs)
    if batch and batch > LARGEST_FIXED_BATCH:
        raise invalid_model(f"The model's batch is fixed at {batch:,} rows. Export it with a dynamic batch size.")
    session = Session(graph, batch, fixed=True) if batch else Session(graph)
    try:
        _ = session.loaded
    except RuntimeFailure as failure:
        lacks_double = "an implementation" in str(failure) and any(given.dtype == "float64" for given in inputs)
        fix = "with float32 inputs" if lacks_double else "with standard operators and opsets"
        raise invalid_model(
            f"onnxruntime cannot load the model: {str(failure).rstrip('.')}. Export it again, {fix}."
        ) from None
    return session


def _derive(
    session: Session,
    lineage: Lineage,
    landmarks: Landmarks,
    inputs: list[Input],
    features: list[Feature],
    probes: Columns,
    rounding: float,
) -> tuple[dict[str, Any], str]:
    """The manifest's derived fields, and the reason for its engine. `session` is from `_first_session`."""
    graph = lineage.graph

    def try_out(own: Graph) -> Outcome:
        gc.collect()  # The engine of the last trial refers to itself.
        check_behaviour(opened := _open_session(own, inputs), inputs, probes, rounding)
        return try_model(opened, inputs, features, probes, rounding)

    outcome = try_model(session, inputs, features, probes, rounding)
    if session.graph is not graph:
        outcome = of_whole_forest([outcome, *map(try_out, islice(forest_parts(graph), 1, None))]) or try_out(graph)
    fields = {
        "build": BUILD,
        "batching": outcome.batching,
        "batch_shapes": outcome.shapes,
        "engine": outcome.choice.engine,
        "graph_link": outcome.choice.link,
        "seconds_per_row": outcome.seconds_per_row,
        "width": lineage.width,
        "cost": outcome.choice.cost,
        "category_splits": landmarks.category_codes,
        "training_ranges": [landmarks.training_range(slot) for slot in range(len(probes))],
    }
    return fields, outcome.choice.reason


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
