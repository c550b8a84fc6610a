import csv
import json
import random
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import textclf
from textclf.discovery import discovering
from textclf_cli.app import app

from conftest import TOPICS, make_clear_rows, tiny_checkpoint, write_rows
from llm_server import llm_server
from model_routes import command

HOSTILE = "<img src=x onerror=alert(1)>"


TEXTS, LABELS = make_clear_rows(150)


def discover(texts=TEXTS, count=None, **options):
    return textclf.discover(texts, count, pretrained=tiny_checkpoint(), **options)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    return tmp_path


def test_it_finds_the_topics_and_their_number_and_names_them_by_their_words():
    result = discover()
    assert adjusted_rand_score(LABELS, result.text_labels) > 0.95 and sum(item.rows for item in result.labels) == 150
    for category in result.labels:
        topic = LABELS[TEXTS.index(category.examples[0])]
        assert set(category.name.split()) & set(TOPICS[topic]) and category.keywords[0].split()[0] in TOPICS[topic]


def test_one_seed_gives_one_result_in_any_order_of_the_rows():
    first, second = discover(count=7), discover(TEXTS[::-1], 7)
    assert first.labels == second.labels and first.text_labels == second.text_labels[::-1] and len(first.labels) == 7


def test_copies_and_boilerplate_make_no_category():
    footer = "\nSent from my laptop, so please excuse the screen and the software."
    texts = [text + footer * (number % 2) for number, text in enumerate(TEXTS)] + [TEXTS[0]] * 300
    result = discover(texts, 3)
    assert adjusted_rand_score(LABELS, result.text_labels[:150]) > 0.95 and result.labels[0].rows == 350


def test_texts_beyond_the_sample_get_their_neighbours_category(monkeypatch):
    monkeypatch.setattr(discovering, "_TEXTS_TO_GROUP", 75)
    assert adjusted_rand_score(LABELS, discover(count=3).text_labels) > 0.9


def test_chinese_has_keywords_without_spaces():
    rng, names = random.Random(0), ["酸菜鱼", "足球比赛", "电脑软件"]
    others = ["".join(chr(rng.randrange(0x5000, 0x5030)) for _ in range(4)) for _ in range(90)]
    result = discover([f"{other[:2]}{names[number % 3]}{other[2:]}" for number, other in enumerate(others)], 3)
    assert sorted(category.keywords[0] for category in result.labels) == sorted(names)


def test_given_labels_are_kept_and_what_they_miss_is_new():
    known = {"meals": "tasty soup noodles spicy dinner", "games": "goal match coach league score"}
    result = discover(label_descriptions=known)
    assert [item.name for item in result.labels[:2]] == list(known) and result.descriptions["meals"] == [known["meals"]]
    assert adjusted_rand_score(LABELS, result.text_labels) > 0.9 and result.text_labels[:2] == list(known)


def test_an_llm_names_the_categories_unless_its_answer_is_no_name():
    def name(category, request):
        return json.dumps({"name": "Meals" if category["keywords"][0].split()[0] in TOPICS["food"] else HOSTILE})

    with llm_server(name) as server:
        result = discover(count=3, llm="tiny", url=server.url)
    assert result.text_labels[0] == "Meals" and HOSTILE not in result.text_labels
    assert [item.code for item in result.warnings] == ["not_named"]


@pytest.mark.parametrize(
    ("texts", "count", "message"), [(["same"] * 50, None, "only 1 different"), (TEXTS, 1, "2 to 1,000")]
)
def test_too_little_is_refused(texts, count, message):
    with pytest.raises(textclf.InputError, match=message):
        discover(texts, count)


def test_the_folder_is_edited_and_goes_on_to_train_suggest_and_discover(folder):
    write_rows("texts.csv", [*TEXTS, "", "=1+1 soup dinner"], [*LABELS, "food", "food"])
    encoder = ["--pretrained", tiny_checkpoint()]
    found = json.loads(command("discover", "texts.csv", "--out", "found", "--count", "4", *encoder, "--json"))
    with Path("found/texts.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == [*TEXTS, "", "'=1+1 soup dinner"] and rows[0]["input_label"] == "food"
    assert {row["label"] for row in rows} == {"", *(item["name"] for item in found["labels"])}
    assert set(textclf.read("found/texts.csv").sources) == {"model"}
    assert "may hold your edits" in str(CliRunner().invoke(app, ["discover", "texts.csv", "--out", "found"]).exception)

    # Two of the four lines get one name.
    names = [LABELS[TEXTS.index(item["examples"][0])] for item in found["labels"]]
    lines = Path("found/labels.txt").read_text("utf-8").splitlines()
    Path("found/labels.txt").write_text(
        "\n".join(name + line[line.index("\t") :] for name, line in zip(names, lines, strict=True)), "utf-8"
    )
    flags = ["--label-descriptions", "found/labels.txt", *encoder]
    command("train", *flags, "--unlabelled", "found/texts.csv", "--out", "model")
    assert textclf.load("model").score(*make_clear_rows(60, seed=1)) > 0.9
    assert (
        json.loads(command("suggest", "model", "found/texts.csv", "--count", "9", "--out", "a.csv", "--json"))["rows"]
        == 9
    )
    again = json.loads(command("discover", "found/texts.csv", *flags, "--out", "again", "--json"))
    assert [item["name"] for item in again["labels"][:3]] == list(dict.fromkeys(names))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_has_a_map_that_leads_to_the_texts_which_stay_text(folder):
    discover([f"{text} {HOSTILE}" for text in TEXTS], 9, report="report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto((folder / "report.html").as_uri())
        page.locator(".map circle").last.dispatch_event("click")
        expect(page.locator(".category:target li").first).to_contain_text(HOSTILE)
        assert page.locator("#overlaps tbody tr").count() and not page.locator("img").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
