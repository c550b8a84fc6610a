"""What `suggest`, `predict`, `compare` and `inspect` write is read back as it was meant, with no flag."""

import csv
import json
import random
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle
from pathlib import Path

import openpyxl
import pytest

import textclf
from textclf import InputError
from textclf.data.opening import open_dataset
from textclf.model.head import Head
from textclf.model.labels.single import Argmax, SingleLabel
from textclf.support.spreadsheets import inert, original
from textclf.training.context import RunContext
from textclf.training.runs.training_request import TrainingRequest
from textclf_cli.labelling_files import write_labelling_file

from conftest import make_rows
from model_routes import command

TABLES = ("csv", "tsv", "xlsx", "jsonl")
STARTS = ("", "@shop ", "=", "'-", '"so" ', "tab\t", "line\n")


@dataclass(frozen=True)
class Shape:
    # The label for each of the topics food, sport and tech.
    labels: tuple
    # The keywords that read the user's own table.
    reading: dict


SHAPES = {
    "signs": Shape(("+1", "-1", "=0"), {}),
    "commas": Shape(("red, dry", "007", "1.10"), {}),
    "multi-label": Shape((["0", "1"], ["1", "x, y"], ["+z"]), {}),
    "hierarchy": Shape(("other", "ball", "other"), {"parent_column": "team"}),
    "pairs": Shape(("a", "b", "c"), {"pair_column": "channel", "text_column": ["subject", "body"]}),
    "columns": Shape(("a", "b", "c"), {"feature_column": ["channel", "score"]}),
}


def write_table(path, shape, seed, *, labelled=True, shift=0):
    """With `shift`, every fifth label is wrong."""
    texts, topics = make_rows(45, seed)
    rng, rows = random.Random(seed), []
    for number, (text, topic) in enumerate(zip(texts, topics, strict=True)):
        kind = (number + shift * (number % 5 == 0)) % 3
        label = shape.labels[kind]
        row = {"ticket": number, "body": f"{STARTS[number % 7]}{text} n{number}", "channel": rng.choice(["web", "+x"])}
        row |= {"subject": f"about {topic}"} if "text_column" in shape.reading else {}
        row |= {"score": f"{rng.randint(1, 9)},125" if number else "0,5"} if "feature_column" in shape.reading else {}
        if labelled:
            row |= {"team": ["shop", "club", "lab"][kind]} if "parent_column" in shape.reading else {}
            row["intent"] = json.dumps(label) if isinstance(label, list) else label
        rows.append(row)
    write_rows(path, rows)
    return path


def write_rows(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], delimiter="\t" if str(path).endswith("tsv") else ",")
        writer.writeheader()
        writer.writerows(rows)


def flags(shape):
    named = {name: [value] if isinstance(value, str) else value for name, value in shape.reading.items()}
    return [f"--{name.replace('_', '-')}={value}" for name, values in named.items() for value in values]


@dataclass(frozen=True)
class Project:
    shape: Shape
    folder: Path
    # The rows of pool.csv with their true labels, which new.csv also has.
    truth: textclf.Corpus
    answers: list

    def assert_holds(self, path, labels, least=1):
        """Read alone, as `train` does, and as the model's data, as `evaluate` does."""
        layout = json.loads((self.folder / "model/model.json").read_bytes())["data"]["layout"]
        for corpus in (textclf.read(path), textclf.read(path, like=layout)):
            rows = [self.truth.texts.index(text) for text in map(self._as_in_truth, corpus.texts)]
            assert len(rows) >= least and {item.code for item in corpus.warnings} <= {
                "predicted_labels",
                "label_under_two_parents",
                "skipped_rows",
            }
            assert self.paths(corpus, corpus.labels) == self.paths(self.truth, [labels[row] for row in rows])

    def _as_in_truth(self, text):
        return dict(zip(self.truth.texts[0], text.values(), strict=True)) if isinstance(text, dict) else text

    @staticmethod
    def paths(corpus, labels):
        paths = corpus.layout.get("label_paths", {})
        return [sorted(label) if isinstance(label, list) else paths.get(label, [label]) for label in labels]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    @cache
    def make(name):
        shape, folder = SHAPES[name], tmp_path_factory.mktemp("project")
        write_table(folder / "train.csv", shape, 0)
        write_table(folder / "pool.csv", shape, 1, labelled=False)
        # The other model has the labels in another order, so that every answer changes.
        write_table(folder / "other.csv", replace(shape, labels=shape.labels[1:] + shape.labels[:1]), 0)
        for model, data in (("model", "train.csv"), ("other", "other.csv")):
            request = TrainingRequest([str(folder / data)], {"model": "ngram"}, {}, shape.reading)
            (folder / model).mkdir()
            replace(request.job(request.settings()), folder=folder / model).carry_out(RunContext())
        truth = textclf.read(write_table(folder / "new.csv", shape, 1), **shape.reading)
        return Project(shape, folder, truth, list(textclf.Predictor(folder / "model").predict(truth.texts)))

    return make


def fill_in(path, label_of):
    """As a person does: only the label, by the row's ticket. None passes over the row."""
    if path.suffix == ".json":
        tasks = json.loads(path.read_bytes())
        for task in tasks:
            if (label := label_of(task["data"])) is not None:
                (result,) = task["predictions"][0]["result"]
                choices = label if isinstance(label, list) else [label]
                task["annotations"] = [{"result": [result | {"value": {"choices": choices}}]}]
        path.write_text(json.dumps(tasks))
        return

    def typed(row):
        label = label_of(row)
        if isinstance(label, list):
            return json.dumps(label) if any("," in part for part in label) else ", ".join(label)
        return label

    if path.suffix == ".xlsx":
        workbook = openpyxl.load_workbook(path)
        header, *rows = workbook.active.iter_rows()
        for row in rows:
            cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
            if (label := typed({"ticket": cells["ticket"].value})) is not None:
                cells["label"].value, cells["label"].data_type = label, "s"
        workbook.save(path)
    elif path.suffix == ".jsonl":
        rows = map(json.loads, path.read_text("utf-8").splitlines())
        path.write_text("\n".join(json.dumps(row | {"label": typed(row)}) for row in rows))
    else:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))
        write_rows(path, [row | {"label": typed(row)} for row in rows])


@pytest.mark.parametrize("name", SHAPES)
def test_a_partly_filled_file_from_suggest_gives_the_labels_that_were_typed(project, name, tmp_path):
    case = project(name)
    for suffix in (*TABLES, "json"):
        out = tmp_path / f"round.{suffix}"
        command("suggest", case.folder / "model", case.folder / "pool.csv", "--count", 45, "--out", out)
        with pytest.raises(InputError, match="no row has a label yet"):
            textclf.read(out)
        beside = [case.folder / "train.csv", out]
        assert len(textclf.read(beside, label_column="intent", **case.shape.reading)) == 45
        fill_in(out, lambda row: case.truth.labels[int(row["ticket"])] if int(row["ticket"]) else None)
        case.assert_holds(out, case.truth.labels, least=44)
        both = textclf.read(beside, label_column="intent", **case.shape.reading)
        assert len(both) == 89 and set(map(str, both.labels)) == set(map(str, case.truth.labels))


@pytest.mark.parametrize("name", SHAPES)
def test_predictions_read_back_with_the_true_labels_or_else_the_answers(project, name, tmp_path):
    case = project(name)
    for first, second in (("tsv", "csv"), ("xlsx", "jsonl")):
        out = tmp_path / f"out.{first}"
        command("predict", case.folder / "model", case.folder / "pool.csv", "--top-k", 2, "--out", out)
        case.assert_holds(out, case.answers, least=45)
        out = tmp_path / f"out.{second}"
        command("predict", case.folder / "other", case.folder / "new.csv", "--out", out)
        case.assert_holds(out, case.truth.labels, least=45)
    assert json.loads(command("evaluate", case.folder / "model", out, "--json"))["accuracy"] > 0.8


@pytest.mark.parametrize(("name", "suffix"), list(zip(SHAPES, cycle(TABLES))))
def test_changed_rows_and_suspects_read_back_with_their_labels(project, name, suffix, tmp_path):
    case, out = project(name), tmp_path / f"out.{suffix}"
    command("compare", case.folder / "other", case.folder / "model", case.folder / "new.csv", "--out", out)
    case.assert_holds(out, case.truth.labels, least=12)
    noisy = write_table(tmp_path / "noisy.csv", case.shape, 1, shift=1)
    command("inspect", noisy, "--find-label-errors", "--out", out, *flags(case.shape))
    case.assert_holds(out, textclf.read(noisy, **case.shape.reading).labels, least=3)


def test_large_predictions_keep_their_feature_columns(project, tmp_path):
    folder = project("columns").folder
    command("predict", folder / "model", folder / "new.csv", "--out", tmp_path / "out.csv")
    assert list(open_dataset(str(tmp_path / "out.csv"), megabytes=0).rows.columns) == ["channel", "score"]


def test_a_models_answers_are_no_truth_for_compare(project, tmp_path):
    folder = project("signs").folder
    command("predict", folder / "model", folder / "pool.csv", "--out", tmp_path / "out.csv")
    assert (
        json.loads(command("compare", folder / "model", folder / "other", tmp_path / "out.csv", "--json"))["old"]
        is None
    )


def test_an_input_column_that_is_called_label_is_kept(tmp_path):
    write_rows(tmp_path / "pool.csv", [{"text": "tasty soup", "label": "web"}])
    chosen = [{"index": 0, "text": "tasty soup", "reason": "random", "label": "food", "score": 0.5}]
    pool = textclf.read(tmp_path / "pool.csv", labels="ignore")
    write_labelling_file(tmp_path / "out.jsonl", pool, chosen, [Head([], Argmax(SingleLabel(["food", "tech"])))])
    assert json.loads((tmp_path / "out.jsonl").read_bytes()).items() >= {"input_label": "web", "label": None}.items()


@pytest.mark.parametrize("cell", ["+1", "-1", "'-1", "'+1", "''=1", "'tis", "'", "", " =1", "\tx"])
def test_an_escaped_cell_comes_back_as_it_was(cell):
    assert original(inert(cell)) == cell


def test_named_labels_join_the_numbered_ones_that_the_model_was_trained_on(tmp_path):
    (tmp_path / "first.csv").write_text("text,label\ntasty soup,0\nlate goal,1\n")
    (tmp_path / "round.csv").write_text("text,label,suggested_as\nthe match,sport,random\n")
    corpus = textclf.read([tmp_path / "first.csv", tmp_path / "round.csv"], label_names=["food", "sport"])
    assert corpus.labels == ["food", "sport", "sport"]


def test_other_files_keep_their_apostrophes(tmp_path):
    (tmp_path / "in.csv").write_text("text,label\n'=one two,a\nthree four,b\n")
    assert textclf.read(tmp_path / "in.csv").texts[0] == "'=one two"
