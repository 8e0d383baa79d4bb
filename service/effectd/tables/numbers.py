"""Reads a column's texts as numbers, judging by that column's own cells."""

import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from effectd.arrays import Floats

FIRST_TEXTS = 100
_CURRENCY = r"(?:[A-Z]{0,2}\$|[£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF)"
_SPACE = r"[ \xa0\u202f]"
_PLAIN = b"-0123456789.\n"
_AS_SHAPE = str.maketrans("012345678−", "999999999-")


def _shape_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Matches a number whose digits have all been replaced by 9."""
    whole = rf"(9+|9{{1,3}}(([{thousands}'’]|{_SPACE})999)+|99?({re.escape(thousands)}99)+[{thousands}]999)"
    digits = rf"({whole}([{decimal}]9*)?|[{decimal}]9+)([eE][-+]?9{{1,3}})?"
    amount = rf"({_CURRENCY}{_SPACE}*{digits}|{digits}({_SPACE}?(%|{_CURRENCY}))?)"
    signed = rf"[-+]?{amount}|{amount}-|\({amount}\)|{_CURRENCY}{_SPACE}*(-{digits}|\({digits}\))"
    return re.compile(rf"{signed}|[-+]?(?i:inf|infinity)")


_SHAPES = {".": _shape_pattern(".", ","), ",": _shape_pattern(",", ".")}


class Unreadable(Exception):
    """Why a column has no reading as numbers or as dates: a text that shows it, and what settles it."""

    def __init__(self, text: str, advice: str, is_unclear: bool = False) -> None:
        super().__init__(text, advice, is_unclear)
        self.text, self.advice, self.is_unclear = text, advice, is_unclear

    def reason(self, place: str) -> str:
        """Follows the column's name in a sentence."""
        return f"has the text {self.text[:80]!r} in {place} ({self.advice})"


@dataclass(frozen=True)
class NumberStyle:
    """What the metadata and the file's format say about numbers."""

    decimal: str | None = None
    percent: str | None = None
    point_is_usual: bool = False
    """Whether 1.234 has a decimal point when nothing in its column says otherwise."""


def read_numbers(texts: list[str], style: NumberStyle) -> Floats:
    """The number of each trimmed text, shaped [texts]. Raises `Unreadable` if any has none, or has two."""
    if not texts:
        return np.zeros(0)
    first_marks = _fitting_marks(texts[:FIRST_TEXTS], "\n".join(texts[:FIRST_TEXTS]))  # Most text ends here.
    # Work on one long string is many times faster than on each text.
    joined = "\n".join(texts)
    if not joined.encode().translate(None, _PLAIN):
        with suppress(ValueError):
            if "." not in joined or first_marks == ["."]:
                return np.fromiter(map(float, texts), np.float64, len(texts))
    marks = _fitting_marks(texts, joined)
    mark = style.decimal if style.decimal in marks else _evident_mark(texts, joined, marks, style)
    joined = _undecorated(texts, joined, mark)
    plain = joined.split("\n")
    if "%" in joined:
        if style.percent is None:
            advice = "set `percent` in the dataset's metadata: 'fraction' reads 12% as 0.12, and 'points' as 12"
            raise Unreadable(_example(texts, "%"), advice)
        shift = -2 if style.percent == "fraction" else 0
        plain = [str(Decimal(text[:-1]).scaleb(shift)) if text.endswith("%") else text for text in plain]
    return np.fromiter(map(float, plain), np.float64, len(plain))


def _example(texts: list[str], pattern: str) -> str:
    return next(filter(re.compile(pattern).search, texts))


def _fitting_marks(texts: list[str], joined: str) -> list[str]:
    """The decimal marks with which every text is a number."""
    shapes = joined.translate(_AS_SHAPE).split("\n")
    if len(shapes) != len(texts):
        shapes = [text.translate(_AS_SHAPE) for text in texts]
    distinct = set(shapes)
    misfits = {mark: {shape for shape in distinct if not _SHAPES[mark].fullmatch(shape)} for mark in _SHAPES}
    if marks := [mark for mark in _SHAPES if not misfits[mark]]:
        return marks
    wrong = misfits["."] & misfits[","] or min(misfits.values(), key=len)
    text = next(text for text, shape in zip(texts, shapes, strict=True) if shape in wrong)
    raise Unreadable(text, "if that means a missing value, list it in the dataset's `missing_values`")


def _evident_mark(texts: list[str], joined: str, marks: list[str], style: NumberStyle) -> str:
    used = [mark for mark in ".," if mark in joined]
    if not used:
        return "."
    if len(used) == 2:
        # 1.250 beside 3,5 fits one reading, but only a cell such as 1.250,5 shows that a mark parts thousands.
        if len(marks) == 1 and re.search(r"[.,]\d+[.,]", joined):
            return marks[0]
    elif len(marks) == 1:
        return marks[0]
    elif re.search(r"(?<![\d.,])0[.,]", joined):
        return used[0]
    elif used == [","]:
        if re.match(r"[-(]?[$£¥€]\d", texts[0]):  # Those who write $3,458 part thousands with commas.
            return "."
    elif style.point_is_usual and not re.search(_CURRENCY, joined) and not _is_grouped(joined):
        return "."
    advice = "its mark may part decimals or thousands: set `decimal` in the dataset's metadata to '.' or ','"
    raise Unreadable(_example(texts, re.escape(used[-1])), advice)


def _is_grouped(joined: str) -> bool:
    """True for 950 beside 2.000. A program that writes the one without decimals would drop the other's zeros."""
    return bool(re.search(r"(?m)^-?[1-9]\d{0,2}$", joined) and re.search(r"(?m)\.\d\d0$", joined))


def _undecorated(texts: list[str], joined: str, mark: str) -> str:
    """Leaves of each line what `float` reads, and any percent sign."""
    currencies = (
        list(dict.fromkeys(re.findall(_CURRENCY, joined))) if joined.encode().translate(None, _PLAIN + b",") else []
    )
    if len(currencies) > 1:
        raise Unreadable(_example(texts, re.escape(currencies[1])), f"other cells are in {currencies[0]}")
    for decoration in *currencies, *" \xa0\u202f'’)", "," if mark == "." else ".":
        joined = joined.replace(decoration, "")
    joined = joined.replace(",", ".").replace("−", "-").replace("(", "-")
    return re.sub(r"(?m)^(.+)-$", r"-\1", joined) if "-\n" in f"{joined}\n" else joined
