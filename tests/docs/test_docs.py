"""Runs the examples in the README and the manual."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import vl_convert
from xgboost import XGBRegressor

from effectd import Client
from effectd.errors import Code
from effectd.settings import Settings
from tests.support.graphs import linear
from tests.support.processes import environment

COMMANDS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
FITTED = """
import pandas, sklearn.linear_model
X = pandas.read_csv("data.csv")
model = sklearn.linear_model.LogisticRegression().fit(X, X.age > 40)
"""
ROOT = Path(__file__).parents[2]
RECIPES = dict(re.findall(r"^### (.+?)\n.*?```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.S | re.M))


def blocks(page, service):
    text = (ROOT / page).read_text().replace("http://127.0.0.1:8000", service.url)
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M)


def run_block(language, code, folder, **settings):
    env = environment(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", **settings)
    return subprocess.run([*COMMANDS[language], code], cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("page", ["README.md", "docs/client.md"])
def test_the_examples_run(service, tmp_path, page):
    (tmp_path / "model.onnx").write_bytes(linear([1, 2]))
    (tmp_path / "data.csv").write_text("age,income\n" + "".join(f"{20 + n},{n % 7}\n" for n in range(50)))
    for language, code in blocks(page, service):
        if language in COMMANDS:
            done = run_block(language, FITTED * ("sample=X" in code) + code, tmp_path, url=service.url)
            assert done.returncode == 0, code + done.stderr
    assert all(path.stat().st_size > 1000 for path in tmp_path.glob("*.*g")) and list(tmp_path.glob("age.*"))


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.filterwarnings("ignore")
def test_an_export_recipe_serves_the_source_models_scores(service, tmp_path, monkeypatch, name):
    if name in ("PyTorch", "Keras") and not all(map(find_spec, ["torch", "keras", "onnxscript"])):
        pytest.skip("needs the `networks` dependency group")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(-40, 40, (300, 3)) / 8, columns=["age", "net-worth", "score 2"])
    target = table.age * table["net-worth"] > 0
    if name in ("scikit-learn", "XGBoost", "LightGBM", "CatBoost"):
        table = table.assign(
            town=random.choice(["Rome", "Oslo", "Bern", None], 300), age=table.age.mask(table.index < 9)
        )
        target ^= table.town == "Rome"
    scope = {"X": table, "y": target.to_numpy(int), "client": Client(service.url)}
    exec(RECIPES[name], scope)
    model, features = scope["model"], scope["X"]
    if name == "PyTorch":
        scores = model(scope["torch"].tensor(features.to_numpy("float32"))).sigmoid().detach()
        assert (tmp_path / "model.onnx.data").stat().st_size
    else:
        scores = model.predict(features.to_numpy("float32")) if name == "Keras" else model.predict_proba(features)
    scope["scores"] = np.asarray(scores)[:, -1]
    exec(blocks("docs/models.md", service)[-1][1], scope)
    assert scope["check"].checks[0].rows_used == 300
    if name in ("PyTorch", "Keras"):
        scope |= {
            "file": "model.onnx",
            "metadata": scope["client"].model("mine").metadata.model_dump(exclude_none=True),
        }
        exec(blocks("docs/models.md", service)[-2][1], scope)
    assert scope["client"].model("mine").verified


def test_the_examples_of_reports_run(service, tmp_path):
    for language, code in blocks("docs/reports.md", service):
        done = run_block(language, code, tmp_path, url=service.url)
        assert done.returncode == 0, done.stderr
    assert "wind" in (tmp_path / "review.html").read_text() and (tmp_path / "review.xlsx").stat().st_size > 1000


def test_the_examples_of_decisions_run(service):
    scope = {}
    for language, code in blocks("docs/decisions.md", service):
        if language == "python":
            exec(code, scope)
    assert scope["table"].effects[0].values[12] == 1


@pytest.mark.parametrize(("slope", "code"), [(1.01, 0), (-1, 1)])
def test_the_gate_in_ci_stops_a_model_that_moved(service, tmp_path, slope, code):
    table = pd.DataFrame({"age": np.arange(200) % 50, "income": np.arange(200) % 7})
    table.to_csv(tmp_path / "data.csv", index=False)
    for name, own in ("champion", 1), ("challenger", slope):
        XGBRegressor(n_estimators=20).fit(table, own * table.age + table.income).save_model(tmp_path / f"{name}.json")
    done = run_block("sh", dict(blocks("docs/decisions.md", service))["sh"], tmp_path)
    assert (done.returncode, "age" in done.stdout, "moved by more than 0.1" in done.stderr) == (code, True, bool(code))
    assert (tmp_path / "moved.png").stat().st_size > 1000


def test_the_vega_lite_recipe_draws_both_groups(service):
    chart = dict(blocks("docs/dashboards.md", service))["json"]
    assert vl_convert.vegalite_to_svg(chart, allowed_base_urls=[service.url]).count('class="mark-line') == 2


def test_every_error_and_setting_is_in_the_manual():
    api, operations = ((ROOT / f"docs/{name}.md").read_text() for name in ("api", "operations"))
    assert [code.text for code in Code if f"`{code.text}`" not in api] == []
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in operations] == []
