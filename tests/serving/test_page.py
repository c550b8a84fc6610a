"""The server's page, in a browser."""

import re
import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import textclf
from textclf.model.storage.folder import read_model, write_model
from textclf.serving.live_model import LiveModel

from model_kinds import KINDS, TRAFFIC, fitted
from servers import serving, serving_in_thread

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")]
HOSTILE = "<img src=x onerror=alert(1)></script>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, small, tmp_path):
    @contextmanager
    def open_page(texts, labels, *arguments, thresholds=None, **environment):
        small("ngram", {"multi_label": isinstance(labels[0], list)}).fit(texts, labels).save(tmp_path / "model")
        if thresholds:
            model = read_model(tmp_path / "model")
            decision = replace(model.head.decision, thresholds=thresholds)
            write_model(tmp_path / "model", model.with_head(replace(model.head, decision=decision)))
        with serving(tmp_path / "model", *arguments, **environment) as server:
            origin, problems, page = f"http://127.0.0.1:{server.port}/", [], browser.new_page()
            page.on("pageerror", problems.append)
            page.on("request", lambda request: request.url.startswith(origin) or problems.append(request.url))
            page.goto(origin)
            yield page, server
            assert problems == []

    return open_page


@pytest.fixture
def page(browser):
    problems = []
    with browser.new_page() as page:
        page.on("pageerror", problems.append)
        yield page
    assert problems == []


@pytest.fixture
def showing(page, tmp_path):
    """Serves a classifier from `tmp_path`, opens its page, and gives the `LiveModel`."""
    with ExitStack() as stack:

        def show(classifier, min_precision=None, token=None):
            classifier.save(tmp_path)
            live = LiveModel(tmp_path, min_precision=min_precision)
            page.goto(f"http://127.0.0.1:{stack.enter_context(serving_in_thread(live, token))}/")
            return live

        yield show


def type_a_text_that(page, folder, is_wanted, min_precision=None):
    """Gives the text's prediction, as the library makes it."""
    texts = KINDS["ngram"].rows(300, 2)[0]
    records = textclf.Predictor(folder).classify(texts, top_k=9, min_precision=min_precision)
    text, record = next(pair for pair in zip(texts, records, strict=True) if is_wanted(pair[1]))
    page.get_by_label("Type a text").fill(text)
    return record


def test_it_shows_bars_keeps_a_label_as_text_and_gives_the_threshold_when_it_abstains(opened, rows):
    texts, labels = rows(150)
    with opened(texts, [HOSTILE if label == "tech" else label for label in labels], "--min-precision", "0.9") as (
        page,
        _,
    ):
        page.get_by_label("Type a text").fill("laptop battery wifi")
        expect(page.get_by_role("status")).to_have_text(HOSTILE)
        widths = [bar.bounding_box()["width"] for bar in page.locator(".bar").all()]
        assert len(widths) == 3 and widths[0] > 10 * widths[1] and not page.locator("img").count()
        expect(page.locator("#words span")).to_have_text(["laptop", "battery", "wifi"])
        page.get_by_label("Type a text").fill("knead flour")
        expect(page.get_by_role("status")).to_have_text("Not sure enough to answer")
        expect(page.locator("#notes")).to_contain_text("The text is out of scope")
        expect(page.locator("#notes")).to_contain_text("%, for a precision of 90.0%")


@pytest.mark.stress
def test_a_wrong_token_an_over_long_text_and_a_hung_server_each_get_their_own_words(opened, rows):
    with opened(*rows(60), "--max-bytes", "30000", TEXTCLF_TOKEN="open-sesame") as (page, server):
        text, status = page.get_by_label("Type a text"), page.get_by_role("status")
        text.fill("tasty soup")
        expect(status).to_have_text("Enter this server's token.")
        for token, words in (("open", "wrong. Check it"), ("open–sesame", "long dash"), ("open-sesame", "food")):
            page.get_by_label("Token").fill(token)
            expect(status).to_contain_text(words)
        text.fill("soup " * 7000)
        expect(status).to_contain_text("too long for this server")
        text.fill("soup " * 5000)
        expect(page.locator("#notes")).to_contain_text("read only part of it")
        psutil.Process(server.pid).suspend()
        text.fill("late goal")
        expect(status).to_have_text("Waiting for the server…")
        assert not page.locator(".bar").count()
        expect(status).to_have_text("The server does not answer.")


def test_an_empty_pair_is_not_answered(opened, rows):
    texts, labels = rows(60)
    with opened([(text, "topic") for text in texts], labels) as (page, _):
        page.get_by_label("Type a text").fill("tasty soup")
        expect(page.get_by_role("status")).to_have_text("Fill in the pair too.")
        page.get_by_label("Its pair").fill("topic")
        expect(page.get_by_role("status")).to_have_text("food")


def test_the_given_label_leads_and_is_explained_though_another_scores_higher(opened, rows):
    texts, labels = rows(60)
    with opened(texts, [[label] for label in labels], thresholds=[1.0, 1e-6, 1.0]) as (page, _):
        page.get_by_label("Type a text").fill("tasty soup")
        expect(page.get_by_role("status")).to_have_text("sport")
        expect(page.locator("#scores .name")).to_have_text(["✓ sport", "food", "tech"])
        expect(page.locator("#key")).to_contain_text("speak for sport")
        assert page.locator(".threshold").count() == 3
        expect(page.locator("#notes")).to_contain_text(re.compile(r"“food” scores [\d.]+% but needs 100.0+%"))


@pytest.mark.parametrize(
    ("kind", "goals", "reason", "words"),
    [
        ("ordered", {}, "median", "“{top}” is likelier, but the labels are ordered and “{label}” is their median"),
        ("hierarchy", {}, "path", "“{top}” is likelier by itself, but “{label}” has the likeliest path"),
        ("ngram", {"min_recall": {"food": 0.97}}, "recall", "“food” is given from a score of .*a recall of 97.0%"),
        ("ngram", {"min_precision": {"food": 0.93}}, "precision", "“food” scores {score} but .*precision of 93.0%"),
        (
            "ngram",
            {"min_precision": 0.93, "fallback": "oos"},
            "fallback",
            "“oos” is the fallback.*“{top}” scores {score} but",
        ),
    ],
    ids=["median", "path", "recall", "precision", "fallback"],
)
def test_an_answer_that_is_not_the_top_bar_has_its_reason(page, showing, tmp_path, kind, goals, reason, words):
    showing(fitted(kind).calibrate(*KINDS[kind].rows(*TRAFFIC), **goals) if goals else fitted(kind))
    record = type_a_text_that(page, tmp_path, lambda record: record.get("reason") == reason)
    top = record["top"][0]
    words = words.format(top=top["label"], label=record["label"], score=f"{top['score']:.1%}")
    expect(page.locator("#notes")).to_contain_text(re.compile(words))
    expect(page.get_by_role("status")).to_contain_text(record["label"])


def test_a_partial_path_gives_each_levels_own_threshold(page, showing, tmp_path):
    abstention = showing(fitted("hierarchy"), 0.8).current.model.head.decision.abstention
    (parent,) = type_a_text_that(page, tmp_path, lambda record: len(record["path"]) == 1, 0.8)["path"]
    expect(page.get_by_role("status")).to_have_text(f"{parent['label']} ({parent['score']:.1%})")
    _, coarse, fine = page.locator("#notes p").all_text_contents()
    assert f"scores {parent['score']:.1%} and needs {abstention.parents[0].threshold:.1%}" in coarse
    assert f"but needs {abstention.threshold:.1%}" in fine


def test_the_page_follows_a_reload_with_its_checksum_and_threshold(page, showing, tmp_path):
    live = showing(fitted("ngram"), 0.93)
    record = type_a_text_that(page, tmp_path, lambda record: record["score"] < 0.5 and not record["label"], 0.93)
    expect(page.locator("#notes")).to_contain_text(f"withheld as unsure: it scores {record['score']:.1%} but needs")
    before = page.locator(".threshold").first.get_attribute("title")
    fitted("ngram").calibrate(*KINDS["ngram"].rows(*TRAFFIC)).save(tmp_path)
    live.reload()
    threshold = f"{textclf.Predictor(tmp_path).abstention(0.93).threshold:.1%}"
    expect(page.locator("#model")).to_contain_text(read_model(tmp_path).checksum[:12])
    expect(page.locator("#notes")).to_contain_text(f"but needs {threshold}")
    assert page.locator(".threshold").first.get_attribute("title") == f"Threshold {threshold}" != before


def test_known_categories_are_offered_an_unknown_one_is_named_and_the_fields_follow_a_reload(page, showing, tmp_path):
    live, channel = showing(fitted("columns"), token="sesame"), page.get_by_label("channel")
    page.get_by_label("Token").fill("sesame")
    expect(page.locator("datalist").first.locator("option")).to_have_count(2)
    assert channel.evaluate("input => [...input.list.options].map(option => option.value)") == ["shop", "web"]
    page.get_by_label("Type a text").fill("tasty soup")
    channel.fill("<b>fax")
    expect(page.locator("#notes")).to_have_text(
        "“<b>fax” is an unknown category of “channel”, so it counts for nothing."
    )
    channel.fill(" WEB")
    expect(page.locator("#notes")).to_be_empty()
    expect(page.get_by_role("status")).to_have_text("food web")
    fitted("ngram").save(tmp_path)
    live.reload()
    expect(page.get_by_role("status")).to_have_text("food")
    assert not channel.count()


def test_typing_is_not_waiting_and_the_page_answers_again_once_the_server_is_back(page, tmp_path):
    fitted("ngram").save(tmp_path)
    live, status = LiveModel(tmp_path), page.get_by_role("status")
    with serving_in_thread(live) as port:
        page.clock.install()
        page.goto(f"http://127.0.0.1:{port}/")
        page.get_by_label("Type a text").fill("tasty")
        expect(status).to_have_text("food")
        page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
        for letter in " soup and noodles":
            page.keyboard.type(letter)
            page.clock.run_for(100)
            assert status.text_content() == "food"
        page.clock.resume()
        expect(page.locator("#words span")).to_have_count(4)
    page.get_by_label("Type a text").fill("goal match")
    expect(status).to_have_text("The server does not answer.")
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    with serving_in_thread(live, port=port):
        expect(status).to_have_text("sport")
        expect(page.get_by_role("button")).to_be_hidden()
