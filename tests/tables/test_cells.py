"""Labels, typed values and dates reach models, filters and groups as the file has them."""

import io
import pickle
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from onnx import helper

from effectd import Client
from effectd.client import ServiceError
from effectd.errors import EffectdError
from effectd.tables.conditions import parse_rule
from effectd.tables.names import NameIndex
from effectd.tables.table import Table
from effectd.tables.variables import ALL, plain_variable
from tests.support.graphs import formula, from_text, model_of, tensor
from tests.support.oracle import assert_problem

FORMS = ["to_csv", "to_parquet", "to_feather", "to_excel"]


def saved(form, **columns):
    """Beside the columns, `z` is 1, 2, 4, …, so a sum of it tells which rows were used."""
    frame, buffer = pd.DataFrame(columns), io.BytesIO()
    frame = frame.assign(x=0, z=2.0 ** np.arange(len(frame)))
    getattr(frame, form)(buffer, **({} if form == "to_feather" else {"index": False}))
    return buffer.getvalue()


def ask(service, table, metadata=None, **parameters):
    pair = {"model": service.register("model", formula("x + z"))}
    pair["dataset"] = service.register("dataset", table, **metadata or {})
    return service.ask("effects", pair, feature="x", grid=[0], **parameters)


def groups(service, table, metadata=None, **parameters):
    """Each group's label and the positions of its rows, in the answer's order."""
    answer = ask(service, table, metadata, **parameters)
    assert answer.is_success, answer.text
    sums = [(effect["group"], round(effect["values"][0] * effect["rows_used"])) for effect in answer.json()["effects"]]
    return [(label, [row for row in range(40) if total >> row & 1]) for label, total in sums]


def rows(service, table, rule, **metadata):
    return groups(service, table, metadata, filter=rule)[0][1]


@pytest.mark.parametrize("form", FORMS[1:])
def test_typed_text_is_not_typed_again(service, form):
    table = saved(form, k=["1.10", "NA", None, "1.1", "a b", "a"], n=["1.5", "NA", "2.5", "3", None, "4"])
    expected = [("1.1", [3]), ("1.10", [0]), ("a", [5]), ("a b", [4]), ("NA", [1]), ("(missing)", [2])]
    assert groups(service, table, group_by="k") == expected
    assert rows(service, table, "k==NA") == [1] and rows(service, table, "n>2") == [2, 3, 5]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1.1", "1.10", "2"], ["1.1", "1.10", "2"]),
        (['"1"', '"2"', '"1,2"'], ["1", "2", "1,2"]),
        (['"a"', '"a "', '"b"'], ["a", "a ", "b"]),
        ([" a", "b ", "c"], ["a", "b", "c"]),
        (["007", "7", "08"], ["007", "7", "08"]),
        (["1.50", "2.0", "3"], ["1.5", "2", "3"]),
    ],
)
def test_groups_of_a_text_file_keep_spellings_that_matter(service, cells, labels):
    table = "k,x,z\n" + "".join(f"{cell},0,{2**row}\n" for row, cell in enumerate(cells))
    assert groups(service, table.encode(), group_by="k") == [(label, [row]) for row, label in enumerate(labels)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("labels", [["a ", "a", " a"], ["1,2", "1", "1.2"], ["1.10", "1.1", "NA"], ["None", "1", "2"]])
def test_a_label_reaches_the_model_as_it_is_spelled(service, form, labels):
    pair = service.pair(formula("k + x"), saved(form, k=labels), categories={"k": labels})
    effects = service.effects(pair, feature="x", group_by="k")
    assert [(effect["group"], effect["values"]) for effect in effects] == [(k, [n]) for n, k in enumerate(labels)]


@pytest.mark.parametrize("form", FORMS)
def test_a_label_is_not_taken_for_another_that_the_file_also_has(service, form):
    pair = service.pair(formula("k + x"), saved(form, k=["1.1", "1.10", "2.0"]), categories={"k": ["1.1", "2"]})
    effect = service.effect(pair, feature="x")
    assert (effect["rows_used"], effect["values"]) == (2, [0.5]) and "'1.10'" in effect["warnings"][0]["detail"]


@pytest.mark.parametrize("rates", [np.float32([0.1, 0.2, 0.35]), [*map(Decimal, ["0.10", "0.20", "0.35"])]])
def test_a_filter_compares_in_the_columns_own_precision(service, rates):
    table = saved("to_parquet", rate=rates)
    found = [rows(service, table, rule) for rule in ("rate<=0.2", "rate>0.2", "rate==0.35", "rate!=0.1")]
    assert found == [[0, 1], [2], [2], [1, 2]]
    assert groups(service, table, group_by="rate") == [("0.1", [0]), ("0.2", [1]), ("0.35", [2])]


def test_spaces_around_a_label_count_in_parquet_but_not_in_a_sheet(service):
    found = [groups(service, saved(form, k=["a", "a "]), group_by="k") for form in ("to_parquet", "to_excel")]
    assert found == [[("a", [0]), ("a ", [1])], [("a", [0, 1])]]


def test_a_workbooks_numbers_ignore_decimal_and_its_text_obeys_it(service):
    table = saved("to_excel", a=[1.234, "1.234", "2,5"])
    pair = {
        "model": service.register("model", formula("a")),
        "dataset": service.register("dataset", table, decimal=","),
    }
    assert service.effect(pair)["grid"] == [1.234, 2.5, 1234]


DAYS = [datetime(2026, 1, 14), datetime(2026, 2, 10), None, datetime(2026, 3, 2)]
SPELLINGS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d/%m/%Y %H:%M"]


def spelled(pattern, days=DAYS):
    return [day and day.strftime(pattern) for day in days]


@pytest.mark.parametrize(
    ("form", "days"),
    [
        *((form, DAYS) for form in FORMS),
        *(("to_csv", spelled(pattern)) for pattern in SPELLINGS),
        ("to_parquet", [day and day.date() for day in DAYS]),
        ("to_parquet", pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")),
        ("to_parquet", spelled("%Y-%m-%d")),
        ("to_excel", [DAYS[0], "2026-02-10", None, DAYS[3]]),
    ],
)
def test_dates_are_filtered_and_grouped(service, form, days):
    table = saved(form, day=days)
    found = [rows(service, table, f"day{rule}") for rule in (">=2026-02-10", "<2026-02-10", "==2026-02-10")]
    assert found == [[1, 3], [0], [1]]
    expected = [("2026-01-14", [0]), ("2026-02-10", [1]), ("2026-03-02", [3]), ("(missing)", [2])]
    assert groups(service, table, group_by="day") == expected


@pytest.mark.parametrize("pattern", ["%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"])
def test_a_day_in_a_filter_covers_all_of_its_hours(service, pattern):
    moments = [datetime(2026, 2, 13, 0, 30), datetime(2026, 2, 13, 12, 30), datetime(2026, 2, 14)]
    table = saved("to_csv", at=spelled(pattern, moments))
    found = [rows(service, table, f"at{rule}") for rule in ("<=2026-02-13", ">2026-02-13", ">2026-02-13T12:00")]
    assert found == [[0, 1], [2], [1, 2]]
    assert groups(service, table, group_by="at") == [(at.isoformat(), [row]) for row, at in enumerate(moments)]


def test_many_dates_are_grouped_in_ranges(service):
    table = saved("to_csv", day=pd.date_range("2026-01-01", periods=20))
    assert groups(service, table, group_by="day", group_bins=2) == [
        ("[2026-01-01, 2026-01-10]", [*range(10)]),
        ("(2026-01-10, 2026-01-20]", [*range(10, 20)]),
    ]


def test_an_unclear_date_is_refused_only_when_it_is_used(service):
    table = saved("to_csv", day=["03/04/2026", "04/03/2026"], other=["31/01/2026"] * 2, number=[20260403, 20260304])
    assert groups(service, table) == [(None, [0, 1])]
    for parameters in {"filter": "day>=2026-04-01"}, {"group_by": "day"}:
        assert_problem(ask(service, table, **parameters), 422, "column_mismatch", "'day'", "`date_format`")
    assert rows(service, table, "day>=2026-04-01", date_format="%d/%m/%Y") == [0]
    assert rows(service, table, "day>=2026-04-01", date_format="%m/%d/%Y") == [1]
    assert rows(service, table, "number>=2026-04-01", date_format="%Y%m%d") == [0]
    assert_problem(service.upload("dataset", table, date_format="dd/mm"), 422, "invalid_parameter", "strptime")


@pytest.mark.parametrize(
    ("table", "kept"),
    [
        ("a\n1\n2\n3\n", 3),
        ("g,a,b\np,1,10\np,2,20\nq,3,30\n", 3),
        ("a,b\n1,5\n2,7\n3,\n", 3),
        ("flag,a\n1,4\n0,9\n0,2\n1,7\n", 4),
        ("a\n100\n200\n300\n", 3),
        ("a\n" + "".join(f"{2**n}\n" for n in range(12)), 12),
        ("a\n" + "1\n-1\n" * 50 + "1\n1\n", 102),
        ("g,a\np,3458\nq,8448\nr,3313\ns,15219\n", 3),
        ("g,a\np,10\nq,20\nr,30\ns,40\nt,100\n", 4),
        ("g,a\np,-410\nq,530\nr,-337\ns,277\nt,60\n", 4),
        ("g,a,b\np,10,2\nq,50,3\nr,33,8\ns,17,9\nSum,110,22\nMean,27.5,5.5\n", 4),
        ("id,a\n1,1\n2,2\n3,4\nAll,7\n", 3),
        ("g,a,b\np,1,2\np,2,2\nq,3,1\n,6,5\n", 3),
        ("g,a,rate\np,10.3,0.5\nq,20.3,0.7\nr,33.3,0.3\ns,41.4,0.5\nt,25.3,0.5\n合計,130.7,0.5\n", 5),
    ],
)
def test_a_last_row_is_a_total_only_if_chance_cannot_explain_it(service, table, kept):
    found, count = service.upload("dataset", table.encode()).json(), table.count("\n") - 1
    assert found["rows"] == kept and ("Skipped the row of totals" in " ".join(found["notes"])) == (kept < count)
    stated = [service.upload("dataset", table.encode(), totals=said).json()["rows"] for said in (True, False)]
    assert stated == [count - 1, count]


@pytest.mark.parametrize("last", ["New York,,", "Note: none,3,4", '"two\nlines of text",3,4'])
def test_a_sparse_or_wordy_last_row_is_no_footnote(service, last):
    assert service.upload("dataset", f"town,a,b\nRome,1,9\nOslo,5,2\n{last}\n".encode()).json()["rows"] == 3


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("infinite", [1, 12])
def test_infinite_values_land_in_a_group(service, count, infinite):
    values = [-np.inf] * infinite + list(range(count)) + [np.inf] * 5
    found = groups(service, saved("to_csv", k=values), group_by="k")
    assert [row for _, members in found for row in members] == list(range(len(values)))
    assert "-inf" in found[0][0] and "inf" in found[-1][0]


@pytest.mark.parametrize("form", ["to_csv", "to_parquet"])
@pytest.mark.parametrize("first", [2**53, 2**63 - 3, -(2**63)])
def test_long_category_codes_reach_the_model_exactly(service, form, first):
    codes = [first, first + 1, first + 2]
    encoder = helper.make_node(
        "LabelEncoder", ["k"], ["t"], domain="ai.onnx.ml", keys_int64s=codes, values_floats=[1.0, 2.0, 4.0]
    )
    inputs = [tensor("k", np.int64, [None, 1]), tensor("x", np.float32, [None, 1])]
    model = model_of(
        [encoder, helper.make_node("Add", ["t", "x"], ["y"])], inputs, [tensor("y", np.float32, [None, 1])]
    )
    pair = service.pair(model, saved(form, k=[codes[2], codes[1], codes[1], codes[0]]))
    effect = service.effect(pair, feature="k")
    assert (effect["grid"], effect["values"], effect["counts"]) == ([*map(str, codes)], [1, 2, 4], [1, 2, 1])
    assert service.effect(pair, feature="k", grid=[str(codes[1])])["values"] == [2]
    assert service.effect(pair, feature="x", filter=f"k>{codes[1]}")["values"] == [4]


def test_long_integers_reach_a_model_that_hashes_them(service):
    model = from_text("""
        g (int64[N,1] k) => (float[N,1] y) {
            buckets = Constant <value = int64 {4}> ()
            bucket = Mod (k, buckets)
            y = Cast <to = 1> (bucket)
        }""")
    assert service.effect(service.pair(model, {"k": [2**60 + 1, 2**60 + 3]}))["values"] == [1, 3]


@pytest.mark.parametrize("options", [{"row_group_size": 1}, None])
def test_ordered_levels_keep_their_order(service, options):
    frame = pd.DataFrame({"k": pd.Categorical(["high", "low", "mid"], ["low", "mid", "high"], ordered=True)})
    frame, buffer = frame.assign(x=0, z=[1, 2, 4]), io.BytesIO()
    frame.to_parquet(buffer, **options) if options else frame.to_feather(buffer)
    assert groups(service, buffer.getvalue(), group_by="k") == [("low", [1]), ("mid", [2]), ("high", [0])]


def test_the_client_keeps_types_order_and_a_named_index(service):
    sizes = ["small", "medium", "large"]
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["large", "small", "medium"], sizes, ordered=True),
            "band": pd.cut([15, 5, 7], [0, 9, 10, 20]),
            "rank": pd.Categorical([1, 3, 2], [3, 2, 1], ordered=True),
            "region": np.array(["NA", "EU", None], object),
            "day": [date(2026, 1, 5)] * 3,
            "flag": [True, None, False],
        },
        index=pd.RangeIndex(2020, 2023, name="year"),
    )
    with Client(service.url) as client:
        model = client.register_model(formula("size + year"), categories={"size": sorted(sizes)})
        dataset = client.register_dataset(frame)
        assert [column.kind for column in dataset.columns] == ["number", *["text"] * 4, "date", "boolean"]
        (effect,) = client.effects(model, dataset, "size").effects
        assert (effect.grid, effect.values) == (sizes, [2023, 2022, 2021])
        assert [
            [effect.group for effect in client.effects(model, dataset, "year", group_by=name).effects]
            for name in ("size", "band", "rank", "region")
        ] == [sizes, ["(0, 9]", "(10, 20]"], ["3", "2", "1"], ["EU", "NA", "(missing)"]]
        with pytest.raises(ServiceError) as refusal:
            client.dataset("absent")
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (type(copy), copy.status, copy.code, str(copy)) == (
        ServiceError,
        404,
        "dataset_not_found",
        str(refusal.value),
    )
    assert frame["rank"].tolist() == [1, 3, 2]


def test_a_table_in_memory_has_the_same_columns():
    table = Table.from_values(
        {
            "n": [1, None, 2.5],
            "text": ["NA", None, "a "],
            "mixed": [1, "2.5", None],
            "flag": [True, None, False],
            "day": [date(2026, 1, 5), "2026-02-10", None],
            "id": [2**53, 2**53 + 1, None],
            "empty": [None] * 3,
        }
    )
    assert table.rows == 3
    assert " ".join(column.kind for column in table.columns.values()) == "number text number boolean date text number"
    np.testing.assert_array_equal(table.columns["mixed"].numbers("it is a test"), [1, 2.5, np.nan])
    assert plain_variable(table.columns["text"]).levels == ["a ", "NA"]
    rules = {"n>1": 2, "text is missing": 1, "flag==false": 2, "day>2026-02-01": 1, f"id=={2**53 + 1}": 1}
    for text, row in rules.items():
        rule = parse_rule(text, NameIndex(table.columns))
        assert np.flatnonzero(plain_variable(table.columns[rule.column]).meets(rule, ALL)).tolist() == [row]
    with pytest.raises(EffectdError, match="'a' in row 3"):
        table.columns["text"].numbers("it is a test")
    with pytest.raises(EffectdError, match="same number"):
        Table.from_values({"a": [1], "b": [1, 2]})
