"""An analysis's JSON result in the other formats: flat records, CSV and a Vega-Lite chart."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import orjson

from effectd.errors import Code, EffectdError
from effectd.formats import Json, style

Record = tuple[Any, ...]

MEDIA_TYPES = {
    "json": "application/json",
    "rows": "application/json",
    "vega-lite": "application/json",
    "csv": "text/csv; charset=utf-8",
    "svg": "image/svg+xml",
    "png": "image/png",
}
IMAGE_FORMATS = ("svg", "png")
MOST_PANELS = 120
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class View:
    """How one analysis's result is shown. Each method takes that result, parsed from JSON."""

    name: str
    """The analysis's, as in its route."""
    columns: tuple[str, ...]
    """Of the records. They are the same whatever the model or the parameters."""
    printed: tuple[str, ...]
    """The columns that the command prints. It prints each distinct line once."""
    records: Callable[[Json], Iterator[Record]]
    panels: Callable[[Json], list[Json]]
    failure: Callable[[Json], str] | None = None
    """What the command says when the result's `passed` is false."""
    headline: Callable[[Json], str] | None = None
    """What the command prints below its table."""

    def as_records(self, result: Json) -> list[Json]:
        return [dict(zip(self.columns, record, strict=True)) for record in self.records(result)]

    def as_csv(self, result: Json) -> bytes:
        text, safe = io.StringIO(), _SafeText()
        writer = csv.writer(text)
        writer.writerow(self.columns)
        writer.writerows([safe[cell] if type(cell) is str else cell for cell in row] for row in self.records(result))
        return text.getvalue().encode()

    def as_chart(self, result: Json) -> Json:
        if len(panels := self.panels(result)) > MOST_PANELS:
            raise EffectdError(
                Code.TOO_LARGE,
                f"A chart has a limit of {MOST_PANELS} panels, not {len(panels)}. Name fewer in `feature` or `output`.",
            )
        return {
            "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
            "description": f"effectd {self.name}",
            "config": style.CONFIG,
            "padding": 10,
            "columns": 2 if len(panels) == 4 else max(3, math.isqrt(len(panels) // 2)),
            "concat": panels,
            "resolve": {"scale": dict.fromkeys(("color", "fillOpacity", "xOffset", "yOffset"), "independent")},
        }

    def render(self, result: Json, form: str) -> bytes:
        """The bytes of a format other than `json`. For an image, they are the chart to draw."""
        if form == "csv":
            return self.as_csv(result)
        return orjson.dumps(self.as_records(result) if form == "rows" else self.as_chart(result))


def warning_codes(entry: Json) -> str:
    return " ".join(dict.fromkeys(warning["code"] for warning in entry["warnings"]))


def number_or_level(point: float | str) -> Record:
    """A grid point as two cells, so that each column has one type."""
    return (None, point) if isinstance(point, str) else (point, None)


def per_point(entry: Json, fields: tuple[str, ...]) -> Iterator[Record]:
    """For each of an entry's grid points: the point as two cells, and its value in each field, or None."""
    lists = (entry[name] or repeat(None) for name in fields)
    return ((*number_or_level(point), *values) for point, *values in zip(entry["grid"], *lists, strict=False))


class _SafeText(dict[str, str]):
    """Puts an apostrophe before text that a spreadsheet would run. Texts repeat, so each is judged once."""

    def __missing__(self, text: str) -> str:
        self[text] = f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text
        return self[text]
