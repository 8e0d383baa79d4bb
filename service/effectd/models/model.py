"""A registered model, loaded in a worker and ready to predict."""

from functools import cached_property

import numpy as np
from onnx import ModelProto

from effectd.arrays import Floats
from effectd.models.encoding import example_row
from effectd.models.engines import Engine, Sweep
from effectd.models.engines.choice import fast_engine
from effectd.models.engines.runtime import RuntimeEngine
from effectd.models.graph import Graph
from effectd.models.links import apply_link, has_exact_scale
from effectd.models.recipe import Columns, Link, Points, Recipe, point_count
from effectd.models.session import BEST_BATCH, RuntimeFailure, Session
from effectd.models.signature import fixed_batch, scores_graph, with_batching
from effectd.models.unlinking import unlink
from effectd.schemas.requests import Scale

# A slow model, such as nearest neighbours, also needs much memory a row. Short batches bound both.
SECONDS_PER_BATCH = 0.05


class LoadedModel:
    def __init__(self, proto: ModelProto, recipe: Recipe) -> None:
        self.recipe = recipe
        graph = with_batching(scores_graph(proto, recipe.description.output_tensor), recipe.inputs, recipe.batching)
        unlinked = unlink(graph) if recipe.graph_link else None
        self._raw_graph = unlinked[0] if unlinked else graph
        # The general engine runs the whole graph unless a scale needs the value before the link.
        self._link: Link = "identity"
        if recipe.engine == "onnxruntime":
            self.engine = self._runtime(graph)
        else:
            self.engine = fast_engine(self._raw_graph, recipe.inputs, example_row(recipe.description.features))[1]
            self._link = recipe.graph_link or "identity"

    def _runtime(self, graph: Graph) -> Engine:
        recipe = self.recipe
        if recipe.batching == "fixed":
            return RuntimeEngine(Session(graph, fixed_batch(recipe.inputs) or 1, fixed=True), recipe.inputs)
        batch = int(np.clip(SECONDS_PER_BATCH / recipe.seconds_per_row, 16, BEST_BATCH))
        return RuntimeEngine(Session(graph, batch), recipe.inputs)

    @cached_property
    def _raw_engine(self) -> Engine:
        return self._runtime(self._raw_graph) if self.recipe.engine == "onnxruntime" else self.engine

    def clips(self, scale: Scale) -> bool:
        return not has_exact_scale(self.recipe.added_link or self.recipe.graph_link, scale)

    def sweep(self, points: Points, outputs: tuple[int, ...], scale: Scale) -> Sweep:
        """Predictions shaped [outputs, points, rows]. A row that the model cannot score gets NaN."""
        recipe, engine, link = self.recipe, self.engine, self._link
        if scale != "response" and recipe.graph_link and not recipe.added_link:
            engine, link = self._raw_engine, recipe.graph_link
        try:
            raw_scores = engine.sweep(points)
        except RuntimeFailure:
            raw_scores = None

        def predict(columns: Columns) -> Floats:
            rows = len(columns[0])
            try:
                raw = None if raw_scores is None else raw_scores(columns)
            except RuntimeFailure:
                raw = None
            if raw is not None and recipe.added_link:
                return apply_link(apply_link(raw, link), recipe.added_link, outputs, scale)
            if raw is not None:
                return apply_link(raw, link, outputs, scale)
            if rows == 1 or raw_scores is None:
                return np.full((len(outputs), point_count(points), rows), np.nan)
            halves = slice(rows // 2), slice(rows // 2, None)
            return np.concatenate([predict([values[half] for values in columns]) for half in halves], axis=2)

        return predict
