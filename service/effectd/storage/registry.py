"""Models and datasets by id and by name.

Blobs are written first, under keys of their own, and the record last: an entry exists once its record does.
Names are read from storage on every request, so no replica acts on one that has moved. Changes to records and
names take a lock in storage, so replicas make them one at a time.
"""

import re
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import batched
from typing import Any

import orjson

from effectd.caching import ByteCache
from effectd.errors import Code, EffectdError, suggestion
from effectd.storage.names import Names
from effectd.storage.records import FORMAT_VERSION, DatasetRecord, ModelRecord, Record
from effectd.storage.stores import PARTIAL, Store, for_each

ID = re.compile(r"[md]_[0-9a-f]{32}")
FORMAT_KEY = "format.json"
ORPHAN_SECONDS = 24 * 3600
SUGGESTED_NAMES = 200
INDEXED_AT_ONCE = 50
RECORD_BYTES = 32 << 20
PARSED_SIZE = 8
"""A parsed record takes about this many times the size of its JSON."""


def check_name(name: str) -> None:
    """Raises `invalid_parameter` if this cannot be an entry's name."""
    if len(name) > 128 or not name.isprintable() or name != name.strip() or not name.strip(".") or "/" in name:
        problem = "use up to 128 printable characters, with no '/' and no outer spaces"
    elif ID.fullmatch(name):
        problem = "it looks like an id"
    else:
        return
    raise EffectdError(Code.INVALID_PARAMETER, f"{name[:140]!r} cannot be a `name`: {problem}.")


def new_blob_key() -> str:
    return f"blobs/{uuid.uuid4().hex}"


class Repository[R: Record]:
    """The records and the names of one kind of entry: models, or datasets."""

    def __init__(self, store: Store, kind: str, record_type: type[R], not_found: Code, records: ByteCache[Any]) -> None:
        self.kind, self._store, self._record_type, self._not_found = kind, store, record_type, not_found
        self._records: ByteCache[R] = records
        self._names, self._thread_lock = Names(store, kind), threading.Lock()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._thread_lock, self._store.locked(self.kind):
            yield

    def _record_key(self, entry_id: str) -> str:
        return f"{self.kind}s/{entry_id}.json"

    def read(self, entry_id: str) -> R | None:
        """The record from storage. Unlike in one from `find`, its blob keys are current."""
        if not (content := self._store.read(self._record_key(entry_id))):
            return None
        return self._records.put(entry_id, self._record_type.model_validate_json(content), PARSED_SIZE * len(content))

    @contextmanager
    def opened(self, entry_id: str) -> Iterator[R]:
        """The record, for reading its blobs. An entry that is deleted meanwhile is reported as not found."""
        try:
            if (record := self.read(entry_id)) is None:
                raise FileNotFoundError
            yield record
        except FileNotFoundError:
            raise self.missing(entry_id) from None

    def find(self, reference: str) -> tuple[R, str | None]:
        """By id or name: the record, and a name that points to it now."""
        is_id = ID.fullmatch(reference)
        entry_id = reference if is_id else self._names.target(reference)
        record = self._described(entry_id) if entry_id and self._store.exists(self._record_key(entry_id)) else None
        if record is None:
            raise self.missing(reference)
        if not is_id:
            return record, reference
        name = record.first_name
        return record, name if name and self._names.target(name) == record.id else None

    def _described(self, entry_id: str) -> R | None:
        """The record, from memory if it is there. It may have been deleted since."""
        return self._records.get(entry_id) or self.read(entry_id)

    def missing(self, reference: str) -> EffectdError:
        """The error for an id or name that is not there, with a suggestion."""
        if not self._store.exists(FORMAT_KEY):
            return EffectdError(Code.STORAGE_UNAVAILABLE, "The registry is gone from storage. Ask the operator.")
        known = {} if ID.fullmatch(reference) else self._names.by_entry(SUGGESTED_NAMES)
        names = sorted(name for own in known.values() for name in own)
        hint = suggestion(reference, names) if names else f"Register one with POST /v1/{self.kind}s."
        return EffectdError(self._not_found, f"No {self.kind} {reference[:140]!r}. {hint}")

    def ids(self, after: str = "", most: int | None = None) -> list[str]:
        """The first `most` ids that sort after the id `after`."""
        start = self._record_key(after) if ID.fullmatch(after) else f"{self.kind}s/{self.kind[0]}_"
        return sorted(found[0] for key in self._store.list(f"{self.kind}s", start, most) if (found := ID.search(key)))

    def names_of(self, entry_ids: Collection[str]) -> dict[str, list[str]]:
        """The names that point at each of these entries, the most recently set first."""
        return dict(zip(entry_ids, for_each(self._store, self._names.of, entry_ids), strict=True))

    def index_names(self) -> None:
        """Gives each entry the index of its names, which format 1 lacks. It may be interrupted and run again."""
        names = self._names.by_entry()
        for batch in batched(names, INDEXED_AT_ONCE, strict=False):
            with self._locked():
                for_each(self._store, lambda entry_id: self._names.index(entry_id, names[entry_id]), batch)

    def adopt(self, entry_id: str, name: str | None) -> R | None:
        """If the content is already here, points the name at it."""
        if not (record := self.read(entry_id)) or not name:
            return record
        with self._locked():
            if record := self.read(entry_id):
                self._names.point(name, entry_id)
            return record

    def add(self, record: R) -> bool:
        """Stores the record and points its name at it. False if the same content was added meanwhile."""
        key = self._record_key(record.id)
        with self._locked():
            if is_new := not self._store.exists(key):
                self._store.write(key, record.model_dump_json().encode())
            try:
                if record.first_name:
                    self._names.point(record.first_name, record.id)
            except BaseException:
                if is_new:
                    self._remove_record(record.id)
                raise
        self._records.drop(record.id)
        return is_new

    def update(self, entry_id: str, change: Callable[[R], R]) -> R:
        """Stores and gives the entry's record after a change. An entry that has been deleted stays so."""
        with self._locked(), self.opened(entry_id) as record:
            record = change(record)
            self._store.write(self._record_key(entry_id), record.model_dump_json().encode())
        self._records.drop(entry_id)
        return record

    def delete(self, reference: str) -> None:
        """Deleting by name leaves the content in place while another name points to it."""
        self.find(reference)  # A wrong reference keeps nobody waiting.
        with self._locked(), self.opened(self.find(reference)[0].id) as record:
            others = [name for name in self._names.of(record.id) if name != reference]
            if reference != record.id:
                self._names.remove(reference)
                if others:
                    return
            for_each(self._store, self._names.remove, others)
            self._remove_record(record.id)
        for_each(self._store, self._store.delete, record.blobs())

    def _remove_record(self, entry_id: str) -> None:
        self._store.delete(self._record_key(entry_id))
        self._records.drop(entry_id)
        self._names.remove_index(entry_id)


class Registry:
    def __init__(self, store: Store) -> None:
        self.store, records = store, ByteCache[Record](RECORD_BYTES)
        self.models = Repository(store, "model", ModelRecord, Code.MODEL_NOT_FOUND, records)
        self.datasets = Repository(store, "dataset", DatasetRecord, Code.DATASET_NOT_FOUND, records)

    def of(self, kind: str) -> Repository[Any]:
        """The repository of `model` or of `dataset` entries."""
        return self.models if kind == self.models.kind else self.datasets

    def open(self) -> None:
        """Brings new or older storage to the present format, and refuses a newer one."""
        marker = self.store.read(FORMAT_KEY)
        version = orjson.loads(marker).get("version") if marker else 1
        if version == 1:
            # Its records and names stay as they are. The mark keeps an earlier release from misreading new ones.
            for repository in self.models, self.datasets:
                repository.index_names()
            self.store.write(FORMAT_KEY, orjson.dumps({"version": FORMAT_VERSION}))
        elif version != FORMAT_VERSION:
            raise EffectdError(
                Code.STORAGE_UNAVAILABLE,
                f"The storage has format {version}, and this effectd reads format {FORMAT_VERSION}. Upgrade effectd.",
            )

    def find_pair(
        self, model: str, dataset: str
    ) -> tuple[tuple[ModelRecord, str | None], tuple[DatasetRecord, str | None]]:
        """A model's and a dataset's records, each with a name that points to it now."""
        return self.models.find(model), self.datasets.find(dataset)

    def is_reachable(self) -> bool:
        return self.store.exists(FORMAT_KEY)

    def remove_orphans(self) -> None:
        """Removes what a killed upload left, once no other replica can still be working on it."""
        written = self.store.list("blobs") | self.store.list(PARTIAL)
        old = {key for key, when in written.items() if when < time.time() - ORPHAN_SECONDS}
        for repository in (self.models, self.datasets) if old else ():
            for entry_id in repository.ids():
                old -= set(record.blobs()) if (record := repository.read(entry_id)) else set()
        for key in old:
            self.store.delete(key)
