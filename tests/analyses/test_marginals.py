import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.linear_model import LogisticRegression

from tests.support.exports import export
from tests.support.graphs import formula
from tests.support.oracle import assert_problem, lines

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age": RANDOM.uniform(18, 80, 900),
        "cars": RANDOM.integers(1, 4, 900),
        "region": RANDOM.choice(["North", "South", None], 900),
        "years": RANDOM.uniform(0.1, 1, 900),
        "claims": np.where(RANDOM.random(900) < 0.05, np.nan, RANDOM.poisson(1, 900)),
    }
)


def rate(table):
    return np.exp(-table.age / 50) * table.cars


@pytest.fixture(scope="module")
def pair(service):
    return service.pair(formula("exp(-age / 50) * cars"), TABLE)


def marginal(service, pair, **parameters):
    (entry,) = service.result("marginals", pair, **parameters)["marginals"]
    return entry


@pytest.mark.parametrize("weighing", [{}, {"weight": "years"}, {"exposure": "years"}])
def test_bands_match_pandas(service, pair, weighing):
    entry = marginal(service, pair, feature="age", target="claims", **weighing)
    used = TABLE.dropna(subset="claims")
    weights = used.years if weighing else used.years * 0 + 1
    bands = pd.cut(used.age, entry["edges"], include_lowest=True)
    totals = weights.groupby(bands).sum().to_numpy()
    outcomes = used.claims / used.years if "exposure" in weighing else used.claims
    for field, values in ("grid", used.age), ("predicted", rate(used)), ("observed", outcomes):
        assert entry[field] == approx((values * weights).groupby(bands).sum().to_numpy() / totals)
    assert entry["counts"] == bands.value_counts(sort=False).tolist() and np.ptp(entry["counts"]) <= 1
    assert entry["weights"] == (approx(totals) if weighing else None)
    assert entry["pdp"] == approx(np.average(lines(rate, used, "age", entry["grid"]), 0, weights))


def test_a_column_of_few_values_has_a_band_for_each(service, pair):
    entry = marginal(service, pair, feature="cars", target="claims", confidence=0.95)
    claims = TABLE.groupby("cars").claims
    assert (entry["edges"], entry["grid"], entry["observed"]) == (None, [1, 2, 3], approx(claims.mean().tolist()))
    assert np.subtract(entry["upper"], entry["observed"]) == approx(1.959964 * claims.sem().to_numpy(), rel=5e-3)


def test_a_column_that_the_model_does_not_read_has_no_pdp_and_keeps_its_missing_rows(service, pair):
    entry, lacking = marginal(service, pair, feature="region"), TABLE[TABLE.region.isna()]
    assert (entry["grid"], entry["pdp"], entry["observed"]) == (["North", "South"], None, None)
    assert entry["missing"] == {"count": len(lacking), "predicted": approx(rate(lacking).mean()), "observed": None}


def test_given_edges_leave_out_other_rows_and_may_hold_none(service, pair):
    entry = marginal(service, pair, feature="age", grid=[0, 10, 40])
    young = TABLE[TABLE.age <= 40]
    assert (entry["counts"], entry["predicted"]) == ([0, len(young)], [None, approx(rate(young).mean())])


def test_ratios_are_against_the_base_band(service, pair):
    entry = marginal(service, pair, feature="cars", target="claims", scale="ratio", base="cars==2")
    means = TABLE.groupby("cars").claims.mean()
    assert (entry["pdp"], entry["observed"]) == (approx([0.5, 1, 1.5]), approx((means / means[2]).tolist()))


def test_a_classifier_is_set_against_the_share_of_its_class(service):
    table = TABLE[["age", "cars"]].assign(paid=np.where(TABLE.years > 0.5, "yes", "no"))
    model = LogisticRegression().fit(table[["age", "cars"]], (table.paid == "yes").astype(int))
    pair = service.pair(export(model, table[["age", "cars"]]), table, feature_names=["age", "cars"])
    asked = {"feature": "cars", "target": "paid"}
    assert_problem(service.ask("marginals", pair, **asked), 422, "column_mismatch", "'yes'", "`positive`")
    shares = (table.paid == "yes").groupby(table.cars).mean().tolist()
    assert marginal(service, pair, positive="yes", **asked)["observed"] == approx(shares)
    assert_problem(service.ask("marginals", pair, positive="si", **asked), 422, "invalid_parameter", "'si'")
