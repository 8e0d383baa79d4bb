"""Parses uploads, here where a crash or a hang can be killed, and describes a model's features in a table."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

from effectd.effects.grids import frequent_levels
from effectd.models.admission import admit
from effectd.models.binding import bind_columns
from effectd.models.bound import BoundFeature
from effectd.models.graph import invalid_model
from effectd.models.recipe import Recipe
from effectd.schemas.registry import FeatureInfo
from effectd.storage.sources import Source
from effectd.tables.ingest.raw import Ingest
from effectd.tables.ingest.reading import convert
from effectd.tables.table import Table, TableLayout
from effectd.tasks.workspace import workspace
from effectd.workers.messages import DatasetUpload, ModelUpload

MOST_LEVELS_LISTED = 1000
SCRATCH_PREFIX = "effectd-table-"


def inspect_model(order: ModelUpload) -> Recipe:
    try:
        model = workspace().read_model(order.upload, order.external_data)
        return admit(model, order.metadata, workspace().settings.max_columns)
    except (ValueError, IndexError, KeyError, TypeError, AttributeError, RecursionError) as error:
        # The graph is read before onnxruntime has judged it, and its attributes may be anything.
        raise invalid_model("The model's graph is malformed. Export it again.") from error


def convert_dataset(order: DatasetUpload) -> TableLayout:
    store, settings = workspace().registry.store, workspace().settings
    _remove_abandoned_scratch()
    with tempfile.TemporaryDirectory(prefix=f"{SCRATCH_PREFIX}{os.getpid()}-") as scratch:
        ingest = Ingest(order.metadata, settings, Path(scratch), [], unpacks_freely=order.source is not None)
        if order.source is None:
            with store.local_file(order.upload) as upload:
                target, layout = convert(upload, ingest)
        else:
            source = Source(order.source, settings.sources)
            files = source.local_files(ingest.scratch)
            target, layout = convert(dict(files)[""] if "" in source.files else files, ingest)
        if order.earlier and (earlier := workspace().table(order.earlier)).reads_as(Table.open(target, layout)):
            return earlier.layout
        with target.open("rb") as file:
            store.write(order.table, file)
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


def describe_features(order: tuple[str, str]) -> list[FeatureInfo]:
    pairing = workspace().pairing(*order)
    columns = bind_columns(pairing.model.recipe.description.features, list(pairing.table.columns))
    return [_describe(feature, columns[name] == [name]) for name, feature in pairing.features.items()]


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
