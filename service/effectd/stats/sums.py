"""Partial sums: what a block of rows adds to a result, in a form that merges with other blocks'."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from effectd.arrays import Floats


@dataclass(frozen=True)
class Maximum:
    """The largest values over the rows, [outputs, …]."""

    data: Floats

    def __getitem__(self, output: int) -> Maximum:
        return Maximum(self.data[output])

    @staticmethod
    def merge(parts: Sequence[Maximum]) -> Maximum:
        return Maximum(np.stack([part.data for part in parts]).max(axis=0))


@dataclass(frozen=True)
class KeptRows:
    """Values of some single rows, [outputs, rows, values]."""

    data: Floats

    def __getitem__(self, output: int) -> KeptRows:
        return KeptRows(self.data[output])

    @staticmethod
    def merge(parts: Sequence[KeptRows]) -> KeptRows:
        return KeptRows(np.concatenate([part.data for part in parts], axis=1))


class PartialSums(Struct):
    """A subclass's fields are `Moments`, `Maximum`, `KeptRows`, further partial sums, or None in every block."""

    def __getitem__(self, output: int) -> Self:
        """One output's sums."""
        return type(self)(*(None if value is None else value[output] for value in astuple(self)))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """The sums over the rows of all parts."""
        fields = zip(*map(astuple, parts), strict=True)
        return cls(*(None if values[0] is None else values[0].merge(values) for values in fields))
