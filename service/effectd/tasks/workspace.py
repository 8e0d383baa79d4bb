"""What a worker keeps between tasks, all of it bounded. It never keeps a result."""

from collections.abc import Mapping
from typing import TypeVar

from cachetools import LRUCache
from onnx import ModelProto

from effectd.effects import disagreement, grids, summing
from effectd.models import squashing
from effectd.models.engines import warming
from effectd.models.evaluator import Pairing
from effectd.models.graph import parse_model
from effectd.models.model import LoadedModel
from effectd.settings import Settings
from effectd.storage.records import Record
from effectd.storage.registry import Registry, Shelf
from effectd.storage.stores import open_store
from effectd.tables.table import Table
from effectd.tasks.selection import Selection
from effectd.workers.messages import Scope, Screen

R = TypeVar("R", bound=Record)
MOST_MODELS = 32
# A loaded model takes several times its file's size. Files may add up to this share of the worker's memory.
MODEL_SHARE = 1 / 32


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = Registry(open_store(settings.storage))
        budget = settings.worker_memory_bytes * MODEL_SHARE
        self._models: LRUCache[str, tuple[LoadedModel, int]] = LRUCache(
            MOST_MODELS, lambda entry: min(MOST_MODELS, 1 + int(MOST_MODELS * entry[1] / budget))
        )
        self._tables: LRUCache[str, Table] = LRUCache(16)
        self._pairings: LRUCache[tuple[str, str], Pairing] = LRUCache(16)
        self._selections: LRUCache[tuple[Scope, Screen], Selection] = LRUCache(
            16, lambda selection: min(16, 1 + selection.pairing.table.rows // 250_000)
        )
        self.studies: LRUCache[str, object] = LRUCache(2)

    def read_model(self, upload: str, external_data: Mapping[str, str]) -> ModelProto:
        def read(key: str) -> bytes:
            with self.registry.store.local_file(key) as path:
                return path.read_bytes()

        return parse_model(read(upload), {name: read(key) for name, key in external_data.items()})

    def _model(self, model_id: str) -> LoadedModel:
        if model_id not in self._models:
            record = _current(self.registry.models, model_id)
            try:
                proto = self.read_model(record.upload, record.external_data)
            except FileNotFoundError:
                raise self.registry.models.missing(model_id) from None
            self._models[model_id] = LoadedModel(proto, record.recipe), record.size_bytes
            # Whatever still holds an evicted model must go too, or its memory stays.
            if any(model not in self._models for model, _ in self._pairings):
                for cache in self._pairings, self._selections, self.studies:
                    cache.clear()
        return self._models[model_id][0]

    def table(self, dataset_id: str) -> Table:
        if dataset_id not in self._tables:
            record = _current(self.registry.datasets, dataset_id)
            try:
                with self.registry.store.local_file(record.table) as path:
                    self._tables[dataset_id] = Table.open(path, record.layout)
            except FileNotFoundError:
                raise self.registry.datasets.missing(dataset_id) from None
        return self._tables[dataset_id]

    def pairing(self, model_id: str, dataset_id: str) -> Pairing:
        model = self._model(model_id)
        if (pairing := self._pairings.get((model_id, dataset_id))) is None:
            pairing = self._pairings[model_id, dataset_id] = Pairing(model, self.table(dataset_id))
        return pairing

    def selection(self, scope: Scope, screen: Screen) -> Selection:
        pairing = self.pairing(scope.model, scope.dataset)
        if (scope, screen) not in self._selections:
            self._selections[scope, screen] = Selection(pairing, scope, screen, self.settings)
        return self._selections[scope, screen]


def _current(shelf: Shelf[R], entry_id: str) -> R:
    if (record := shelf.read(entry_id)) is None:
        raise shelf.missing(entry_id)
    return record


_open: list[Workspace] = []


def open_workspace(settings: Settings) -> None:
    _open[:] = [Workspace(settings)]


def workspace() -> Workspace:
    return _open[0]


def forget_all() -> None:
    open_workspace(workspace().settings)


def warm_up() -> None:
    for module in disagreement, grids, squashing, summing, warming:
        module.warm_kernels()
