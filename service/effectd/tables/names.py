"""How a name or a label that a person typed is matched to a known one."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral

from effectd.errors import Code, EffectdError, suggestion

LARGEST_EXACT = 2**53
"""From here on, a float cannot tell whole numbers apart."""
TRUTH_WORDS = {"false": 0.0, "true": 1.0}


def loose_name(name: str) -> str:
    """A column's name without case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", loose_label(name)) or name


def loose_label(label: str) -> str:
    return unicodedata.normalize("NFC", label).strip().casefold()


class NameIndex:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._loose: dict[str, list[str]] = defaultdict(list)
        for name in self.names:
            self._loose[loose_name(name)].append(name)

    def alike(self, wanted: str) -> list[str]:
        """The exact name if it is there, else all that differ only in case, spacing and punctuation."""
        found = self._loose.get(loose_name(wanted), [])
        return [wanted] if wanted in found else found

    def find_column(self, wanted: str, parameter: str) -> str:
        """The one name that is alike. Otherwise it raises an error that names `parameter`."""
        if len(found := self.alike(wanted)) != 1:
            hint = suggestion(wanted, found or self.names)
            raise EffectdError(Code.INVALID_PARAMETER, f"No column {wanted[:200]!r} for `{parameter}`. {hint}")
        return found[0]


def as_number(text: str) -> float | None:
    """The finite number that a text spells in plain form, or None. `true` is 1."""
    try:
        number = float(TRUTH_WORDS.get(loose_label(text), text))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def exact_number(text: str) -> float | None:
    """As `as_number`, but a whole number too long for a float is an int with all of its digits."""
    number = as_number(text)
    return int(Decimal(text)) if number and abs(number) >= LARGEST_EXACT and "e" not in text.lower() else number


def spell(number: float) -> str:
    """The shortest text that reads back as the number. An integer keeps all of its digits."""
    return str(int(number)) if isinstance(number, Integral) else repr(float(number) + 0.0).removesuffix(".0")


def natural_order(label: str) -> tuple[bool, float, str]:
    """A sort key that puts numbers first, by their value, and then text without regard to case."""
    number = exact_number(label)
    return number is None, number or 0.0, loose_label(label)


class LabelIndex:
    """Finds a label exactly, else without case and outer spaces, else by the number that it spells."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._exact = {label: position for position, label in enumerate(labels)}
        self._loose: dict[str | float | None, list[int]] = defaultdict(list)
        for position, label in enumerate(labels):
            self._loose[loose_label(label)].append(position)
            if (number := exact_number(label)) is not None:
                self._loose[number].append(position)

    def __contains__(self, text: str) -> bool:
        return text in self._exact

    def find_all(self, text: str, number: float | None = None) -> list[int]:
        """The positions of the labels that match a text, or the `number` that it stands for."""
        if text in self._exact:
            return [self._exact[text]]
        found = self._loose.get(loose_label(text))
        return found or self._loose.get(exact_number(text) if number is None else number, [])

    def find(self, text: str, number: float | None = None) -> int | None:
        """As `find_all`, for exactly one match. Otherwise None."""
        found = self.find_all(text, number)
        return found[0] if len(found) == 1 else None
