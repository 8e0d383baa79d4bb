import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from effectd.schemas import results
from tests.support.graphs import formula


def test_h_on_iris_equals_hstats(service):
    """Fisher's iris data, as scikit-learn ships it. The expected values are from the tests of the R package hstats."""
    iris = load_iris()
    table = pd.DataFrame(iris.data, columns=["length", "width", "pl", "pw"]).assign(
        species=iris.target_names[iris.target]
    )
    second, third = iris.target == 1, iris.target == 2
    terms = ["1", "length", "pl", "pw", "species * (2 - species)", "species * (species - 1) / 2"]
    terms += [f"length * {term}" for term in terms[-2:]]
    design = np.column_stack(
        [np.ones(150), table.length, table.pl, table.pw, second, third, table.length * second, table.length * third]
    )
    weights = np.linalg.lstsq(design, table.width)[0]
    model = formula(" + ".join(f"({float(weight)!r}) * {term}" for weight, term in zip(weights, terms, strict=True)))
    pair = service.pair(model, table, categories={"species": iris.target_names.tolist()})
    result = results.InteractionsResult(**service.result("interactions", pair))
    overall = {row.feature: row.h for row in result.overall}
    assert overall == pytest.approx({"length": 0.4634029, "species": 0.4634029, "pl": 0, "pw": 0}, abs=1e-7)
    assert (set(result.pairs[0].features), result.pairs[0].h) == (
        {"length", "species"},
        pytest.approx(0.2624154, abs=1e-7),
    )
    assert [row.h for row in result.pairs[1:]] == [0] * 5


def test_h_takes_given_features_and_weights(service, uniform):
    table = uniform[:120].assign(w=np.arange(120) % 3)
    model = formula("x1 * x2 + x1 * x3**2")
    weighted = service.result("interactions", service.pair(model, table), feature=["x1", "x3"], weight="w")
    repeated = service.result(
        "interactions", service.pair(model, table.loc[table.index.repeat(table.w)]), feature=["x1", "x3"]
    )
    assert [row["features"] for row in weighted["pairs"]] == [["x1", "x3"]]
    for part in "overall", "pairs":
        assert [row["h"] for row in weighted[part]] == pytest.approx([row["h"] for row in repeated[part]])
    alone = service.result("interactions", service.pair(model, table), feature="x2")
    assert [row["features"] for row in alone["pairs"]] == [["x1", "x2"], ["x2", "x3"]]
