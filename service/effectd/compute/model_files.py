"""Loads a model from storage: from its forest file if that is current, and else by parsing it."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import BinaryIO, cast

from onnx import ModelProto

from effectd.models.forest_file import MappedModel, write_forest_file
from effectd.models.loaded import LoadedModel
from effectd.models.onnx.engines.trees import TreeEngine
from effectd.models.onnx.parsing import parse_model
from effectd.storage.records import ModelRecord, forest_key
from effectd.storage.stores import STORAGE_FAILURES, Store


def read_blob(store: Store, key: str) -> bytes:
    """Raises FileNotFoundError if storage has no such key."""
    with store.local_file(key) as path:
        return path.read_bytes()


def load_model(store: Store, record: ModelRecord) -> LoadedModel:
    """The record's model, ready to predict. A forest file that is absent or out of date is written again."""
    if mapped := _mapped(store, record):
        return mapped
    model = LoadedModel(_parse(store, record), record.manifest)
    with suppress(*STORAGE_FAILURES):  # A full disk is no reason to refuse a request.
        store_forest(store, record.upload, model)
        return _mapped(store, record) or model
    return model


def store_forest(store: Store, upload: str, model: LoadedModel) -> None:
    """If the model is one tree ensemble, stores its forest file beside the upload with this key."""
    if not isinstance(model.engine, TreeEngine):
        return
    with tempfile.TemporaryFile() as file:
        write_forest_file(cast(BinaryIO, file), model.manifest, model.engine)
        file.seek(0)
        store.write(forest_key(upload), cast(BinaryIO, file))
    if not store.exists(upload):  # It was deleted meanwhile.
        store.delete(forest_key(upload))


def _mapped(store: Store, record: ModelRecord) -> LoadedModel | None:
    with suppress(FileNotFoundError, ValueError), store.local_file(forest_key(record.upload)) as path:
        return MappedModel(path, partial(_parse, store, record))
    return None


def _parse(store: Store, record: ModelRecord) -> ModelProto:
    return parse_stored(store, record.converted or record.upload, record.external_data)


def parse_stored(store: Store, key: str, external_data: Mapping[str, str]) -> ModelProto:
    """The ONNX file with this key. `external_data` has the key of each of its weight files."""
    weights = {name: read_blob(store, own) for name, own in external_data.items()}
    return parse_model(read_blob(store, key), weights)
