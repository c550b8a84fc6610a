import json
import shutil
import sqlite3
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPException
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import textclf

from conftest import TOPICS, make_clear_rows, make_rows
from labelling_servers import Server, labelling
from llm_server import topics_in

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")]
expect.set_options(timeout=30_000)

HOSTILE = "<img src=x onerror=alert(1)>"
START = ["texts.jsonl", "--label-descriptions", "labels.txt"]


def write(folder, texts, labels=TOPICS, **columns):
    records = [{"text": text, **columns} for text in texts]
    (folder / "texts.jsonl").write_text("\n".join(map(json.dumps, records)))
    (folder / "labels.txt").write_text(
        "".join(f"{name}\t{' '.join(TOPICS.get(name, ()))}\n" for name in labels), "utf-8"
    )


def rightly(text):
    return topics_in(text)[0]


def stored(folder, column="label"):
    table = textclf.read(folder / "project.sqlite", labels="ignore")
    return {text: cell for text, cell in zip(table.texts, table.columns[column], strict=True) if cell is not None}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens the page as a person. It may ask nothing of another server, and may not fail."""
    problems, contexts = [], []

    def open_page(server, name, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", problems.append)
        page.on("request", lambda request: server.url in request.url or problems.append(request.url))
        page.goto(server.url)
        for field, value in [*[("token", server.token)] * bool(server.token), ("who", name)]:
            expect(page.locator(f"[name={field}]")).to_be_focused()
            page.keyboard.insert_text(value)
            page.keyboard.press("Enter")
        shown(page)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def shown(page):
    return page.locator(".desk[aria-busy=false] .card .text").text_content()


def press(page, *keys):
    """Gives the text that the keys were meant for, once the page has moved on from it."""
    text = shown(page)
    for key in keys:
        (page.keyboard.press if key[0].isupper() or len(key) == 1 else page.keyboard.insert_text)(key)
    expect(page.locator(".desk[aria-busy=false]").filter(has_not=page.get_by_text(text, exact=True))).to_be_visible()
    return text


def test_labelling_by_keyboard_alone_with_a_thousand_labels(tmp_path, visit):
    write(tmp_path, make_rows(40)[0], [*TOPICS, "401k", *(f"label {number}" for number in range(995))], channel="web")
    with labelling(tmp_path, *START) as server:
        page = visit(server, "Ana")
        expect(page.locator("dl")).to_have_text("channelweb")
        second_key = page.locator(".option bdi").nth(1).text_content()
        first, second, skipped = press(page, "2"), press(page, "label 87", "4", "Enter"), press(page, "ArrowRight")
        assert stored(tmp_path) == {first: second_key, second: "label 874"}
        with_a_digit = press(page, "4", "0", "1", "k", "Enter")
        assert stored(tmp_path)[with_a_digit] == "401k"
        press(page, "ArrowLeft")
        press(page, "ArrowLeft")
        assert shown(page) == skipped
        page.keyboard.press(".")
        page.keyboard.insert_text("ask Bo")
        page.keyboard.press("Enter")
        expect(page.locator(".note")).to_have_text("ask Bo")
        press(page, "فاتورة جديدة", "Enter")
        assert (stored(tmp_path)[skipped], stored(tmp_path, "note")) == ("فاتورة جديدة", {skipped: "ask Bo"})

        page.keyboard.press("/")
        expect(page.get_by_role("searchbox")).to_be_focused()
        page.keyboard.insert_text("ASK bo")
        page.keyboard.press("Enter")
        expect(page.locator(".results .chip")).to_have_text(["فاتورة جديدة"])
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        shown(page)
        page.keyboard.insert_text("tech")
        page.keyboard.press("Enter")
        expect(page.locator(".results .chip")).to_have_text(["tech"])


def test_from_nothing_to_several_labels_which_are_renamed_and_merged_on_a_phone(tmp_path, visit):
    texts = [f"{HOSTILE} {'长' * 90} {number}" for number in range(5)]
    write(tmp_path, texts, **{HOSTILE: "مرحبا " + HOSTILE})
    with labelling(tmp_path, "texts.jsonl", "--text-column", "text", "--multi-label") as server:
        page = visit(
            server, HOSTILE, viewport={"width": 340, "height": 640}, has_touch=True, is_mobile=True, color_scheme="dark"
        )
        for name in (HOSTILE, "账单"):
            page.get_by_role("combobox").fill(name)
            page.get_by_role("option", name="Add the label").tap()
            expect(page.get_by_role("option", name=name, selected=True, exact=True)).to_be_visible()
        text = shown(page)
        page.get_by_role("button", name="Save 2 labels").tap()
        expect(page.locator(".last")).to_have_text(f"Saved: {HOSTILE}, 账单")
        none = press(page, "Enter")
        assert stored(tmp_path) == {text: [HOSTILE, "账单"], none: []}
        for tab in ("Review", "Progress", "Search", "Label", "Labels"):
            page.get_by_role("link", name=tab, exact=True).tap()
            expect(page.locator("main").locator("input, section, .empty").first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") <= 340 and not page.locator("img").count()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 20, 24)"

        page.get_by_role("button", name="Edit").last.tap()
        page.locator("[name=name]").fill(HOSTILE)
        page.get_by_role("button", name="Save").tap()
        expect(page.locator(".problem")).to_contain_text("or merge the two")
        page.locator("[name=name]").fill("=bills")
        page.get_by_role("button", name="Save").tap()
        page.get_by_role("button", name="Merge").first.tap()
        page.locator("[name=into]").select_option(label="=bills")
        page.locator("dialog").get_by_role("button", name="Merge").tap()
        expect(page.locator(".labels bdi")).to_have_text(["=bills"])
        assert stored(tmp_path) == {text: ["=bills"], none: []}


def test_the_live_model_suggests_is_measured_only_on_blind_texts_and_levels_off(tmp_path, visit):
    write(tmp_path, make_clear_rows(900)[0])
    with labelling(tmp_path, *START) as server:
        cards = []
        for count in (30, 70, 100, 160):
            server.model()
            cards += server.label("Ana", count, rightly)
        score = server.model(lambda model: model["is_current"] and model["vectors"] > 850)["score"]
        blind = [card for card in cards if card["reason"] == "random"]
        assert not any(card["suggested"] or card["likeliest"] for card in blind)
        assert 50 <= score["measured"] <= len(blind) and score["low"] < score["score"] and score["score"] > 0.7

        page = visit(server, "Bo")
        expect(page.locator(".card")).to_have_attribute("data-reason", "uncertain")
        suggestion = page.get_by_role("option", selected=True).locator("bdi").text_content()
        assert stored(tmp_path).get(shown(page)) is None
        text = press(page, "Enter")
        assert stored(tmp_path)[text] == suggestion
        press(page, "ArrowLeft")
        page.get_by_role("link", name="Like this").click()
        expect(page.locator(".results li")).to_have_count(50)
        alike = page.locator(".results a > :first-child").all_text_contents()
        assert set(map(rightly, alike[:20])) == {rightly(text)}
        page.get_by_role("link", name="Progress").click()
        expect(page.locator(".chart .band")).to_be_visible()
        expect(page.locator(".figure")).to_contain_text("texts drawn at random")
        expect(page.locator(".verdict")).to_contain_text("More labels have stopped helping")


def test_two_people_settle_a_dispute_mend_an_error_and_confirm_a_models_label(tmp_path, visit):
    texts, labels = make_rows(150)
    records = [
        {"text": text, "label": label, "labelled_by": ""} for text, label in zip(texts[:120], labels, strict=False)
    ]
    records[0]["label"] = "tech"
    records += [{"text": text, "label": rightly(text), "labelled_by": "model:m"} for text in texts[120:]]
    (tmp_path / "texts.jsonl").write_text("\n".join(map(json.dumps, records)))
    with labelling(tmp_path, "texts.jsonl", "--overlap", "1") as server:
        ana, bo = visit(server, "Ana"), visit(server, "Bo")
        assert shown(ana) != shown(bo)
        disputed = press(ana, "food", "Enter")
        press(bo, "ArrowRight")
        assert shown(bo) == disputed and not bo.get_by_role("option", selected=True).count()
        press(bo, "sport", "Enter")
        bo.get_by_role("link", name="Progress").click()
        expect(bo.locator("section", has_text="Agreement")).to_contain_text("the same on 0 of 1 shared text")

        ana.get_by_role("link", name="Review").click()
        expect(ana.locator(".answers b")).to_have_text(["food", "sport"])
        assert (
            disputed not in stored(tmp_path) and press(ana, "2") == disputed and stored(tmp_path)[disputed] == "sport"
        )
        server.model()
        ana.get_by_role("link", name="Likely errors").click()
        expect(ana.locator(".card .text")).to_have_text(texts[0])
        press(ana, "Enter")
        ana.get_by_role("link", name="To confirm").click()
        expect(ana.locator(".answers")).to_contain_text("model:m chose")
        confirmed = press(ana, "Enter")
        assert (stored(tmp_path)[texts[0]], stored(tmp_path)[confirmed]) == ("food", rightly(confirmed))
        assert stored(tmp_path, "labelled_by")[confirmed] == "Ana"


def test_it_starts_from_a_model_and_each_download_reads_back_as_the_project(tmp_path, visit, ngram):
    write(tmp_path, [f"={text}" for text in make_rows(200, seed=4)[0]], shop="@north")
    ngram.save(tmp_path / "model")
    with labelling(tmp_path, "texts.jsonl", "--model", "model") as server:
        assert list(server.ids()) == list(TOPICS) and not server.model()["obstacle"]
        assert sum(bool(card["suggested"]) for card in server.label("=Ana", 20, lambda text: rightly(text[1:]))) == 17
        page, project = visit(server, "Bo"), textclf.read(tmp_path / "project.sqlite")
        page.get_by_role("link", name="Progress").click()
        for name in ("CSV", "Workbook", "JSON Lines"):
            with page.expect_download() as started:
                page.get_by_role("button", name=name).click()
            started.value.save_as(path := tmp_path / started.value.suggested_filename)
            corpus = textclf.read(path)
            assert (corpus.texts, corpus.labels, corpus.sources) == (project.texts, project.labels, project.sources)
    assert ",'=Ana," in (tmp_path / "project.csv").read_text("utf-8-sig")
    with labelling(tmp_path, "project.csv") as server:
        assert "Added 0 texts" in server.output and server.call("state")["state"]["labelled"] == 20


def test_a_label_is_held_through_a_lost_connection_and_a_reload(tmp_path, visit):
    write(tmp_path, make_rows(20)[0])
    with labelling(tmp_path, *START) as server:
        page = visit(server, "Ana")
        text = shown(page)
    page.keyboard.press("2")
    expect(page.get_by_role("alert")).to_contain_text("The connection is lost. Your label is held")
    assert page.locator(".card .text").text_content() == text and stored(tmp_path) == {}
    page.goto("about:blank")
    with labelling(tmp_path, port=server.port):
        page.goto(server.url)
        assert shown(page) != text and stored(tmp_path) == {text: "sport"}
        expect(page.get_by_role("alert")).to_be_hidden()


def test_no_acknowledged_label_is_lost_to_a_kill_and_the_worker_ends_too(tmp_path):
    write(tmp_path, make_rows(3000)[0])
    acknowledged = []

    def keep_labelling(server, who):
        with suppress(OSError, HTTPException):
            while True:
                acknowledged.append((who, server.label(who, 1, rightly)[0]["id"]))

    for number in range(3):
        server, enough = Server(tmp_path, *START * (number == 0)), len(acknowledged) + 30
        children = psutil.Process(server.process.pid).children()
        threads = [threading.Thread(target=keep_labelling, args=(server, who)) for who in ("Ana", "Bo", "Cy")]
        for thread in threads:
            thread.start()
        while len(acknowledged) < enough and all(thread.is_alive() for thread in threads):
            time.sleep(0.01)
        server.kill()
        for thread in threads:
            thread.join()
    assert len(acknowledged) >= 90 and len(stored(tmp_path)) >= len({text for _, text in acknowledged})
    with closing(sqlite3.connect(tmp_path / "project.sqlite")) as database:
        assert set(acknowledged) <= set(database.execute("SELECT who, text_id FROM answers"))
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=20)[1])


def test_another_sites_page_can_neither_read_nor_write(tmp_path, browser):
    write(tmp_path, make_rows(20)[0])
    attempts = """async (url) => {
        const body = JSON.stringify({who: "Eve", name: "planted"});
        const json = {method: "POST", body, headers: {"Content-Type": "application/json"}};
        await fetch(`${url}/api/labels`, {method: "POST", body, mode: "no-cors"}).catch(() => {});
        const frame = Object.assign(document.createElement("iframe"), {src: url});
        await new Promise((loaded) => { frame.onload = loaded; document.body.append(frame); });
        const tries = await Promise.allSettled([fetch(`${url}/api/project`), fetch(`${url}/api/labels`, json)]);
        return tries.map(({status}) => status);
    }"""

    class EmptyPage(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with labelling(tmp_path, *START) as server, ThreadingHTTPServer(("127.0.0.1", 0), EmptyPage) as other:
        threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        assert (
            page.evaluate(attempts, server.url) == ["rejected"] * 2 and not page.frames[1].locator("#project").count()
        )
        other.shutdown()
        assert list(server.ids()) == list(TOPICS)
        refused = [{"Host": "rebound.example"}, {"Origin": "http://other.example"}, {"Textclf-Project": "another"}]
        assert [server.request("project", **headers)[0] for headers in refused] == [403, 403, 409]
        bad = [{"who": "model:me"}, {"who": " "}, {"who": "\ud800"}, []]
        assert [server.request("next", body)[0] for body in bad] == [422] * 4


def test_with_a_token_nothing_is_given_without_it(tmp_path, visit):
    write(tmp_path, make_rows(20)[0])
    with labelling(tmp_path, *START, TEXTCLF_TOKEN="a secret") as server:
        assert [server.request(path, Authorization="Bearer x")[0] for path in ("project", "download/csv")] == [401] * 2
        assert press(visit(server, "Ana"), "1") in stored(tmp_path)
