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
    "scale": st.sampled_from(["log", "response"]),
    "min_rows": st.just(1),
    "min_gain": st.just(0),
    "top": st.sampled_from([0, 2]),
    "format": st.sampled_from(["json", "json", "rows", "csv", "vega-lite", "svg"]),
}


@pytest.fixture(scope="module")
def pair(service):
    random = np.random.default_rng(0)
    table = {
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
    model = formula("x * where(isnan(gappy), 2, gappy) + flag * level + constant / (spike + x - 0.5)")
    return service.pair(model, table, categories={"level": list("pqrs")})


@pytest.mark.parametrize("route", ANALYSES)
def test_any_mix_of_parameters(service, pair, route):
    statuses = []
    settings(max_examples=120)(given(st.data())(lambda data: ask_any(service, pair, route, data, statuses)))()
    assert statuses.count(200) > len(statuses) / 2


def ask_any(service, pair, route, data, statuses):
    analysis = ANALYSES[route]
    own = {name: choice for name, choice in CHOICES.items() if name in analysis.request_type.model_fields}
    asked = {name: data.draw(own[name]) for name in data.draw(st.lists(st.sampled_from(sorted(own)), max_size=6))}
    count = 2 if route == "surfaces" else 1
    asked["expected" if route == "checks" else "feature"] = data.draw(
        st.lists(st.sampled_from(FEATURES), min_size=count, max_size=count, unique=True)
    )
    response = service.ask(route, pair, **asked)
    statuses.append(response.status_code)
    assert response.status_code in (200, 422), (asked, response.text)
    if response.status_code == 200 and asked.get("format", "json") == "json":
        assert (
            json.loads(analysis.result_type.model_validate_json(response.content).model_dump_json()) == response.json()
        )
