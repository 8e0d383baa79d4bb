"""Runs an analysis for a command, on a server or on a private service, and prints its result."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from effectd.cli.common import USAGE, connected, fail, plain, print_table

if TYPE_CHECKING:
    from effectd.client import Client
    from effectd.formats.view import View

MODEL_SUFFIXES = (".onnx", ".json", ".ubj", ".txt", ".cbm")
SUFFIXES = (".png", ".svg", ".csv", ".xlsx", ".json")
REPORT_SUFFIXES = (".html", ".xlsx", ".json")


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


def _format_of(out: Path, suffixes: tuple[str, ...]) -> Any:
    if out.suffix.lower() not in suffixes:
        fail(f"--out must end in one of {', '.join(suffixes)}.", USAGE)
    if not out.parent.is_dir():  # Better to learn that before the work than after it.
        fail(f"{out}: No such file or directory.")
    return out.suffix.lower()[1:]


@contextmanager
def _registered(
    inputs: dict[str, Input], url: str | None, is_named: bool = True
) -> Iterator[tuple[Client, dict[str, Any]]]:
    """A client, and for each input what its service knows it by. Those that are files are uploaded.

    If `is_named`, a private service names them after their files, for charts to show. On a server, such a name might
    be somebody else's.
    """
    files = _files_among(inputs, url)
    if is_private := url is None and bool(files):
        from effectd.cli.private import private_service

    with private_service() if is_private else connected(url) as client:

        def reference(parameter: str) -> str:
            given = inputs[parameter]
            if parameter not in files:
                return given.reference
            register = client.register_model if parameter.endswith("model") else client.register_dataset
            name = _name_for(parameter, inputs) if is_private and is_named else None
            registered = register(given.reference, name, **given.metadata)
            return name or registered.id

        with ThreadPoolExecutor() as threads:
            references = dict(zip(inputs, threads.map(reference, inputs), strict=True))
        yield client, references


def _name_for(parameter: str, inputs: dict[str, Input]) -> str:
    """A file's own name, as far as a registered name can hold it, and distinct from the candidate's for a baseline."""
    name = plain(Path(inputs[parameter].reference).absolute().name)[:100].strip(" .") or "file"
    candidate = parameter.removeprefix("baseline_")
    return f"baseline-{name}" if candidate != parameter and name == _name_for(candidate, inputs) else name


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

    if analysis not in (names := [name for name in ANALYSES if name != "reports"]):
        fail(f"--analysis must be one of {', '.join(names)}.", USAGE)
    form = out and _format_of(out, SUFFIXES)
    with _registered(inputs, url, is_named=not as_json) as (client, references):
        content = client.fetch(analysis, **parameters | references)
        if out and form:
            out.write_bytes(client.fetch(analysis, format=form, **parameters | references))

    result, view = json.loads(content), ANALYSES[analysis].view
    typer.echo(content) if as_json else _print_result(view, result)
    if view.failure and result["passed"] is False:
        fail(view.failure(result))


def write_report(inputs: dict[str, Input], parameters: dict[str, Any], url: str | None, out: Path) -> None:
    """Uploads the inputs that are files, and writes their report in the format that the name of `out` asks for."""
    form = _format_of(out, REPORT_SUFFIXES)
    with _registered(inputs, url) as (client, references):
        out.write_bytes(client.fetch("reports", format=form, **parameters | references))
    typer.echo(f"Wrote {plain(out)}.")


def _print_result(view: View, result: dict[str, Any]) -> None:
    """Prints a line for each curve, row or surface, then the warnings."""
    from effectd.formats.wording import warnings_of

    records = [record for record in view.as_records(result) if record.get("series", "curve") == "curve"]
    columns = [name for name in view.printed if any(record[name] is not None for record in records)]
    print_table(columns, [list(row) for row in dict.fromkeys(tuple(map(record.get, columns)) for record in records)])
    if view.headline:
        typer.echo(view.headline(result))
    for _, text in warnings_of(result):
        typer.echo(f"Warning: {plain(text)}", err=True)
