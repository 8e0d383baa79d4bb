import io
import tempfile

import openpyxl
import pytest

from effectd.client import Client
from effectd.errors import EffectdError
from effectd.formats.workbooks import Sheet, workbook
from effectd.schemas.requests import DEMO_ROW
from tests.formats.test_formats import ASKED

EVERY = ASKED | {
    "comparisons": {"baseline_model": "demo-retrained", "feature": "hour"},
    "monotonicity": {"increasing": "wind"},
    "marginals": {"target": "rentals", "feature": "hour"},
    "whatif": {"rows": [DEMO_ROW]},
}


@pytest.mark.parametrize("route", EVERY)
def test_a_workbook_holds_the_flat_rows_and_what_reproduces_them(service, demo, route):
    asked = EVERY[route] | {"filter": ["hour>2", "wind<30"], "seed": 5}
    answer, rows = service.ask(route, demo, format="xlsx", **asked), service.result(route, demo, format="rows", **asked)
    sheet, about = openpyxl.load_workbook(io.BytesIO(answer.content))
    header, *cells = sheet.values
    assert header == tuple(rows[0]) and len(cells) == len(rows)
    for own, row in zip(cells, rows, strict=True):
        wanted = [float(f"{cell:.16g}") if isinstance(cell, float) else cell for cell in row.values()]
        assert list(own) == wanted
    model = service.http.get("/v1/models/demo").json()["id"]
    wanted = {("model", "demo"), ("model id", model), ("filter", "hour>2"), ("filter", "wind<30"), ("seed", 5)}
    assert wanted <= set(about.values)
    assert answer.headers["content-disposition"].startswith(f'attachment; filename="demo-{route}-')


@pytest.mark.parametrize("is_private", [False, True])
def test_text_is_never_a_formula_a_link_or_markup(is_private):
    texts = ["=1+1", "{=1+1}", "@SUM(A1)", "http://example.com", "007", "<r><t>a</t></r>", "<r>&</r>"]
    book = openpyxl.load_workbook(io.BytesIO(workbook([Sheet("a", ["b"], [[text] for text in texts])], is_private)))
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in book["a"]["A"][1:]] == [
        (text, "s", None) for text in texts
    ]


def test_whatif_rows_reach_no_temporary_file(service, demo, tmp_path, monkeypatch):
    with Client(service.url) as client:
        whatif, summary = client.whatif(**demo, rows=DEMO_ROW), client.summary(**demo)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert whatif.to_xlsx().startswith(b"PK")
    with pytest.raises(FileNotFoundError):
        summary.to_xlsx()
    assert service.ask("whatif", demo, format="xlsx", rows=DEMO_ROW).headers["cache-control"] == "no-store"


def test_more_rows_than_excel_holds_are_refused():
    with pytest.raises(EffectdError, match=r"1,048,576 rows\. Use `format=csv`"):
        workbook([Sheet("a", ["b"], [(1,)] * 1_048_576)])
