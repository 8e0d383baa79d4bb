"""What a worker keeps between tasks: models, tables and prepared work. It never keeps a result."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from effectd.caching import ENTRY_BYTES, ByteCache
from effectd.compute.selection import Selection
from effectd.messages import InlineTable, RowSpec
from effectd.models.fit import check_category_codes, check_column_order, check_levels
from effectd.models.loaded import LoadedModel
from effectd.models.onnx.graph import parse_model
from effectd.models.predictor import BoundModel
from effectd.settings import Settings
from effectd.storage.registry import Registry
from effectd.storage.stores import open_store
from effectd.tables.table import Table

T = TypeVar("T")

LOADED_SIZE = 8
"""A loaded model takes about this many times its file's size."""
FEWEST_BYTES = 16 << 20
"""No entry counts for less. That covers what onnxruntime and Python hold for it, which cannot be measured."""


class WorkerCache:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.registry = settings, Registry(open_store(settings.storage))
        self._models: ByteCache[LoadedModel] = ByteCache(settings.worker_memory_bytes // 4)
        self._derived: ByteCache[Any] = ByteCache(settings.worker_memory_bytes // 8)
        self._aggregators: ByteCache[Any] = ByteCache(settings.worker_memory_bytes // 64)

    def clear(self) -> None:
        for cache in self._models, self._derived, self._aggregators:
            cache.clear()

    def aggregator(self, run: str, prepare: Callable[[], T]) -> T:
        """What `prepare` gave for an earlier shard of the same pass, if this worker had one."""
        return _kept(self._aggregators, run, prepare, lambda _: 0)

    def read_blob(self, key: str) -> bytes:
        """Raises FileNotFoundError if storage has no such key."""
        with self.registry.store.local_file(key) as path:
            return path.read_bytes()

    def model(self, model_id: str) -> LoadedModel:
        """The model with this id, loaded from storage if need be."""
        if model := self._models.get(model_id):
            return model
        with self.registry.models.opened(model_id) as record:
            content = self.read_blob(record.converted or record.upload)
            weights = {name: self.read_blob(key) for name, key in record.external_data.items()}
        model = LoadedModel(parse_model(content, weights), record.manifest)
        count = len(self._models)
        _kept(self._models, model_id, lambda: model, lambda _: LOADED_SIZE * max(record.size_bytes, len(content)))
        if len(self._models) <= count:
            # What still held an evicted model would keep its memory.
            self._derived.clear()
            self._aggregators.clear()
        return model

    def table(self, dataset_id: str) -> Table:
        """The dataset with this id, mapped into memory."""

        def read() -> Table:
            with (
                self.registry.datasets.opened(dataset_id) as record,
                self.registry.store.local_file(record.table) as path,
            ):
                return Table.open(path, record.layout)

        return _kept(self._derived, dataset_id, read, lambda table: table.nbytes)

    def bound_model(self, model_id: str, dataset_id: str) -> BoundModel:
        """A model joined to a dataset's columns. Raises `column_mismatch` if they do not fit."""

        def bind() -> BoundModel:
            bound = BoundModel(self.model(model_id), self.table(dataset_id))
            check_levels(bound.features)
            with self.registry.models.opened(model_id) as record:  # A sample may have passed since it was loaded.
                if not record.manifest.sample_passed:
                    check_category_codes(bound.model.manifest, bound.features)
                    if record.metadata.feature_names or not record.converted:
                        check_column_order(bound.model.manifest, bound.features)
            return bound

        return _kept(self._derived, (model_id, dataset_id), bind, lambda bound: bound.nbytes)

    def selection(self, spec: RowSpec, excluded: tuple[int, ...] | None = None) -> Selection:
        """The rows that a spec names. `excluded` is as in `Shard`."""
        loaded, dataset = [self.model(model.id) for model in spec.models], spec.dataset
        if isinstance(dataset, InlineTable):
            table = Table.from_values(dict(dataset.columns))
            return Selection([BoundModel(model, table) for model in loaded], spec, excluded, self.settings)

        def select() -> Selection:
            models = [self.bound_model(model.id, dataset) for model in spec.models]
            return Selection(models, spec, excluded, self.settings)

        return _kept(self._derived, (spec, excluded), select, lambda selection: selection.nbytes)


def _kept(cache: ByteCache[Any], key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
    """The value under `key`, made if it is not there. One that is too large is kept alone, as it is in use."""
    if (value := cache.get(key)) is None:
        value = make()
        cache.put(key, value, min(max(size(value), FEWEST_BYTES), cache.most_bytes - ENTRY_BYTES))
    return cast(T, value)
