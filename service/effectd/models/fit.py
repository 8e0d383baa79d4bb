"""Refuses a table that cannot be what the model was trained on, as its curves would be wrong with no sign of it."""

from collections.abc import Mapping

import numpy as np

from effectd.arrays import level_positions
from effectd.errors import Code, EffectdError, quoted
from effectd.models.bound import BoundFeature
from effectd.models.column_order import fitting_order
from effectd.models.manifest import Manifest
from effectd.tables.names import spell

HOW_TO_VERIFY = (
    "If the model is right as it is, register it again with a `sample` and its `expected` scores: a model that passes "
    "is not checked in this way."
)


def check_levels(features: Mapping[str, BoundFeature]) -> None:
    """Raises `column_mismatch` if the model knows none of the labels in a column."""
    for name, bound in features.items():
        if bound.is_known is not None and bound.variable.lookup is not None:
            # Known categories that the column lacks are in no row's lookup.
            present = np.setdiff1d(level_positions(bound.variable.lookup), [-1])
            if len(present) and not bound.is_known[present].any():
                raise EffectdError(
                    Code.COLUMN_MISMATCH,
                    f"The model knows none of the values in column {name!r}: "
                    f"{quoted(map(bound.variable.label, present.tolist()))}. "
                    f"It knows {quoted(bound.feature.levels or [])}. Use the labels that it was trained on.",
                )


def check_category_codes(manifest: Manifest, features: Mapping[str, BoundFeature]) -> None:
    """Raises `column_mismatch` if trees split a feature by category, and none of its values is in those splits."""
    for name, bound in features.items():
        codes = manifest.category_splits.get(slot := bound.feature.slots[0])
        if codes and bound.feature.encoding == "value":
            values = bound.encode(bound.values())[slot]
            if not np.isin(values, codes).any() and len(known := values[~np.isnan(values)]):
                raise EffectdError(
                    Code.COLUMN_MISMATCH,
                    f"The model's trees split {name!r} by the category codes {quoted(map(spell, codes))}, but the "
                    f"column holds {quoted(map(spell, np.unique(known)))}. Register the model with `categories`: this "
                    f"feature's labels in the order of their codes, from 0. {HOW_TO_VERIFY}",
                )


def order_that_fits(manifest: Manifest, features: Mapping[str, BoundFeature]) -> list[str] | None:
    """The order of the model's columns that fits the table, if the registered one clearly does not."""
    # An input of one column is bound by its own name, so it cannot be in the wrong place.
    in_matrix = [len(given.columns) > 1 for given in manifest.inputs for _ in given.columns]
    names = [name for given in manifest.inputs for name in given.columns]
    columns = {
        bound.feature.name: bound.values()
        for bound in features.values()
        if bound.kind == "numeric" and in_matrix[bound.feature.slots[0]]
    }
    return fitting_order(dict(zip(names, manifest.training_ranges, strict=False)), columns)


def check_column_order(manifest: Manifest, features: Mapping[str, BoundFeature]) -> None:
    """Raises `column_mismatch` if columns fit each other's thresholds or means, and not their own."""
    if order := order_that_fits(manifest, features):
        names = [name for given in manifest.inputs for name in given.columns]
        moved = [name for name, fitting in zip(names, order, strict=True) if name != fitting]
        raise EffectdError(
            Code.COLUMN_MISMATCH,
            f"The model's features seem to be in the wrong order: the values of {quoted(moved)} fit each other's "
            f"place in the model, and not their own. The `feature_names` that fit are {quoted(order, 200)}. "
            f"{HOW_TO_VERIFY}",
        )
