"""Filters, groups, weights, scales and bands."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from tests.support.exports import export
from tests.support.graphs import formula, linear
from tests.support.oracle import assert_problem, codes


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    columns = {"a": random.random(600), "b": random.normal(1, 1, 600), "c": random.choice(list("xyz"), 600)}
    return pd.DataFrame(
        columns | {"town": random.choice(["Rome", "a>b", None], 600), "w": random.integers(4, size=600)}
    )


def register(service, table):
    return service.pair(formula("a * b + a**2 * c"), table, categories={"c": list("xyz")})


def numbers(effect):
    heterogeneity = [effect["heterogeneity"][name] for name in ("score", "share", "cancellation")]
    return pytest.approx(
        [*effect["values"], *effect["std"], *(effect["spread"] or []), effect["importance"], *heterogeneity]
    )


@pytest.mark.parametrize(
    ("conditions", "query"),
    [
        (["b>=1", "W != 2"], "b >= 1 and w != 2"),
        (["town==rome"], "town == 'Rome'"),
        (["town=a>b"], "town == 'a>b'"),
        (['c not in ["x", "z"]'], "c == 'y'"),
        (["town is missing"], "town.isna()"),
        (["town!=Rome"], "town == 'a>b'"),
        (["town!=Rome or missing"], "town != 'Rome'"),
    ],
)
def test_a_filter_equals_a_smaller_table(service, table, conditions, query):
    methods = {"feature": "a", "method": ["pdp", "ale"]}
    assert service.effects(register(service, table), filter=conditions, **methods) == service.effects(
        register(service, table.query(query)), **methods
    )


@pytest.mark.parametrize(
    ("condition", "phrase"),
    [
        ("a", "no operator"),
        ("aa>1", "Did you mean 'a'"),
        ("a>x", "needs a number"),
        ("town>1", "holds text"),
        ("town==Roma", "'Rome'"),
        ("__import__('os')==1", "No column"),
        ("a>1; DROP TABLE t", "needs a number"),
    ],
)
def test_a_bad_filter_is_explained(service, table, condition, phrase):
    assert_problem(service.ask("effects", register(service, table), filter=condition), 422, "invalid_parameter", phrase)


def test_groups_share_a_grid_and_equal_their_filters(service, table):
    pair = register(service, table)
    for method in "ice", "ale":
        effects = service.effects(pair, feature="a", method=method, group_by="town")
        assert [effect["group"] for effect in effects] == ["a>b", "Rome", "(missing)"]
        for effect, condition in zip(effects, ["town==a>b", "town==Rome", "town is missing"], strict=True):
            assert effect | {"group": None} == service.effect(
                pair, feature="a", method=method, filter=condition, grid=effects[0]["grid"]
            )


def test_numbers_are_grouped_into_bins(service, table):
    effects = service.effects(register(service, table), feature="a", group_by="b")
    assert [effect["rows_used"] for effect in effects] == [150] * 4
    slopes = [np.polyfit(effect["grid"], effect["values"], 2)[1] for effect in effects]
    assert slopes == pytest.approx(np.sort(table.b).reshape(4, -1).mean(axis=1))
    skewed = table.assign(b=np.maximum(table.b - 2, 0))
    groups = service.effects(register(service, skewed), feature="a", group_by="b")
    assert [effect["rows_used"] for effect in groups] == [(skewed.b == 0).sum(), (skewed.b > 0).sum()]


@pytest.mark.parametrize(("feature", "grid"), [("a", [0, 0.2, 0.7, 1]), ("c", list("yxz"))])
def test_whole_weights_equal_repeated_rows(service, table, feature, grid):
    repeated = register(service, table.loc[table.index.repeat(table.w)])
    asked = {"feature": feature, "grid": grid, "method": ["pdp", "ale"], "center": "mean"}
    for weighted, plain in zip(
        service.effects(register(service, table), weight="w", **asked), service.effects(repeated, **asked), strict=True
    ):
        assert numbers(weighted).expected == numbers(plain)


def test_a_group_with_no_usable_row_is_named(service, table):
    effects = service.effects(
        register(service, table.assign(b=table.b.mask(table.c == "x"))), feature="a", group_by="c"
    )
    assert [effect["group"] for effect in effects] == ["y", "z"]
    (detail,) = (warning["detail"] for warning in effects[0]["warnings"] if warning["code"] == "empty_group")
    assert "'x'" in detail and f"{(table.c == 'x').sum()} row(s) lack 'b'" in detail


@pytest.mark.parametrize("factor", [1e-300, 1e307])
def test_only_the_ratios_of_weights_matter(service, table, factor):
    plain, scaled = (
        service.effect(register(service, table.assign(w=table.w * times)), feature="a", weight="w", confidence=0.9)
        for times in (1, factor)
    )
    assert scaled["upper"] == pytest.approx(plain["upper"])


def test_negative_weights_are_refused(service, table):
    assert_problem(service.ask("effects", register(service, table), weight="b"), 422, "invalid_parameter", "negative")


def test_the_logit_comes_from_before_the_link(service, table):
    features = table[["a", "b"]]
    model = LogisticRegression().fit(features.to_numpy(), table.a + table.b > 1.5)
    model.coef_ = np.array([[60.0, 1.0]])  # Far past where a float32 probability reaches 1.
    pair = service.pair(export(model, features), table, feature_names=["a", "b"])
    no, yes = service.effects(pair, feature="a", scale="logit", output=["0", "1"])
    assert yes["values"] == pytest.approx(60 * np.array(yes["grid"]) + table.b.mean() + model.intercept_, abs=1e-4)
    assert no["values"] == pytest.approx(-np.array(yes["values"]))
    assert not yes["warnings"]


def test_scales_on_the_general_engine(service, table):
    exact = service.effect(service.pair(formula("exp(a * b)"), table), feature="a", scale="log")
    assert exact["values"] == pytest.approx(np.array(exact["grid"]) * table.b.mean())
    assert (exact["engine"], codes(exact)) == ("onnxruntime", set())
    pair = service.pair(formula("a * b"), table)
    clipped = service.effect(pair, feature="a", scale="log", grid=[1])
    assert clipped["values"] == pytest.approx([np.log(table.b.clip(1e-6)).mean()])
    assert "scale_clipped" in codes(clipped)
    assert_problem(service.ask("effects", pair, scale="logit"), 422, "invalid_parameter", "probabilities")


GRID = np.linspace(0, 1, 6)
NEAREST = np.array([0.1, 0.2, 0.2, 0.2, 0.2, 0.1])
# f = a·b, where b = 1 + a + noise and a is uniform. For levels, f = c·b, where b = 1 + c + noise.
LOCAL = GRID + GRID**2 / 2
TRUTHS = {
    ("a", "pdp", "none"): 1.5 * GRID,
    ("a", "pdp", "mean"): 1.5 * (GRID - NEAREST @ GRID),
    ("a", "ale", "start"): LOCAL,
    ("a", "ale", "mean"): LOCAL - (LOCAL[1:] + LOCAL[:-1]).mean() / 2,
    ("c", "ale", "start"): np.array([0, 1.5, 4]),
    ("c", "ale", "mean"): np.array([0, 1.5, 4]) - 5.5 / 3,
}


@pytest.mark.parametrize(("feature", "method", "center"), TRUTHS)
def test_a_95_percent_band_covers_the_truth_about_that_often(service, feature, method, center):
    random, samples, rows = np.random.default_rng(1), 100, 300
    own = random.random(4 * samples * rows) if feature == "a" else random.integers(3, size=4 * samples * rows)
    table = {feature: own, "b": 1 + own + random.normal(size=len(own)), "sample": np.arange(len(own)) // rows}
    pair = service.pair(
        formula(f"{feature} * b"),
        table | {"sample": [f"s{n}" for n in table["sample"]], "n": table["sample"]},
        categorical=["c"] * (feature == "c"),
    )
    asked = {
        "feature": feature,
        "method": method,
        "center": center,
        "grid": GRID.tolist() if feature == "a" else [0, 1, 2],
    }
    truth, covered = TRUTHS[feature, method, center], []
    for first in range(0, 4 * samples, samples):
        chosen = [f"n>={first}", f"n<{first + samples}"]
        effects = service.effects(pair, filter=chosen, group_by="sample", sample_size="all", confidence=0.95, **asked)
        covered += [(effect["lower"] <= truth) & (truth <= effect["upper"]) for effect in effects]
    rates = np.mean(covered, axis=0)[0 if center == "mean" else 1 :]
    assert len(covered) == 400 and (np.abs(rates - 0.95) < 0.035).all(), rates


@pytest.mark.parametrize("route", ["effects", "regions"])
def test_each_group_is_sampled_on_its_own(service, route):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": random.random(54_000), "b": random.normal(size=54_000), "small": np.arange(54_000) < 120}
    )
    pair = service.pair(formula("a + b"), table)
    result = service.result(route, pair, feature="a", group_by="small", grid=[0])
    large, small = result["effects"] if route == "effects" else (region["effect"] for region in result["regions"])
    assert (large["rows_used"], small["rows_used"]) == (10_000, 120)
    assert small["values"] == pytest.approx([table.b[:120].mean()])
    assert large["values"] == pytest.approx(
        service.effect(pair, feature="a", filter="small==false", grid=[0])["values"]
    )


def test_a_wide_table_gives_the_same_curves_whichever_rows_were_asked_before(service):
    random, names = np.random.default_rng(0), [f"x{number}" for number in range(150)]
    cells, slopes = random.integers(0, 9, (600, 150)), random.normal(size=150)
    pair = service.pair(linear(slopes), dict(zip(names, cells.T, strict=True)), feature_names=names)
    for column, most in (3, 8), (5, 4), (3, 4), (7, 8):
        asked = {"feature": names[column], "filter": f"x0<={most}", "method": ["pdp", "ale", "derivative"]}
        pdp, ale, slope = service.effects(pair, **asked)
        others = np.delete(cells[cells[:, 0] <= most].mean(axis=0) * slopes, column).sum()
        assert pdp["values"] == pytest.approx(others + slopes[column] * np.array(pdp["grid"]))
        assert np.diff(ale["values"]) == pytest.approx(slopes[column] * np.diff(ale["grid"]))
        assert slope["values"] == pytest.approx([slopes[column]] * 9)


def test_a_count_of_skipped_rows_says_whether_it_is_of_a_sample(service):
    pair = service.pair(formula("a + b"), {"a": np.arange(100), "b": [1, 2, 3, None] * 25})
    whole, drawn = (service.effect(pair, feature="a", sample_size=size) for size in ("all", 60))
    assert whole["warnings"][0]["detail"].startswith("25 row(s) lack 'b'")
    assert drawn["warnings"][0]["detail"].startswith(f"{60 - drawn['rows_used']} sampled row(s) lack 'b'")
