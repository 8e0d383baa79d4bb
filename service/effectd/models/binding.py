"""Matches a model's features to a table's columns by name. The web process uses this too."""

from collections import defaultdict

from effectd.errors import Code, EffectdError, quoted, suggestion
from effectd.schemas.registry import Feature
from effectd.tables.cells import ColumnFacts
from effectd.tables.names import loose_name


def has_levels(feature: Feature, column: ColumnFacts) -> bool:
    """Whether a feature is categorical in this column. Integers that a float would change are sent as levels."""
    return feature.categorical or column.kind == "boolean" or ("int" in feature.dtype and column.has_long_integers)


def bind_columns(features: list[Feature], columns: list[str]) -> dict[str, list[str]]:
    """For each feature in order: the name that results use, and its columns."""
    present = set(columns)
    loose_present = set(map(loose_name, columns))

    def needed(feature: Feature) -> list[str]:
        # A table may hold a one-hot feature's labels instead of its columns.
        has_columns = all(loose_name(name) in loose_present for name in feature.one_hot_columns)
        has_labels = loose_name(feature.name) in loose_present
        return [feature.name] if has_labels and not has_columns else feature.one_hot_columns or [feature.name]

    needs = [needed(feature) for feature in features]
    exact = {name for names in needs for name in names} & present
    free = defaultdict(list)
    for column in columns:
        if column not in exact:
            free[loose_name(column)].append(column)
    found, absent = {name: name for name in exact}, []
    for name in (name for names in needs for name in names if name not in exact):
        candidates = free.pop(loose_name(name), [])
        if len(candidates) > 1:
            raise EffectdError(
                Code.COLUMN_MISMATCH,
                f"The model's feature {name!r} could be any of the columns {quoted(candidates)}. Rename one, or "
                'register the model with `inputs`, as {"input name": ["column"]}.',
            )
        found.update(dict.fromkeys([name], candidates[0]) if candidates else {})
        absent += [] if candidates else [name]
    for name in absent:
        if repeated := [
            column for column in columns if loose_name(column.rpartition(" (column ")[0]) == loose_name(name)
        ]:
            raise EffectdError(
                Code.COLUMN_MISMATCH,
                f"The model's feature {name!r} is a duplicate column: {quoted(repeated)}. Rename or remove one.",
            )
    if absent:
        unused = [column for column in columns if column not in found.values()]
        raise EffectdError(
            Code.COLUMN_MISMATCH,
            f"The dataset has no column for the model's feature(s) {quoted(absent)}. "
            f"{suggestion(absent[0], unused) + ' ' if unused else ''}Add or rename the column, or correct the model's "
            "`feature_names` or `inputs`.",
        )
    return {
        found[feature.name] if names == [feature.name] else feature.name: [found[name] for name in names]
        for feature, names in zip(features, needs, strict=True)
    }
