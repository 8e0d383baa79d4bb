"""What the converters return, and what they all share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

LIBRARIES = ("xgboost", "lightgbm", "catboost", "sklearn")
EXTRA_MODULES = ("pandas", "scipy", "skl2onnx", "sklearn", "yaml")


@dataclass(frozen=True)
class Export:
    """The parts of a request to register a model."""

    file: bytes
    """The library's own file for a bare XGBoost, LightGBM or CatBoost model, and otherwise ONNX."""
    metadata: dict[str, Any]
    sample: "pandas.DataFrame | None" = None
    """Rows of the model's features, with the source model's scores."""
    expected: list[str] = field(default_factory=list)
    """The sample's columns of scores, one for each of the model's outputs."""


def library_of(model: object) -> str | None:
    """The first of LIBRARIES from which the object's class descends."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next((library for library in LIBRARIES if library in packages), None)


def completed(found: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata that was found, overridden by the user's. `categories` is overridden feature by feature."""
    metadata = {key: value for key, value in found.items() if value not in (None, {})} | dict(given)
    if found.get("categories") and given.get("categories"):
        metadata["categories"] = {**found["categories"], **given["categories"]}
    return metadata


def label_of(value: object) -> str:
    """A level or a class as metadata spells it."""
    text = str(value)
    return text.lower() if text in ("True", "False") and not isinstance(value, str) else text


def cannot_export(step: object, cause: str) -> ValueError:
    """The error for a model, or a step of one, whose results cannot be reproduced."""
    return ValueError(f"The model's {type(step).__name__} cannot be exported: {cause}")


@contextmanager
def needing_extra() -> Iterator[None]:
    """Names the extra to install if one of its packages is absent."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in EXTRA_MODULES:
            raise
        message = f"Registering this model needs {package}. Install it with `pip install 'effectd[sklearn]'`."
        raise ModuleNotFoundError(message, name=package) from None
