"""Runs a graph in onnxruntime, on one thread."""

import re
from collections.abc import Container, Sequence
from functools import cached_property

import numpy as np
import onnxruntime

from effectd.arrays import Array
from effectd.models.manifest import Columns, Input
from effectd.models.onnx.graph import Graph

Feed = dict[str, Array]
BEST_BATCH = 4096
ONE_LABEL = "A multi-label classifier does that; export one model for each label"


class RuntimeFailure(Exception):
    """onnxruntime could not load the graph, or score these rows."""


def _failure(error: Exception) -> Exception:
    text = str(error)
    if isinstance(error, MemoryError) or re.search(r"bad_alloc|Failed to allocate", text):
        return MemoryError()
    # Its messages quote its own source files and C++ signatures.
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    text = re.sub(r"/\S+\.(?:cc|h):\d+ (?:[^(]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])? )?", "", text)
    return RuntimeFailure(" ".join(text.split())[:400])


class Session:
    """Loads on first use, and hides the batch size that the graph wants."""

    def __init__(self, graph: Graph, batch: int = BEST_BATCH, fixed: bool = False) -> None:
        self.graph, self.batch, self._fixed = graph, batch, fixed

    @cached_property
    def loaded(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            # From bytes: given a path, it would read files beside the model.
            return onnxruntime.InferenceSession(
                self.graph.serialize(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:
            raise _failure(error) from None

    def run(self, feed: Feed) -> Array:
        """The output as [rows, width]."""
        rows = len(next(iter(feed.values())))
        parts = [
            self._run_batch({name: values[start : start + self.batch] for name, values in feed.items()})
            for start in range(0, rows, self.batch)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _run_batch(self, feed: Feed) -> Array:
        rows = sent = len(next(iter(feed.values())))
        if self._fixed and rows < self.batch:
            sent = self.batch
            feed = {name: values[np.arange(sent) % rows] for name, values in feed.items()}
        session = self.loaded
        try:
            (output,) = session.run(None, feed)
        except Exception as error:
            raise _failure(error) from None
        if not isinstance(output, np.ndarray) or output.dtype.kind not in "fiub":
            raise RuntimeFailure(f"its output is a sequence or text, not one tensor of numbers. {ONE_LABEL}")
        if output.size == 0 or output.size % sent or (output.ndim and len(output) > 1 and len(output) % sent):
            raise RuntimeFailure(
                f"it gives an output of shape {list(output.shape)} for {sent} rows, not [rows, columns]. {ONE_LABEL}"
            )
        return output.reshape(sent, -1)[:rows]


def feed_of(inputs: Sequence[Input], columns: Columns, wanted: Container[str] | None = None) -> Feed:
    """From an array for each slot to one for each of the graph's inputs, or for the `wanted` ones."""
    feed, start = {}, 0
    for given in inputs:
        if wanted is None or given.name in wanted:
            matrix = np.stack(columns[start : start + len(given.columns)], axis=1)
            feed[given.name] = matrix[:, 0] if given.is_vector else matrix
        start += len(given.columns)
    return feed
