"""Seeded mixes of valid parameters on an awkward table. Each gives a result in its schema, or a clear refusal."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from effectd.analyses.registry import ANALYSES
from tests.support.graphs import formula

FEATURES = ["x", "gappy", "flag", "level", "constant", "spike"]
COLUMNS = [*FEATURES, "text", "w", "empty"]
CHOICES = {
    "method": st.sampled_from(["pdp", "ice", "ale", "derivative", "rhale"]),
    "grid_size": st.sampled_from([2, 3, 70]),
    "bins": st.sampled_from([1, 2, 70]),
    "grid": st.sampled_from([[0], [0, 1], [-5, 0.5, 0.6, 1e30], ["p", "r"], [True, False]]),
    "center": st.sampled_from(["none", "mean", "start"]),
    "sample_size": st.sampled_from([1, 2, 11, "all"]),
    "ice_lines": st.sampled_from([0, 1, 999]),
    "group_by": st.sampled_from(COLUMNS),
    "group_bins": st.sampled_from([2, 30]),
    "filter": st.sampled_from(
        ["x>0.98", "gappy is missing", "level==p", "flag==true", "spike>0", "empty>1 or missing"]
    ),
    "weight": st.sampled_from(["w", "spike", "gappy"]),
    "confidence": st.sampled_from([1e-300, 0.9, 1 - 1e-16]),
    "scale": st.sampled_from(["log", "response", "ratio"]),
    "min_rows": st.just(1),
    "min_gain": st.just(0),
    "top": st.sampled_from([0, 2]),
    "exposure": st.sampled_from(["w", "x"]),
    "group_edges": st.sampled_from([[0.5], [-1, 0.2, 9]]),
    "base": st.sampled_from(["x==0.5", "level==q", "flag==true", "spike==-3"]),
    "target": st.sampled_from(["gappy", "w", "flag"]),
    "max_shift": st.just(0.1),
    "tolerance": st.sampled_from([0, 1]),
    "format": st.sampled_from(["json", "json", "rows", "csv", "vega-lite", "svg", "xlsx"]),
}


ROWS = [
    {"x": 0.2, "gappy": None, "flag": True, "level": "p", "constant": 2, "spike": 0},
    {"x": 7, "gappy": 0.5, "flag": False, "level": "s", "constant": "2", "spike": 1e9, "text": "unread"},
]


def awkward_table(seed):
    random = np.random.default_rng(seed)
    return {
        "x": random.random(90),
        "gappy": np.where(random.random(90) < 0.3, np.nan, random.random(90)),
        "flag": random.random(90) < 0.5,
        "level": random.choice(["p", "q", "r", "new", None], 90),
        "constant": 2,
        "spike": np.where(random.random(90) < 0.9, 0, [np.inf, *random.random(89)]),
        "text": random.choice(["a\x01", "</svg>", '"'], 90),
        "w": random.choice([0, 1, 2.5, np.nan], 90),
        "empty": np.nan,
    }


@pytest.fixture(scope="module")
def pair(service):
    model = formula("x * where(isnan(gappy), 2, gappy) + flag * level + constant / (spike + x - 0.5)")
    return service.pair(model, awkward_table(0), categories={"level": list("pqrs")})


@pytest.fixture(scope="module")
def baselines(service):
    other = service.pair(formula("x * level + flag"), awkward_table(1), categories={"level": ["q", "p", "new"]})
    model, dataset = {"baseline_model": other["model"]}, {"baseline_dataset": other["dataset"]}
    return [model, dataset, model | dataset]


@pytest.mark.parametrize("route", ANALYSES)
def test_any_mix_of_parameters(service, pair, baselines, route):
    statuses = []
    settings(max_examples=120)(
        given(st.data())(lambda data: ask_any(service, pair, baselines, route, data, statuses))
    )()
    assert statuses.count(200) > len(statuses) / 3


def ask_any(service, pair, baselines, route, data, statuses):
    analysis = ANALYSES[route]
    own = {name: choice for name, choice in CHOICES.items() if name in analysis.request_type.model_fields}
    asked = {name: data.draw(own[name]) for name in data.draw(st.lists(st.sampled_from(sorted(own)), max_size=6))}
    count, name = 1 + (route == "surfaces"), {"checks": "expected", "monotonicity": "increasing"}.get(route, "feature")
    asked[name] = data.draw(st.lists(st.sampled_from(FEATURES), min_size=count, max_size=count, unique=True))
    if route == "comparisons":
        asked |= data.draw(st.sampled_from(baselines))
    if route == "reports":
        asked |= {"format": data.draw(st.sampled_from(["json", "json", "xlsx", "html"])), "top": 1}
        asked |= data.draw(st.sampled_from([{}, {"increasing": "x"}, *baselines]))
    if route == "whatif":
        asked["rows"] = data.draw(st.lists(st.sampled_from(ROWS), min_size=1, max_size=2))
    response = service.ask(route, pair, **asked)
    statuses.append(response.status_code)
    assert response.status_code in (200, 422), (asked, response.text)
    if response.status_code == 200 and asked.get("format", "json") == "json":
        assert (
            json.loads(analysis.result_type.model_validate_json(response.content).model_dump_json()) == response.json()
        )
