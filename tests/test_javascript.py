"""The package in js/, held to Python's answers. The contract test takes every kind of model through it too."""

import json
import re
import runpy
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import textclf

from awkward_rows import JAVASCRIPT, awkward_rows, in_javascript, mixed_texts, needs_node
from model_routes import nearly

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests/fixtures"


def test_the_tables_are_those_of_python():
    script = runpy.run_path(str(JAVASCRIPT / "write_tables.py"))
    assert script["PATH"].read_text("utf-8") == script["source"](), "Run python js/write_tables.py"


@pytest.mark.slow
def test_every_released_folder_gives_pythons_answers():
    cases, expected = [], []
    for folder in sorted(path.parent for path in FIXTURES.glob("format-*/*/model.json")):
        predictor = textclf.Predictor(folder)
        rows, model = awkward_rows(predictor._scorer.model), predictor._scorer.model
        cases.append({"folder": folder, "rows": rows, "options": {"topK": 2}})
        expected.append(nearly(predictor.classify(rows, top_k=2), 0.02 if model.is_int8 else 1e-4))
    assert len(cases) > 30
    for case, found, wanted in zip(cases, in_javascript(*cases), expected, strict=True):
        assert found == wanted, case["folder"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ngram", {"long_text": "head_tail", "max_length": 9}),
        ("ngram", {"long_text": "windows", "max_length": 9, "character_ngrams": [1, 4], "fold_accents": False}),
        ("cnn", {"long_text": "head_tail", "max_length": 40, "epochs": 1}),
    ],
)
def test_texts_in_every_script_are_read_alike(small, name, settings, tmp_path):
    labels = ["é", "\U0001f600", "\uffee", 'a"\\b'] * 100
    classifier = small(name, settings).fit(mixed_texts(400, 1), labels, sample_weight=[1e-3, 1.0] * 200)
    classifier.save(tmp_path / "model")
    texts = [*awkward_rows(classifier._scorer.model), *mixed_texts(400, 2), "half \ud83d a pair"]
    (found,) = in_javascript({"folder": tmp_path / "model", "rows": texts, "options": {"topK": 4}})
    scores = [{item["label"]: item["score"] for item in record["top"]} for record in found]
    wanted = [dict(zip(classifier.classes_, row, strict=True)) for row in classifier.predict_proba(texts).tolist()]
    assert scores == nearly(wanted)


def test_labels_that_python_spells_otherwise_keep_their_parents_and_a_word_of_all_texts_is_not_new(rows, tmp_path):
    texts, topics = rows(900)
    texts = [f"subject {text} {number}" for number, text in enumerate(texts)]
    labels = [float(sorted(set(topics)).index(topic)) for topic in topics]
    model = textclf.TextClassifier("ngram", verbose=False).fit(texts, labels, parents=[f"{n > 0}" for n in labels])
    model.save(tmp_path / "model")
    asked = ["subject", *texts[:5]]
    assert in_javascript({"folder": tmp_path / "model", "rows": asked}) == [nearly(model.classify(asked))]


@pytest.mark.parametrize("name", ["ngram", "hierarchy", "multi-label"])
def test_a_least_precision_withholds_the_same_answers(name):
    predictor = textclf.Predictor(folder := FIXTURES / "format-2" / name)
    rows = [*(FIXTURES / "format-2/texts.txt").read_text("utf-8").splitlines(), *mixed_texts(50, 0)]
    cases = [{"folder": folder, "rows": rows, "options": {"minPrecision": value}} for value in (0.8, 0.99999)]
    found, refusal = in_javascript(*cases)
    assert found == nearly(predictor.classify(rows, min_precision=0.8)) and "null" in json.dumps(found)
    assert "at most, not 0.99999" in refusal["TextclfError"]


@pytest.mark.slow
def test_installed_by_its_path_it_runs_the_manuals_example(tmp_path):
    needs_node()
    page = (ROOT / "docs/javascript.md").read_text("utf-8")
    (tmp_path / "example.mjs").write_text(re.search(r"```js\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "package.json").write_text("{}")
    shutil.copytree(FIXTURES / "format-2/auto", tmp_path / "support-model")
    # A link to js/ finds the libraries that are installed there, so this needs no registry.
    subprocess.run([shutil.which("npm"), "install", "--offline", "--no-audit", JAVASCRIPT], cwd=tmp_path, check=True)
    printed = subprocess.run(["node", "example.mjs"], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert textclf.Predictor(tmp_path / "support-model").predict(["I was charged twice"])[0] in printed


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_example_page_answers_from_a_worker_and_goes_on_offline(small, rows, tmp_path):
    needs_node()
    texts, labels = rows(90)
    model = small("cnn").fit(texts, [f"<img src=x onerror=alert(1)>{label}" for label in labels])
    model.save(tmp_path / "model")
    (tmp_path / "js").symlink_to(JAVASCRIPT)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", problems.append)
        address, status = f"http://127.0.0.1:{server.server_port}/js/example/", page.get_by_role("status")

        def check(text):
            page.get_by_label("text").fill(text)
            expect(status).to_have_text(model.predict([text])[0], timeout=30_000)
            expect(page.locator("li").first).to_contain_text(f"{model.predict_proba([text]).max():.1%}")

        page.goto(f"{address}?model=/model")
        check(texts[0])
        assert len(page.workers) == 1
        server.shutdown()
        server.server_close()
        page.reload()
        check(texts[1])
        page.evaluate("caches.open('textclf').then(cache => cache.delete('/model/model.json'))")
        page.reload()
        expect(status).to_contain_text("model.json cannot be read", timeout=30_000)
    assert not problems
