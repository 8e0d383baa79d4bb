"""`effectd explain` and `effectd compare`: analyses of files, or of what a server has registered."""

from pathlib import Path
from typing import Annotated, Any

import typer

from effectd.cli.common import USAGE, AsJson, FeatureNames, Url, fail, read_json, read_metadata
from effectd.cli.running import Input, run_analysis


def _many(text: str) -> Any:
    return typer.Option(help=f"{text} May be repeated.")


Model = Annotated[str, typer.Argument(help="A model's file or MLflow folder, or a registered model's name or id.")]
Dataset = Annotated[str, typer.Argument(help="A table's file or Parquet folder, or a registered dataset's name or id.")]
Features = Annotated[list[str] | None, _many("Default: every feature.")]
Filters = Annotated[list[str] | None, _many("A condition such as 'age>=30'.")]
Out = Annotated[Path | None, typer.Option(dir_okay=False, help="Write a .png, .svg, .csv or .json file.")]
Others = Annotated[
    list[str] | None, typer.Option("--set", help="Any other API parameter, as NAME=VALUE. May be repeated.")
]
Metadata = Annotated[str | None, typer.Option(help="A model file's metadata: JSON, or a file that holds it.")]
DatasetMetadata = Annotated[str | None, typer.Option(help="A table file's metadata, likewise.")]


def explain(
    model: Model,
    dataset: Dataset,
    feature: Features = None,
    method: Annotated[list[str] | None, _many("pdp (the default), ice, ale, derivative or rhale.")] = None,
    analysis: Annotated[str, typer.Option(help="What to compute, named as its route, such as summary.")] = "effects",
    out: Out = None,
    output: Annotated[list[str] | None, _many("A class or output of the model.")] = None,
    filter: Filters = None,
    group_by: Annotated[str | None, typer.Option(help="One curve for each value of this column.")] = None,
    sample_size: Annotated[str | None, typer.Option(help="Rows to use, or 'all'.")] = None,
    rows: Annotated[
        str | None, typer.Option(help="For whatif: a row or a list as JSON, or a file that holds it.")
    ] = None,
    parameter: Others = None,
    feature_names: FeatureNames = None,
    metadata: Metadata = None,
    dataset_metadata: DatasetMetadata = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Explain a model. Given two files and no --url, it needs no server and stores nothing."""
    inputs = {
        "model": Input(model, read_metadata(metadata, feature_names)),
        "dataset": Input(dataset, read_metadata(dataset_metadata)),
    }
    parameters = _parameters(
        parameter,
        feature=feature,
        method=method,
        output=output,
        filter=filter,
        group_by=group_by,
        sample_size=sample_size,
        rows=rows and read_json(rows, "--rows"),
    )
    run_analysis(analysis, inputs, parameters, url, out, as_json)


def compare(
    baseline: Model,
    model: Model,
    dataset: Dataset,
    max_shift: Annotated[float | None, typer.Option(help="Exit with 1 if a relative shift is larger.")] = None,
    baseline_dataset: Annotated[str | None, typer.Option(help="The baseline's own table. Default: DATASET.")] = None,
    feature: Features = None,
    method: Annotated[list[str] | None, _many("pdp (the default) or ale.")] = None,
    filter: Filters = None,
    out: Out = None,
    parameter: Others = None,
    feature_names: FeatureNames = None,
    metadata: Metadata = None,
    baseline_metadata: Annotated[
        str | None, typer.Option(help="The baseline file's metadata. Default: the model's.")
    ] = None,
    dataset_metadata: DatasetMetadata = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show how far each feature's effect has moved from a baseline. Given files and no --url, it needs no server."""
    own, table = read_metadata(metadata, feature_names), read_metadata(dataset_metadata)
    inputs = {
        "model": Input(model, own),
        "dataset": Input(dataset, table),
        "baseline_model": Input(baseline, own if baseline_metadata is None else read_metadata(baseline_metadata)),
    }
    inputs |= {"baseline_dataset": Input(baseline_dataset, table)} if baseline_dataset else {}
    parameters = _parameters(parameter, max_shift=max_shift, feature=feature, method=method, filter=filter)
    run_analysis("comparisons", inputs, parameters, url, out, as_json)


def _parameters(settings: list[str] | None, **options: object) -> dict[str, Any]:
    """The API's parameters, from the options that were given and from --set."""
    values: dict[str, list[str]] = {}
    for name, sign, value in (setting.partition("=") for setting in settings or []):
        if not sign or name in ("model", "dataset", "format", "analysis"):
            fail(f"--set takes NAME=VALUE for a parameter that has no option of its own, not {name!r}.", USAGE)
        values.setdefault(name, []).append(value)
    given = {name: value for name, value in options.items() if value not in (None, [])}
    return given | {name: own[0] if len(own) == 1 else own for name, own in values.items()}
