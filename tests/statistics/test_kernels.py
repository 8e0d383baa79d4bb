"""Numeric kernels against plain NumPy and brute force."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from effectd.analyses.digits import to_15_digits
from effectd.effects import correlation
from effectd.effects.disagreement import Disagreement
from effectd.effects.grids import count_below
from effectd.effects.moments import Moments
from effectd.effects.regions import Grower
from effectd.effects.summing import over_rows
from effectd.models.squashing import sigmoid, softmax

EXTREMES = [0, 1e-300, -1e-300, 700, -700, 800, -800, 1e300, -1e300, np.inf, -np.inf, np.nan]


@np.errstate(all="ignore")
def test_sigmoid_and_softmax_hold_to_the_last_digits():
    random = np.random.default_rng(0)
    raw = np.append(random.normal(size=3000) * 10 ** random.uniform(-3, 2.5, 3000), EXTREMES)
    np.testing.assert_allclose(sigmoid(raw.copy()), 1 / (1 + np.exp(-raw)), rtol=1e-15, atol=1e-307)
    raw = np.stack([raw, random.permutation(raw), random.normal(size=len(raw))])
    powers = np.exp(raw - raw.max(axis=0))
    np.testing.assert_allclose(softmax(raw.copy()), powers / powers.sum(axis=0), rtol=1e-15, atol=1e-307)


@pytest.mark.parametrize(("offset", "first_value", "first_weight"), [(1e12, 0, 1), (0, 1e9, 1e-20), (5, 1e6, 3)])
def test_moments_survive_offsets_and_outliers(offset, first_value, first_weight):
    random = np.random.default_rng(0)
    values, weights = offset + random.normal(size=2000), random.uniform(0.5, 1, 2000)
    values[0], weights[0] = offset + first_value, first_weight
    pairs = [(Fraction(value), Fraction(weight)) for value, weight in zip(values, weights, strict=True)]
    mean = sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)
    found = Moments(over_rows(values[None, None], weights))
    assert found.mean.item() == pytest.approx(float(mean), rel=1e-12, abs=1e-14)
    assert found.squares.item() == pytest.approx(float(sum(w * (value - mean) ** 2 for value, w in pairs)), rel=1e-11)


@pytest.mark.parametrize("most_regressors", [300, 3])
@pytest.mark.parametrize("gaps", [0, 30])
def test_the_share_explained_equals_least_squares(monkeypatch, most_regressors, gaps):
    monkeypatch.setattr(correlation, "MOST_REGRESSORS", most_regressors)
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 3)), columns=["a", "b", "noise"])
    table["level"] = random.integers(3, size=300).astype(float)
    table["y"] = table.a + 2 * table.b + 1.5 * (table.level == 1) + random.normal(size=300)
    table.loc[: gaps - 1, "y"] = np.nan
    design = correlation.Design({name: (table[name].to_numpy(), name == "level") for name in table})
    ranks = table.rank()[gaps:].assign(one=1, middle=table.level == 1, last=table.level == 2).astype(float)
    regressors = ["a", "b", "middle", *(["last", "noise"] if most_regressors > 3 else [])]
    (left,) = np.linalg.lstsq(ranks[["one", *regressors]], ranks.y)[1]
    expected = 1 - left / (len(ranks) - 1 - len(regressors)) / ranks.y.var()
    assert design.explained("y") == (pytest.approx(expected, rel=1e-9), "b")


def test_lines_keep_15_digits():
    random = np.random.default_rng(0)
    values = random.choice([-1, 1], (50, 40)) * 10 ** random.uniform(-8, 15, (50, 40))
    shortened = to_15_digits(values.T).T
    np.testing.assert_allclose(shortened, values, rtol=6e-15)
    assert all(float(f"{value:.15g}") == value for value in shortened.flat)
    untouched = np.array([0, -4, 0.1, 1000, 1e-300 / 3, 1e140 / 3, 2.0**53 + 2, 999_999_999_999_999])
    assert (to_15_digits(untouched) == untouched).all()


@pytest.mark.parametrize("size", [0, 1, 2, 3, 49, 64, 1000])
def test_counting_below_equals_a_search(size):
    random = np.random.default_rng(size)
    ordered, values = np.sort(random.normal(size=size).round(1)), np.append(random.normal(size=999).round(1), np.inf)
    assert (count_below(ordered, values) == np.searchsorted(ordered, values)).all()


def squares(vectors, cells, weights, rows):
    total = 0
    for cell in np.unique(cells[rows]):
        own = rows & (cells == cell)
        total += weights[own] @ ((vectors[own] - np.average(vectors[own], 0, weights[own])) ** 2).sum(axis=1)
    return total


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([1, 4]), st.sampled_from([1, 40]))
def test_the_bucket_search_finds_the_best_of_all_cuts(seed, cell_count, min_rows):
    random, size = np.random.default_rng(seed), 1200
    smooth, spiked = random.normal(size=size), np.where(random.random(size) < 0.6, 0, random.lognormal(size=size))
    vectors = random.standard_t(3, (size, 2)) + np.outer(np.sin(smooth) + np.cos(spiked), random.normal(size=2))
    smooth[random.random(size) < 0.1] = np.nan
    cells, weights = random.integers(cell_count, size=size), random.random(size) + 0.01

    def left_after(left):
        return squares(vectors, cells, weights, left) + squares(vectors, cells, weights, ~left)

    arranged = [np.nan_to_num(smooth, nan=99), np.nan_to_num(smooth, nan=-99), spiked]
    sides = [keys <= limit for keys in arranged for limit in np.unique(keys)]
    least = min(left_after(left) for left in sides if min_rows <= left.sum() <= size - min_rows)
    features = {"smooth": (smooth, False), "spiked": (spiked, False)}
    ((split, _),), _ = Grower(Disagreement(vectors.copy(), cells, weights), features, min_rows, 0).leaves(1, 0)
    assert left_after(split.goes_left) == pytest.approx(least, rel=1e-9)
