"""`effectd explain`: any analysis, of files or of what a server has registered."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from effectd.cli.common import USAGE, AsJson, FeatureNames, Url, connected, fail, plain, print_table, read_metadata

if TYPE_CHECKING:
    from effectd.formats.view import View
    from effectd.schemas.requests import Format

MODEL_SUFFIXES = (".onnx", ".json", ".ubj", ".txt", ".cbm")
SUFFIXES: dict[str, "Format"] = {".png": "png", ".svg": "svg", ".csv": "csv", ".json": "json"}


def _many(text: str) -> Any:
    return typer.Option(help=f"{text} May be repeated.")


def explain(
    model: Annotated[str, typer.Argument(help="A model's file or MLflow folder, or a registered model's name or id.")],
    dataset: Annotated[
        str, typer.Argument(help="A table's file or Parquet folder, or a registered dataset's name or id.")
    ],
    feature: Annotated[list[str] | None, _many("Default: every feature.")] = None,
    method: Annotated[list[str] | None, _many("pdp (the default), ice, ale, derivative or rhale.")] = None,
    analysis: Annotated[
        str, typer.Option(help="What to compute, named as its route: summary, regions and so on.")
    ] = "effects",
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Write a .png, .svg, .csv or .json file.")] = None,
    output: Annotated[list[str] | None, _many("A class or output of the model.")] = None,
    filter: Annotated[list[str] | None, _many("A condition such as 'age>=30'.")] = None,
    group_by: Annotated[str | None, typer.Option(help="One curve for each value of this column.")] = None,
    sample_size: Annotated[str | None, typer.Option(help="Rows to use, or 'all'.")] = None,
    parameter: Annotated[
        list[str] | None, typer.Option("--set", help="Any other API parameter, as NAME=VALUE. May be repeated.")
    ] = None,
    feature_names: FeatureNames = None,
    metadata: Annotated[
        str | None, typer.Option(help="A model file's metadata: JSON, or a file that holds it.")
    ] = None,
    dataset_metadata: Annotated[str | None, typer.Option(help="A table file's metadata, likewise.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Explain a model. Given two files and no --url, it needs no server and stores nothing."""
    from effectd.analyses.registry import ANALYSES

    if analysis not in ANALYSES:
        fail(f"--analysis must be one of {', '.join(ANALYSES)}.", USAGE)
    if out and out.suffix.lower() not in SUFFIXES:
        fail(f"--out must end in one of {', '.join(SUFFIXES)}.", USAGE)
    given = {
        "feature": feature,
        "method": method,
        "output": output,
        "filter": filter,
        "group_by": group_by,
        "sample_size": sample_size,
    }
    parameters: dict[str, Any] = {name: value for name, value in given.items() if value} | _parameters(parameter or [])
    said = read_metadata(metadata, feature_names), read_metadata(dataset_metadata)
    is_file = [Path(model).is_file() or Path(model, "MLmodel").is_file(), Path(dataset).is_file()]
    # A folder that happens to share a registered dataset's name does not take its place.
    is_file[1] |= Path(dataset).is_dir() and (is_file[0] or "/" in dataset)
    if url is None and not all(is_file) and (any(is_file) or model.lower().endswith(MODEL_SUFFIXES)):
        fail(
            f"No file {(model, dataset)[is_file.index(False)]!r}. To mix files with registered names, give --url.",
            USAGE,
        )

    with ExitStack() as stack:
        if url is None and all(is_file):
            from effectd.cli.private import private_service

            client = stack.enter_context(private_service())
        else:
            client = stack.enter_context(connected(url))
        with ThreadPoolExecutor() as threads:
            upload = threads.submit(lambda: client.register_dataset(dataset, **said[1]).id if is_file[1] else dataset)
            pair = client.register_model(model, **said[0]).id if is_file[0] else model, upload.result()
        content = client.fetch(analysis, *pair, **parameters)
        if out:
            out.write_bytes(client.fetch(analysis, *pair, SUFFIXES[out.suffix.lower()], **parameters))
    result, view = json.loads(content), ANALYSES[analysis].view
    typer.echo(content) if as_json else _report(view, result)
    if view.failure and result["passed"] is False:
        fail(view.failure(result))


def _parameters(settings: list[str]) -> dict[str, object]:
    values: dict[str, list[str]] = {}
    for name, sign, value in (setting.partition("=") for setting in settings):
        if not sign or name in ("model", "dataset", "format", "analysis"):
            fail(f"--set takes NAME=VALUE for a parameter that has no option of its own, not {name!r}.", USAGE)
        values.setdefault(name, []).append(value)
    return {name: given[0] if len(given) == 1 else given for name, given in values.items()}


def _report(view: "View", result: dict[str, Any]) -> None:
    """Prints a line for each curve, row or surface, then the warnings."""
    records = [record for record in view.as_records(result) if record.get("series", "curve") == "curve"]
    columns = [name for name in view.printed if any(record[name] is not None for record in records)]
    print_table(
        columns, [list(row) for row in dict.fromkeys(tuple(record[name] for name in columns) for record in records)]
    )
    entries = [entry for value in result.values() if isinstance(value, list) for entry in value]
    warned = [result, *(entry.get("effect", entry) for entry in entries)]
    for detail in dict.fromkeys(warning["detail"] for entry in warned for warning in entry.get("warnings", [])):
        typer.echo(f"Warning: {plain(detail)}", err=True)
