"""`effectd register`, `list` and `delete`, against a server."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from effectd.cli.common import AsJson, FeatureNames, Url, connected, plain, print_table, read_metadata

if TYPE_CHECKING:
    from effectd.schemas.registry import Model

Kind = Annotated[Literal["model", "dataset"], typer.Argument(help="What it is.")]


def _standing(model: Model) -> str:
    return f"{model.format}, {'verified' if model.verified else 'not verified'}"


def register(
    kind: Kind,
    file: Annotated[
        Path, typer.Argument(exists=True, help="A model's file or MLflow folder, or a table's file or Parquet folder.")
    ],
    name: Annotated[str | None, typer.Option(help="Points at this upload from now on.")] = None,
    feature_names: FeatureNames = None,
    metadata: Annotated[str | None, typer.Option(help="A JSON object, or a file that holds one.")] = None,
    external_data: Annotated[
        list[Path] | None, typer.Option(exists=True, help="A model's weight file. FILE.data is found by itself.")
    ] = None,
    sample: Annotated[
        Path | None, typer.Option(exists=True, help="A table whose scores the model must reproduce.")
    ] = None,
    expected: Annotated[list[str] | None, typer.Option(help="The sample's column of scores. May be repeated.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Upload a model or a dataset."""
    said = read_metadata(metadata, feature_names)
    with connected(url) as client:
        if kind == "model":
            model = client.register_model(
                file, name, sample=sample, expected=expected or (), external_data=external_data or (), **said
            )
            entry, about = (
                model.model_dump_json(),
                f"{model.id}: {len(model.features)} features, {_standing(model)}. {model.engine_reason}",
            )
        else:
            dataset = client.register_dataset(file, name, **said)
            entry, about = (
                dataset.model_dump_json(),
                f"{dataset.id}: {dataset.rows:,} rows. {' '.join(dataset.notes)}",
            )
    typer.echo(entry if as_json else plain(about))


def list_entries(url: Url = None, as_json: AsJson = False) -> None:
    """List the models and datasets."""
    with connected(url) as client:
        models, datasets = client.models(), client.datasets()
    if as_json:
        return typer.echo(
            json.dumps({"models": [m.model_dump() for m in models], "datasets": [d.model_dump() for d in datasets]})
        )
    rows: list[list[object]] = [
        ["model", ", ".join(m.names), m.id, f"{len(m.features)} features, {_standing(m)}, {m.engine} engine"]
        for m in models
    ]
    rows += [["dataset", ", ".join(d.names), d.id, f"{d.rows:,} rows, {len(d.columns)} columns"] for d in datasets]
    return print_table(["kind", "name", "id", "about"], rows)


def delete(kind: Kind, reference: Annotated[str, typer.Argument(help="An id or a name.")], url: Url = None) -> None:
    """Delete a model or a dataset."""
    with connected(url) as client:
        (client.delete_model if kind == "model" else client.delete_dataset)(reference)
