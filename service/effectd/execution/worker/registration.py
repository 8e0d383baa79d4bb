"""Parses uploads, here where a crash or a hang can be killed, and describes a model's features in a table."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

from effectd.compute.runner import Handlers
from effectd.compute.worker_cache import WorkerCache
from effectd.execution.tasks import ConvertDataset, DescribeFeatures, ValidateModel
from effectd.models.binding import bind_columns
from effectd.models.bound import BoundFeature
from effectd.models.manifest import Manifest
from effectd.models.onnx.graph import invalid_model
from effectd.models.validation import validate
from effectd.schemas.registry import FeatureInfo
from effectd.stats.grids import frequent_levels
from effectd.storage.sources import Source
from effectd.tables.ingest.raw import Ingest
from effectd.tables.ingest.reading import convert
from effectd.tables.table import Table, TableLayout

MOST_LEVELS_LISTED = 1000
SCRATCH_PREFIX = "effectd-table-"


def validate_model(cache: WorkerCache, task: ValidateModel) -> Manifest:
    """Parses and tries an uploaded model, and gives its manifest."""
    try:
        model = cache.read_model(task.upload, task.external_data)
        return validate(model, task.metadata, cache.settings.max_columns)
    except (ValueError, IndexError, KeyError, TypeError, AttributeError, RecursionError) as error:
        # The graph is read before onnxruntime has judged it, and its attributes may be anything.
        raise invalid_model("The model's graph is malformed. Export it again.") from error


def convert_dataset(cache: WorkerCache, task: ConvertDataset) -> TableLayout:
    """Reads an uploaded table, writes its stored form, and gives the layout of that."""
    store, settings = cache.registry.store, cache.settings
    _remove_abandoned_scratch()
    with tempfile.TemporaryDirectory(prefix=f"{SCRATCH_PREFIX}{os.getpid()}-") as scratch:
        ingest = Ingest(task.metadata, settings, Path(scratch), [], unpacks_freely=task.source is not None)
        if task.source is None:
            with store.local_file(task.upload) as upload:
                target, layout = convert(upload, ingest)
        else:
            source = Source(task.source, settings.sources)
            files = source.local_files(ingest.scratch)
            target, layout = convert(dict(files)[""] if "" in source.files else files, ingest)
        if task.earlier and (earlier := cache.table(task.earlier)).reads_as(Table.open(target, layout)):
            return earlier.layout
        with target.open("rb") as file:
            store.write(task.table, file)
    return layout


def _remove_abandoned_scratch() -> None:
    """A killed worker leaves a copy of a user's table behind."""
    for folder in Path(tempfile.gettempdir()).glob(f"{SCRATCH_PREFIX}[0-9]*-*"):
        try:
            os.kill(int(folder.name.split("-")[2]), 0)
        except ProcessLookupError:
            shutil.rmtree(folder, ignore_errors=True)
        except (PermissionError, ValueError):
            continue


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
    ConvertDataset: convert_dataset,
    DescribeFeatures: describe_features,
}
