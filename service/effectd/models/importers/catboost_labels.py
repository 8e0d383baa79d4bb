"""Finds the labels behind a CatBoost model's hashes.

The user may give them. JSON saved with `pool=` has all features' labels in one list. Other files have none.
"""

from collections import defaultdict
from collections.abc import Sequence

from effectd.errors import quoted
from effectd.models.importers.booster import Derived, Feature
from effectd.models.importers.hashes import hash_label, hashes_in_keys
from effectd.models.importers.refusals import refusal
from effectd.models.importers.target_statistics import LevelFlags, Statistics


def hashed_features(
    names: dict[int, str], derived: Sequence[Derived], pooled: dict[str, int], given: dict[int, list[str]]
) -> dict[int, Feature]:
    """The categorical features, by position like their `names`. `pooled` are the file's labels, with their hashes."""
    known: dict[int, set[int]] = defaultdict(set)
    complete, combined = set(), set()
    for columns in derived:
        if isinstance(columns, LevelFlags):
            known[columns.feature].update(columns.hashes)
        elif isinstance(columns, Statistics) and len(columns.features) == 1 and not columns.tests:
            known[columns.features[0]].update(hashes_in_keys(columns.keys).tolist())
            complete.update(columns.features)
        elif isinstance(columns, Statistics):
            combined.update(columns.features)
    claimed = set().union(*known.values())
    features = {}
    for position, name in names.items():
        own, is_used = frozenset(known[position]), bool(known[position]) or position in combined
        labels: dict[str, int] | None = None
        if position in given:
            labels = _given_labels(name, given[position], own)
        elif not is_used:
            labels = {}
        elif pooled and own <= set(pooled.values()):
            # Only a feature's own table lists all its levels. A combination's keys hide them, so any might be one.
            labels = {
                label: number
                for label, number in sorted(pooled.items())
                if number in own or (position not in complete and (position in combined or number not in claimed))
            }
        features[position] = Feature(name, "hash", labels, own, is_used)
    return features


def _given_labels(name: str, given: list[str], known: frozenset[int]) -> dict[str, int]:
    labels = {label: hash_label(label, known) for label in sorted(given)}
    if absent := known - set(labels.values()):
        raise refusal(
            f"The model knows {len(absent):,} level(s) of {name!r} that are not among its `categories`, "
            f"{quoted(given)}. List every label, spelled as in training, or leave the feature out."
        )
    return labels
