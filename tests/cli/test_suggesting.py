import csv
import json
import random
from collections import Counter

import openpyxl
import pytest

import textclf
from textclf import InputError

from conftest import TOPICS, make_rows, tiny_checkpoint, write_rows


def test_it_picks_unsure_and_varied_texts_once_and_none_that_the_model_had(ngram):
    rng, known = random.Random(0), make_rows(150)[0]
    pairs = [("food", "sport"), ("sport", "tech"), ("tech", "food")]
    mixed = {f"{rng.choice(TOPICS[a][:2])} {rng.choice(TOPICS[b][:2])} {n}": a for a, b in pairs for n in range(70)}
    pool = [*known, *make_rows(300, seed=4)[0], *mixed, *(text.upper() for text in mixed), "", " "]
    chosen = ngram.suggest(pool, 20)
    assert [pool[item["index"]] for item in chosen] == [item["text"] for item in chosen]
    assert len({item["text"].lower().strip() for item in chosen} - {"", *known}) == 20
    assert Counter(item["reason"] for item in chosen) == {"uncertain": 17, "random": 3}
    assert {mixed[item["text"]] for item in chosen if item["reason"] == "uncertain"} == set(TOPICS)
    assert chosen == ngram.suggest(pool, 20)
    with pytest.raises(InputError, match="labelled already"):
        ngram.suggest(known, 5)


@pytest.mark.slow
def test_from_a_list_of_labels_through_a_filled_in_workbook_to_a_measured_model(textclf_command, tmp_path):
    command, (texts, labels) = textclf_command, make_rows(400)
    texts[:3] = [f"={text}" for text in texts[:3]]
    truth = dict(zip(texts, labels, strict=True))
    (tmp_path / "labels.txt").write_text("".join(f"{label}\t{' '.join(words)}\n" for label, words in TOPICS.items()))
    write_rows(tmp_path / "pool.csv", texts, [""] * 390 + labels[390:])
    flags = ["--label-descriptions", "labels.txt", "--unlabelled", "pool.csv", "--pretrained", tiny_checkpoint()]
    environment = {"env": {"TEXTCLF_CACHE": str(tmp_path / "cache")}}
    first = command("train", *flags, "--out", "first", **environment)
    assert "no measured accuracy" in first.stderr and "textclf suggest first pool.csv" in first.stderr
    reasons = command.json("suggest", "first", "pool.csv", "--out", "round.xlsx", **environment)["reasons"]
    assert reasons == {"random": 15, "new label": 9, "uncertain": 76}

    workbook = openpyxl.load_workbook(tmp_path / "round.xlsx")
    header, *rows = workbook.active.iter_rows()
    assert [cell.value for cell in header] == ["text", "label", "predicted_label", "predicted_score", "suggested_as"]
    (menu,) = workbook.active.data_validations.dataValidation
    assert (str(menu.sqref), [cell.value for cell in workbook[menu.formula1.partition("!")[0]]["A"]]) == (
        "B2:B101",
        list(TOPICS),
    )
    assert all(row[0].data_type == "s" and row[0].value not in texts[390:] for row in rows)
    passed_over = next(row for row in rows if row[4].value == "uncertain")
    for row in rows:
        row[1].value = None if row is passed_over else truth[row[0].value]
    workbook.save(tmp_path / "round.xlsx")
    result = command.json("train", "pool.csv", "round.xlsx", *flags, "--out", "second", **environment)
    assert result["validation"]["rows"] == 15 + 10
    assert json.loads((tmp_path / "second/model.json").read_bytes())["training"]["rows"] == 99 + 10


@pytest.mark.slow
def test_a_filled_in_csv_and_label_studio_tasks_are_read_as_they_are(textclf_command, ngram, tmp_path):
    command, texts = textclf_command, make_rows(60, seed=3)[0]
    ngram.save(tmp_path / "model")
    with (tmp_path / "pool.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [("ticket", "body", "channel"), *((n, text, "ab"[n % 2]) for n, text in enumerate(texts))]
        )
    for name in ("round.csv", "round.json"):
        command("suggest", "model", "pool.csv", "--count", "20", "--out", name)
    command("suggest", "model", "pool.csv", "--out", "round.csv", status=2)
    rows = list(csv.DictReader((tmp_path / "round.csv").read_text("utf-8-sig").splitlines()))
    with (tmp_path / "round.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *((row | {"label": row["predicted_label"]}).values() for row in rows)])
    tasks = json.loads((tmp_path / "round.json").read_bytes())
    (tmp_path / "round.json").write_text(json.dumps([task | {"annotations": task["predictions"]} for task in tasks]))
    for corpus in (textclf.read(tmp_path / name) for name in ("round.csv", "round.json")):
        assert corpus.texts == [texts[int(row["ticket"])] for row in rows]
        assert corpus.labels == ngram.predict(corpus.texts).tolist() and corpus.sources.count("picked") == 17
