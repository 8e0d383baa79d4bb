"""The views for reviewing a model: outcomes, rules, single rows, baselines and the report."""

from playwright.sync_api import expect

from tests.support.graphs import formula
from tests.support.processes import as_csv

TABLE = {"a": [1, 2, 4, 1, 2, 4], "b": [1, 1, 1, 3, 3, -2], "y": [1, 2, 4, 3, 16, -8]}


def open_product(visit, site, query, **options):
    site.register("model", formula("a * b"), "product")
    site.register("dataset", as_csv(TABLE), "six")
    return visit(f"model=product&dataset=six&{query}", **options)


def test_a_broken_rule_leads_to_its_row_which_can_be_edited(visit, site):
    page = open_product(visit, site, "view=monotonicity&feature=b", phone=True)
    view = page.locator("#view")
    expect(view).to_contain_text("Holds as increasing")
    page.get_by_label("Rule for a").select_option("increasing")
    expect(view).to_contain_text("Rules that hold in every row: 0 of 1")
    expect(view).to_contain_text("Row 5 falls by 6 between 1 and 4")
    page.get_by_role("link", name="Row 5").tap()
    prediction = page.locator("#prediction")
    expect(prediction).to_have_text("-8")

    # What is typed in the next field outlives the answer to the first.
    page.get_by_label("a", exact=True).fill("3")
    page.keyboard.press("Tab")
    page.keyboard.type("1")
    expect(prediction).to_have_text("-6")
    page.keyboard.type("0\n")
    expect(view).to_contain_text("The prediction is 30. Your edits moved it by +38")
    assert "edits" not in page.url.partition("#")[0]
    page.reload()
    expect(prediction).to_have_text("30")
    page.get_by_label("a", exact=True).fill("")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("In this row, column 'a' is missing")
    page.get_by_label("a", exact=True).fill("2")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Undo the edits").tap()
    expect(prediction).to_have_text("-8")


def test_outcomes_a_baseline_and_the_report_share_their_settings(visit, site):
    site.register("model", formula("a * b + 2 * a"), "steeper")
    page = open_product(visit, site, "view=observed&feature=a")
    view = page.locator("#view")
    page.get_by_label("Outcome").select_option("y")
    expect(view).to_contain_text("where a is 2: the model predicts 4, and 9 was observed, in 2 rows")

    page.get_by_role("link", name="Compare").click()
    page.get_by_label("Baseline model").select_option("steeper")
    page.get_by_label("Largest shift allowed").fill("0.01")
    page.keyboard.press("Enter")
    expect(view).to_contain_text("Failed: a shift is over 0.01. The effect of a has shifted most")
    expect(view.locator("svg")).to_be_visible()
    page.locator(".chart").press("End")
    expect(page.locator(".readout")).to_contain_text("4: -8 (difference")

    page.get_by_role("link", name="Report").click()
    files = []
    for name in "Report", "Workbook":
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Download {name}").click()
        files.append(download.value)
    assert [file.suggested_filename.rpartition(".")[2] for file in files] == ["html", "xlsx"]
    assert "steeper" in files[0].path().read_text() and files[1].path().read_bytes().startswith(b"PK")


def test_ratios_are_one_at_the_base(visit, site):
    page = open_product(visit, site, "feature=a&filter=b>0&scale=ratio")
    page.get_by_label("Base value").fill("4")
    page.keyboard.press("Enter")
    expect(page.locator("#view pre").first).to_contain_text("base=")
    expect(page.locator("#view svg")).to_have_count(2)
    page.locator(".chart").first.press("Home")
    expect(page.locator(".readout").first).to_contain_text("1: 0.25 ")
