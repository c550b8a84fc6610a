"""No e-mail address, long number or folder path can be read in what leaves the user's machine."""

import json
import os
import pickle
import tomllib
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import textclf
from textclf.data.examples import Examples
from textclf.model.model import Probes
from textclf.model.parts import FileWriter
from textclf.model.storage.folder import manifest_bytes, read_model
from textclf.model.storage.lock import lock_folder
from textclf.model.storage.manifest import to_manifest
from textclf.pretraining.job import PretrainingJob
from textclf.pretraining.mining import Objective
from textclf.pretraining.plan import plan_pretraining, pretraining_settings
from textclf.readers import Corpus
from textclf.recipe import resolve
from textclf.text.novelty import NoveltyDetector
from textclf.text.tokenizer import Tokenizer
from textclf.training.runs.folder import decide_action
from textclf.training.runs.training_request import TrainingRequest
from textclf_cli.app import app

from conftest import make_rows, write_rows
from contexts import resumable
from exports import export
from tiny_checkpoints import write_checkpoint

ROOT = Path(__file__).parents[1]
CARD, MAILBOX, FOLDER = "4532015112830366", "zeldaquux", "nightjar"
PLANTED = f"card {CARD} of {MAILBOX}@example.org in /srv/{FOLDER}/soup"


def planted_rows(count=90):
    texts, labels = make_rows(count)
    return [f"{text} {PLANTED}" if row % 6 == 0 else text for row, text in enumerate(texts)], labels


def readable(stored):
    """The private things among the bytes of a pickle, a zip file, or a folder without its logs."""
    if isinstance(stored, Path) and stored.is_file():
        with zipfile.ZipFile(stored) as archive:
            stored = b"".join(map(archive.read, archive.namelist()))
    elif isinstance(stored, Path):
        stored = b"".join(
            path.read_bytes() for path in stored.rglob("*") if path.is_file() and path.parent.name != "logs"
        )
    return [secret for secret in (CARD[:6], CARD[-6:], MAILBOX, FOLDER, str(ROOT)) if secret.encode() in stored]


@pytest.fixture
def private_folder(tmp_path):
    (folder := tmp_path / f"{FOLDER} project").mkdir()
    return folder


@pytest.fixture
def checkpoint(private_folder):
    (private_folder / "encoder").mkdir()
    return str(write_checkpoint(private_folder / "encoder"))


@pytest.mark.slow
def test_a_network_its_pickle_and_its_exports_give_nothing_away(small, tmp_path):
    texts, labels = planted_rows()
    texts[1:3] = ["sourdough 揉面 goal", "sourdough 揉面 wifi"]
    classifier = small("cnn", epochs=1).fit(texts, labels)
    classifier.save(tmp_path / "model")
    assert readable(tmp_path / "model") == readable(pickle.dumps(classifier)) == []
    # An export is refused unless it scores these as the model does.
    hashed = ["sourdough knead", "揉面发", f"{CARD} knead", f"{MAILBOX} knead", "knead", ""]
    for form in ("int8", "onnx", "keras", "savedmodel"):
        export(tmp_path / "model", form, tmp_path / f"export.{form}", hashed if form == "savedmodel" else None)
        assert readable(tmp_path / f"export.{form}") == []


@pytest.mark.slow
def test_a_run_stores_no_path_or_quoted_row_and_can_be_resumed_and_repeated(private_folder, checkpoint, tmp_path):
    texts, labels = planted_rows()
    data = write_rows(private_folder / f"{CARD}.csv", [*texts, texts[0], texts[0]], [*labels, "tech", "food"])
    recipe = private_folder / "search.toml"
    recipe.write_text(
        'model = "auto"\nsearch = false\n[[candidates]]\nmodel = "ngram"\n[[candidates]]\nmodel = "frozen"'
    )
    out = tmp_path / "model"
    request = TrainingRequest(
        data=[str(data)], options={"model": str(recipe)}, overrides={"pretrained": checkpoint}, reading={}
    )
    job = replace(request.job(request.settings()), folder=out)
    with lock_folder(out):
        job.carry_out(resumable(out))
    assert FOLDER not in str(job.fingerprint)
    assert decide_action(out, job.fingerprint, overwrite=False, resume=True).kind == "nothing"
    assert json.loads((out / "model.json").read_bytes())["training"]["warnings"]
    assert readable(out) == []
    assert readable(pickle.dumps(textclf.load(out))) == []
    assert checkpoint in [
        item.get("pretrained") for item in resolve(out / "chosen-recipe.toml", {}).network["candidates"]
    ]


def test_a_local_checkpoint_is_found_again_but_only_on_this_machine(checkpoint, tmp_path, monkeypatch):
    classifier = textclf.TextClassifier("frozen", pretrained=checkpoint).fit(*planted_rows(30))
    classifier.save(tmp_path / "model")
    pickled = pickle.dumps(classifier)
    assert readable(tmp_path / "model") == readable(pickled) == []
    assert pickle.loads(pickled).pretrained == textclf.load(tmp_path / "model").pretrained == checkpoint
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    elsewhere = textclf.load(tmp_path / "model")
    np.testing.assert_allclose(elsewhere.predict_proba(["soup"]), classifier.predict_proba(["soup"]), atol=1e-5)
    with pytest.raises(textclf.SettingsError, match=r"local:encoder#\w+ is neither a folder"):
        elsewhere.fit(*planted_rows(30))


def test_private_values_of_feature_columns_still_decide_but_cannot_be_read(tmp_path):
    senders, random = [f"{MAILBOX}@example.org", CARD, "web"], np.random.default_rng(0)
    amounts = [int(CARD), int(CARD), *random.integers(900, size=298).tolist()]
    texts = make_rows(300, topics=("food",))[0]
    table = [{"text": text, "sender": senders[row % 3], "amount": amounts[row]} for row, text in enumerate(texts)]
    columns = {"text_column": "text", "feature_columns": ["sender:category", "amount:number"]}
    classifier = textclf.TextClassifier("ngram", **columns).fit(table, ["a", "b", "c"] * 100)
    classifier.save(tmp_path)
    assert readable(tmp_path) == readable(pickle.dumps(classifier)) == []
    predictor = textclf.Predictor(tmp_path)
    assert predictor.predict(table[3:6]).tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(predictor.predict_proba(table), classifier.predict_proba(table), atol=1e-6)


def test_a_model_of_an_earlier_release_is_cleaned_when_it_is_saved_or_exported(tmp_path):
    released = read_model(ROOT / "tests/fixtures/format-2/cnn")
    (member,), words = released.members, released.head.novelty_detector
    tokenizer = Tokenizer(member.tokenizer.definition.replace('"goal"', f'"{CARD}"'), member.tokenizer.truncation)
    warning = {"code": "duplicates", "message": f"/home/{FOLDER}/data.csv, line 2: {PLANTED!r}"}
    old = replace(
        released.with_head(released.head.with_novelty(NoveltyDetector(words.weights | {CARD: 0.1, MAILBOX: 0.9}, 0.5))),
        members=[replace(member, tokenizer=tokenizer)],
        training={**released.training, "warnings": [warning]},
        probes=Probes([f"soup {CARD}", "soup"]),
    )
    (folder := tmp_path / "old").mkdir()
    files = FileWriter(lambda name, content: (folder / name).write_bytes(content))
    (folder / "model.json").write_bytes(manifest_bytes(to_manifest(old, files)))
    assert len(readable(folder)) == 4
    opened, texts = textclf.load(folder), ["tasty soup", f"{MAILBOX} knead", "knead dough"]
    opened.save(tmp_path / "saved")
    for form in ("int8", "onnx"):
        export(folder, form, tmp_path / form)
    assert [readable(tmp_path / name) for name in ("saved", "int8", "onnx")] == [[]] * 3
    assert readable(pickle.dumps(opened)) == readable(pickle.dumps(textclf.Predictor(folder))) == []
    np.testing.assert_array_equal(textclf.load(tmp_path / "saved").predict_proba(texts), opened.predict_proba(texts))


@pytest.mark.slow
def test_a_pretrained_encoder_and_its_mined_phrases_give_nothing_away(tmp_path):
    texts = [f"{text} ice cream" for text in planted_rows()[0]]
    data = Examples.from_corpus(Corpus(texts, None, source=f"/srv/{FOLDER}/texts.txt", format="python"))
    settings = pretraining_settings({"pretrained": "scratch", "hidden_dim": 8, "layers": 1, "heads": 2, "epochs": 1})
    plan = plan_pretraining(settings, Objective(phrases=[f"card {CARD}", f"of {MAILBOX}", "not there"]), data)
    PretrainingJob(plan=plan, fingerprint=plan.fingerprint(), folder=tmp_path).carry_out(resumable(tmp_path))
    assert "ice cream" in (tmp_path / "phrases.tsv").read_text("utf-8")
    assert readable(tmp_path) == []


@pytest.mark.parametrize("route", ["command", "fit"])
def test_every_run_removes_cached_texts_that_are_past_their_time(route, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path))
    stale, recent = (tmp_path / f"corpus-{digit * 32}" for digit in "01")
    for entry in (stale, recent):
        entry.mkdir()
    os.utime(stale, (0, 0))
    if route == "command":
        CliRunner().invoke(app, ["inspect", str(write_rows(tmp_path / "data.csv", *make_rows(9)))])
    else:
        textclf.TextClassifier("ngram").fit(*make_rows(9))
    assert (stale.exists(), recent.exists()) == (False, True)


def test_the_packages_and_the_image_name_each_file_that_is_not_source():
    full, slim = (
        tomllib.loads((ROOT / name / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
        for name in (".", "slim")
    )
    assert full["package-data"] == slim["package-data"]
    assert not full["include-package-data"] and not slim["include-package-data"]
    listed = {
        f"{full['package-dir'].get(package, package.replace('.', '/').removeprefix('textclf_'))}/{name}"
        for package, names in full["package-data"].items()
        for name in names
    }
    present = [
        path
        for path in [*ROOT.glob("textclf/**/*.*"), *ROOT.glob("cli/**/*.*"), *ROOT.glob("models/*.toml")]
        if path.suffix not in (".py", ".pyc")
    ]
    assert {path.relative_to(ROOT).as_posix() for path in present if not path.name.startswith(".")} <= listed
    assert all((ROOT / name).is_file() for name in listed)
    _, everything, *lines = (ROOT / ".dockerignore").read_text("utf-8").splitlines()
    assert everything == "*"
    allowed = {line.removeprefix("!") for line in lines if not line.endswith(".py")}
    assert allowed == {*listed, "constraints.txt", "slim/pyproject.toml"}
