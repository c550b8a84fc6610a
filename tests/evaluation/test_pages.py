"""What the report and the comparison page show in Chromium."""

import re
import shutil
from collections import Counter

import numpy as np
import pytest
from sklearn import metrics

import textclf

from conftest import make_rows, make_small, write_rows
from model_routes import command
from tables import make_ratings, make_tickets

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")]

PHONE = {"width": 360, "height": 640}
# The texts that follow a line break within a word, and those that are cut off.
SPOILED_NAMES = """cells => cells.flatMap(cell => {
  const found = cell.scrollWidth > cell.clientWidth + 1 ? [cell.textContent] : [];
  const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), range = new Range();
  while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/[a-z]+/g)) {
    range.setStart(walker.currentNode, word.index);
    range.setEnd(walker.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1) found.push(word[0]);
  }
  return found;
})"""
FOCUS_IS_VISIBLE = """() => {
  const { left, right, top, bottom } = document.activeElement.getBoundingClientRect();
  const points = [[left + 2, top + 2], [right - 2, bottom - 2]];
  return points.every(point => document.activeElement.contains(document.elementFromPoint(...point)));
}"""


@pytest.fixture(scope="module")
def browser_page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(viewport=PHONE)


@pytest.fixture
def show(browser_page, tmp_path, monkeypatch):
    """Opens the page.html that the test has written, on a phone's screen."""
    monkeypatch.chdir(tmp_path)

    def open_page():
        browser_page.goto((tmp_path / "page.html").as_uri())
        assert browser_page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        return browser_page

    return open_page


def table(page, selector):
    """Each row's cells by their headings, under the first line of its first cell."""
    script = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.innerText.split('\\n')[0]))"
    headings, *rows = page.locator(selector).evaluate(script)
    return {row[0]: dict(zip(headings[1:], row[1:], strict=True)) for row in rows}


def by_keyword(answers):
    """A model that answers each text by its first word."""
    pairs = list(answers.items()) * 6
    options = {"character_ngrams": [], "multi_label": isinstance(pairs[0][1], list)}
    return make_small("ngram", options).fit(*zip(*pairs, strict=True))


def test_a_labels_fixed_and_broken_rows_are_the_headlines_and_only_a_loss_is_marked(show):
    # The new model gives "shy" far less often: wrongly 40 times less, and rightly 4 times less.
    groups = [("aa", "big", "big", "bold", 120), ("bb", "big", "shy", "big", 40), ("cc", "shy", "shy", "big", 4)]
    groups += [("dd", "rare", "rare", "big", 8), ("ee", "bold", "bold", "bold", 9), ("ff", "big", "big", "big", 300)]
    old = by_keyword({word: was for word, _, was, _, _ in groups})
    new = by_keyword({word: now for word, _, _, now, _ in groups} | {"yy": "shy", "zz": "rare"})
    rows = [(word, true) for word, true, _, _, count in groups for _ in range(count)]
    texts, labels = [f"{word} {number}" for number, (word, _) in enumerate(rows)], [true for _, true in rows]
    textclf.compare(old, new, texts, labels, report="page.html")
    page = show()
    worse = table(page, "#worse table")
    assert list(worse)[:2] == ["rare", "bold"]
    found = {label: (int(row["Fixed"]), int(row["Broken"])) for label, row in worse.items()}
    assert found == {"rare": (0, 8), "bold": (0, 0), "shy": (0, 4), "big": (40, 120)}
    assert "fixes 40 and breaks 132" in page.inner_text("#verdict")
    assert page.locator("#worse td.name:has-text('beyond chance') b").all_inner_texts() == ["rare", "big"]
    # The worst label's rows come after the first 120 broken ones.
    assert page.locator("#broken details[open] li p").all_inner_texts() == texts[164:172]
    assert "newly wrong in 120 rows" in page.locator("#broken summary").nth(1).inner_text()
    page.locator("#worse").get_by_role("link", name="4", exact=True).click()
    page.get_by_text(texts[160], exact=True).wait_for(timeout=20_000)


def test_ratings_have_their_error_and_folders_of_one_name_are_told_apart(show):
    (texts, labels), models = make_ratings(100, seed=1), {}
    texts = [f"{text} indeed" for text in texts]
    for folder, count, ordered in (("v1/model", 15, False), ("v2/model", 100, True)):
        models[folder] = make_small("ngram", ordered=ordered).fit(*make_ratings(count))
        models[folder].save(folder)
    printed = command("compare", *models, write_rows("new.csv", texts, labels), "--report", "page.html")
    page, true = show(), np.array(labels, int)
    errors = [f"{metrics.mean_absolute_error(true, model.predict(texts).astype(int)):.3f}" for model in models.values()]
    assert list(table(page, "#models")["Mean absolute error"].values()) == errors
    assert all(error in printed for error in errors)
    assert page.inner_text("h1") == "v2/model against v1/model, on new.csv"


def test_multi_label_models_have_their_micro_f1_and_better_labels_stand_apart(show):
    old = by_keyword({"aa": ["red", "big"], "bb": ["blue"], "cc": ["blue"]})
    new = by_keyword({"aa": ["red"], "bb": ["blue"], "cc": ["red"], "dd": ["big"]})
    texts, truth = ["aa 1", "aa 2", "bb 3", "cc 4"], [["red", "big"], ["red", "big"], ["blue"], ["red"]]
    textclf.compare(old, new, texts, truth, report="page.html")
    page = show()
    assert table(page, "#models")["Micro-F1"] == {"Old": f"{10 / 12:.1%}", "New": f"{8 / 10:.1%}"}
    found = [
        {label: (row["Fixed"], row["Broken"]) for label, row in table(page, f"#{part} table").items()}
        for part in ("worse", "others")
    ]
    assert found == [{"big": ("0", "2")}, {"blue": ("1", "0"), "red": ("1", "0")}]


def test_the_report_says_whether_each_target_is_met_and_draws_it(show):
    goals = {"min_recall": {"food": 0.8}, "min_precision": {"tech": 0.9, None: 0.85}}
    model = make_small("ngram").fit(*make_rows(90)).calibrate(*make_rows(120, seed=1), **goals)
    texts, labels = make_rows(150, seed=2)
    labels = [label.replace("tech", "sport") if row < 90 else label for row, label in enumerate(labels)]
    model.save("model")
    printed = command("evaluate", "model", write_rows("new.csv", texts, labels), "--report", "page.html")
    page, given, true = show(), model.predict(texts), np.array(labels)
    recall, precision = np.mean(given[true == "food"] == "food"), np.mean(true[given == "tech"] == "tech")
    tiles = [" ".join(text.split()) for text in page.locator("#targets p").all_inner_texts()]
    assert tiles[1:] == [
        f"Met {recall:.1%} Recall of food the target is 80.0%",
        f"Missed {precision:.1%} Precision of tech the target is 90.0%",
    ]
    assert "Precision of the answers the target is 85.0%" in tiles[0]
    assert re.search(rf"Precision of 'tech' +Missed +90.0% +{precision:.1%}", printed)
    boxes = page.locator("#curves .target").evaluate_all(
        "lines => lines.map(line => line.getBBox()).map(b => [b.x, b.y])"
    )
    assert sorted(boxes) == [[0, 10], [80, 0]]
    assert page.locator("svg text", has_text="the target").count() == 1


def test_the_interval_is_that_of_the_accuracy_when_answers_are_withheld(show):
    model = make_small("ngram").fit(*make_rows(90)).calibrate(*make_rows(120, seed=1), min_precision=0.9)
    texts, labels = make_rows(200, seed=2)
    texts[::2] = [f"knead flour yeast{row}" for row in range(100)]
    accuracy = model.evaluate(texts, labels, report="page.html").accuracy
    low, high = map(float, re.findall(r"([\d.]+)%", show().inner_text(".lead small"))[:2])
    assert accuracy < 0.55 and (low + high) / 200 == pytest.approx(accuracy, abs=0.02)


def test_each_parent_has_scikit_learns_scores(show):
    tickets, labels, topics = make_tickets(120)
    model = make_small("ngram").fit(tickets.text, labels, parents=topics)
    new, truth, _ = make_tickets(90, seed=1)
    truth = [*truth[1:21], *truth[20:]][:80]
    texts = [f"{text} indeed" for text in new.text[:80]]
    model.evaluate(texts, truth, report="page.html")
    true, given = ([label.split()[0] for label in side] for side in (truth, model.predict(texts)))
    scores = zip(sorted(set(true)), *metrics.precision_recall_fscore_support(true, given), strict=True)
    assert table(show(), ".parents") == {
        parent: {"Precision": f"{precision:.1%}", "Recall": f"{recall:.1%}", "F1": f"{f1:.1%}", "Rows": str(rows)}
        for parent, precision, recall, f1, rows in scores
    }


def test_long_names_are_whole_and_the_focus_is_never_under_a_heading(show):
    names = [f"balance_not_updated_after_{number}_international_transfer" for number in range(30)]
    model = by_keyword({f"word{number}": name for number, name in enumerate(names)})
    model.evaluate([f"word{number} again" for number in range(30)], names, report="page.html")
    page = show()
    assert Counter(page.locator("#curves figcaption").all_inner_texts()) == Counter(names)
    assert page.locator("#curves figcaption, .name, #matrix th span").evaluate_all(SPOILED_NAMES) == []
    page.locator("#matrix button").last.focus()
    for _ in range(25):
        page.keyboard.press("ArrowUp")
        assert page.evaluate(FOCUS_IS_VISIBLE)
