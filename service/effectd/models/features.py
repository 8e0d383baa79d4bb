"""Lists a model's features, from its inputs, the user's metadata and what the graph shows."""

from collections import Counter
from collections.abc import Mapping

from effectd.errors import quoted, suggestion
from effectd.models.importers import hash_label
from effectd.models.manifest import Input
from effectd.models.onnx.graph import invalid_model
from effectd.models.onnx.traces import SlotFacts
from effectd.schemas.registry import Feature, ModelMetadata, OneHot
from effectd.tables.names import NameIndex


def list_features(
    inputs: list[Input], facts: list[SlotFacts], metadata: ModelMetadata, hashed: Mapping[str, frozenset[int]]
) -> list[Feature]:
    """The features in the order of their slots. `facts` says what the graph shows about each slot."""
    slots = [(name, given.dtype) for given in inputs for name in given.columns]
    if repeated := [name for name, count in Counter(name for name, _ in slots).items() if count > 1]:
        raise invalid_model(f"The model's inputs name {quoted(repeated)} twice. Give each column its own name.")
    features = {
        name: Feature(
            name=name,
            dtype=dtype,
            slots=[slot],
            categorical=dtype in ("object", "bool") or fact.levels is not None,
            levels=fact.levels,
            scores_unknown=fact.scores_unknown,
            accepts_missing=fact.handles_missing and _can_be_missing(dtype),
            missing_text=fact.missing_text,
        )
        for slot, ((name, dtype), fact) in enumerate(zip(slots, facts, strict=True))
    }
    for name, group in metadata.one_hot.items():
        members = [features.pop(_find(column, features, "one_hot").name) for column in group.columns]
        if name in features:
            raise invalid_model(f"`one_hot` names a feature {name!r}, but the model already has one.")
        features[name] = _one_hot_feature(name, group, members)
    for name, labels in metadata.categories.items():
        feature = _find(name, features, "categories")
        if feature.encoding == "one_hot":
            raise invalid_model(f"{name!r} is in both `categories` and `one_hot`. Keep one.")
        feature.categorical, feature.levels = True, labels
        if feature.dtype != "object":
            feature.encoding, feature.scores_unknown = "code", False
    for name in metadata.categorical:
        _find(name, features, "categorical").categorical = True
    if metadata.accepts_missing is not None:
        accepting = {_find(name, features, "accepts_missing").name for name in metadata.accepts_missing}
        for feature in features.values():
            if feature.name in accepting and not feature.accepts_missing and "None" in (feature.levels or []):
                feature.missing_text = "None"
            feature.accepts_missing = feature.name in accepting
            if feature.accepts_missing and not _can_be_missing(feature.dtype):
                raise invalid_model(
                    f"`accepts_missing` lists {feature.name!r}, but its {feature.dtype} input cannot be missing."
                )
    for name, hashes in hashed.items():
        # CatBoost has no missing level, but it may have been trained with a word for one.
        word = next((word for word in ("nan", "", "None") if hash_label(word) in hashes), None)
        features[name] = Feature(
            **features[name].model_dump(include={"name", "dtype", "slots"}),
            encoding="hash",
            categorical=True,
            known_hashes=sorted(hashes),
            accepts_missing=word is not None,
            missing_text=word or "",
        )
    return sorted(features.values(), key=lambda feature: min(feature.slots))


def _can_be_missing(dtype: str) -> bool:
    return dtype == "object" or dtype.startswith("float")


def _find(name: str, features: dict[str, Feature], field: str) -> Feature:
    found = [name] if name in features else NameIndex(features).alike(name)
    if len(found) != 1:
        raise invalid_model(
            f"`{field}` names {name!r}, which is not one feature. {suggestion(name, found or features)}"
        )
    return features[found[0]]


def _one_hot_feature(name: str, group: OneHot, members: list[Feature]) -> Feature:
    if len({member.dtype for member in members}) > 1 or members[0].dtype == "object":
        raise invalid_model(f"The `one_hot` columns of {name!r} must be numeric inputs of one type.")
    # "color_red" is the level "red" of "color".
    has_prefix = all(column.startswith(name) for column in group.columns)
    labels = [column[len(name) :].lstrip("_=:.- ") if has_prefix else column for column in group.columns]
    levels = [*labels, *([] if group.base is None else [group.base])]
    if len(set(levels)) < len(levels) or "" in levels:
        raise invalid_model(f"The `one_hot` levels of {name!r} need distinct labels, not {quoted(levels)}.")
    return Feature(
        name=name,
        dtype=members[0].dtype,
        slots=[member.slots[0] for member in members],
        encoding="one_hot",
        one_hot_columns=[member.name for member in members],
        categorical=True,
        levels=levels,
        scores_unknown=False,
    )
