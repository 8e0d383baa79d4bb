"""What a worker keeps between tasks: models, tables and prepared work. It never keeps a result."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, cast
from weakref import WeakKeyDictionary

from effectd.caching import ENTRY_BYTES, ByteCache
from effectd.compute.model_files import load_model
from effectd.compute.selection import Selection
from effectd.messages import InlineTable, RowSpec
from effectd.models.fit import check_category_codes, check_column_order, check_levels
from effectd.models.loaded import LoadedModel
from effectd.models.onnx.session import release_arena
from effectd.models.predictor import BoundModel
from effectd.settings import Settings
from effectd.storage.registry import Registry
from effectd.storage.stores import STORAGE_FAILURES, open_store
from effectd.tables.table import Table

LOADED_SIZE = 8
"""A loaded model takes about this many times its file's size."""
FEWEST_BYTES = 16 << 20
"""No entry counts for less. That covers what onnxruntime and Python hold for it, which cannot be measured."""
SECONDS_BETWEEN_CHECKS = 2


class WorkerCache:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.registry = settings, Registry(open_store(settings.storage))
        self._models: ByteCache[LoadedModel] = ByteCache(settings.worker_memory_bytes // 4)
        self._derived: ByteCache[Any] = ByteCache(settings.worker_memory_bytes // 8)
        self._aggregators: ByteCache[Any] = ByteCache(settings.worker_memory_bytes // 64)
        # For each model and table that is still in memory: its id, and the key of a file that goes when it is deleted.
        self._held: WeakKeyDictionary[LoadedModel | Table, tuple[str, str]] = WeakKeyDictionary()
        self._held_lock = threading.Lock()
        threading.Thread(target=self._watch_for_deletions, daemon=True).start()

    def _watch_for_deletions(self) -> None:
        """Asks storage, as no message reaches every worker: some are idle, and some on other machines."""
        while True:
            time.sleep(SECONDS_BETWEEN_CHECKS)
            with suppress(MemoryError, *STORAGE_FAILURES):
                with self._held_lock:
                    held = set(self._held.values())
                self._forget([entry_id for entry_id, key in held if not self.registry.store.exists(key)])

    def _hold[Held: (LoadedModel, Table)](self, entry: Held, entry_id: str, key: str) -> Held:
        with self._held_lock:
            self._held[entry] = entry_id, key
        return entry

    def _forget(self, entry_ids: list[str]) -> None:
        for entry_id in entry_ids:
            self._models.drop(entry_id)
        if entry_ids:
            self._derived.clear()
            self._aggregators.clear()
            release_memory()

    def clear(self) -> None:
        for cache in self._models, self._derived, self._aggregators:
            cache.clear()
        release_memory()

    def aggregator[T](self, run: str, prepare: Callable[[], T]) -> T:
        """What `prepare` gave for an earlier shard of the same pass, if this worker had one."""
        return _kept(self._aggregators, run, prepare, lambda _: 0)

    def model(self, model_id: str) -> LoadedModel:
        """The model with this id, loaded from storage if need be."""
        if model := self._models.get(model_id):
            return model
        with self.registry.models.opened(model_id) as record:
            model = self._hold(load_model(self.registry.store, record), model_id, record.upload)
        count = len(self._models)
        _kept(
            self._models,
            model_id,
            lambda: model,
            lambda _: LOADED_SIZE * max(record.size_bytes, model.manifest.graph_bytes),
        )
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
                return self._hold(Table.open(path, record.layout), dataset_id, record.table)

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


def release_memory() -> None:
    """Gives the system back what is no longer in use. Parsing a large forest leaves ten times its size in the heap."""
    gc.collect()
    release_arena()
    with suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def _kept[T](cache: ByteCache[Any], key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
    """The value under `key`, made if it is not there. One that is too large is kept alone, as it is in use."""
    largest = cache.most_bytes - ENTRY_BYTES
    return cast(T, cache.get_or_make(key, make, lambda value: min(max(size(value), FEWEST_BYTES), largest)))
