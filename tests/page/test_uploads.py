"""Uploading, replacing and removing models and datasets."""

import os

from playwright.sync_api import expect

from effectd.schemas.registry import DatasetMetadata, ModelMetadata
from tests.support.graphs import formula, linear
from tests.support.processes import as_csv

REGISTRY = "model=demo&dataset=demo&view=registry"
MARKUP = "<img src=x onerror=document.title='run'>"


def choose(form, content, name, label="File"):
    form.get_by_label(label, exact=True).set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def test_uploads_from_errors_to_curves_keep_nothing_for_the_next(visit, site):
    page, posts = visit(REGISTRY), []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    datasets, models = page.locator("#upload-dataset"), page.locator("#upload-model")
    for form, metadata in (datasets, DatasetMetadata), (models, ModelMetadata):
        expect(form.get_by_label("File", exact=True)).to_be_visible()
        assert set(form.evaluate("form => [...form.elements].map(field => field.name)")) > set(metadata.model_fields)

    datasets.get_by_label("Name", exact=True).fill("typed")
    choose(datasets, "".join(f"{n},{n % 3}\n" for n in range(40)).encode(), "table.csv")
    datasets.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("“Column names”")
    datasets.get_by_label("Column names").fill(f"{MARKUP}\tb\n")
    posts.clear()
    datasets.get_by_role("button", name="Upload").dblclick()
    expect(datasets).to_contain_text("Uploaded “typed”: 40 rows")
    expect(page.get_by_label("Dataset", exact=True)).to_have_value("typed")
    expect(page.get_by_label("Model", exact=True)).to_have_value("demo")
    expect(datasets.get_by_label("Column names")).to_be_empty()
    assert len(posts) == 1

    choose(models, linear([[0, 0.01, 0], [0.1, 0, 0.2]]), "net-1.2.onnx")
    models.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("“Feature names”")
    models.get_by_text("Or press the dataset's columns").click()
    for name in "b", MARKUP:
        models.get_by_role("button", name=name, exact=True).click()
    models.get_by_text("More settings").click()
    models.get_by_label("Link").select_option("softmax")
    expect(models.get_by_text("More settings")).to_contain_text("in use: Link")
    models.get_by_role("button", name="Upload").click()
    expect(models).to_contain_text("Uploaded “net-1.2”: ONNX, 2 features. Not verified.")

    choose(models, formula("2 * b"), "next.onnx")
    choose(models, b"b,score\n1,2\n2,4\n5,10\n", "sample.csv", "Sample")
    models.get_by_label("Expected scores").fill("score")
    models.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("row", name="next")).to_contain_text("Verified against a sample")
    links = [site.http.get(f"/v1/models/{name}").json()["metadata"]["link"] for name in ("net-1.2", "next")]
    assert links == ["softmax", None]

    page.get_by_role("link", name="net-1.2").click()
    page.get_by_label("Output", exact=True).select_option(index=2)
    page.get_by_label("Feature", exact=True).select_option(MARKUP)
    expect(page.locator("#view svg").first).to_contain_text(MARKUP)
    assert page.locator("img[src=x]").count() == 0 and page.title().startswith(MARKUP)


def test_a_replacement_is_asked_for_and_its_earlier_version_can_be_removed(visit, site):
    earlier = site.register("model", formula("5 * a + b"), "moving")
    site.register("dataset", as_csv({"a": [1, 2, 3], "b": [3, 1, 2]}), "still")
    other_tab = visit("model=moving&dataset=still")
    expect(other_tab.locator("#ranking li").first).to_contain_text("a4.08")

    page = visit("model=moving&dataset=still&view=registry", phone=True)
    form = page.locator("#upload-model")
    choose(form, formula("a + 7 * b"), "moving.onnx")
    for answer, outcome in ("Cancel", "Nothing was uploaded"), ("Replace", "Uploaded “moving”"):
        assert site.http.get("/v1/models/moving").json()["id"] == earlier
        form.get_by_role("button", name="Upload").tap()
        page.get_by_role("button", name=answer).tap()
        expect(form).to_contain_text(outcome)
    other_tab.get_by_role("link", name="Why rows disagree").click()
    expect(other_tab.locator("#ranking li").first).to_contain_text("b5.72")
    expect(other_tab.locator(f"#model [value={earlier}]")).to_contain_text("moving, earlier version (")

    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Remove the model moving, earlier version").tap()
    page.get_by_role("dialog").get_by_role("button", name="Remove").tap()
    expect(page.locator("#model-list")).not_to_contain_text("moving, earlier")
    assert [site.http.get(f"/v1/models/{name}").status_code for name in (earlier, "moving")] == [404, 200]


def test_pasted_names_are_shown_back_and_an_edited_file_is_named(visit, tmp_path):
    page = visit(REGISTRY)
    form = page.locator("#upload-model")
    for pasted, names in {
        "age,net income\n": ["age", "net income"],
        "age\tsize, in m²\r\n": ["age", "size, in m²"],
        "age\nsize, in m²\n\nowner's age\n": ["age", "size, in m²", "owner's age"],
        "Index(['age', 'size [m]',\n       \"owner's\"],\n      dtype='object')": ["age", "size [m]", "owner's"],
        "array(['age', 'b'], dtype=object)": ["age", "b"],
        "[np.str_('age'), np.str_('b')]": ["age", "b"],
        '["age", "gr\\u00f6\\u00dfe"]': ["age", "größe"],
        "'age', 'a, b'": ["age", "a, b"],
        'age,"a, b",c': ["age", "a, b", "c"],
        'c("age", "b")': ["age", "b"],
        "[age, b]": ["age", "b"],
        "age; b": ["age", "b"],
        "owner's age,driver's age": ["owner's age", "driver's age"],
    }.items():
        form.get_by_label("Feature names").fill(pasted)
        assert form.locator("output li").all_text_contents() == names, pasted
    form.get_by_label("Feature names").fill("Index(['a', 'b',\n ...\n 'z'], dtype='object', length=200)")
    expect(form.get_by_role("alert")).to_contain_text("cut short")

    form, file = page.locator("#upload-dataset"), tmp_path / "edited.csv"
    file.write_text("a\n1\n")
    os.utime(file, (1e9, 1e9))
    form.get_by_label("File").set_input_files(file)
    # The browser notes the file's time a moment after it is chosen, and at the latest when it is first read.
    assert form.get_by_label("File").evaluate("input => input.files[0].text()") == "a\n1\n"
    file.write_text("a\n1\n2\n")
    form.get_by_role("button", name="Upload").click()
    expect(form.get_by_role("alert")).to_contain_text("“edited.csv” has changed")
