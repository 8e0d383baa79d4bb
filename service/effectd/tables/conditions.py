"""The `filter` language: a column, an operator and a value. Parsed, never evaluated as code."""

import json
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from effectd.errors import Code, EffectdError
from effectd.schemas.results import Operator
from effectd.tables.dates import ISO_DATE
from effectd.tables.names import NameIndex, as_number, exact_number, spell

ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPERATOR = re.compile(
    r"(?P<sign><=|>=|==|!=|=|<|>)|(?<= )(?P<words>(?:not )?in(?= ?[\[(])|is (?:not )?missing$)", re.IGNORECASE
)
_OR_MISSING = " or missing"
_PLAIN = re.compile(r"\w(?:[\w .-]*\w)?")
_USAGE = 'Write conditions like age>=30, city==Paris, city in ["Paris","Rome"] or age is missing.'


@dataclass(frozen=True)
class Rule:
    """A condition on one column. A missing value meets no comparison, unless `or_missing` is set."""

    column: str
    op: Operator
    values: tuple[str, ...] = ()
    or_missing: bool = False

    @classmethod
    def compare(cls, column: str, op: Operator, number: float, or_missing: bool = False) -> Rule:
        return cls(column, op, (spell(number),), or_missing)

    def __str__(self) -> str:
        """The text that parses back to this rule."""
        column = _quote(self.column)
        if self.op in ("is missing", "is not missing"):
            return f"{column} {self.op}"
        suffix = _OR_MISSING if self.or_missing else ""
        if self.op in ("in", "not in"):
            return f"{column} {self.op} {json.dumps(self.values, ensure_ascii=False)}{suffix}"
        return f"{column}{self.op}{_quote(self.values[0])}{suffix}"


def as_bound(text: str) -> float | None:
    """The number in a rule, which may be infinite, or None if the text is no number."""
    return float(text) if text.lower() in ("inf", "-inf") else exact_number(text)


def _quote(text: str) -> str:
    plain = _PLAIN.fullmatch(text) and not text.lower().endswith("missing")
    is_number = as_number(text) is not None and text == text.strip()
    return text if plain or is_number else json.dumps(text, ensure_ascii=False)


def parse_rule(text: str, columns: NameIndex) -> Rule:
    """Reads a filter such as `age>=30`, whose column must be one of `columns`."""
    rest = text.strip()
    or_missing = rest.lower().endswith(_OR_MISSING)
    column, found = _split(rest[: -len(_OR_MISSING)].rstrip() if or_missing else rest, columns)
    if found is None:
        raise _invalid(text, "it has no operator")
    column = columns.find_column(column, "filter")
    op = cast(Operator, "==" if found[0] == "=" else found[0].lower())
    value = found.string[found.end() :].strip()
    if op in ("is missing", "is not missing"):
        return Rule(column, op, (), or_missing)
    values = _read_values(text, value, several=op in ("in", "not in"))
    if op in ORDERINGS and as_bound(values[0]) is None and not ISO_DATE.fullmatch(values[0]):
        raise _invalid(text, f"{op} needs a number, or a date written as 2026-02-10")
    return Rule(column, op, values, or_missing)


def _split(text: str, columns: NameIndex) -> tuple[str, re.Match[str] | None]:
    """Cuts at the operator. A column's name may contain one, so a cut after a known name wins."""
    if quoted_name := re.match(r'("(?:[^"\\]|\\.)*")\s*', text):
        return _read_values(text, quoted_name[1], several=False)[0], _OPERATOR.match(text, quoted_name.end())
    cuts = [(text[: found.start()].strip(), found) for found in _OPERATOR.finditer(text[:2000])]
    known = [cut for cut in cuts if cut[0] in columns.alike(cut[0])]
    if not cuts:
        return text, None
    column, found = known[-1] if known else cuts[0]
    return column, _OPERATOR.match(text, found.start())


def _read_values(rule: str, text: str, several: bool) -> tuple[str, ...]:
    if not several and not text.startswith('"'):
        if not text:
            raise _invalid(rule, "it has no value")
        return (text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text,)
    try:
        parsed = json.loads(text, parse_int=str, parse_float=str)
        values = parsed if isinstance(parsed, list) else [parsed]
        if values and all(isinstance(value, str | bool) for value in values):
            texts = tuple(str(value).lower() if isinstance(value, bool) else value for value in values)
            "".join(texts).encode()
            return texts
    except ValueError, RecursionError:
        pass
    raise _invalid(rule, "lists and quoted text are written as in JSON")


def _invalid(text: str, reason: str) -> EffectdError:
    return EffectdError(Code.INVALID_PARAMETER, f"Cannot read the filter {text[:200]!r}: {reason}. {_USAGE}")
