"""A block of rows in the forms that a model needs it in, kept from one feature's sweep for the next."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from effectd.arrays import Array
from effectd.caching import ByteCache


@dataclass(frozen=True)
class KeptColumns(Sequence[Array]):
    """Columns that are encoded only when they are read. Neither they nor what is derived may be changed."""

    cache: ByteCache[Any]
    key: bytes
    encode: Callable[[], list[Array]]

    @cached_property
    def _columns(self) -> list[Array]:
        return cast(list[Array], self.cache.get_or_make(self.key, self.encode, self._size))

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, slot: Any) -> Any:
        return self._columns[slot]

    def derived(self, owner: Hashable, make: Callable[[], Array]) -> Array:
        """What `make` gives for this block. It is made once for each owner."""
        return cast(Array, self.cache.get_or_make((self.key, owner), make, lambda array: self._size([array])))

    def _size(self, arrays: list[Array]) -> int:
        return len(self.key) + sum(array.nbytes for array in arrays)
