import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.support.graphs import formula
from tests.support.oracle import assert_problem, default_grid

RANDOM = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "size": RANDOM.uniform(-5, 3000, 60).round(2),
        "rate": np.where(np.arange(60) % 7 == 3, np.nan, RANDOM.random(60).round(3)),
        "town": RANDOM.choice(["Zürich", "Köln", "007", "NA"], 60),
        "note": ['said "hi", left'] * 60,
    }
)
MODEL = {"model": formula("size * rate + town"), "categories": {"town": ["NA", "007", "Köln", "Zürich"]}}


def text(**options):
    return CLEAN.to_csv(index=False, **options)


def binary(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(buffer):
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        pd.DataFrame().to_excel(writer, sheet_name="empty")
        CLEAN.to_excel(writer, sheet_name="data", startrow=2, startcol=1, index=False)
        writer.sheets["data"]["B64"], writer.sheets["data"]["B66"] = CLEAN["size"].sum(), "Source: survey"
        writer.sheets["data"]["B1"] = "Quarterly report"


def workbook_with_a_hidden_sheet(buffer):
    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        CLEAN.head(5).to_excel(writer, sheet_name="old", index=False)
        pd.DataFrame({"Quarterly report": ["Draft"]}).to_excel(writer, sheet_name="cover", index=False)
        CLEAN.to_excel(writer, sheet_name="data", index=False)
        writer.sheets["old"].sheet_state, writer.book.active = "hidden", 1


def workbook_with_a_wild_date(buffer):
    book = openpyxl.Workbook()
    book.active.append(["a"])
    book.active.append([-1.7e12])
    book.active["A2"].number_format = "yyyy-mm-dd"
    book.save(buffer)


HEADER, _, BODY = text().partition("\n")
VARIANTS = {
    "semicolons and decimal commas": text(sep=";", decimal=",").encode(),
    "quoted decimal commas": text(decimal=",").encode(),
    "thousands": CLEAN.assign(size=CLEAN["size"].map("{:,.2f}".format)).to_csv(index=False).encode(),
    "tabs": text(sep="\t").encode(),
    "pipes": text(sep="|").encode(),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text(sep="\t").encode("utf-16"),
    "windows-1252": text().encode("cp1252"),
    "crlf": text(lineterminator="\r\n").encode(),
    "no last newline": text().rstrip().encode(),
    "title": f"Report, final\n\n{text()}".encode(),
    "padded title": f"Report,,,\n,,,\n{text()}".encode(),
    "separator hint": f"sep=;\n{text(sep=';')}".encode(),
    "totals": CLEAN.rename_axis("id").to_csv().encode() + b"Total,%.2f,,,\n" % CLEAN["size"].sum(),
    "empty rows": f"{HEADER}\n\n,,,\n  \n{BODY}\n\n".encode(),
    "case, spacing and order": CLEAN.iloc[:, ::-1]
    .rename(columns=lambda name: f" {name.upper()} ")
    .to_csv(index=False)
    .encode(),
    "index column": CLEAN.to_csv().encode(),
    "trailing delimiters": text().replace("\n", ",\n").encode(),
    "question marks": text(na_rep="?").encode(),
    "NA": text(na_rep="NA").encode(),
    "dirt in an unused column": CLEAN.assign(note=["1", "x", "=1+1", "a\nb"] * 15).to_csv(index=False).encode(),
    "gzip": gzip.compress(text().encode()),
    "parquet": binary(
        CLEAN.assign(town=CLEAN.town.astype("category"), nested=[[1]] * 60, when=pd.Timestamp(0)).to_parquet
    ),
    "xlsx": binary(workbook),
    "a hidden sheet and a cover": binary(workbook_with_a_hidden_sheet),
    "feather": binary(CLEAN.to_feather),
    "zip": zipped({"export/t.csv": text(), "README.txt": "Read me", "__MACOSX/._t.csv": "\0"}),
    "zipped workbook": zipped({"t.xlsx": binary(workbook)}),
    "xz": lzma.compress(text().encode()),
    "currency": CLEAN.assign(size=CLEAN["size"].map("${:,.2f}".format)).to_csv(index=False).encode(),
    "None": text(na_rep="None").encode(),
    "error cells": text(na_rep="#DIV/0!").encode(),
    "comments": f"# made by, a script, in May, v2\n# units: m\n{HEADER}\n# first, part\n{BODY}# end\n".encode(),
    "commented header": f"# {text()}".encode(),
    "footnotes": f"{text()}\nSource: survey, 2026\nAll sizes in m\n".encode(),
    "footnote with a row's width": f"{text()}Source: survey, 2026, wave two, weighted\n".encode(),
    "footnote right below": f"{text()}* provisional figures,,,\n".encode(),
    "totals and a footnote": f"{text()}{CLEAN['size'].sum():.2f},0.5,Insgesamt,\n\nSource: survey\n".encode(),
    "row names from R": text(sep="\t").partition("\n")[0].encode()
    + b"\n"
    + CLEAN.to_csv(sep="\t", header=False).encode(),
    "write.table": b'"size" "rate" "town" "note"\n' + CLEAN.to_csv(sep=" ", header=False, na_rep="NA").encode(),
    "delimiter after each row": (HEADER + "\n" + BODY.replace("\n", ",\n")).encode(),
    "unused duplicate headings": pd.concat([CLEAN, CLEAN.note], axis=1).to_csv(index=False).encode(),
    "backslashes before quotes": text().replace('""', '\\"').encode(),
    "a backslash that ends a cell": CLEAN.assign(note="a,C:\\").to_csv(index=False).encode(),
    "spaces after delimiters": text(sep="|").replace("|", ", ").encode(),
}


def curves(service, content, **metadata):
    pair = {
        "model": service.register("model", MODEL["model"], categories=MODEL["categories"]),
        "dataset": service.register("dataset", content, **metadata),
    }
    return [
        {name: effect[name] for name in ("grid", "values", "std", "rows_used", "rows_skipped")}
        for effect in service.effects(pair, method=["pdp", "ale"])
    ]


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_gives_the_same_curves(service, name):
    clean = curves(service, text().encode())
    assert curves(service, VARIANTS[name]) == clean
    assert clean[-2]["grid"] == MODEL["categories"]["town"] and clean[-2]["rows_skipped"] == 9


def test_a_file_with_no_header_needs_its_columns(service):
    assert_problem(service.upload("dataset", BODY.encode()), 422, "invalid_table", "`columns`")
    assert (
        curves(service, BODY.encode(), columns=list(CLEAN))
        == curves(service, text().encode(), columns=list(CLEAN))
        == curves(service, text().encode())
    )


def grid(service, content, **metadata):
    pair = {
        "model": service.register("model", formula("a")),
        "dataset": service.register("dataset", content, **metadata),
    }
    return service.ask("effects", pair)


def test_a_late_fraction_and_a_late_accent_are_kept(service):
    content = ("a,b\n" + "1,plain text\n" * 300_000 + "2.5,é\n").encode("cp1252")
    assert grid(service, content).json()["effects"][0]["grid"] == [1, 2.5]


@pytest.mark.parametrize(
    ("content", "metadata", "expected"),
    [
        (b"a;b\n1.234;0,5\n2.000;1\n", {"decimal": ","}, [1234, 2000]),
        (b"a;b\n1,234;0,5\n2,000;1\n", {"decimal": ","}, [1.234, 2]),
        (b"a;b\n1.234;x\n0.125;y\n", {}, [0.125, 1.234]),
        (b"a;b\n1,234;x\n2,5;y\n", {}, [1.234, 2.5]),
        (b"a;b\n1.234.000;x\n2.000;y\n", {}, [2000, 1234000]),
        (b"a,b\n0.125,x\n1.250,y\n2.375,z\n", {}, [0.125, 1.25, 2.375]),
        (b"a,b\n5,x\n1.234,y\n", {}, [1.234, 5]),
        (b"a\tb\n1.234\tx\n2.000\ty\n", {}, [1.234, 2]),
        (b'a\n"$3,458"\n($12)\n-$7\n', {}, [-12, -7, 3458]),
        ("a;b\n1 234,50 €;x\n3,5 €;y\n2,25-;z\n".encode(), {}, [-2.25, 3.5, 1234.5]),
        (b"a\n12%\n0.7 %\n", {"percent": "fraction"}, [0.007, 0.12]),
        (b"a\n12%\n0.7%\n", {"percent": "points"}, [0.7, 12]),
        (b"a\n1\nNone\n#VALUE!\n-\n-999.0\n5\n", {"missing_values": ["-", -999]}, [1, 5]),
        (b"a,b\n1.234,x\n2.000,y\n", {}, [1.234, 2]),
        (b"a;b\n1,234;x\n2,000;y\n", {"decimal": "."}, [1234, 2000]),
        (b"a\n01\n02\n", {}, [1, 2]),
        (b'a,tags\n0.250,"1,2"\n2.375,3\n', {}, [0.25, 2.375]),
    ],
)
def test_a_number_is_read_by_its_own_column_and_the_metadata(service, content, metadata, expected):
    assert grid(service, content, **metadata).json()["effects"][0]["grid"] == expected


@pytest.mark.parametrize(
    ("content", "phrases"),
    [
        (b"a;b\n1,234;x\n2,000;y\n", ["'1,234'", "`decimal`"]),
        (b"Title\n\na,b\n1,x\n\n \n2,y\n3o,z\n", ["'a'", "'3o'", "line 8"]),
        (b"a;version\n1,250;1.2\n2,375;1.3\n", ["'1,250'", "`decimal`"]),
        (b'a,b\n1.250,x\n"3,5",y\n', ["'3,5'", "`decimal`"]),
        (b'a,b\n1,"two\nlines"\nx,y\n', ["'x'", "line 4"]),
        (b"a;b\n1.234;0,5\n2.000;1\n", ["'1.234'", "`decimal`"]),
        (b"a;version\n1.234;1.2\n2.000;1.3\n", ["'1.234'", "`decimal`"]),
        (b'a,b\n1.234,"0,5"\n2.000,1\n', ["'1.234'", "`decimal`"]),
        (b"a,b\n950,x\n2.000,y\n", ["'2.000'", "`decimal`"]),
        (b"a\n12%\n", ["'12%'", "`percent`"]),
        (b"a\n1\n-\n2\n", ["'-'", "`missing_values`"]),
        ("a\n$1\n€2\n".encode(), ["'€2'", "$"]),
        (b"a,b,a\n1,2,3\n", ["duplicate column", "'a (column 3)'"]),
        (b"b,c\n1,2\n", ["no column", "'a'"]),
    ],
)
def test_a_column_that_the_model_cannot_use_is_named(service, content, phrases):
    assert_problem(grid(service, content), 422, "column_mismatch", *phrases)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b"a,b\n1,2\n3\n4,5\n", "Line 3"),
        (b"a,b\n1,2,3\n4,5\n6,7\n", "Line 2"),
        (b"a,b\n1,2\n4,5,6\n", "Line 3"),
        (b"a,b,c\n1,2\n4,5\n6,7\n", "Line 2"),
        (b"a,b\nx,y,z\nx,y,z\n", "Line 2"),
        (b"a,b\n" + b"1,2\n" * 5000 + b"1,2,3\n", "Line 5002"),
        (b"a,b\n1,2\n3\n", "Line 3"),
        (b"town,b\nRome,2\nNew York,3\nSan Jose\n", "Line 4"),
        (b"a,b,c\nx,1,2\ny,3,4\nz,5\n", "Line 4"),
        (b"a,b\n1,2,5\n2,3,5\n", "Line 2"),
        (CLEAN.to_json(orient="records").encode(), "JSON"),
        (CLEAN.to_html().encode(), "HTML"),
        (binary(CLEAN.to_pickle), "pickle"),
        (binary(CLEAN[["size"]].to_stata), "Stata"),
        (binary(CLEAN.to_orc), "ORC"),
        (zipped({"one.csv": text(), "two.csv": text()}), "'one.csv', 'two.csv'"),
        (b'a,b\n1,x\n2,"y\n3,z\n', "line 3"),
        (b'a,b\n1,x\n2,"big\n3,z\n4,"big\n5,z\n', "line 3"),
        (binary(workbook_with_a_wild_date), "out of range"),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:-12], "gzip"),
        (zipped({"t.csv": text()}, zipfile.ZIP_ZSTANDARD).replace(b"\x28\xb5\x2f\xfd", b"none"), "damaged"),
        (VARIANTS["parquet"][:-50], "cannot be read"),
        (VARIANTS["xlsx"][:-50], "workbook"),
        (formula("a") + bytes(range(256)), "not "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_is_refused_with_the_cause_and_leaves_nothing(service, content, phrase):
    before = set(service.storage.rglob("*"))
    assert_problem(service.upload("dataset", content, "refused"), 422, "invalid_table", phrase)
    assert set(service.storage.rglob("*")) == before


@pytest.mark.parametrize("sheet", ["other", 2, -1, 2**70])
def test_an_unknown_sheet_lists_the_others(service, sheet):
    assert_problem(service.upload("dataset", VARIANTS["xlsx"], sheet=sheet), 422, "invalid_table", "'empty', 'data'")


def test_a_long_column_of_fractions_keeps_its_missing_values_and_reports_its_dirt(service):
    numbers = np.arange(20_000) / 16
    content = "a\n" + "".join(f" {number}\n" for number in numbers) + "NA\n"
    (effect,) = grid(service, content.encode()).json()["effects"]
    assert effect["grid"] == pytest.approx(default_grid(numbers))
    assert_problem(grid(service, f"{content}oops\n".encode()), 422, "column_mismatch", "'oops'", "line 20003")


def test_a_short_first_row_is_no_title(service):
    assert_problem(service.upload("dataset", b"1\n1,2,3\n4,5,6\n", columns=list("abc")), 422, "invalid_table", "Line 1")


@pytest.mark.parametrize("form", ["to_csv", "to_parquet"])
def test_long_ids_stay_apart(service, form):
    table = pd.DataFrame({"a": [1, 2], "id": [2**53, 2**53 + 1]})
    pair = service.pair(formula("a"), binary(getattr(table, form)))
    assert service.effect(pair, filter=f"id=={2**53 + 1}")["grid"] == [2]


def test_a_wide_table_fits_in_a_worker(service):
    table = pd.DataFrame(np.arange(3000 * 300).reshape(300, -1) / 4).add_prefix("x")
    assert service.effect(service.pair(formula("x2999"), table), grid_size=300)["grid"] == table.x2999.tolist()


def test_every_public_table_loads_as_published(service, shared):
    for path in [*(shared / "tables").glob("*.csv"), shared / "tables/adult.data"]:
        has_header = path.name not in ("adult.data", "german.csv")
        expected = pd.read_csv(path, sep=None, engine="python", header=0 if has_header else None, encoding="utf-8-sig")
        found = service.upload(
            "dataset", path.read_bytes(), **({} if has_header else {"columns": list(expected)})
        ).json()
        assert found["rows"] == len(expected), path.name
        kinds = {str(name): "number" if dtype.kind in "if" else "text" for name, dtype in expected.dtypes.items()}
        kinds |= dict.fromkeys(kinds.keys() & {"dteday", "Date Egg"}, "date")
        assert {column["name"]: column["kind"] for column in found["columns"]} == kinds, path.name
