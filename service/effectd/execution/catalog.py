"""Registers, lists and deletes models and datasets. Workers do all the parsing."""

import asyncio
import hashlib
import io
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, BinaryIO, cast

import orjson
from msgspec.structs import replace

from effectd.execution.preloading import Preloader
from effectd.execution.scheduler import Scheduler
from effectd.execution.tasks import ConvertDataset, DescribeFeatures, Sample, ValidateModel
from effectd.schemas.registry import Dataset, DatasetMetadata, FeatureInfo, Metadata, Model, ModelMetadata, Page
from effectd.settings import Settings
from effectd.storage.records import DatasetRecord, ModelRecord, Record, forest_key
from effectd.storage.registry import Registry, Repository, check_name, new_blob_key
from effectd.storage.sources import Source
from effectd.storage.stores import STORAGE_FAILURES

Described = Model | Dataset
MOST_CELLS_PRELOADED = 5_000_000


class Catalog:
    def __init__(self, registry: Registry, scheduler: Scheduler, preloader: Preloader, settings: Settings) -> None:
        self._registry, self._scheduler, self._preloader, self._settings = registry, scheduler, preloader, settings

    async def add_model(
        self,
        file: BinaryIO,
        external_data: Mapping[str, BinaryIO],
        name: str | None,
        metadata: ModelMetadata,
        sample: tuple[BinaryIO, DatasetMetadata] | None = None,
    ) -> tuple[Described, bool]:
        """Stores a model with its weight files, if it is valid. Gives its description, and whether it is new.

        A `sample` must reproduce the scores in its `metadata.expected` columns. It is not kept.
        """
        models, keys = self._registry.models, {file_name: new_blob_key() for file_name in sorted(external_data)}
        scored = Sample(new_blob_key(), metadata.expected or [], sample[1]) if sample else None
        task = ValidateModel(new_blob_key(), keys, metadata, new_blob_key(), scored)
        files = {task.upload: file} | {key: external_data[file_name] for file_name, key in keys.items()}
        digests, size = await asyncio.to_thread(_digests, list(files.values()))
        # Names tell several files apart. A single file needs none.
        entry_id = _identify("model", digests, list(keys) if len(keys) > 1 else [], metadata)

        async def inspect(common: dict[str, Any]) -> ModelRecord:
            manifest = await self._scheduler.run(task)
            converted = None if manifest.description.format == "onnx" else task.converted
            stored = {"upload": task.upload, "external_data": keys, "converted": converted}
            return ModelRecord(**common, **stored, metadata=metadata, manifest=manifest)

        if sample and scored:
            files[scored.upload] = sample[0]
        derived = [task.converted, forest_key(task.upload)]
        described, is_new = await self._add(models, entry_id, size, files, derived, name, inspect, again=bool(sample))
        if is_new:
            await self._preloader.preload(model=entry_id)
        elif sample:
            await asyncio.to_thread(models.update, entry_id, _as_verified)
            described = await asyncio.to_thread(self.describe, models, name or entry_id)
        return described, is_new

    async def add_dataset(self, file: BinaryIO, name: str | None, metadata: DatasetMetadata) -> tuple[Described, bool]:
        """Stores a table, if it can be read. Gives its description, and whether it is new."""
        digests, size = await asyncio.to_thread(_digests, [file])
        return await self._add_table(
            file, digests, size, name, ConvertDataset(new_blob_key(), new_blob_key(), metadata)
        )

    async def add_dataset_from(
        self, reference: str, name: str | None, metadata: DatasetMetadata
    ) -> tuple[Described, bool]:
        """A source is copied like an upload, unless only a sample is kept. Then a worker reads it where it lies."""
        source = await asyncio.to_thread(Source, reference, self._settings.sources)
        if metadata.sample_rows is None:
            with tempfile.TemporaryFile() as copy:
                await asyncio.to_thread(source.copy, cast(BinaryIO, copy), self._settings.max_upload_bytes)
                return await self.add_dataset(cast(BinaryIO, copy), name, metadata)
        digest, size = await asyncio.to_thread(source.digest)
        listing = io.BytesIO(orjson.dumps({"source": reference, "files": source.files}))
        task = ConvertDataset(new_blob_key(), new_blob_key(), metadata, reference)
        return await self._add_table(listing, [digest], size, name, task, source)

    async def _add_table(
        self,
        file: BinaryIO,
        digests: list[str],
        size: int,
        name: str | None,
        task: ConvertDataset,
        source: Source | None = None,
    ) -> tuple[Described, bool]:
        repository, metadata = self._registry.datasets, task.metadata
        entry_id = _identify("dataset", digests, [], metadata)
        if (stored := await asyncio.to_thread(repository.read, entry_id)) and stored.layout.format == 1:
            # An id never changes its values, so a file that format 1 read differently gets a second id.
            task, entry_id = replace(task, earlier=entry_id), _identify("dataset", digests, ["format 2"], metadata)

        async def convert(common: dict[str, Any]) -> DatasetRecord:
            layout = await self._scheduler.run(task)
            if source:
                await asyncio.to_thread(source.check_unchanged)
            if task.earlier and layout.format == 1:
                if (earlier := await asyncio.to_thread(repository.adopt, task.earlier, name)) is None:
                    raise repository.missing(task.earlier)
                return earlier
            return DatasetRecord(**common, upload=task.upload, metadata=metadata, table=task.table, layout=layout)

        added, is_new = await self._add(repository, entry_id, size, {task.upload: file}, [task.table], name, convert)
        if isinstance(added, Dataset) and is_new and added.rows * len(added.columns) <= MOST_CELLS_PRELOADED:
            await self._preloader.preload(dataset=added.id)
        return added, is_new

    async def _add[R: Record](
        self,
        repository: Repository[R],
        entry_id: str,
        size: int,
        files: dict[str, BinaryIO],
        derived_keys: list[str],
        name: str | None,
        build: Callable[[dict[str, Any]], Awaitable[R]],
        again: bool = False,
    ) -> tuple[Described, bool]:
        """Writes the files and the record that `build` gives. An entry that is there is only built `again`."""
        if name is not None:
            check_name(name)
        record, is_new = None if again else await asyncio.to_thread(repository.adopt, entry_id, name), False
        if record is None:
            try:
                for key, file in files.items():
                    await asyncio.to_thread(self._registry.store.write, key, file)
                now = datetime.now(UTC).isoformat(timespec="seconds")
                record = await build({"id": entry_id, "first_name": name, "created_at": now, "size_bytes": size})
                is_new = record.id == entry_id and await asyncio.to_thread(repository.add, record)
            finally:
                if again or not is_new:
                    await asyncio.to_thread(self._discard, repository, entry_id, [*files, *derived_keys])
        return _describe(record, await asyncio.to_thread(repository.names_of, [record.id]), name), is_new

    def _discard[R: Record](self, repository: Repository[R], entry_id: str, keys: list[str]) -> None:
        """Deletes the keys that the record does not name. If that fails, the sweep for orphans finishes the job."""
        with suppress(*STORAGE_FAILURES):
            # An interrupted write of the record may still have landed.
            record = repository.read(entry_id)
            for key in set(keys) - set(record.blobs() if record else []):
                self._registry.store.delete(key)

    def describe[R: Record](self, repository: Repository[R], reference: str) -> Described:
        """The entry with this id or name."""
        record, _ = repository.find(reference)
        record = repository.read(record.id) or record  # Another replica may have verified it.
        return _describe(record, repository.names_of([record.id]), None if reference == record.id else reference)

    def page[R: Record](self, repository: Repository[R], size: int, token: str) -> Page[Described]:
        """Up to `size` entries, in the order of their ids, after the id in `token`."""
        ids = repository.ids(token, size + 1)
        names = repository.names_of(ids[:size])
        items = [_describe(record, names, None) for entry_id in ids[:size] if (record := repository.read(entry_id))]
        return Page(items=items, next_page_token=ids[size - 1] if len(ids) > size else None)

    async def features(self, model: str, dataset: str) -> list[FeatureInfo]:
        """A model's features as they stand in a dataset."""
        found = await asyncio.to_thread(self._registry.find_pair, model, dataset)
        return await self._scheduler.run(DescribeFeatures(found[0][0].id, found[1][0].id))


def _as_verified(record: ModelRecord) -> ModelRecord:
    record.manifest.sample_passed = record.manifest.description.verified = True
    return record


def _digests(files: list[BinaryIO]) -> tuple[list[str], int]:
    digests, size = [], 0
    for file in files:
        file.seek(0)
        digests.append(hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest())
        size += file.seek(0, io.SEEK_END)
        file.seek(0)
    return digests, size


def _identify(kind: str, digests: list[str], file_names: list[str], metadata: Metadata) -> str:
    said = orjson.dumps([digests, file_names, metadata.model_dump(exclude_defaults=True)], option=orjson.OPT_SORT_KEYS)
    return f"{kind[0]}_{hashlib.sha256(said).hexdigest()[:32]}"


def _describe(record: Record, names: dict[str, list[str]], asked_as: str | None) -> Described:
    own = names[record.id]
    common = record.model_dump(include={"id", "first_name", "created_at", "size_bytes", "metadata"})
    common |= {"name": asked_as or next(iter(own), None), "names": own}
    if isinstance(record, ModelRecord):
        return Model(**common, **dict(record.manifest.description))
    return Dataset(**common, **cast(DatasetRecord, record).layout.model_dump())
