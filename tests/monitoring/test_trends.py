import csv
import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import textclf
from textclf.monitoring import samples
from textclf_cli.app import app

from model_kinds import KINDS, fitted, make_records
from model_routes import command

HOSTILE = "<img src=x onerror=alert(1)>"


def month(number, topics, count=300, off_topic=0.0):
    """Records of that month of 2026, whose topics have these weights."""
    pool = make_records(2400, number, off_topic)
    weights = np.array([topics.get(item["topic"], 1) for item in pool], float)
    rows = np.random.default_rng(number).choice(len(pool), count, replace=False, p=weights / weights.sum())
    return [{**pool[row], "date": f"{1 + row % 28:02d}/{number:02d}/2026"} for row in rows]


def column(records, name):
    return [item[name] for item in records]


@pytest.fixture(scope="module")
def model():
    kind = KINDS["ngram"]
    return textclf.TextClassifier("ngram", verbose=False).fit(*kind.rows(600, 100), validation_data=kind.rows(900, 101))


@pytest.fixture
def folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    return tmp_path


def written(records, name="new.csv"):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["date", "channel", "text"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(records)
    return name


def test_a_change_of_shares_is_measured_and_is_no_drift(model):
    months = [month(1, {}), month(2, {}), month(3, {"food": 8})]
    records = [item for own in months for item in own]
    result = textclf.trends(model, column(records, "text"), times=column(records, "date"))
    assert [period.name for period in result.periods] == ["2026-01", "2026-02", "2026-03"] and not result.drift
    for period, own in zip(result.periods, months, strict=True):
        assert period.shares["food"].share == pytest.approx(column(own, "topic").count("food") / 300, abs=0.06)
        assert period.estimated_accuracy == pytest.approx(
            model.score(column(own, "text"), column(own, "topic")), abs=0.07
        )
    assert (result.changes[0].label, result.changes[0].share > result.changes[0].other_share) == ("food", True)


def test_many_periods_of_the_same_texts_show_neither_drift_nor_change(model):
    texts = column(make_records(6000, 7), "text")
    result = textclf.trends(model, texts, times=np.datetime64("2026-01-01") + np.arange(6000) % 200, every="day")
    assert (len(result.periods), result.drift, result.changes) == (200, False, [])


def test_new_texts_are_drift_with_their_words_and_fail_a_nightly_job(folder):
    arguments = ["trends", "model", written([*month(1, {}), *month(2, {}, off_topic=0.15)]), "--time-column", "DATE"]
    result = CliRunner().invoke(app, [*arguments, "--fail-on-drift", "--json"])
    usual, new = json.loads(result.stdout)["periods"]
    assert (result.exit_code, usual["drift"], new["drift"]) == (1, False, True)
    assert "tulip" in new["new_words"] and new["estimated_accuracy"] < usual["estimated_accuracy"] - 0.05
    assert "Drift in 2026-02: " in command(*arguments)


def test_repeats_of_training_texts_neither_hide_drift_nor_are_any(model):
    seen = KINDS["ngram"].rows(600, 100)[0]
    assert not textclf.trends(model, seen).drift
    assert not textclf.trends(model, [*column(month(1, {}, 1000), "text"), *seen[:1] * 5000]).drift
    new = column(month(2, {}, off_topic=0.15), "text")
    assert "full of new words" in textclf.trends(model, [*new, *seen * 8]).overall.drift_signs[0]


def test_a_known_word_that_surges_under_every_label_is_drift(model):
    texts = [f"{item['text']} {'really ' * (number % 4 > 0)}" for number, item in enumerate(month(1, {}, 600))]
    (sign,) = textclf.trends(model, texts).overall.drift_signs
    assert sign.startswith("'really' is in")


def test_drift_that_is_spread_over_tiny_periods_shows_in_the_whole(model):
    result = textclf.trends(model, column(month(2, {}, off_topic=0.15), "text"), by=np.arange(300) // 2)
    assert result.drift and result.drifted == [result.overall] and result.overall.new_words


def test_a_file_in_parts_gives_what_its_rows_give_at_once(model, folder, monkeypatch):
    monkeypatch.setattr("textclf.readers.chunks.PART_BYTES", 4000)
    monkeypatch.setattr("textclf.readers.chunks.HEAD_BYTES", 2000)
    # Until the 13th, no date shows that the day comes first.
    records = sorted([*month(1, {}, 900), *month(2, {"tech": 3})], key=lambda item: item["date"])
    records[5] = {**records[5], "text": " ", "date": ""}
    printed = json.loads(command("trends", "model", written(records), "--time-column", 1, "--by", "channel", "--json"))
    whole = textclf.trends(model, column(records, "text"), times=column(records, "date"), by=column(records, "channel"))
    assert [period["name"] for period in printed["periods"]] == [period.name for period in whole.periods]
    assert len(whole.periods) == 4 and [item["code"] for item in printed["warnings"]] == ["rows_left_out"]
    for found, period in zip(printed["periods"], whole.periods, strict=True):
        assert found["shares"]["tech"] == pytest.approx(vars(period.shares["tech"]), abs=1e-4)


def test_a_period_too_large_to_keep_is_sampled_and_its_interval_says_so(model, monkeypatch):
    records = make_records(6000, 7)
    whole = textclf.trends(model, column(records, "text")).overall.shares["food"]
    monkeypatch.setattr(samples, "_MOST_ROWS", 200)
    part = textclf.trends(model, column(records, "text")).overall.shares["food"]
    assert part.counted == whole.counted and part.low < whole.low < whole.high < part.high


def test_a_labelled_sample_tightens_the_shares_and_measures_the_model(model):
    records = month(1, {"food": 3}, 1500)
    texts, sample = column(records, "text"), (column(records[:400], "text"), column(records[:400], "topic"))
    alone, helped = textclf.trends(model, texts), textclf.trends(model, texts, labelled=sample)
    widths = [(share := result.overall.shares["food"]).high - share.low for result in (alone, helped)]
    assert widths[1] < 0.9 * widths[0]
    assert helped.labelled_accuracy["score"] == pytest.approx(model.score(*sample), abs=0.01)
    with pytest.raises(textclf.InputError, match="0 new rows with the model's labels"):
        textclf.trends(model, texts, labelled=(sample[0], ["else"] * 400))


def test_a_label_with_too_few_validation_rows_says_so():
    (texts, labels), held_out = KINDS["multi-label"].rows(300, 0), KINDS["multi-label"].rows(150, 3)
    labels[:5] = [[*own, "rare"] for own in labels[:5]]
    result = textclf.trends(fitted("ngram").fit(texts, labels, validation_data=held_out), texts)
    assert result.overall.shares["rare"].share is None and list(result.unmeasured) == ["rare"]


def test_a_released_model_is_told_to_calibrate_and_then_works():
    model = textclf.load(Path(__file__).parents[1] / "fixtures/format-2/ngram")
    texts, labels = KINDS["ngram"].rows(200, 1)
    with pytest.raises(textclf.InputError, match="textclf calibrate"):
        textclf.trends(model, texts)
    assert textclf.trends(model.calibrate(texts, labels), texts).overall.shares["food"].share == pytest.approx(
        1 / 3, abs=0.02
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--every", "week"], "needs each text's date"),
        (["--time-column", "date", "--every", "decade"], "one of day, week"),
        (["--by", "shop"], "there is no column 'shop'.*'channel'"),
        (["--time-column", "channel"], "new.csv, line 2: .* is not a date"),
        (["--time-column", "date"], "line 2: the date may be 2026-02-01 .* or 2026-01-02"),
        (["--out", "new.csv"], "this is also the input"),
    ],
)
def test_a_bad_request_is_refused(folder, flags, message):
    with pytest.raises(textclf.InputError, match=message):
        command("trends", "model", written([{**item, "date": "01/02/2026"} for item in month(1, {}, 30)]), *flags)


def test_the_workbook_has_numbers_as_numbers_and_a_formula_as_text(folder):
    records = [{**item, "channel": "=1+1"} for item in month(1, {})]
    command("trends", "model", written(records), "--by", "channel", "--out", "shares.xlsx")
    header, *rows = openpyxl.load_workbook("shares.xlsx")["shares"].rows
    cells = {name.value: [row[at] for row in rows] for at, name in enumerate(header)}
    assert {(cell.value, cell.data_type) for cell in cells["group"]} == {("=1+1", "s")}
    assert [sum(cell.value for cell in cells[name]) for name in ("share", "counted")] == pytest.approx(
        [1, 300], abs=1e-4
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_shows_what_rose_and_a_click_shows_its_texts(folder):
    records = [{**item, "text": f"{item['text']} {HOSTILE}"} for item in [*month(1, {}), *month(2, {"food": 8})]]
    command("trends", "model", written(records), "--time-column", "date", "--report", "page.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto((folder / "page.html").as_uri())
        expect(page.locator("#changes li").first).to_contain_text("▲ food")
        page.locator("figure", has_text="food").first.locator("circle").last.click()
        expect(page.locator("aside:visible")).to_contain_text("food, 2026-02")
        expect(page.locator("aside:visible li").first).to_contain_text(HOSTILE)
        assert not page.locator("img").count() and page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("link", name="Close").click()
        expect(page.locator("aside:visible")).to_have_count(0)
