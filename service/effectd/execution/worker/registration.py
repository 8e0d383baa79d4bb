"""Parses uploads, here where a crash or a hang can be killed, and describes a model's features in a table."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import ModelProto

from effectd.compute.model_files import parse_stored, read_blob, store_forest
from effectd.compute.runner import Handlers
from effectd.compute.selection import Selection
from effectd.compute.skipping import SkipReason
from effectd.compute.worker_cache import WorkerCache, release_memory
from effectd.errors import Code, EffectdError, quoted
from effectd.execution.tasks import ConvertDataset, DescribeFeatures, LoadModel, Sample, ValidateModel
from effectd.messages import ModelSpec, RowSpec
from effectd.models.binding import bind_columns
from effectd.models.bound import BoundFeature
from effectd.models.encoding import example_row
from effectd.models.fit import check_levels
from effectd.models.importers import import_model
from effectd.models.loaded import LoadedModel
from effectd.models.manifest import Manifest
from effectd.models.onnx.graph import invalid_model
from effectd.models.predictor import BoundModel
from effectd.models.validation import refuse_outputs_without_leaves, validate
from effectd.models.verification import verify
from effectd.schemas.registry import FeatureInfo
from effectd.stats.grids import frequent_levels
from effectd.storage.sources import Source
from effectd.tables.ingest.raw import Ingest
from effectd.tables.ingest.reading import convert
from effectd.tables.names import NameIndex
from effectd.tables.table import Table, TableLayout

MOST_LEVELS_LISTED = 1000
MOST_VERIFIED_ROWS = 20_000
SCRATCH_BLOCKS, SCRATCH_BLOCK_BYTES = 192, 128 << 10
SCRATCH_PREFIX = "effectd-table-"


def validate_model(cache: WorkerCache, task: ValidateModel) -> Manifest:
    """Parses and tries an uploaded model, and gives its manifest. A library's own file is stored as ONNX too."""
    try:
        return _validate_model(cache, task)
    finally:
        release_memory()


def _validate_model(cache: WorkerCache, task: ValidateModel) -> Manifest:
    store = cache.registry.store
    imported, key = import_model(read_blob(store, task.upload), task.metadata), task.upload
    if imported.format != "onnx":
        store.write(key := task.converted, imported.onnx)
    size, imported = len(imported.onnx), replace(imported, onnx=b"")  # The bytes of a large file would add to the peak.
    try:
        model = parse_stored(store, key, task.external_data)
        manifest = validate(model, imported.metadata, cache.settings.max_columns, imported.hashed_features)
        if imported.format == "onnx" and task.sample is None:
            refuse_outputs_without_leaves(model)
    except (ValueError, IndexError, KeyError, TypeError, AttributeError, RecursionError) as error:
        # The graph is read before onnxruntime has judged it, and its attributes may be anything.
        raise invalid_model("The model's graph is malformed. Export it again.") from error
    if task.sample:
        _verify(cache, model, manifest, task.sample)
    manifest.graph_bytes, manifest.description.format = size, imported.format
    manifest.sample_passed = task.sample is not None
    manifest.description.verified = manifest.sample_passed or imported.format != "onnx"
    if manifest.engine == "trees":
        release_memory()  # The gaps that the trial leaves in the heap are too small for a large forest's arrays.
        store_forest(store, task.upload, LoadedModel(model, manifest))
    return manifest


def load_model(cache: WorkerCache, task: LoadModel) -> bool:
    """Loads a model and its kernels, so that its first request does not pay for that."""
    model = cache.model(task.model)
    model.sweep({}, (0,), "response")(example_row(model.manifest.description.features))
    # Page faults would slow the first request. The blocks are small, to reach the gaps in a trimmed heap too.
    _ = [np.ones(SCRATCH_BLOCK_BYTES, np.uint8) for _ in range(SCRATCH_BLOCKS)]
    return True


def _verify(cache: WorkerCache, model: ModelProto, manifest: Manifest, sample: Sample) -> None:
    with _scratch_folder() as scratch, cache.registry.store.local_file(sample.upload) as upload:
        table = Table.open(*convert(upload, Ingest(sample.metadata, cache.settings, scratch, [])))
    names, description = NameIndex(table.columns), manifest.description
    scores = [
        table.columns[names.find_column(name, "expected")].numbers("`expected` needs scores")
        for name in sample.expected
    ]
    outputs = tuple(range(len(description.outputs))) if len(scores) > 1 else description.default_outputs
    if len(scores) != len(outputs):
        raise EffectdError(
            Code.INVALID_PARAMETER,
            f"`expected` names {len(scores)} column(s) for the outputs {quoted(description.outputs)}. "
            "Give one for each.",
        )
    spec = RowSpec((ModelSpec("", outputs),), "", sample_size=MOST_VERIFIED_ROWS)
    bound = BoundModel(LoadedModel(model, manifest), table)
    check_levels(bound.features)
    selection = Selection([bound], spec, None, cache.settings)
    has_scores = np.isfinite(np.sum(scores, axis=0)[selection.sample])
    (group,) = selection.groups(extra=[SkipReason(~has_scores, "lack a score")])
    verify(selection.predictor, group.rows, np.array(scores)[:, group.rows])


def convert_dataset(cache: WorkerCache, task: ConvertDataset) -> TableLayout:
    """Reads an uploaded table, writes its stored form, and gives the layout of that."""
    store, settings = cache.registry.store, cache.settings
    with _scratch_folder() as scratch:
        ingest = Ingest(task.metadata, settings, scratch, [], unpacks_freely=task.source is not None)
        if task.source is None:
            with store.local_file(task.upload) as upload:
                target, layout = convert(upload, ingest)
        else:
            source = Source(task.source, settings.sources)
            files = source.local_files(ingest.scratch)
            target, layout = convert(dict(files)[""] if "" in source.files else files, ingest)
        if task.earlier and (earlier := cache.table(task.earlier)).reads_as(Table.open(target, layout)):
            return earlier.layout
        store.write(task.table, target)
    return layout


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    # A killed worker leaves a copy of a user's table behind.
    for folder in Path(tempfile.gettempdir()).glob(f"{SCRATCH_PREFIX}[0-9]*-*"):
        try:
            os.kill(int(folder.name.split("-")[2]), 0)
        except ProcessLookupError:
            shutil.rmtree(folder, ignore_errors=True)
        except PermissionError, ValueError:
            continue
    with tempfile.TemporaryDirectory(prefix=f"{SCRATCH_PREFIX}{os.getpid()}-") as scratch:
        yield Path(scratch)


def describe_features(cache: WorkerCache, task: DescribeFeatures) -> list[FeatureInfo]:
    """Each of the model's features, with its range or levels in the dataset."""
    bound = cache.bound_model(task.model, task.dataset)
    columns = bind_columns(bound.model.manifest.description.features, list(bound.table.columns))
    return [_describe(feature, columns[name] == [name]) for name, feature in bound.features.items()]


def _describe(feature: BoundFeature, is_column: bool) -> FeatureInfo:
    values, labels = feature.values(), feature.variable.levels
    known = values[np.isfinite(values)]
    has_range = labels is None and len(known) > 0
    listed = frequent_levels(np.bincount(known.astype(np.intp), minlength=1), MOST_LEVELS_LISTED) if labels else ()
    return FeatureInfo(
        feature=feature.name,
        column=feature.name if is_column else None,
        kind=feature.kind,
        min=known.min() if has_range else None,
        max=known.max() if has_range else None,
        levels=None if labels is None else [labels[position] for position in listed],
        missing=int(np.isnan(values).sum()),
    )


HANDLERS: Handlers = {
    ValidateModel: validate_model,
    LoadModel: load_model,
    ConvertDataset: convert_dataset,
    DescribeFeatures: describe_features,
}
