import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.support import oracle
from tests.support.graphs import formula, linear
from tests.support.oracle import assert_problem, codes
from tests.support.processes import as_csv


def against(service, model, baseline, table, metadata=None, baseline_metadata=None):
    pair = service.pair(model, table, **metadata or {})
    return pair | {"baseline_model": service.register("model", baseline, **baseline_metadata or {})}


def by_feature(result):
    return {entry["feature"]: entry for entry in result["comparisons"]}


def test_a_change_that_averages_erase_is_seen_row_by_row(service):
    table = pd.DataFrame({"a": np.repeat([-1.0, 0, 1], 40), "b": np.tile([-2.0, 2], 60)})
    result = service.result("comparisons", against(service, formula("a * b"), formula("-a * b"), table), max_shift=0.5)
    entry = by_feature(result)["a"]
    assert (entry["shift"], entry["difference"], result["mean_shift"]) == (0, approx([0, 0, 0]), 0)
    # The lines differ by 2ab, and the baseline's deviation is that of ab.
    assert (entry["row_shift"], entry["relative_shift"]) == (approx(2 * (table.a * table.b).std(ddof=0)), approx(2))
    assert result["passed"] is False and entry["psi"] is None


@pytest.mark.parametrize("weight", [None, "w"])
def test_every_field_matches_brute_force(service, uniform, weight):
    table = uniform.assign(w=np.arange(len(uniform)) % 3 + 0.5)
    new, old = (lambda t: t.x1**2 * t.x2 + t.x3 + 1), (lambda t: t.x1 + t.x2 * t.x3)
    pair = against(service, formula("x1 * x1 * x2 + x3 + 1"), formula("x1 + x2 * x3"), table)
    result = service.result("comparisons", pair, confidence=0.95, weight=weight)
    weights = table.w if weight else np.ones(len(table))
    deviation = np.sqrt(np.cov(old(table), aweights=weights, ddof=0))
    assert result["mean_shift"] == approx(np.average(new(table) - old(table), weights=weights) / deviation)
    assert result["passed"] is None

    for feature, entry in by_feature(result).items():
        moved = oracle.lines(new, table, feature, entry["grid"]) - oracle.lines(old, table, feature, entry["grid"])
        shares = np.array(entry["weights"] or entry["counts"]) / weights.sum()
        mean, centred = np.average(moved, 0, weights), moved - (moved @ shares)[:, None]
        assert entry["difference"] == approx(mean)
        assert entry["shift"] == approx(np.sqrt(np.cov(mean, aweights=shares, ddof=0)))
        assert entry["row_shift"] == approx(np.sqrt(np.average(centred**2 @ shares, weights=weights)))
        assert entry["relative_shift"] == approx(entry["row_shift"] / deviation)
        if not weight:
            assert entry["upper"] - mean == approx(1.959964 * moved.std(0) / np.sqrt(len(table)), rel=1e-3)
    shifts = [entry["relative_shift"] for entry in result["comparisons"]]
    assert shifts == sorted(shifts, reverse=True)


@pytest.mark.parametrize("method", ["pdp", "ale"])
def test_each_side_is_the_curve_of_effects(service, uniform, method):
    pair = against(service, formula("x1 * x1 * x2"), formula("exp(x1) + x2"), uniform)
    asked = {"feature": "x1", "method": method, "group_by": "x3", "group_bins": 2}
    entries = {entry["group"]: entry for entry in service.result("comparisons", pair, **asked)["comparisons"]}
    for model, field, prefix in (pair["model"], "values", ""), (pair["baseline_model"], "baseline", "baseline_"):
        for effect in service.effects({"model": model, "dataset": pair["dataset"]}, **asked):
            entry = entries[effect["group"]]
            assert (entry["grid"], entry[field]) == (effect["grid"], approx(effect["values"]))
            assert entry[f"{prefix}heterogeneity"]["score"] == approx(effect["heterogeneity"]["score"])


@pytest.mark.parametrize("method", ["pdp", "ale"])
def test_a_model_that_does_not_read_a_feature_is_flat_in_it(service, uniform, method):
    pair = against(service, formula("x1 + x2"), formula("x1 + 3 * x3"), uniform)
    other = pair | {"baseline_dataset": service.register("dataset", as_csv(uniform[:500]))}
    for asked in pair, other:
        entries = by_feature(service.result("comparisons", asked, method=method))
        assert list(entries) == ["x3", "x2", "x1"] and entries["x1"]["relative_shift"] == 0
        assert np.ptp(entries["x3"]["values"]) == np.ptp(entries["x2"]["baseline"]) == approx(0, abs=1e-12)
        assert np.diff(entries["x3"]["baseline"]) == approx(3 * np.diff(entries["x3"]["grid"]))


def test_a_model_passes_against_its_single_precision_copy(service, uniform):
    pair = against(service, formula("x1 * x2 + 100", np.float32), formula("x1 * x2 + 100"), uniform)
    assert service.result("comparisons", pair, max_shift=0)["passed"]


def test_both_models_use_the_rows_that_both_can_score(service):
    table = {"a": [1, 2, 3, 4], "b": [1, None, 1, 5]}
    entry = by_feature(service.result("comparisons", against(service, formula("a"), formula("a + b"), table)))["a"]
    assert (entry["rows_used"], entry["baseline"][0]) == (3, approx(1 + 7 / 3))


def psi(new, old):
    p, q = (np.maximum(counts / counts.sum(), 1e-4) for counts in (new, old))
    return ((p - q) * np.log(p / q)).sum()


def test_two_datasets_share_a_grid_and_give_the_stability_index(service):
    random = np.random.default_rng(0)
    old = pd.DataFrame({"a": random.normal(size=1000), "kind": random.choice(["p", "q"], 1000)})
    new = pd.DataFrame({"a": random.normal(1, 1, 800), "kind": random.choice(["p", "q", "r"], 800)})
    new.loc[:39, "a"] = np.nan
    pair = service.pair(formula("where(isnan(a), 0, a) * kind"), new, categories={"kind": ["p", "q", "r"]})
    entries = by_feature(service.result("comparisons", pair, baseline_dataset=service.register("dataset", as_csv(old))))

    a, code = entries["a"], {"p": 0, "q": 1, "r": 2}
    assert (a["grid"][0], a["grid"][-1], a["row_shift"]) == (approx(old.a.min()), approx(new.a.max()), None)
    for field, table in ("values", new), ("baseline", old):
        assert a[field] == approx(np.array(a["grid"]) * table.kind.map(code).mean())
    edges = [-np.inf, *np.sort(old.a)[99:-1:100], np.inf]
    counts = [np.append(pd.cut(own.a, edges).value_counts(sort=False), own.a.isna().sum()) for own in (new, old)]
    assert a["psi"] == approx(psi(*counts))
    assert entries["kind"]["psi"] == approx(
        psi(*(own.kind.value_counts().reindex(code, fill_value=0) for own in (new, old)))
    )
    assert entries["kind"]["baseline_counts"][2] == 0


def test_levels_match_by_label_and_one_that_a_side_lacks_is_named(service):
    table = {"kind": ["p", "q", "r"] * 5}
    levels = {"categories": {"kind": ["p", "q", "r"]}}, {"categories": {"kind": ["q", "p"]}}
    result = service.result("comparisons", against(service, formula("kind"), formula("10 * kind"), table, *levels))
    (entry,) = result["comparisons"]
    assert (entry["grid"], entry["values"], entry["baseline"]) == (["p", "q"], [0, 1], [10, 0])
    assert "levels_not_shared" in codes(entry)


def test_outputs_match_by_name(service, uniform):
    names = {"feature_names": ["x1"], "classes": ["low", "high"]}, {"feature_names": ["x1"], "classes": ["high", "low"]}
    pair = against(service, linear([[1, 2]]), linear([[2, 1]]), uniform, *names)
    assert service.result("comparisons", pair, max_shift=0)["passed"]
    other = service.register("model", linear([[1, 2]]), feature_names=["x1"], classes=["cat", "dog"])
    assert_problem(service.ask("comparisons", pair, baseline_model=other), 422, "invalid_parameter", "'cat'", "'low'")


def test_what_cannot_be_compared_is_refused(service, uniform):
    pair = service.pair(formula("x1"), uniform)
    assert_problem(service.ask("comparisons", pair), 422, "invalid_parameter", "baseline_model")
    lacking = service.register("dataset", b"other\n1\n2\n")
    assert_problem(service.ask("comparisons", pair, baseline_dataset=lacking), 422, "column_mismatch", "'x1'")
    assert_problem(service.ask("comparisons", pair, baseline_model="nobody"), 404, "model_not_found", "nobody")
