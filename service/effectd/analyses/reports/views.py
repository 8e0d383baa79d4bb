"""The report as one HTML file, and as a workbook with a sheet for each part."""

import json
from collections.abc import Iterator
from itertools import chain

import jinja2

from effectd.analyses.reports.figures import VIEWS
from effectd.formats import Json, provenance, wording
from effectd.formats.style import series_name
from effectd.formats.view import Record, View, about_sheet
from effectd.formats.workbooks import Sheet

TOPICS = {
    "drivers": "What drives the model",
    "heterogeneity": "Where an average hides an effect",
    "correlation": "Where correlation calls for ALE",
    "outcomes": "Where predictions miss outcomes",
    "rules": "Which rules fail",
    "baseline": "What moved against the baseline",
}
PARTS = {
    "summary": "Ranking",
    "effects": "Curves",
    "regions": "Regions",
    "marginals": "Outcomes",
    "monotonicity": "Rules",
    "comparisons": "Baseline",
}
TOLD_BY_FINDINGS = ("average_hides_effect", "correlated_feature", "no_effect")
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("effectd.analyses.reports", "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def records(result: Json) -> Iterator[Record]:
    for finding in result["findings"]:
        for sentence in finding["text"], *finding["details"]:
            yield TOPICS[finding["topic"]], finding["needs_attention"], sentence


def _notes(result: Json) -> list[tuple[str, str]]:
    """The parts' warnings that no finding covers, and what had to be left out."""
    results = chain.from_iterable(own for name, own in result["parts"].items() if name != "regions")
    found = (warning for own in results for warning in wording.warnings_of(own) if warning[0] not in TOLD_BY_FINDINGS)
    return [*(("left_out", text) for text in result["left_out"]), *dict.fromkeys(found)]


def _rows_used(result: Json) -> dict[str, str]:
    """For each part: the rows that its entries rest on, over all groups. Features may differ in that."""
    found = {}
    for name, (first, *_) in result["parts"].items():
        entries = next(value for value in first.values() if isinstance(value, list))
        entries = [entry.get("effect", entry) for entry in entries]
        if name != "regions":
            found[PARTS[name]] = wording.rows_of(wording.rows_used(entries), result)
    return found


class ReportView(View):
    def sheets(self, result: Json) -> list[Sheet]:
        sheets = [Sheet("Findings", self.columns, self.records(result))]
        for name, title in PARTS.items():
            if results := result["parts"].get(name):
                sheets.append(Sheet(title, VIEWS[name].columns, chain.from_iterable(map(VIEWS[name].records, results))))
        facts = [(f"rows used: {name}", rows) for name, rows in _rows_used(result).items()]
        for name, (first, *_) in result["parts"].items():
            facts += [(f"{PARTS[name]}: {key}", first[key]) for key in ("passed", "mean_shift") if key in first]
        return [*sheets, about_sheet(self.name, result, facts, _notes(result))]

    def render(self, result: Json, form: str) -> bytes:
        if form != "html":
            return super().render(result, form)
        ids = {kind: result[kind]["id"] for kind in provenance.REFERENCES if kind in result}
        given = {name: value for name, value in result["parameters"].items() if value not in (None, [])}
        request = json.dumps(given | ids, ensure_ascii=False)
        helpers = {"provenance": provenance, "wording": wording, "series_name": series_name}
        shown = {"topics": TOPICS, "notes": _notes(result), "rows_used": _rows_used(result), "request": request}
        return TEMPLATES.get_template("report.html").render(result, report=result, **helpers, **shown).encode()


COLUMNS = ("topic", "needs_attention", "finding")
VIEW = ReportView("reports", COLUMNS, COLUMNS, records, panels=lambda _: [])
