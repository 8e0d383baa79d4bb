"""The files under docker/ ask only for what the service gives."""

import json
import re
from pathlib import Path

import yaml

DOCKER = Path(__file__).parents[2] / "docker"
KINDS = {"number": int | float, "string": str}


def ask(service, query, variables):
    """As Infinity does: fills in the variables, finds the root, and picks the columns."""
    answer = service.http.get(re.sub(r"\$\{(\w+):percentencode\}", lambda found: variables[found[1]], query["url"]))
    records, root = answer.raise_for_status().json(), query["root_selector"]
    if wrapped := re.fullmatch(r'\[(\w+)\.\{"(\w+)": \$\}\]', root):
        records = [{wrapped[2]: value} for value in records[wrapped[1]]]
    elif root:
        records = records[root]
    for column in query["columns"]:
        assert all(isinstance(record[column["selector"]], KINDS[column["type"]] | None) for record in records)
    return {column["text"]: [record[column["selector"]] for record in records] for column in query["columns"]}


def test_the_effects_dashboard_gets_what_its_panels_read(service):
    dashboard, variables = json.loads((DOCKER / "grafana/dashboards/effects.json").read_text()), {}
    wanted = {kind: service.http.get(f"/v1/{kind}s/demo").json()["id"] for kind in ("model", "dataset")} | {
        "feature": "hour",
        "output": "rentals",
    }
    for variable in dashboard["templating"]["list"]:
        name, options = variable["name"], ask(service, variable["query"]["infinityQuery"], variables)
        assert wanted[name] in options.get("__value", options.get(name))
        variables[name] = wanted[name]
    for panel in dashboard["panels"]:
        fields = ask(service, panel["targets"][0], variables)
        assert all(len(values) > 5 for values in fields.values())
        if panel["type"] != "table":
            assert None not in fields[panel["options"]["xField"]]


def test_alerts_and_the_operations_dashboard_use_real_metrics(service, demo):
    service.ask("effects", demo, {"Cache-Control": "no-cache"})
    exposed = service.http.get("/metrics").text
    rules = yaml.safe_load((DOCKER / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
    panels = json.loads((DOCKER / "grafana/dashboards/operations.json").read_text())["panels"]
    for query in [*rules, *(target for panel in panels for target in panel["targets"])]:
        labels = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query["expr"])))
        for name in re.findall(r"effectd_\w+", query["expr"]):
            line = re.search(rf"^{name}[ {{].*", exposed, re.MULTILINE)
            assert line and all(f'{label}="' in line[0] for label in labels), query["expr"]
