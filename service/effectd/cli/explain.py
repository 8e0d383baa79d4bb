"""`effectd explain`, `compare` and `report`: analyses of files, or of what a server has registered."""

from pathlib import Path
from typing import Annotated, Any

import typer

from effectd.cli.common import USAGE, AsJson, FeatureNames, Url, fail, read_json, read_metadata
from effectd.cli.running import Input, run_analysis, write_report


def _many(text: str) -> Any:
    return typer.Option(help=f"{text} May be repeated.")


Model = Annotated[str, typer.Argument(help="A model's file or MLflow folder, or a registered model's name or id.")]
Dataset = Annotated[str, typer.Argument(help="A table's file or Parquet folder, or a registered dataset's name or id.")]
Features = Annotated[list[str] | None, _many("Default: every feature.")]
Filters = Annotated[list[str] | None, _many("A condition such as 'age>=30'.")]
Out = Annotated[Path | None, typer.Option(dir_okay=False, help="Write a .png, .svg, .csv, .xlsx or .json file.")]
Others = Annotated[
    list[str] | None, typer.Option("--set", help="Any other API parameter, as NAME=VALUE. May be repeated.")
]
Metadata = Annotated[str | None, typer.Option(help="A model file's metadata: JSON, or a file that holds it.")]
DatasetMetadata = Annotated[str | None, typer.Option(help="A table file's metadata, likewise.")]
BaselineDataset = Annotated[str | None, typer.Option(help="The baseline's own table. Default: DATASET.")]
BaselineMetadata = Annotated[str | None, typer.Option(help="The baseline file's metadata. Default: the model's.")]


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
    inputs = _inputs(model, dataset, read_metadata(metadata, feature_names), dataset_metadata)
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
    baseline_dataset: BaselineDataset = None,
    feature: Features = None,
    method: Annotated[list[str] | None, _many("pdp (the default) or ale.")] = None,
    filter: Filters = None,
    out: Out = None,
    parameter: Others = None,
    feature_names: FeatureNames = None,
    metadata: Metadata = None,
    baseline_metadata: BaselineMetadata = None,
    dataset_metadata: DatasetMetadata = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show how far each feature's effect has moved from a baseline. Given files and no --url, it needs no server."""
    inputs = _inputs(model, dataset, read_metadata(metadata, feature_names), dataset_metadata)
    inputs |= _baselines(inputs, baseline, baseline_dataset, baseline_metadata)
    parameters = _parameters(parameter, max_shift=max_shift, feature=feature, method=method, filter=filter)
    run_analysis("comparisons", inputs, parameters, url, out, as_json)


def report(
    model: Model,
    dataset: Dataset,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The .html, .xlsx or .json file to write.")],
    feature: Features = None,
    top: Annotated[int | None, typer.Option(help="How many features get charts. Default: 10.")] = None,
    target: Annotated[str | None, typer.Option(help="The column of outcomes, to find misses.")] = None,
    positive: Annotated[str | None, typer.Option(help="The label in --target that counts.")] = None,
    exposure: Annotated[str | None, typer.Option(help="The column of exposure, for a model of a rate.")] = None,
    increasing: Annotated[list[str] | None, _many("A feature with which no prediction may fall.")] = None,
    decreasing: Annotated[list[str] | None, _many("A feature with which no prediction may rise.")] = None,
    baseline_model: Annotated[str | None, typer.Option(help="A model to compare with.")] = None,
    baseline_dataset: BaselineDataset = None,
    max_shift: Annotated[float | None, typer.Option(help="The largest relative shift that passes.")] = None,
    filter: Filters = None,
    parameter: Others = None,
    feature_names: FeatureNames = None,
    metadata: Metadata = None,
    baseline_metadata: BaselineMetadata = None,
    dataset_metadata: DatasetMetadata = None,
    url: Url = None,
) -> None:
    """Write a review of a model as one file. Given files and no --url, it needs no server."""
    inputs = _inputs(model, dataset, read_metadata(metadata, feature_names), dataset_metadata)
    inputs |= _baselines(inputs, baseline_model, baseline_dataset, baseline_metadata)
    parameters = _parameters(
        parameter,
        feature=feature,
        top=top,
        target=target,
        positive=positive,
        exposure=exposure,
        increasing=increasing,
        decreasing=decreasing,
        max_shift=max_shift,
        filter=filter,
    )
    write_report(inputs, parameters, url, out)


def _inputs(model: str, dataset: str, metadata: dict[str, Any], dataset_metadata: str | None) -> dict[str, Input]:
    return {"model": Input(model, metadata), "dataset": Input(dataset, read_metadata(dataset_metadata))}


def _baselines(
    inputs: dict[str, Input], model: str | None, dataset: str | None, metadata: str | None
) -> dict[str, Input]:
    """The baseline's inputs that were given. They are read as the candidate's are, unless they have `metadata`."""
    own = inputs["model"].metadata if metadata is None else read_metadata(metadata)
    found = {"baseline_model": Input(model, own)} if model else {}
    return found | ({"baseline_dataset": Input(dataset, inputs["dataset"].metadata)} if dataset else {})


def _parameters(settings: list[str] | None, **options: object) -> dict[str, Any]:
    """The API's parameters, from the options that were given and from --set."""
    values: dict[str, list[str]] = {}
    for name, sign, value in (setting.partition("=") for setting in settings or []):
        if not sign or name in ("model", "dataset", "format", "analysis"):
            fail(f"--set takes NAME=VALUE for a parameter that has no option of its own, not {name!r}.", USAGE)
        values.setdefault(name, []).append(value)
    given = {name: value for name, value in options.items() if value not in (None, [])}
    return given | {name: own[0] if len(own) == 1 else own for name, own in values.items()}
