"""Joins the sums of several blocks or segments."""

from collections.abc import Sequence

import numpy as np

from effectd.effects.moments import merge
from effectd.workers.messages import KEPT_ROWS, Tally

WORST_ROWS = 20


def merge_tallies(tallies: Sequence[Tally]) -> Tally:
    parts = {name: [tally[name] for tally in tallies] for name in tallies[0]}
    return {name: np.concatenate(arrays) if name == KEPT_ROWS else merge(arrays).data for name, arrays in parts.items()}
