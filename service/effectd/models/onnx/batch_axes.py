"""Finds where the rows are in each Reshape of a graph that was exported for a fixed number of them.

An axis may hold the rows if, along it, the tensor for several batches is made of the tensors for each batch.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import numpy as np

from effectd.arrays import Array
from effectd.models.onnx.graph import Graph
from effectd.models.onnx.session import Feed, RuntimeFailure, Session
from effectd.models.onnx.signature import with_batching

Shapes = dict[str, list[int]]
"""For the output of some Reshape nodes: its shape, with -1 where the rows are."""

BATCHES = 3
MOST_TRIES_PER_RESHAPE = 8


def possible_shapes(graph: Graph, rows: Feed, batch: int) -> Iterator[Shapes]:
    """Shapes that may free a graph from its fixed `batch`, the likeliest first. `rows` are any that it can score."""
    nodes = [n for n in graph.nodes if n.op_type == "Reshape" and graph.constant(n.input[-1]) is not None]
    if not nodes:
        return
    taken = np.arange(BATCHES * batch) % len(next(iter(rows.values())))
    *apart, together = ({name: own[some] for name, own in rows.items()} for some in [*np.split(taken, BATCHES), taken])
    original, tries = Session(graph.ending_at(*(node.output[0] for node in nodes))), count()

    def search(shapes: Shapes, position: int) -> Iterator[Shapes]:
        if position == len(nodes):
            yield shapes
        elif next(tries) < MOST_TRIES_PER_RESHAPE * len(nodes):
            source, name = nodes[position].input[0], nodes[position].output[0]
            with suppress(RuntimeFailure):  # An earlier choice was wrong.
                whole = Session(with_batching(graph, "reshaped", shapes).ending_at(source)).tensors(together)[source]
                for shape in _fitting_shapes(whole, [tensors[name] for tensors in expected], batch):
                    yield from search(shapes | {name: shape}, position + 1)

    with suppress(RuntimeFailure):
        expected = [original.tensors(feed) for feed in apart]
        yield from search({}, 0)


def _fitting_shapes(whole: Array, parts: list[Array], batch: int) -> Iterator[list[int]]:
    shape = parts[0].shape
    if whole.size == parts[0].size:  # It holds no rows.
        yield list(shape)
    if whole.size != len(parts) * parts[0].size:
        return
    # The rows may share an axis, as its slower or its faster index. They seldom share the last one.
    places = [(axis, faster) for axis, size in enumerate(shape) for faster in range(1 + (size != batch))]
    for axis, faster in sorted(places, key=lambda at: (shape[at[0]] != batch, at[0] == len(shape) - 1, at[1])):
        if shape[axis] % batch:
            continue
        split = *shape[:axis], shape[axis] // batch if faster else 1, -1, *shape[axis + 1 :]
        stacked = np.stack([part.reshape(split) for part in parts], axis + 1).ravel()
        if whole.dtype.kind != "f":
            is_same = np.array_equal(whole.ravel(), stacked)
        else:
            is_same = np.allclose(whole.ravel(), stacked, 1e-2, 1e-3, equal_nan=True)
        if is_same:
            yield [*shape[:axis], -1, *shape[axis + 1 :]]
