import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from effectd.storage.registry import Registry
from effectd.storage.stores import DirectoryStore
from tests.storage import registries
from tests.support.graphs import formula
from tests.support.oracle import assert_problem
from tests.support.processes import Process, Service, environment

TABLE = b"a,b\n1,2\n3,4\n"


def test_ids_follow_content_and_metadata_and_names_follow_uploads(service):
    first, again = service.upload("model", formula("a + 101"), "moving"), service.upload("model", formula("a + 101"))
    assert (first.status_code, again.status_code, first.json()["id"]) == (201, 200, again.json()["id"])
    assert service.register("model", formula("a + 101"), link="exp") != first.json()["id"]
    pair = {"model": "moving", "dataset": service.register("dataset", TABLE)}
    before = service.ask("effects", pair)
    service.register("model", formula("a + 202"), "moving")
    after = service.http.get("/v1/effects", params=pair, headers={"If-None-Match": before.headers["etag"]})
    assert [answer.json()["effects"][0]["values"] for answer in (before, after)] == [[102, 104], [203, 205]]
    assert service.result("effects", pair | {"model": first.json()["id"]})["model"]["name"] is None


def test_deleting_ends_cached_answers_and_frees_the_files(service):
    dataset, before = (
        service.register("dataset", TABLE),
        set(service.storage.rglob("*.json")) | set(service.storage.glob("blobs/*")),
    )
    pair = {"model": service.register("model", formula("a + 303"), "doomed"), "dataset": dataset}
    service.register("model", formula("a + 303"), "twin")
    etag = service.ask("effects", pair).headers["etag"]
    assert service.http.delete("/v1/models/twin").status_code == 204
    assert service.http.get("/v1/models/doomed").json()["names"] == ["doomed"]
    assert service.http.delete("/v1/models/doomed").status_code == 204
    for reference in pair["model"], "doomed":
        assert_problem(
            service.http.get("/v1/effects", params=pair | {"model": reference}, headers={"If-None-Match": etag}),
            404,
            "model_not_found",
        )
        assert_problem(service.http.delete(f"/v1/models/{reference}"), 404, "model_not_found")
    assert set(service.storage.rglob("*.json")) | set(service.storage.glob("blobs/*")) == before


def test_pages_cover_everything_once(service):
    for number in range(5):
        service.register("dataset", b"a\n%d\n" % number)
    found, token = [], ""
    while token is not None:
        page = service.http.get("/v1/datasets", params={"page_size": 3, "page_token": token}).json()
        assert 0 < len(page["items"]) <= 3
        found, token = found + page["items"], page["next_page_token"]
    assert found == service.http.get("/v1/datasets", params={"page_size": 1000}).json()["items"]


def test_features_for_drop_downs(service, demo):
    features = {row["feature"]: row for row in service.http.get("/v1/features", params=demo).json()}
    assert features["hour"] == {
        "feature": "hour",
        "column": "hour",
        "kind": "numeric",
        "min": 0,
        "max": 23,
        "levels": None,
        "missing": 0,
    }
    assert features["weather"]["levels"] == ["clear", "cloudy", "rain"] and "rentals" not in features


@pytest.mark.parametrize("name", ["../up", "..", " padded", "m_" + "0" * 32, "x" * 129, "a\tb"])
def test_a_bad_name_is_refused(service, name):
    assert_problem(service.upload("dataset", TABLE, name), 422, "invalid_parameter", "`name`")


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        ({"metadata": "{"}, "JSON"),
        ({"metadata": '{"feature_name": ["a"]}'}, "Did you mean 'feature_names'"),
        ({"link": "exp"}, "'link'"),
    ],
)
def test_bad_fields_are_refused(service, data, phrase):
    assert_problem(
        service.http.post("/v1/models", files={"file": formula("a")}, data=data), 422, "invalid_parameter", phrase
    )


def test_the_stored_fixture_opens_whole(tmp_path):
    """A registry in format 1, as a release wrote it. Never rewrite it: add a folder for a new format."""
    shutil.copytree(Path(__file__).parent / "registry-format-1", tmp_path / "storage")
    with Service(tmp_path, workers=1) as service:
        found = {
            name: service.effect({"model": name, "dataset": "rows"}, feature="a", grid=[0, 2])
            for name in ("trees", "weights", "formula")
        }
        assert {name: (effect["engine"], effect["values"]) for name, effect in found.items()} == {
            "trees": ("trees", [1, 5]),
            "weights": ("dense", [6, 10]),
            "formula": ("onnxruntime", [0.5, 4.5]),
        }
        assert service.effect({"model": "formula", "dataset": "rows"}, feature="town")["grid"] == ["Zürich", "007"]
        uploads = [
            path.read_bytes() for path in service.storage.glob("blobs/*") if path.read_bytes().startswith(b"a;b")
        ]
        blobs, again = set(service.storage.glob("blobs/*")), service.upload("dataset", uploads[0], "again")
        assert (again.status_code, again.json()["id"]) == (200, "d_efea05a40740a76e390ee1ebb45a15cd")
        assert sorted(again.json()["names"]) == ["again", "rows"] and set(service.storage.glob("blobs/*")) == blobs


def grouped(service, dataset, **parameters):
    effects = service.effects({"model": "sum", "dataset": dataset}, feature="a", grid=[0], **parameters)
    return {effect["group"]: effect["values"][0] for effect in effects}


def test_a_file_that_format_1_misread_gets_a_new_id_and_the_old_one_keeps_its_values(tmp_path):
    """The release wrote this registry from `registries.MISREAD`, and took its total for a row."""
    shutil.copytree(Path(__file__).parent / "registry-format-1-misread", tmp_path / "storage")
    with Service(tmp_path, workers=1) as service:
        old = service.http.get("/v1/datasets/rows").json()["id"]
        assert grouped(service, old, filter="day>=2026-02-01") == {None: (8448 + 3313) / 2}
        first, again = (service.upload("dataset", registries.MISREAD, "rows") for _ in range(2))
        assert (first.status_code, again.status_code) == (201, 200) and old != first.json()["id"] == again.json()["id"]
        assert (grouped(service, "rows"), grouped(service, old)) == ({None: 15219 / 3}, {None: 15219 / 2})
        assert json.loads((service.storage / "format.json").read_text()) == {"version": 2}


def test_the_stored_fixture_in_format_2_opens_whole(tmp_path):
    """`python -m tests.storage.registries FOLDER` wrote it. Once it is released, never rewrite it."""
    shutil.copytree(Path(__file__).parent / "registry-format-2", tmp_path / "storage")
    with Service(tmp_path, workers=1) as service:
        assert grouped(service, "text", group_by="town") == {"007": 0.5, "Zürich": 0.12, "(missing)": 0.07}
        assert grouped(service, "text", filter="day>2026-03-31") == {None: 0.12}
        assert list(grouped(service, "typed", group_by="size").items()) == [("small", 2), ("large", 1)]
        assert grouped(service, "typed", group_by="region") == {"NA": 1, "(missing)": 2}
        assert grouped(service, "typed", filter=["rate<=0.2", "day==2026-02-10"]) == {None: 1}
        again = service.upload("dataset", registries.TEXT, **registries.TEXT_METADATA)
        assert (again.status_code, again.json()["names"]) == (200, ["text"])


def test_a_newer_format_is_left_alone(tmp_path):
    (tmp_path / "format.json").write_text('{"version": 99}')
    with Process(
        [sys.executable, "-m", "effectd", "serve"], tmp_path / "log", environment(storage=tmp_path)
    ) as started:
        assert started.process.wait(30) == 1
    assert "format 99" in started.log.read_text()


def test_only_old_orphans_are_swept(tmp_path):
    shutil.copytree(Path(__file__).parent / "registry-format-1", tmp_path, dirs_exist_ok=True)
    kept, store = set(tmp_path.glob("*/*")), DirectoryStore(tmp_path)
    for key in "blobs/old", "partial/old":
        store.write(key, b"left by a crash")
    for path in tmp_path.glob("*/*"):
        os.utime(path, (0, time.time() - 2 * 86400))
    store.write("blobs/new", b"being registered")
    Registry(store).remove_orphans()
    assert set(tmp_path.glob("*/*")) == kept | {tmp_path / "blobs/new"}
