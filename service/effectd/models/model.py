"""A registered model, loaded in a worker and ready to predict."""

from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from onnx import ModelProto

from effectd.arrays import Floats
from effectd.models.encoding import example_row
from effectd.models.engines import Engine, Sweep, Unsupported
from effectd.models.engines.broadcasts import with_expanded_constants
from effectd.models.engines.choice import fast_engine
from effectd.models.engines.runtime import RuntimeEngine
from effectd.models.graph import Graph, invalid_model
from effectd.models.links import TWO_FROM_ONE, apply_link, has_exact_scale, output_count
from effectd.models.recipe import Columns, Link, Points, Recipe, point_count
from effectd.models.session import BEST_BATCH, RuntimeFailure, Session
from effectd.models.signature import fixed_batch, scores_graph, with_batching, with_upright_scores
from effectd.models.unlinking import unlink
from effectd.schemas.requests import Scale

# A slow model, such as nearest neighbours, also needs much memory a row. Short batches bound both.
SECONDS_PER_BATCH = 0.05


class LoadedModel:
    def __init__(self, proto: ModelProto, recipe: Recipe) -> None:
        self.recipe = recipe
        graph = with_upright_scores(scores_graph(proto, recipe.description.output_tensor), recipe.description.outputs)
        graph = with_batching(graph, recipe.inputs, recipe.batching)
        unlinked = unlink(graph) if recipe.graph_link else None
        self._raw_graph = unlinked[0] if unlinked else graph
        # The general engine runs the whole graph unless a scale needs the value before the link.
        self._link: Link = "identity"
        if recipe.engine == "onnxruntime":
            self.engine = self._runtime(graph)
        else:
            self._link = recipe.graph_link or "identity"
            self.engine = self._fast_engine()

    def _fast_engine(self) -> Engine:
        """A recipe is stored, so it may come from a version that read the graph in another way."""
        recipe, example = self.recipe, example_row(self.recipe.description.features)
        with suppress(Unsupported):
            engine = fast_engine(self._raw_graph, recipe.inputs, example)[1]
            columns = output_count(self._link, len(engine.sweep({})(example)))
            if output_count(recipe.added_link or "identity", columns) == len(recipe.description.outputs):
                return engine
        raise invalid_model("Another version of effectd registered this model. Delete it, and register it again.")

    def _runtime(self, graph: Graph) -> Engine:
        recipe = self.recipe
        if recipe.batching == "fixed":
            return RuntimeEngine(Session(graph, fixed_batch(recipe.inputs) or 1, fixed=True), recipe.inputs)
        batch = int(np.clip(SECONDS_PER_BATCH / recipe.seconds_per_row, 16, BEST_BATCH))
        return RuntimeEngine(Session(with_expanded_constants(graph), batch), recipe.inputs)

    @cached_property
    def _raw_engine(self) -> Engine:
        return self._runtime(self._raw_graph) if self.recipe.engine == "onnxruntime" else self.engine

    def scores_for(self, outputs: tuple[int, ...]) -> int:
        """How many numbers a prediction of these outputs holds at once."""
        return len(outputs if self._link in TWO_FROM_ONE else self.recipe.description.outputs)

    def clips(self, scale: Scale) -> bool:
        return not has_exact_scale(self.recipe.added_link or self.recipe.graph_link, scale)

    def sweep(self, points: Points, outputs: tuple[int, ...], scale: Scale) -> Sweep:
        """Predictions shaped [outputs, points, rows]. A row that the model cannot score gets NaN."""
        recipe, engine, link = self.recipe, self.engine, self._link
        if scale != "response" and recipe.graph_link and not recipe.added_link:
            engine, link = self._raw_engine, recipe.graph_link
        shape = len(outputs), point_count(points)
        try:
            raw_scores = engine.sweep(points)
        except RuntimeFailure:
            return lambda columns: np.full((*shape, len(columns[0])), np.nan)

        def predict(columns: Columns) -> Floats:
            if recipe.added_link:
                return apply_link(apply_link(raw_scores(columns), link), recipe.added_link, outputs, scale)
            return apply_link(raw_scores(columns), link, outputs, scale)

        return partial(_around_failures, predict, shape)


def _around_failures(predict: Sweep, shape: tuple[int, int], columns: Columns) -> Floats:
    """Halves the rows until those that onnxruntime refuses stand alone."""
    with suppress(RuntimeFailure):
        return predict(columns)
    if (rows := len(columns[0])) == 1:
        return np.full((*shape, 1), np.nan)
    halves = [[values[half] for values in columns] for half in (slice(rows // 2), slice(rows // 2, None))]
    return np.concatenate([_around_failures(predict, shape, half) for half in halves], axis=2)
