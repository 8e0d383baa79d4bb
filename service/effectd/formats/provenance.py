"""What a chart or a file says about itself: its caption, its name, and the record that reproduces it."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import orjson

from effectd.formats import Json
from effectd.formats.wording import listing

REFERENCES = ("model", "dataset", "baseline_model", "baseline_dataset")
DOWNLOADS = ("csv", "xlsx")
SHOWN_IN_BROWSERS = ("svg", "png", "html")
LONGEST_WORD = 30
"""Of those that make a file's name."""


def name_of(reference: Json) -> str:
    """A model's or dataset's name or, if it has none, the start of its id."""
    return str(reference["name"] or reference["id"][:10])


def subject(result: Json) -> str:
    """The models and datasets of a result: "Model a on dataset b, against model c"."""
    text = f"Model {name_of(result['model'])}"
    text += f" on dataset {name_of(result['dataset'])}" if result["dataset"] else ""
    baselines = [
        f"{kind} {name_of(baseline)}"
        for kind in ("model", "dataset")
        if (baseline := result.get(f"baseline_{kind}")) and baseline["id"] != result[kind]["id"]
    ]
    return f"{text}, against {' on '.join(baselines)}" if baselines else text


def settings(result: Json) -> list[str]:
    """The choices that give a result's numbers their meaning, such as "Filter: age>=30"."""
    parameters = result["parameters"]
    chosen = {
        "Class" if result["classifier"] else "Output": listing(parameters["output"]),
        "Scale": parameters["scale"],
        "Filter": " and ".join(parameters["filter"]),
        "Base": listing(parameters.get("base", ())),
    }
    chosen |= {name.capitalize(): parameters.get(name) for name in ("weight", "exposure", "target", "positive")}
    return [f"{name}: {value}" for name, value in chosen.items() if value]


def band_note(confidence: float | None) -> str:
    """What a band covers, and what it does not. Empty without one."""
    text = "bands cover the sampling of rows. They leave out uncertainty from training the model."
    return f"The {100 * confidence:g}% {text}" if confidence else ""


def record(result: Json) -> Iterator[tuple[str, Any]]:
    """Names and values that reproduce a result: its ids, names and parameters. A list gives a pair for each item."""
    for kind in REFERENCES:
        if reference := result.get(kind):
            yield from ((kind, reference["name"]), (f"{kind} id", reference["id"]))
    yield from ((name, value) for name, value in result.items() if isinstance(value, str | int | float))
    for name, value in result["parameters"].items():
        items = [f"{key}: {own}" for key, own in value.items()] if isinstance(value, dict) else value
        yield from ((name, item) for item in (items if isinstance(items, list) else [items]) if item is not None)


def file_name(analysis: str, head: Json, form: str) -> str:
    """A name such as `churn-june-effects-age-ale.png`, of letters, digits, dashes and underscores."""
    parameters = head["parameters"]
    words = [*(name_of(head[kind]) for kind in ("model", "dataset") if head[kind]), analysis]
    for name in "feature", "method":
        words += own if len(own := parameters.get(name, [])) <= 2 else []
    words += ["by", parameters["group_by"]] if parameters["group_by"] else []
    words += [parameters["scale"]] * (parameters["scale"] != "response") + ["filtered"] * bool(parameters["filter"])
    safe = (re.sub(r"\W+", "_", word).strip("_")[:LONGEST_WORD] for word in dict.fromkeys(words))
    return f"{'-'.join(filter(None, safe)).encode()[:200].decode(errors='ignore')}.{form}"


def download_headers(analysis: str, head: bytes, form: str) -> dict[str, str]:
    """The `Content-Disposition` (RFC 6266) of a format that is a file. `head` is JSON without its braces."""
    if form not in DOWNLOADS + SHOWN_IN_BROWSERS:
        return {}
    name = file_name(analysis, orjson.loads(b"{%b}" % head), form)
    plain = re.sub(r"[^\w.-]", "", unicodedata.normalize("NFKD", name), flags=re.ASCII)
    value = f'{"attachment" if form in DOWNLOADS else "inline"}; filename="{plain}"'
    return {"content-disposition": value if plain == name else f"{value}; filename*=UTF-8''{quote(name)}"}
