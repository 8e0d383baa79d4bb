"""What the commands share: options, errors and the progress bar."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from effectd.client import Client
    from effectd.settings import Settings

FAILED, USAGE, UNREACHABLE = 1, 2, 3
Url = Annotated[
    str | None,
    typer.Option("--url", help="The server. Default: EFFECTD_URL, else http://127.0.0.1:8000. Its key: EFFECTD_KEY."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's JSON.")]
FeatureNames = Annotated[
    str | None, typer.Option(help="The model's columns in training order, separated by commas, if it takes one matrix.")
]


def fail(message: str, code: int = FAILED) -> NoReturn:
    """Prints the message and ends the command with this exit code."""
    typer.echo(f"Error: {plain(message)}", err=True)
    raise typer.Exit(code)


def plain(text: object) -> str:
    """Names come from files, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def read_settings(**overrides: Any) -> Settings:
    """The settings from the environment. A wrong one ends the command."""
    from pydantic import ValidationError
    from pydantic_settings import SettingsError

    from effectd.settings import Settings

    try:
        return Settings(**overrides)
    except ValidationError as error:
        fail(" ".join(f"EFFECTD_{str(found['loc'][0]).upper()}: {found['msg']}." for found in error.errors()), USAGE)
    except SettingsError:
        fail('EFFECTD_SOURCES must be a JSON object, such as {"lake": "/data"}.', USAGE)


def read_json(text: str, what: str) -> Any:
    """From JSON, or from the file that the text names."""
    try:
        return json.loads(text if text.lstrip().startswith(("{", "[")) else Path(text).read_bytes())
    except (OSError, ValueError) as error:
        fail(f"{what} must be JSON, or a file that holds it: {error}", USAGE)


def read_metadata(text: str | None, feature_names: str | None = None) -> dict[str, Any]:
    """The metadata from an option, with the `feature_names` from another."""
    metadata = read_json(text, "Metadata") if text else {}
    if not isinstance(metadata, dict):
        fail("Metadata must be a JSON object.", USAGE)
    return metadata | ({"feature_names": [name.strip() for name in feature_names.split(",")]} if feature_names else {})


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    """Appears at the first report of progress, on a terminal only."""
    bars: list[Any] = []

    def show(share: float) -> None:
        from rich.console import Console
        from rich.progress import Progress

        if not bars:
            console = Console(stderr=True)
            bars.append(
                Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
            )
            bars[0].add_task("Computing", total=1)
            bars[0].start()
        bars[0].update(bars[0].task_ids[0], completed=share)

    try:
        yield show
    finally:
        for bar in bars:
            bar.stop()


@contextmanager
def connected(url: str | None, **options: Any) -> Iterator[Client]:
    """A client with a progress bar. Its errors end the command with a message and an exit code."""
    import httpx

    from effectd.client import DEFAULT_URL, Client, ServiceError

    try:
        with _progress_bar() as show, Client(url, on_progress=show, **options) as client:
            yield client
    except ServiceError as error:
        fail(error.detail, UNREACHABLE if error.status in (429, 503) else FAILED)
    except (httpx.TransportError, httpx.InvalidURL, TimeoutError) as error:
        fail(
            f"Cannot reach the server ({error}). Start `effectd serve`, or set --url if it is not at {DEFAULT_URL}.",
            UNREACHABLE,
        )
    except (ValueError, ModuleNotFoundError) as error:  # From reading an MLflow folder.
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}.")


def print_table(headings: list[str], rows: list[list[object]]) -> None:
    cells = [
        headings,
        *(
            [f"{cell:.4g}" if isinstance(cell, float) else plain("" if cell is None else cell) for cell in row]
            for row in rows
        ),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        typer.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
