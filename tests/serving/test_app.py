"""Reloads, metrics and categories, with the app in this process."""

from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from textclf.model.storage.folder import read_model, write_model
from textclf.serving.app import Limits, create_app
from textclf.serving.live_model import LiveModel

from model_kinds import KINDS, fitted

ROW = {"text": "tasty soup", "channel": "web", "member": True}


def served(folder, token=None):
    live = LiveModel(folder)
    return live, TestClient(create_app(live, Limits(10**6, 256, 4), token))


def save(folder, kind, **layout):
    fitted(kind).save(folder)
    if layout:
        model = read_model(folder)
        write_model(folder, replace(model, data={"layout": model.layout | layout}))


def counts(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name.endswith("_total"))
    return {(sample.name.removeprefix("textclf_"), *sample.labels.values()): sample.value for sample in samples}


AS_CATEGORIES = [{"column": name, "kind": "category"} for name in ("channel", "member")]


@pytest.mark.parametrize(
    ("old", "new", "layout", "cause"),
    [
        ("ngram", "columns", {}, "needs the new column 'channel'"),
        ("columns", "columns", {"feature_columns": AS_CATEGORIES}, "reads 'member' as a category"),
        ("ngram", "ngram", {"text_columns": ["subject", "body"]}, "made of 'subject'"),
        ("hierarchy", "ngram", {}, "lack 'path'"),
        ("ordered", "ngram", {}, "lack 'expected'"),
    ],
    ids=range(5),
)
def test_a_reload_that_would_break_the_clients_is_refused(tmp_path, caplog, old, new, layout, cause):
    save(tmp_path, old)
    live, client = served(tmp_path)
    before = client.post("/predict", json={"rows": [ROW]}).json()["predictions"]
    save(tmp_path, new, **layout)
    live.reload()
    assert cause in caplog.text and client.get("/health").json()["reload_failed"]
    assert client.post("/predict", json={"rows": [ROW]}).json()["predictions"] == before
    assert counts(client)["reloads_total", "failed"] == 1


@pytest.mark.parametrize(("kind", "cause"), [("multi-label", "lack 'label'"), ("pairs", "It takes pairs")])
def test_a_reload_keeps_to_single_texts_and_single_labels(tmp_path, caplog, small, kind, cause):
    save(tmp_path, "ngram")
    live, client = served(tmp_path)
    small("ngram").fit(*KINDS[kind].rows(30, 0)).save(tmp_path)
    live.reload()
    assert cause in caplog.text
    assert client.post("/predict", json={"texts": ["tasty soup"]}).json()["predictions"][0]["label"] == "food"


def test_rows_keep_their_names_after_a_reload_that_renames_the_text_and_drops_columns(tmp_path):
    save(tmp_path, "columns", text_columns=["review"])
    live, client = served(tmp_path)
    save(tmp_path, "ngram", text_columns=["body"])
    live.reload()
    response = client.post("/predict", json={"rows": [{"review": "tasty soup", "channel": "web", "member": True}]})
    assert response.json()["predictions"][0]["label"] == "food"
    assert response.headers["Textclf-Model"] == read_model(tmp_path).checksum


def test_every_count_is_zero_from_the_start_and_for_a_new_label(tmp_path):
    save(tmp_path, "ngram")
    live, client = served(tmp_path)
    found = counts(client)
    assert set(found.values()) == {0}
    assert {("reloads_total", "loaded"), ("reloads_total", "failed"), ("labels_total", "tech")} <= found.keys()
    assert {("requests_total", status) for status in ("200", "401", "408", "413", "422", "500", "503")} <= found.keys()
    save(tmp_path, "ordered")
    live.reload()
    assert counts(client)["labels_total", "10"] == 0


def test_an_unknown_category_is_reported_and_the_known_ones_need_the_token(tmp_path):
    save(tmp_path, "columns")
    _, client = served(tmp_path, "sesame")
    assert client.get("/categories").status_code == 401 and "shop" not in client.get("/health").text
    client.headers["Authorization"] = "Bearer sesame"
    assert client.get("/categories").json() == {"channel": ["shop", "web"], "member": ["false", "true"]}
    rows = [ROW | {"channel": value} for value in ("Web", "", "fax")]
    (warning,) = client.post("/predict", json={"rows": rows}).json()["warnings"]
    assert warning["code"] == "unknown_category" and "'channel' is unknown in 1 of the 3" in warning["message"]
    assert client.post("/predict", json={"rows": [], "explain": True}).json() == {"predictions": [], "notes": []}
