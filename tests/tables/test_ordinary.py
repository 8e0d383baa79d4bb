"""Small tables as people save them, each with its right answer."""

import json

import pytest


def test_every_ordinary_table_gives_the_right_answer(service, shared):
    folder, wrong = shared / "ordinary", {}

    def ask(case, **metadata):
        model = service.register(
            "model", (folder / "sum.onnx").read_bytes(), feature_names=["x", "z"], categories=case.get("categories", {})
        )
        metadata |= case.get("dataset_metadata", {})
        dataset = service.register("dataset", (folder / case["file"]).read_bytes(), **metadata)
        pair = {"model": model, "dataset": dataset}
        return service.ask("effects", pair, feature="x", grid=[0], **case.get("request", {})).json()

    for case in json.loads((folder / "cases.json").read_text()):
        answer, settling = ask(case), case.get("must_ask_for") or case.get("may_ask_for")
        if "must_ask_for" in case or (settling and "detail" in answer):
            assert all(f"`{name}`" in answer.get("detail", "") for name in settling), case["file"]
            answer = ask(case, **settling)
        found = {
            effect["group"] or "": {"rows_used": effect["rows_used"], "value": pytest.approx(effect["values"][0])}
            for effect in answer.get("effects", [])
        }
        if found != case["right"]:
            wrong[case["file"]] = answer.get("detail", found)
    assert wrong == {}
