"""CatBoost's hashes of labels, and of combinations of them."""

from collections.abc import Container

import numpy as np
from clickhouse_cityhash.cityhash import CityHash64  # type: ignore[import-untyped]

from effectd.arrays import Array
from effectd.models.importers.builder import GraphBuilder
from effectd.models.importers.metadata import loose_label

MULTIPLIER = 0x4906BA494954CB65
"""A combination's key starts at 0, and each part makes it MULTIPLIER·(key + MULTIPLIER·part), modulo 2⁶⁴."""


def hash_label(label: str, known: Container[int] = ()) -> int:
    """The number by which CatBoost knows a label: the low 32 bits of its CityHash64 (version 1.0), with a sign.

    A table may spell a number or a truth value otherwise than Python did in training. If the hash of another such
    spelling is `known`, and the label's own is not, that one is returned.
    """
    spellings, plain = [label], loose_label(label)
    if plain in ("true", "false"):
        spellings += [plain.title(), plain, plain.upper(), str(int(plain == "true"))]
    elif plain.removeprefix("-").isdecimal():
        spellings += [plain, f"{plain}.0"]
    hashes = [signed(CityHash64(text.encode())) for text in spellings]
    return next((own for own in hashes if own in known), hashes[0])


def signed(number: int) -> int:
    """The number's low 32 bits, as an int32."""
    return (number + 2**31) % 2**32 - 2**31


def write_key(graph: GraphBuilder, parts: list[str]) -> str:
    """Adds the nodes that combine int64 tensors into a key, and returns it. The arithmetic wraps around."""
    multiplier = np.array(MULTIPLIER, np.int64)
    key = ""
    for part in parts:
        scaled = graph.add("Mul", part, multiplier)
        key = graph.add("Mul", graph.add("Add", key, scaled) if key else scaled, multiplier)
    return key


def hashes_in_keys(keys: Array) -> Array:
    """The labels' hashes, from the int64 keys of a table over one feature alone."""
    return (keys.view(np.uint64) * np.uint64(pow(MULTIPLIER, -2, 2**64))).view(np.int64)
