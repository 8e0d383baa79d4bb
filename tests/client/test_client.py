import io
import subprocess
import sys

import pandas as pd
import pytest

from effectd import Client
from effectd.client import ServiceError
from tests.support.graphs import formula, looping
from tests.support.oracle import assert_problem
from tests.support.processes import Service

SLOW_TABLE = pd.DataFrame({"a": range(2000, 10_000), "b": 2})


def test_the_client_covers_the_api(service):
    frame = pd.DataFrame(
        {"a": [1, 2, 3], "b": [1.0, None, 3.0], "mixed": [1, "x", None], "score": [2, 0, 12]}, index=[7, 8, 9]
    )
    with Client(service.url) as client:
        model, dataset = client.register_model(formula("a * b + a"), "a name?"), client.register_dataset(frame)
        assert (
            client.model("a name?") == model
            and model in client.models()
            and client.dataset(dataset.id) in client.datasets()
        )
        assert [(column.name, column.missing) for column in dataset.columns] == [
            ("a", 0),
            ("b", 1),
            ("mixed", 1),
            ("score", 0),
        ]
        result = client.effects(model, dataset, "a", grid=frame.a.to_numpy())
        assert result.to_frame().value.tolist() == [3, 6, 9] and result._repr_svg_().startswith("<svg")
        assert client.checks(model, dataset, "score").passed
        others = [
            client.summary(model, dataset),
            client.regions(model, dataset, "a"),
            client.surfaces(model, dataset, ["a", "b"]),
            client.interactions(model, dataset),
        ]
        assert [len(other.to_frame()) for other in others] == [2, 3, 6, 3]
        assert [feature.missing for feature in client.features(model, dataset)] == [0, 1]
        client.delete_model("a name?")
        with pytest.raises(ServiceError, match="No model 'a name") as refusal:
            client.effects("a name?", dataset)
        assert (refusal.value.status, refusal.value.code) == (404, "model_not_found")


def test_the_client_waits_for_a_full_queue_and_for_its_job(tmp_path):
    progress = []
    with (
        Service(tmp_path, max_jobs=1, workers=1) as service,
        Client(service.url, retries=30, on_progress=progress.append) as client,
    ):
        pair = service.pair(looping(50_000), SLOW_TABLE)
        service.ask("effects", pair, {"Prefer": "respond-async"}, feature="a", grid_size=10)
        assert_problem(service.ask("effects", pair, feature="b"), 429, "queue_full")
        (effect,) = client.effects(pair["model"], pair["dataset"], "a").effects
        assert effect.values == pytest.approx([2 * point for point in effect.grid]) and progress


def test_importing_the_client_loads_no_engine():
    program = "import sys; from effectd import Client; print({'onnxruntime', 'numba', 'fastapi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_rows_may_be_a_frame_in_any_format(service):
    pair = service.pair(formula("a * b"), {"a": [1, 2], "b": [3, 4]})
    with Client(service.url) as client:
        text = client.fetch("whatif", *pair.values(), "csv", rows=pd.DataFrame({"a": [5], "b": [7]}))
    assert set(pd.read_csv(io.BytesIO(text)).prediction) == {35}
