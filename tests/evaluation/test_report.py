import json
import random
import re
import shutil

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import f1_score

import textclf
from textclf.data.label_matrix import LabelMatrix
from textclf.evaluation.report import analysis

LABEL, TEXT = "</script><img src=x onerror=alert(1)>", "<b>soup</b></script><!-- tasty & spicy"


@pytest.fixture(scope="module")
def hostile(small, rows):
    texts, labels = rows(90)
    labels = [LABEL if label == "food" else label for label in labels]
    return small("ngram").fit(texts, labels), [*texts, TEXT], [*labels, "sport"]


def test_the_plotted_numbers_are_those_of_scikit_learn():
    draw = np.random.default_rng(0)
    true, scores = draw.random((400, 4)) < 0.3, draw.random((400, 4))
    given = true ^ (scores < 0.15)
    counts = analysis.RowOutcomes.of(
        *(LabelMatrix(*np.nonzero(side), 400, [*"abcd"]) for side in (true, given))
    ).counts()
    assert analysis.headline_score(counts.sum(axis=0)) == pytest.approx(f1_score(true, given, average="micro"))
    shares, means = calibration_curve(true.ravel(), scores.ravel(), n_bins=10)
    np.testing.assert_allclose(analysis.reliability(scores.ravel(), true.ravel())[:2], [means, shares])
    short = analysis.by_length(np.repeat([5, 50], 200), counts)[0]
    assert short == ("5", 200, pytest.approx(f1_score(true[:200], given[:200], average="micro")))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_in_a_browser_a_cell_shows_its_texts_as_text_with_no_error_and_no_request(hostile, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    classifier, *data = hostile
    path, problems = tmp_path / "report.html", []
    classifier.evaluate(*data, report=path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        page.locator("#matrix .wrong button").click()
        expect(page.locator("dialog h2")).to_have_text(f"Labelled sport, predicted {LABEL}")
        expect(page.locator("dialog li p")).to_have_text([TEXT])
        page.keyboard.press("Escape")
        expect(page.locator("#mistakes li p")).to_have_text([TEXT])
        assert {"soup", "tasty", "spicy"} & set(page.locator("#mistakes mark.for").all_inner_texts())
        for _ in range(2):
            page.locator("#labels").get_by_role("button", name="Label").click()
        expect(page.locator("#labels td.name")).to_have_text(["tech", "sport", LABEL])
        assert not page.locator("img").count()
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert problems == []


def test_a_multi_label_report_has_each_labels_missed_and_wrongly_given_rows(small, rows, tmp_path):
    texts, labels = rows(90)
    classifier = small("ngram").fit(texts, [[label, "any"] for label in labels])
    classifier.evaluate(
        ["tasty soup", "goal coach"], [["any", "tech", "new"], ["any", "sport"]], report=tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    food, tech, new = (data["names"].index(name) for name in ("food", "tech", "new"))
    for cell in (f"{tech},-1", f"{new},-1", f"-1,{food}", f"{tech},{food}"):
        assert [text for text, *_ in data["examples"][cell]] == ["tasty soup"]
    assert "Micro-F1" in page and "Threshold" in page and "Confusion matrix" not in page


def test_a_report_on_many_rows_with_every_cell_filled_stays_small(small, tmp_path):
    draw, labels = random.Random(0), [f"label {number}" for number in range(77)]
    classifier = small("ngram", {"character_ngrams": []}, max_length=2).fit(
        [f"w{n}" for n in range(77)] * 2, labels * 2
    )
    texts = [f"w{draw.randrange(77)} " + "<>" * 60 for _ in range(20_000)]
    classifier.evaluate(texts, draw.choices(labels, k=len(texts)), report=tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 5e6


def test_an_evaluation_shows_itself_in_a_notebook_and_converts_to_a_data_frame(hostile):
    classifier, *data = hostile
    result = classifier.evaluate(*data)
    assert "&lt;/script&gt;" in result._repr_html_() and "<img" not in result._repr_html_()
    assert result.to_frame().loc["sport", ["recall", "support"]].tolist() == [30 / 31, 31]
    with pytest.raises(textclf.InputError, match=r"ends in \.html"):
        classifier.evaluate(*data, report="report.csv")


def test_a_report_on_texts_of_which_none_would_be_answered(ngram, tmp_path):
    result = ngram.evaluate(["knead flour", "bake it"], ["food"] * 2, min_precision=0.8, report=tmp_path / "r.html")
    assert result.abstention["coverage"] == 0
    assert not re.search(r"\bnan\b", (tmp_path / "r.html").read_text(encoding="utf-8"))


def test_a_multi_label_mistake_names_every_label_that_was_given(small, rows, tmp_path):
    texts, labels = rows(90)
    classifier = small("ngram").fit(texts, [[label, "any"] for label in labels])
    classifier.evaluate(["tasty soup"], [["any"]], report=tmp_path / "r.html")
    page = re.sub("<[^>]*>", "", (tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "Labelled any, predicted any, and wrongly food" in page


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_many_long_labels_stay_usable_by_keyboard_on_a_phone_and_in_the_dark(small, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    labels = [f"balance_not_updated_after_{number}_transfer_from_a_bank" for number in range(30)] * 40
    texts = [f"word{row % 30} number {row}" for row in range(1200)]
    classifier = small("ngram", {"character_ngrams": []}).fit(texts, labels)
    classifier.evaluate(texts, [*labels[1:60], *labels[59:]], min_precision=0.9, report=tmp_path / "r.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 640}, color_scheme="dark")
        page.goto((tmp_path / "r.html").as_uri())
        expect(page.locator("#abstention")).to_contain_text("Coverage")
        expect(page.locator("#labels thead")).to_contain_text("Training rows")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(22, 25, 30)"
        assert len(set(page.locator("#matrix tbody th").all_inner_texts())) == 30
        first = page.locator('#matrix button[tabindex="0"]')
        start = first.get_attribute("data-cell")
        first.press("ArrowDown")
        assert first.get_attribute("data-cell") != start
        page.locator("#labels").evaluate("table => { table.scrollIntoView(); table.parentElement.scrollLeft = 999; }")
        expect(page.locator("#labels td.name").first).to_be_in_viewport()
        page.locator("#matrix .right button").first.click()
        page.locator("dialog").evaluate("dialog => { dialog.scrollTop = 9999; }")
        expect(page.get_by_label("Close")).to_be_in_viewport()
