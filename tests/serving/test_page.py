"""The server's page, in a browser."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from textclf.runtime.model_folder import read_model, write_model

from servers import serving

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
        small("ngram").fit(texts, labels).save(tmp_path / "model")
        if thresholds:
            model = read_model(tmp_path / "model")
            write_model(tmp_path / "model", replace(model, task=replace(model.task, thresholds=thresholds)))
        with serving(tmp_path / "model", *arguments, **environment) as server:
            origin, problems, page = f"http://127.0.0.1:{server.port}/", [], browser.new_page()
            page.on("pageerror", problems.append)
            page.on("request", lambda request: request.url.startswith(origin) or problems.append(request.url))
            page.goto(origin)
            yield page, server
            assert problems == []

    return open_page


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
        expect(page.locator("#notes")).to_contain_text("%, for a precision of 90.0%")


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
