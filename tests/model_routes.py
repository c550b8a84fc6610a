"""Each way to a model, as a check that it gives that model's answers. A new route is one more line in `ROUTES`."""

import csv
import json
import pickle
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import textclf
from textclf.export.formats import FORMATS
from textclf.serving.app import Limits, create_app
from textclf.serving.live_model import LiveModel
from textclf.training.context import RunContext
from textclf.training.runs.training_request import TrainingRequest
from textclf_cli.app import app

from awkward_rows import awkward_rows, in_javascript
from model_kinds import ASKED, TRAFFIC, TRAINING, Kind


@dataclass(frozen=True)
class Case:
    kind: Kind
    classifier: textclf.TextClassifier
    # It holds the model, as `model`, and is the working directory.
    folder: Path

    @property
    def X(self):
        return self.kind.rows(*ASKED)[0]

    @property
    def y(self):
        return self.kind.rows(*ASKED)[1]

    @property
    def records(self):
        return self.classifier.classify(self.X, top_k=2)

    @property
    def labels(self):
        return label_sets(self.records)

    @property
    def is_right(self):
        truth = [set(label) if isinstance(label, list) else {label} for label in self.y]
        return np.array([given == true for given, true in zip(self.labels, truth, strict=True)])

    @property
    def accuracy(self):
        return self.is_right.mean()

    def file(self, rows=ASKED):
        return self.kind.write(self.folder / f"rows-{rows[1]}.jsonl", *rows)


def label_sets(records):
    return [set(record.get("labels") or [record.get("label")]) - {None} for record in records]


def nearly(records, tolerance=1e-5):
    return json.loads(json.dumps(records), parse_float=lambda digits: pytest.approx(float(digits), abs=tolerance))


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def in_python(model, case, X=None):
    X = case.X if X is None else X
    assert model.classify(X, top_k=2) == nearly(case.records)
    given = [set(labels) if isinstance(labels, list) else {labels} - {model.no_answer_} for labels in model.predict(X)]
    assert given == case.labels
    likeliest = [record["top"][0]["score"] for record in case.records]
    np.testing.assert_allclose(model.predict_proba(X).max(axis=1), likeliest, atol=1e-5)


def through_numpy(case):
    X = np.empty(len(case.X), object)
    X[:] = case.X
    in_python(case.classifier, case, X)


def predict(case):
    lines = command("predict", "model", *case.file(), "--top-k", 2).splitlines()
    assert list(map(json.loads, lines)) == nearly(case.records)


def predict_to_a_file(case):
    command("predict", "model", *case.file(), "--out", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    cells = [row["predicted_label"] for row in rows]
    assert [set(json.loads(cell) if cell.startswith("[") else filter(None, [cell])) for cell in cells] == case.labels
    assert [row.get("predicted_reason") or None for row in rows] == [record.get("reason") for record in case.records]


def evaluate(case):
    printed = json.loads(command("evaluate", "model", *case.file(), "--json", "--report", "report.html"))
    figures = (
        printed["accuracy"],
        case.classifier.evaluate(case.X, case.y).accuracy,
        case.classifier.score(case.X, case.y),
    )
    assert figures == pytest.approx([case.accuracy] * 3)
    assert f"{case.accuracy:.1%}" in Path("report.html").read_text("utf-8")


def compare(case):
    result = json.loads(command("compare", "model", "model", *case.file(), "--json"))
    scorer = case.classifier._scorer
    unseen = np.flatnonzero(~scorer.model.seen.has(scorer.rows_of(case.X)))
    labels, is_right = case.labels, case.is_right
    counts = Counter({label: row["new_answers"] for label, row in result["per_label"].items()})
    assert counts == Counter(label for row in unseen for label in labels[row])
    assert (result["changed"], result["new"]["accuracy"]) == (0, pytest.approx(is_right[unseen].mean()))


def suggest(case):
    suggestions = case.classifier.suggest(case.X, 20)
    assert len(suggestions) == 20
    for item in suggestions:
        # A person who labels is shown even an answer that would be withheld.
        labels, given = item["label"], case.labels[item["index"]]
        assert (set(labels) if isinstance(labels, list) else {labels}) == given or not given


def trends(case):
    shares = json.loads(command("trends", "model", *case.file(), "--json"))["overall"]["shares"]
    in_python = textclf.trends(case.classifier, case.X).overall.shares
    assert shares == nearly({str(label): vars(share) for label, share in in_python.items()}, 1e-3)
    # A withheld answer still says something of the share.
    if not case.classifier._scorer.model.head.decision.abstention:
        counted = Counter({label: share["counted"] for label, share in shares.items()})
        assert counted == Counter(label for labels in case.labels for label in labels)


def serve(case):
    client = TestClient(create_app(LiveModel(case.folder / "model"), Limits(10**6, 1000, 4)))
    body = {"rows" if isinstance(case.X[0], dict) else "texts": case.X, "top_k": 2}
    assert client.post("/predict", json=body).json()["predictions"] == nearly(case.records)


def calibrate(case):
    goals = case.kind.goals or {}
    flags = [f"--min-recall={label}={value}" for label, value in goals.get("min_recall", {}).items()]
    flags += [f"--{name.replace('_', '-')}={goals[name]}" for name in ("min_precision", "fallback") if name in goals]
    command("calibrate", "model", *case.file(TRAFFIC), *flags, "--out", "again")
    by_python = textclf.load("model").calibrate(*case.kind.rows(*TRAFFIC), **goals).classify(case.X, top_k=2)
    assert textclf.Predictor("again").classify(case.X, top_k=2) == nearly(by_python)
    assert_same_kind_of_model("again", case)
    assert case.kind.goals is None or by_python == nearly(case.records)


def go_on_from(case):
    """What `textclf train --from` does, without its child process."""
    path, *flags = case.file(TRAINING)
    options = {"parent": "model", "validation": str(case.file((150, 4))[0])}
    request = TrainingRequest([str(path)], options, {}, {"pair_column": "pair"} if flags else {})
    job = request.job(request.settings())
    (case.folder / "next").mkdir()
    assert type(job)(**vars(job) | {"folder": case.folder / "next"}).carry_out(RunContext()).saved
    assert_same_kind_of_model("next", case)


def assert_same_kind_of_model(folder, case):
    """It has been fitted again, so close calls may go the other way."""
    old, new = (json.loads(Path(name, "model.json").read_bytes())["heads"][0] for name in ("model", folder))
    assert {stage["kind"] for stage in old["stages"]} <= {stage["kind"] for stage in new["stages"]}
    assert (new["labels"], new["goals"], new["decision"]["pick"]) == (
        old["labels"],
        old["goals"],
        old["decision"]["pick"],
    )
    assert bool(new["decision"]["abstention"]) == bool(old["decision"]["abstention"])
    X, y = case.kind.rows(600, 5)
    assert textclf.load(folder).score(X, y) > case.classifier.score(X, y) - 0.1


def export(form, case):
    out = case.folder / f"export{FORMATS[form].suffix or ''}"
    printed = json.loads(command("export", "model", "--to", form, "--out", out, "--check", *case.file(), "--json"))
    found = FORMATS[form].run(out, case.classifier._scorer.rows_of(case.X))
    classes = case.classifier.classes_ if case.classifier.scale_ is None else case.classifier.scale_
    same = np.mean([set(classes[row]) == own for row, own in zip(found.labels, case.labels, strict=True)])
    assert printed["same_labels"] == pytest.approx(same)
    # In 8 bits a close call may go the other way, and the export says how often.
    assert same >= (0.95 if form == "int8" or case.classifier._scorer.model.is_int8 else 1)
    if form in ("onnx", "savedmodel"):
        assert_same_decisions(FORMATS[form], out, case, is_whole=not printed["left_out"])


def assert_same_decisions(form, out, case, is_whole):
    """Every output of a graph, on awkward rows too. Without all the model's doubts, only the labels are the same."""
    scorer = case.classifier._scorer
    rows, classes = [*case.X, *awkward_rows(scorer.model)], scorer.model.head.space.classes
    records, outputs = case.classifier.classify(rows), form.run(out, scorer.rows_of(rows))
    same = [set(np.array(classes)[row]) == own for row, own in zip(outputs.labels, label_sets(records), strict=True)]
    assert np.mean(same) >= (0.95 if scorer.model.is_int8 else 1)
    if scorer.model.is_int8 or not is_whole:
        return
    np.testing.assert_allclose(outputs.probabilities, scorer.predict_proba(scorer.rows_of(rows)), atol=1e-4)
    for row, record in enumerate(records):
        found = {name: array[row] for name, array in outputs.arrays.items()}
        if "label" in record:
            assert found["withheld"] == (record["label"] is None)
            assert found["probabilities"][found["choice"]] == pytest.approx(record["score"], abs=1e-4)
        assert found.get("levels", 0) == len(record.get("path", ()))
        assert found.get("expected", 0) == pytest.approx(record.get("expected", 0), abs=1e-3)


def javascript(case):
    model = case.classifier._scorer.model
    rows = [*case.X, *awkward_rows(model)]
    (found,) = in_javascript({"folder": "model", "rows": rows, "options": {"topK": 2}})
    if "TextclfError" in found:
        raise textclf.InputError(found["TextclfError"])
    assert found == nearly(case.classifier.classify(rows, top_k=2), 0.02 if model.is_int8 else 1e-4)


ROUTES = {
    "Predictor": lambda case: in_python(textclf.Predictor("model"), case),
    "load": lambda case: in_python(textclf.load("model"), case),
    "pickle": lambda case: in_python(pickle.loads(pickle.dumps(textclf.Predictor("model"))), case),
    "numpy": through_numpy,
    "predict": predict,
    "predict --out": predict_to_a_file,
    "evaluate": evaluate,
    "compare": compare,
    "suggest": suggest,
    "trends": trends,
    "serve": serve,
    "calibrate": calibrate,
    "from": go_on_from,
    "javascript": javascript,
    **{form: partial(export, form) for form in FORMATS},
}
