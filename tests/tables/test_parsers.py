"""Seeded fuzzing of the filter language and of table reading."""

import contextlib
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from effectd.errors import EffectdError
from effectd.schemas.registry import DatasetMetadata
from effectd.settings import Limits
from effectd.tables.conditions import Rule, parse_rule
from effectd.tables.ingest.raw import Ingest
from effectd.tables.ingest.reading import convert
from effectd.tables.names import NameIndex

PIECES = [
    "a",
    "b",
    " ",
    "<",
    ">",
    "=",
    "!",
    '"',
    "'",
    "\\",
    "[",
    "]",
    ",",
    " in ",
    " not ",
    " is ",
    "missing",
    " or ",
    "1",
    ".5",
    "é",
    "\n",
]
awkward = st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join)


@st.composite
def rules(draw):
    op = draw(st.sampled_from(["==", "!=", "<", "<=", ">", ">=", "in", "not in", "is missing", "is not missing"]))
    column, or_missing = draw(awkward), draw(st.booleans())
    if op.startswith("is"):
        return Rule(column, op)
    if op[0] in "<>":
        return Rule.compare(column, op, draw(st.floats(allow_nan=False, allow_infinity=False)), or_missing)
    return Rule(column, op, tuple(draw(st.lists(awkward, min_size=1, max_size=3 if "in" in op else 1))), or_missing)


@settings(max_examples=1000)
@given(rules(), st.lists(awkward, max_size=3))
def test_a_rule_reads_back_as_itself(rule, other_columns):
    assert parse_rule(str(rule), NameIndex({rule.column, *other_columns})) == rule


@settings(max_examples=1000)
@given(awkward | st.text())
def test_any_text_is_a_rule_or_a_clear_error(text):
    with contextlib.suppress(EffectdError):
        assert parse_rule(text, NameIndex(["a", "b", "a>b"])).column in ("a", "b", "a>b")


@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from(
            [
                b"a",
                b"b",
                b"1",
                b"2.5",
                b",",
                b",",
                b";",
                b"\t",
                b"\n",
                b"\n",
                b"\r",
                b'"',
                b" ",
                b"\xe9",
                b"\0",
                b"NA",
                b"true",
                b"-",
            ]
        ),
        max_size=25,
    ).map(b"".join)
)
def test_any_bytes_are_a_table_or_a_clear_error(content):
    with tempfile.TemporaryDirectory() as name, contextlib.suppress(EffectdError):
        (source := Path(name, "source")).write_bytes(content)
        _, layout = convert(source, Ingest(DatasetMetadata(), Limits(), Path(name), []))
        assert 0 < layout.rows <= content.count(b"\n") + content.count(b"\r")
        assert len({column.name for column in layout.columns}) == len(layout.columns) > 0
