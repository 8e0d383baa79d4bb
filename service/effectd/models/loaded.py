"""A registered model, loaded in a worker and ready to predict."""

from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from onnx import ModelProto

from effectd.arrays import Floats
from effectd.engines import Unsupported
from effectd.models.encoding import example_row
from effectd.models.kept_columns import KeptColumns
from effectd.models.links import TWO_FROM_ONE, apply_link, has_exact_scale, output_count
from effectd.models.manifest import Columns, Link, Manifest, Points, point_count
from effectd.models.onnx.engines import Engine, Sweep
from effectd.models.onnx.engines.broadcasts import with_expanded_constants
from effectd.models.onnx.engines.choice import fast_engine
from effectd.models.onnx.engines.runtime import RuntimeEngine
from effectd.models.onnx.graph import Graph
from effectd.models.onnx.link_removal import remove_link
from effectd.models.onnx.session import BEST_BATCH, MOST_BATCH_VALUES, RuntimeFailure, Session
from effectd.models.onnx.signature import fixed_batch, scores_graph, with_batching
from effectd.models.validation import BUILD, derive_again
from effectd.schemas.requests import Scale

# A slow model, such as nearest neighbours, also needs much memory a row. Short batches bound both.
SECONDS_PER_BATCH = 0.05


def graph_of(proto: ModelProto, manifest: Manifest) -> Graph:
    """The graph of a model's scores, for any number of rows if its manifest knows how."""
    graph = scores_graph(proto, manifest.description.output_tensor, manifest.description.outputs)
    return with_batching(graph, manifest.batching, manifest.batch_shapes)


class LoadedModel:
    engine: Engine
    _link: Link

    def __init__(self, proto: ModelProto, manifest: Manifest) -> None:
        """What the stored manifest says about engines is a shortcut. It is derived again if it is out of date."""
        if manifest.build == BUILD:
            with suppress(Unsupported):
                self._load(proto, manifest)
                return
        graph = scores_graph(proto, manifest.description.output_tensor, manifest.description.outputs)
        self._load(proto, derive_again(graph, manifest))

    def _load(self, proto: ModelProto, manifest: Manifest) -> None:
        self.manifest = manifest
        self.graph = self._raw_graph = graph = graph_of(proto, manifest)
        if manifest.graph_link:
            self._raw_graph, links = remove_link(graph) or (graph, ())
            if manifest.graph_link not in links:
                raise Unsupported("its link is not the one in its manifest")
        # The general engine runs the whole graph unless a scale needs the value before the link.
        self._link = "identity"
        if manifest.engine == "onnxruntime":
            self.engine = self._runtime(graph)
            return
        self._link, example = manifest.graph_link or "identity", example_row(manifest.description.features)
        name, self.engine = fast_engine(self._raw_graph, manifest.inputs, manifest.description.features)
        columns = output_count(self._link, len(self.engine.sweep({})(example)))
        outputs = output_count(manifest.added_link or "identity", columns)
        if (name, outputs) != (manifest.engine, len(manifest.description.outputs)):
            raise Unsupported("its engine is not the one in its manifest")

    def _runtime(self, graph: Graph) -> Engine:
        manifest = self.manifest
        if manifest.batching == "fixed":
            return RuntimeEngine(Session(graph, fixed_batch(manifest.inputs) or 1, fixed=True), manifest.inputs)
        most = min(SECONDS_PER_BATCH / manifest.seconds_per_row, MOST_BATCH_VALUES / manifest.width)
        batch = int(np.clip(most, 16, BEST_BATCH))
        return RuntimeEngine(Session(with_expanded_constants(graph), batch), manifest.inputs)

    @cached_property
    def _raw_engine(self) -> Engine:
        return self._runtime(self._raw_graph) if self.manifest.engine == "onnxruntime" else self.engine

    def scores_for(self, outputs: tuple[int, ...]) -> int:
        """How many numbers a prediction of these outputs holds at once."""
        return len(outputs if self._link in TWO_FROM_ONE else self.manifest.description.outputs)

    def clips(self, scale: Scale) -> bool:
        """Whether predictions on this scale must be clipped, because the model has no link to undo."""
        return not has_exact_scale(self.manifest.added_link or self.manifest.graph_link, scale)

    def sweep(self, points: Points, outputs: tuple[int, ...], scale: Scale) -> Sweep:
        """A function from rows to predictions, [outputs, points, rows]. A row that cannot be scored gets NaN."""
        manifest, engine, link = self.manifest, self.engine, self._link
        if scale != "response" and manifest.graph_link and not manifest.added_link:
            engine, link = self._raw_engine, manifest.graph_link
        shape = len(outputs), point_count(points)
        try:
            raw_scores = engine.sweep(points)
        except RuntimeFailure:
            return lambda columns: np.full((*shape, len(columns[0])), np.nan)

        def predict(columns: Columns) -> Floats:
            if manifest.added_link:
                return apply_link(apply_link(raw_scores(columns), link), manifest.added_link, outputs, scale)
            return apply_link(raw_scores(columns), link, outputs, scale)

        return partial(_around_failures, predict, shape)


def _around_failures(predict: Sweep, shape: tuple[int, int], columns: Columns) -> Floats:
    """Halves the rows until those that onnxruntime refuses stand alone."""
    with suppress(RuntimeFailure):
        return predict(columns)
    if isinstance(columns, KeptColumns):  # The cause may be a row's own value of a swept feature.
        return _around_failures(predict, shape, list(columns))
    if (rows := len(columns[0])) == 1:
        return np.full((*shape, 1), np.nan)
    halves = [[values[half] for values in columns] for half in (slice(rows // 2), slice(rows // 2, None))]
    return np.concatenate([_around_failures(predict, shape, half) for half in halves], axis=2)
