"""Tries a model on probe rows: whether it behaves, whether its batch size can be freed, which engine agrees."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from onnx import NodeProto

from effectd.arrays import Array
from effectd.engines import Cost, Unsupported
from effectd.errors import EffectdError
from effectd.models.encoding import example_row
from effectd.models.links import apply_link, can_follow
from effectd.models.manifest import Batching, Columns, Input, Link, Points
from effectd.models.onnx.batch_axes import Shapes, possible_shapes
from effectd.models.onnx.engines import Engine
from effectd.models.onnx.engines.choice import fast_engine
from effectd.models.onnx.engines.runtime import RuntimeEngine
from effectd.models.onnx.graph import Graph, invalid_model, messages
from effectd.models.onnx.link_removal import remove_link
from effectd.models.onnx.session import RuntimeFailure, Session, feed_of
from effectd.models.onnx.signature import (
    fixed_batch,
    with_batching,
)
from effectd.schemas.registry import Feature

FEW_ROWS = 37
RANDOM_OPERATORS = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
)


def _take(columns: Columns, rows: Array | slice) -> Columns:
    return [values[rows] for values in columns]


def first_scores(
    session: Session, inputs: list[Input], features: list[Feature], probes: Columns
) -> tuple[Columns, Array]:
    """Probe rows that the model can score, and their scores. Not every model takes every number."""
    bits = [
        (values > np.median(values)).astype(values.dtype) if values.dtype != object else values for values in probes
    ]
    attempts = [probes, bits, _take(example_row(features), np.zeros(FEW_ROWS, np.intp))]
    failures = []
    for attempt in attempts:
        try:
            return attempt, session.run(feed_of(inputs, attempt))
        except RuntimeFailure as failure:
            failures.append(failure)
    raise _cannot_score(failures[0])


def _cannot_score(failure: RuntimeFailure) -> EffectdError:
    return invalid_model(f"The model cannot score a table's rows: {failure}. Check the export and the metadata.")


def _agree(found: Array, expected: Array, rounding: float) -> bool:
    if found.shape != expected.shape:
        return False
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    is_finite = np.isfinite(expected)
    if not is_finite.any():
        return not np.isfinite(found).any()
    tolerance = min(max(300 * rounding, 1e-10), 0.02)
    sizes = np.abs(expected[is_finite])
    allowed = tolerance * (sizes + np.quantile(sizes, 0.9))
    return bool(
        (np.abs(found[is_finite] - expected[is_finite]) <= allowed).all() and not np.isfinite(found[~is_finite]).any()
    )


def check_behaviour(session: Session, inputs: list[Input], probes: Columns, rounding: float) -> None:
    """Raises `invalid_model` if the model is random, or if its rows affect each other."""

    def scores(rows: Array | slice) -> Array:
        return session.run(feed_of(inputs, _take(probes, rows)))

    nodes = [found for node in session.graph.nodes for found in messages(node, NodeProto)]
    try:
        together = scores(slice(None))
        if any(node.op_type in RANDOM_OPERATORS for node in nodes) or not _agree(
            scores(slice(None)), together, rounding
        ):
            raise invalid_model(
                "The model is random: the same rows get different predictions. Export it in evaluation mode, "
                "without dropout or sampling."
            )
        shuffled = np.random.default_rng(0).permutation(len(together))
        is_independent = all(
            _agree(np.concatenate([scores(rows), together]), np.concatenate([together[rows], together]), rounding)
            for rows in (shuffled, shuffled[:FEW_ROWS], shuffled[:2], shuffled[:1])
        )
    except RuntimeFailure as failure:
        raise _cannot_score(failure) from None
    except ValueError:  # The number of scores in a row changed with the batch.
        is_independent = False
    if not is_independent:
        raise invalid_model(
            "The model's rows affect each other: a row's prediction depends on the rest of its batch. Export it in "
            "evaluation mode, with no statistics across rows."
        )


def free_batch(
    original: Session, inputs: list[Input], probes: Columns, rounding: float
) -> tuple[Batching, Shapes, Session]:
    """The way to run any number of rows at once that gives the same scores, its shapes, and a session for it."""
    if (batch := fixed_batch(inputs)) is None:
        return "free", {}, original
    feeds = [feed_of(inputs, _take(probes, slice(count))) for count in (None, FEW_ROWS, 1)]
    expected = [original.run(feed) for feed in feeds]
    for shapes in chain([{}], possible_shapes(original.graph, feeds[0], batch)):
        batching: Batching = "reshaped" if shapes else "relaxed"
        session = Session(with_batching(original.graph, batching, shapes))
        with suppress(RuntimeFailure):
            if all(_agree(session.run(feed), scores, rounding) for feed, scores in zip(feeds, expected, strict=True)):
                return batching, shapes, session
    return "fixed", {}, original


class Trial:
    """Compares an engine with onnxruntime on the probe rows, as they are and along sweeps."""

    def __init__(self, reference: Engine, features: list[Feature], probes: Columns, rounding: float) -> None:
        self.features, self._reference, self._probes, self._rounding = features, reference, probes, rounding

    def _cases(self) -> Iterator[tuple[Points, Columns]]:
        yield {}, self._probes
        for feature in self.features[:: -(-len(self.features) // 12)]:
            points = {slot: self._probes[slot][-10:] for slot in feature.slots}
            yield points, _take(self._probes, slice(FEW_ROWS))

    def matching_link(self, engine: Engine, links: tuple[Link, ...]) -> Link | None:
        """The first of the links after which the engine agrees with onnxruntime, if any."""
        results = [(engine.sweep(points)(rows), self._reference.sweep(points)(rows)) for points, rows in self._cases()]
        for link in links:
            if can_follow(link, len(results[0][0])) and all(
                _agree(apply_link(raw.copy(), link), expected, self._rounding) for raw, expected in results
            ):
                return link
        return None


@dataclass(frozen=True)
class Choice:
    reason: str
    link: Link | None = None
    engine: str = "onnxruntime"
    cost: Cost = RuntimeEngine.cost


def choose_engine(graph: Graph, inputs: list[Input], trial: Trial) -> Choice:
    """The fast engine, if one fits and passes the trial, and the link that may replace the graph's last step."""
    without_link = remove_link(graph)
    reason = ""
    for raw, links in [*([without_link] if without_link else []), (graph, ("identity",))]:
        try:
            name, engine = fast_engine(raw, inputs, trial.features)
            if link := trial.matching_link(engine, links):
                reason = f"The {name} engine agreed with onnxruntime on probe rows."
                return Choice(reason, None if raw is graph else link, name, engine.cost)
            reason = reason or f"the {name} engine disagreed with it on probe rows"
        except Unsupported as unsupported:
            reason = reason or str(unsupported)
        except RuntimeFailure:
            reason = reason or "its graph could not be cut into parts"
    link = None
    if without_link:
        with suppress(RuntimeFailure):
            link = trial.matching_link(RuntimeEngine(Session(without_link[0]), inputs), without_link[1])
    return Choice(f"The general engine runs: {reason}.", link)


@dataclass(frozen=True)
class Outcome:
    """How a model is best run, and how long onnxruntime takes for it."""

    batching: Batching
    shapes: Shapes
    choice: Choice
    seconds_per_row: float


def try_model(
    session: Session, inputs: list[Input], features: list[Feature], probes: Columns, rounding: float
) -> Outcome:
    """Frees the batch size and chooses the engine, as far as the probe rows allow."""
    batching, shapes, session = free_batch(session, inputs, probes, rounding)
    started = time.perf_counter()
    rows = len(session.run(feed_of(inputs, probes)))
    seconds_per_row = (time.perf_counter() - started) / rows
    choice = Choice("The general engine runs: its fixed batch size cannot be freed.")
    if batching != "fixed":
        choice = choose_engine(session.graph, inputs, Trial(RuntimeEngine(session, inputs), features, probes, rounding))
    return Outcome(batching, shapes, choice, seconds_per_row)


def of_whole_forest(parts: list[Outcome]) -> Outcome | None:
    """From the outcome of each of a forest's parts. None unless the tree engine passed them all in the same way."""
    first = parts[0]
    if all(
        (own.choice.engine, own.choice.link, own.shapes) == ("trees", first.choice.link, first.shapes) for own in parts
    ):
        return replace(first, seconds_per_row=sum(own.seconds_per_row for own in parts))
    return None
