"""A model with several targets gives the same answers on every route."""

import csv
import json
import pickle
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient

import textclf
from textclf.export.formats import FORMATS
from textclf.serving.app import Limits, create_app
from textclf.serving.live_model import LiveModel

from awkward_rows import in_javascript
from conftest import stress_except
from model_routes import command, label_sets, nearly
from several_targets import TARGETS, fitted, survey, write_survey

pytestmark = pytest.mark.slow

ASKED = survey(90, 2, gaps=False)
TEXTS = ASKED["text"].tolist()


@dataclass(frozen=True)
class Case:
    model: str
    classifier: textclf.TextClassifier
    records: list

    def labels(self, name):
        return label_sets([record["targets"][name] for record in self.records])

    def accuracy(self, name):
        truth = [set(label) if isinstance(label, list) else {label} for label in ASKED[name]]
        return np.mean([given == true for given, true in zip(self.labels(name), truth, strict=True)])


@pytest.fixture
def case(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    classifier = fitted(request.param)
    classifier.save("model")
    write_survey(Path("asked.jsonl"), 90, 2, gaps=False)
    return Case(request.param, classifier, classifier.classify(TEXTS, top_k=2))


def in_python(open_model, case):
    model = open_model()
    assert model.classify(TEXTS, top_k=2) == nearly(case.records)
    frame = model.predict(TEXTS)
    assert list(frame) == model.targets_ == TARGETS
    for name, classes, scores in zip(TARGETS, model.classes_, model.predict_proba(TEXTS), strict=True):
        assert [set(cell) if isinstance(cell, list) else {cell} for cell in frame[name]] == case.labels(name)
        assert classes[scores.argmax(axis=1)].tolist() == [
            row["targets"][name]["top"][0]["label"] for row in case.records
        ]


def predict(case):
    lines = command("predict", "model", "asked.jsonl", "--top-k", 2).splitlines()
    assert list(map(json.loads, lines)) == nearly(case.records)
    command("predict", "model", "asked.jsonl", "--out", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [{row["predicted_topic"]} for row in rows] == case.labels("topic")
    assert [set(json.loads(row["predicted_mentions"])) for row in rows] == case.labels("mentions")
    assert [float(row["predicted_step_score"]) for row in rows] == nearly(
        [row["targets"]["step"]["score"] for row in case.records]
    )


def evaluate(case):
    printed = json.loads(command("evaluate", "model", "asked.jsonl", "--json", "--report", "report.html"))
    in_python = case.classifier.evaluate(TEXTS, ASKED[TARGETS])
    for name in TARGETS:
        assert (
            printed["targets"][name]["accuracy"]
            == in_python.targets[name].accuracy
            == pytest.approx(case.accuracy(name))
        )
        assert f"<h1><bdi>{name}</bdi>" in Path("report.html").read_text("utf-8")
    assert case.classifier.score(TEXTS, ASKED[TARGETS]) == pytest.approx(np.mean(list(map(case.accuracy, TARGETS))))


def compare(case):
    result = json.loads(
        command("compare", "model", "model", "asked.jsonl", "--json", "--report", "c.html", "--out", "c.csv")
    )
    assert {name: own["changed"] for name, own in result["targets"].items()} == dict.fromkeys(TARGETS, 0)


def suggest(case):
    for item in case.classifier.suggest(TEXTS, 20):
        assert {item["targets"]["topic"]["label"]} == case.labels("topic")[item["index"]]
        assert set(item["targets"]["mentions"]["label"]) == case.labels("mentions")[item["index"]]


def trends(case):
    printed = json.loads(command("trends", "model", "asked.jsonl", "--json", "--report", "t.html", "--out", "t.csv"))
    for name in TARGETS:
        counted = {label: share["counted"] for label, share in printed["targets"][name]["overall"]["shares"].items()}
        assert counted == {label: sum(label in map(str, own) for own in case.labels(name)) for label in counted}


def serve(case):
    client = TestClient(create_app(LiveModel(Path("model")), Limits(10**6, 1000, 4)))
    assert client.post("/predict", json={"texts": TEXTS, "top_k": 2}).json()["predictions"] == nearly(case.records)
    assert list(client.post("/predict", json={"texts": TEXTS[:1], "explain": True}).json()["notes"][0]) == TARGETS
    assert 'label="topic:food"' in client.get("/metrics").text


def calibrate(case):
    write_survey(Path("traffic.jsonl"), 420, 1)
    command("calibrate", "model", "traffic.jsonl", "--min-recall", "topic:food=0.97", "--out", "again")
    traffic = survey(420, 1)
    by_python = textclf.load("model").calibrate(traffic["text"], traffic[TARGETS], min_recall={"topic:food": 0.97})
    assert textclf.Predictor("again").classify(TEXTS) == nearly(by_python.classify(TEXTS))
    found = by_python.evaluate(TEXTS, ASKED[TARGETS]).targets["topic"].per_label["food"]["recall"]
    assert found > 0.85
    assert [bool(head.goals) for head in by_python._scorer.model.heads] == [True, False, False]


def go_on(case, count, seed):
    """With its earlier rows, or from stand-ins for them."""
    rows, fresh = survey(count, seed), survey(600, 5, gaps=False)
    updated = textclf.load("model").set_params(warm_start=True, verbose=False).fit(rows["text"], rows[TARGETS])
    assert list(updated.earlier_labels_) == TARGETS
    before, after = (model.evaluate(fresh["text"], fresh[TARGETS]).targets for model in (case.classifier, updated))
    assert all(after[name].headline[1] > before[name].headline[1] - 0.1 for name in TARGETS)


def export(form, case):
    out = Path(f"export{FORMATS[form].suffix or ''}")
    arguments = "export", "model", "--to", form, "--out", out, "--check", "asked.jsonl"
    if form == "keras" and case.model in ("ngram", "auto"):
        with pytest.raises(textclf.InputError, match="onnx or savedmodel"):
            command(*arguments)
        return
    command(*arguments)
    found = FORMATS[form].run(out, case.classifier._scorer.rows_of(TEXTS))
    classes = [(head.target, label) for head in case.classifier._scorer.model.heads for label in head.space.classes]
    wanted = np.array([[label in own for own in case.labels(name)] for name, label in classes]).T
    assert (found.labels == wanted).all(axis=1).mean() >= (0.9 if form == "int8" or case.model == "auto" else 1)
    assert form == "int8" or "step_expected" in found.arrays


def javascript(case):
    (found,) = in_javascript({"folder": "model", "rows": TEXTS, "options": {"topK": 2}})
    assert found == nearly(case.records, 0.02 if case.classifier._scorer.model.is_int8 else 1e-4)


ROUTES = {
    "Predictor": partial(in_python, lambda: pickle.loads(pickle.dumps(textclf.Predictor("model")))),
    "load": partial(in_python, lambda: textclf.load("model")),
    **{route.__name__: route for route in (predict, evaluate, compare, suggest, trends, serve, calibrate, javascript)},
    "from, with its rows": partial(go_on, count=520, seed=0),
    "from, without them": partial(go_on, count=150, seed=6),
    **{form: partial(export, form) for form in FORMATS},
}
# These differ only in how the members were trained, which no other route can tell.
ONLY = {"ernie": ("load", "onnx", "from, without them"), "auto": ("load", "onnx", "javascript", "from, without them")}
MODELS = stress_except(("ngram", "cnn", "frozen", *ONLY), "ngram", "cnn", "frozen")


@pytest.mark.parametrize("case", MODELS, indirect=True)
def test_every_target_is_learned_by_members_that_all_share(case):
    assert all(case.accuracy(name) > 0.45 for name in TARGETS)
    assert all("expected" in record["targets"]["step"] for record in case.records)
    assert case.model == "auto" or len(case.classifier._scorer.model.members) == 1


@pytest.mark.parametrize(
    ("case", "route"),
    [
        pytest.param(*model.values, route, marks=model.marks)
        for model in MODELS
        for route in ONLY.get(*model.values, ROUTES)
    ],
    indirect=["case"],
)
def test_a_route_gives_every_targets_answers(case, route):
    ROUTES[route](case)
