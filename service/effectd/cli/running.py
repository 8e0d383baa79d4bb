"""Runs an analysis for a command, on a server or on a private service, and prints its result."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from effectd.cli.common import USAGE, connected, fail, plain, print_table

if TYPE_CHECKING:
    from effectd.formats.view import View
    from effectd.schemas.requests import Format

MODEL_SUFFIXES = (".onnx", ".json", ".ubj", ".txt", ".cbm")
SUFFIXES: dict[str, "Format"] = {".png": "png", ".svg": "svg", ".csv": "csv", ".json": "json"}


class Input(NamedTuple):
    """A model or a dataset on the command line."""

    reference: str
    """A path, or a registered name or id."""
    metadata: dict[str, Any]


def _files_among(inputs: dict[str, Input], url: str | None) -> set[str]:
    """The parameters whose input is a file. Without a server's address, that must be all or none."""
    paths = {name: Path(given.reference) for name, given in inputs.items()}
    files = {name for name, path in paths.items() if path.is_file() or (path / "MLmodel").is_file()}
    # A folder that happens to share a registered dataset's name does not take its place.
    files |= {name for name, path in paths.items() if path.is_dir() and (files or "/" in inputs[name].reference)}
    absent = [given.reference for name, given in inputs.items() if name not in files]
    if url is None and absent and (files or inputs["model"].reference.lower().endswith(MODEL_SUFFIXES)):
        fail(f"No file {absent[0]!r}. To mix files with registered names, give --url.", USAGE)
    return files


def run_analysis(
    analysis: str,
    inputs: dict[str, Input],
    parameters: dict[str, Any],
    url: str | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Uploads the inputs that are files, and prints the result. One that did not pass ends the command with 1."""
    from effectd.analyses.registry import ANALYSES

    if analysis not in ANALYSES:
        fail(f"--analysis must be one of {', '.join(ANALYSES)}.", USAGE)
    if out and out.suffix.lower() not in SUFFIXES:
        fail(f"--out must end in one of {', '.join(SUFFIXES)}.", USAGE)
    files = _files_among(inputs, url)

    with ExitStack() as stack:
        if url is None and files:
            from effectd.cli.private import private_service

            client = stack.enter_context(private_service())
        else:
            client = stack.enter_context(connected(url))

        def registered(name: str) -> str:
            register = client.register_model if name.endswith("model") else client.register_dataset
            return (
                register(inputs[name].reference, **inputs[name].metadata).id
                if name in files
                else inputs[name].reference
            )

        with ThreadPoolExecutor() as threads:
            parameters = parameters | dict(zip(inputs, threads.map(registered, inputs), strict=True))
        content = client.fetch(analysis, **parameters)
        if out:
            out.write_bytes(client.fetch(analysis, format=SUFFIXES[out.suffix.lower()], **parameters))

    result, view = json.loads(content), ANALYSES[analysis].view
    typer.echo(content) if as_json else _report(view, result)
    if view.failure and result["passed"] is False:
        fail(view.failure(result))


def _report(view: "View", result: dict[str, Any]) -> None:
    """Prints a line for each curve, row or surface, then the warnings."""
    records = [record for record in view.as_records(result) if record.get("series", "curve") == "curve"]
    columns = [name for name in view.printed if any(record[name] is not None for record in records)]
    print_table(columns, [list(row) for row in dict.fromkeys(tuple(map(record.get, columns)) for record in records)])
    if view.headline:
        typer.echo(view.headline(result))
    entries = [entry for value in result.values() if isinstance(value, list) for entry in value]
    warned = [result, *(entry.get("effect", entry) for entry in entries)]
    for detail in dict.fromkeys(warning["detail"] for entry in warned for warning in entry.get("warnings", [])):
        typer.echo(f"Warning: {plain(detail)}", err=True)
