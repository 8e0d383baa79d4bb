"""Refuses a table that cannot be what the model was trained on, as its curves would be wrong with no sign of it."""

import numpy as np

from effectd.errors import Code, EffectdError, quoted
from effectd.models.bound import BoundFeature
from effectd.models.manifest import Manifest
from effectd.tables.names import spell


def check_fit(manifest: Manifest, features: list[BoundFeature]) -> None:
    """Raises `column_mismatch` if the features' values contradict what the model's graph shows."""
    for bound in features:
        codes = manifest.category_splits.get(bound.feature.slots[0])
        if codes and bound.feature.encoding == "value":
            values = bound.encode(bound.values())[bound.feature.slots[0]]
            if not np.isin(values, codes).any() and len(known := values[~np.isnan(values)]):
                raise EffectdError(
                    Code.COLUMN_MISMATCH,
                    f"The model's trees split {bound.name!r} by the category codes {quoted(map(spell, codes))}, but "
                    f"the column holds {quoted(map(spell, np.unique(known)))}. Register the model with `categories`: "
                    "this feature's labels in the order of their codes, from 0.",
                )
