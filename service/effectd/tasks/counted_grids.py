"""A PDP's grid and the rows at its points. Both take passes over the whole table, and a feature's views share them."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from effectd.arrays import Floats, Indices
from effectd.tasks.axes import Ruler, count_cells, shared_ruler
from effectd.tasks.selection import Group, Selection

KEPT_COUNTS, OVERHEAD = 20_000, 50
"""For each selection, and what a group costs beyond its counts."""


class CountedGrid(NamedTuple):
    ruler: Ruler
    counts: list[tuple[Indices, Floats]]
    """Each group's rows and weight at each point."""

    @property
    def size(self) -> int:
        return len(self.counts) * (len(self.ruler.points) + OVERHEAD)


_kept: WeakKeyDictionary[Selection, LRUCache[object, CountedGrid]] = WeakKeyDictionary()


def counted_grid(
    selection: Selection, feature: str, size: int, grid: tuple[str, ...], groups: list[Group]
) -> CountedGrid:
    """`groups` are the selection's, with this feature overridden."""
    if selection not in _kept:
        _kept[selection] = LRUCache(KEPT_COUNTS, lambda kept: kept.size)
    if not grid and (found := _kept[selection].get((feature, size))):
        return found
    ruler = shared_ruler(selection, selection.pairing.features[feature], size, grid)
    counts = [
        count_cells(ruler.cells(group.rows), len(ruler.points), selection.weights(group.rows)) for group in groups
    ]
    found = CountedGrid(ruler, counts)
    if not grid and found.size <= KEPT_COUNTS:
        _kept[selection][feature, size] = found
    return found
