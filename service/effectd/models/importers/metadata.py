"""Completes what a file says with what the user said, and refuses a contradiction."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal

from effectd.errors import quoted, suggestion
from effectd.models.importers.booster import Booster, Feature
from effectd.models.importers.refusals import refusal, require
from effectd.schemas.registry import ModelMetadata

MISSING_LABELS = frozenset({"", "nan"})
"""CatBoost takes no missing level, but one of these labels, if it was trained on it, stands for one."""


def feature_names(in_file: list[str], count: int, metadata: ModelMetadata) -> list[str]:
    """The names of a model's `count` features. `in_file` is empty if the file has none."""
    given = metadata.feature_names
    require(count > 0 and len(in_file) in (0, count) and all(isinstance(name, str) for name in in_file))
    if given and len(given) != count:
        raise refusal(
            f"The model takes {count:,} features, but `feature_names` lists {len(given):,}. List exactly the columns "
            "used for training."
        )
    if given:
        return _renamed(in_file, given, "`feature_names`", _loose_name) if in_file else given
    if not in_file:
        raise refusal(
            f"The file does not name its {count:,} features. Give `feature_names` in the metadata, in the order used "
            "for training."
        )
    if repeated := [name for name, times in Counter(in_file).items() if times > 1]:
        raise refusal(f"The file names several features {quoted(repeated)}. Give each its own in `feature_names`.")
    return in_file


def given_categories(names: list[str], metadata: ModelMetadata) -> dict[int, list[str]]:
    """The user's `categories`, by the feature's position."""
    return {_position(name, names, "categories"): labels for name, labels in metadata.categories.items()}


def positions_of(wanted: Iterable[str], names: list[str], field: str) -> set[int]:
    """The positions of the features that a field of the metadata names."""
    return {_position(name, names, field) for name in wanted}


def coded_feature(name: str, in_file: list[str] | None, given: list[str] | None, highest_code: int) -> Feature:
    """A categorical feature that the library takes as codes, with its labels if the file or the user has them."""
    field = f"`categories` for {name!r}"
    labels = _renamed(in_file, given, field, loose_label) if in_file and given else in_file or given
    if labels is None:
        return Feature(name, "code")
    if given and highest_code >= len(labels):
        raise refusal(
            f"{field} lists {len(labels)} labels, but the model uses the code {highest_code}. List every label in the "
            "order of its code or, if the table holds the very numbers used for training, leave the feature out."
        )
    require(highest_code < len(labels) == len(set(labels)))
    return Feature(name, "code", {label: code for code, label in enumerate(labels)})


def label_text(value: object) -> str:
    """A level or class from a file, spelled as it would be in the metadata."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def loose_label(label: str) -> str:
    """One spelling for labels that a table's reader would take for the same, such as `3` and `3.0`."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", label.strip().casefold())


def completed(booster: Booster, inputs: dict[str, list[str]], given: ModelMetadata) -> ModelMetadata:
    """The metadata with which to register the booster's ONNX file, which has these inputs."""
    for field in ("inputs", "output_tensor"):
        if getattr(given, field):
            raise refusal(f"`{field}` is for ONNX files. Leave it out; `feature_names` can name a model's columns.")
    names = [feature.name for feature in booster.features]
    categorical = positions_of(given.categorical, names, "categorical") | {
        position for position, feature in enumerate(booster.features) if feature.kind != "number"
    }
    categories = given_categories(names, given)
    grouped = positions_of((name for group in given.one_hot.values() for name in group.columns), names, "one_hot")
    accepting = [own.name for at, own in enumerate(booster.features) if at not in grouped and _accepts_missing(own)]
    return ModelMetadata(
        feature_names=names,
        inputs=inputs if len(inputs) > 1 else {},
        # The graph holds the other features' labels.
        categories={names[at]: labels for at, labels in categories.items() if booster.features[at].kind == "number"},
        categorical=[names[position] for position in sorted(categorical - grouped)],
        one_hot=given.one_hot,
        accepts_missing=accepting if given.accepts_missing is None else given.accepts_missing,
        classes=_classes(booster, given),
        link=_added_link(booster, given),
    )


def _accepts_missing(feature: Feature) -> bool:
    return feature.kind != "hash" or not feature.is_used or not MISSING_LABELS.isdisjoint(feature.labels or ())


def _classes(booster: Booster, given: ModelMetadata) -> list[str] | None:
    if booster.outputs and given.classes:
        return _renamed(booster.outputs, given.classes, "`classes`", loose_label)
    return booster.outputs or given.classes


def _added_link(booster: Booster, given: ModelMetadata) -> Literal["sigmoid", "softmax", "exp"] | None:
    if booster.link == "identity":
        return given.link
    own = "sigmoid" if booster.link == "binary" else booster.link
    if given.link not in (None, own):
        raise refusal(f"`link` is {given.link!r}, but the model's objective has the link {own!r}. Leave `link` out.")
    return None


def _renamed(in_file: list[str], given: list[str], field: str, loose: Callable[[str], str]) -> list[str]:
    """The user may give new names, but may not move one of the file's to another position."""
    known = set(map(loose, in_file))
    if len(given) != len(in_file) or any(
        new != old and (new in in_file or (loose(new) != loose(old) and loose(new) in known))
        for old, new in zip(in_file, given, strict=True)
    ):
        raise refusal(
            f"{field} lists {quoted(given)}, but the file has {quoted(in_file)}, in that order. Leave it out: the "
            "file says enough."
        )
    return given


def _loose_name(name: str) -> str:
    """LightGBM writes a space in a name as `_`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def _position(name: str, names: list[str], field: str) -> int:
    found = [name] if name in names else [own for own in names if _loose_name(own) == _loose_name(name)]
    if len(found) != 1:
        raise refusal(f"`{field}` names {name!r}, which is not one feature. {suggestion(name, found or names)}")
    return names.index(found[0])
