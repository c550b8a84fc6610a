import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import krippendorff
import numpy as np
import pytest
from typer.testing import CliRunner

import textclf
from textclf.data.opening import read_pool
from textclf.readers.descriptions import read_descriptions
from textclf.readers.formats.project import encoder_of
from textclf_cli.app import app
from textclf_cli.labelling import answers, importing
from textclf_cli.labelling.agreement import agreement
from textclf_cli.labelling.dealer import Dealer
from textclf_cli.labelling.labels import LabelList
from textclf_cli.labelling.project import Project
from textclf_cli.labelling.rounds import Student

from conftest import TOPICS, make_rows, tiny_checkpoint
from model_routes import command

FIXTURE = Path(__file__).parents[1] / "fixtures/project-1"
FOOD, SPORT, TECH = 1, 2, 3


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    with Project.open(tmp_path / "project.sqlite") as project:
        project.rows("PRAGMA synchronous = OFF")
        importing.add_labels(project, "me", [(topic, " ".join(words)) for topic, words in TOPICS.items()])
        yield project


def add(project, records, is_list_complete=False, **options):
    Path("new.jsonl").write_text("\n".join(map(json.dumps, records)))
    return importing.add_texts(project, "me", *read_pool("new.jsonl", **options), is_list_complete=is_list_complete)


def add_texts(project, count):
    add(project, [{"text": text} for text in make_rows(count)[0]])


def answer(project, who, text, *labels, kind="label", reason="uncertain", request=None):
    answers.record(
        project, LabelList(project), answers.Answer(text, who, kind, labels, reason, request or f"{random.random()}")
    )


def verdict(project, text):
    return tuple(project.rows("SELECT status, labels, labelled_by FROM texts WHERE id = ?", text)[0])


def test_a_settlement_outweighs_a_majority_which_outweighs_a_model(project):
    add_texts(project, 3)
    steps = [
        ("model:m", TECH, "label", ("model", "[3]", "model:m")),
        ("ana", FOOD, "label", ("labelled", "[1]", "ana")),
        ("bo", SPORT, "label", ("disputed", None, None)),
        ("cy", FOOD, "label", ("labelled", "[1]", "ana, cy")),
        ("bo", TECH, "settle", ("settled", "[3]", "bo")),
    ]
    for who, label, kind, expected in steps:
        answer(project, who, 1, label, kind=kind)
        assert verdict(project, 1) == expected
    for (who, *_), (*_, earlier) in zip(steps[:0:-1], steps[-2::-1], strict=True):
        answers.undo(project, LabelList(project), who)
        assert verdict(project, 1) == earlier
    assert project.value("SELECT count(*) FROM answers") == 5


def test_an_answer_that_is_sent_again_counts_once(project):
    add_texts(project, 3)
    for _ in range(2):
        answer(project, "ana", 1, FOOD, request="the same")
    assert project.value("SELECT count(*) FROM answers") == 1


def test_a_merge_ends_a_dispute_and_an_old_name_still_finds_its_label(project):
    add_texts(project, 3)
    answer(project, "ana", 1, FOOD)
    answer(project, "bo", 1, SPORT)
    LabelList(project).edit("ana", SPORT, "leisure", "")
    answers.merge_labels(project, "ana", FOOD, SPORT)
    # A page that has not heard of the merge yet.
    answer(project, "cy", 2, FOOD)
    importing.add_labels(project, "me", [(topic, "") for topic in TOPICS])
    add(project, [{"text": "new", "label": "Food"}])
    assert textclf.read(project.path).labels == ["leisure"] * 3
    assert list(read_descriptions(project.path)[0]) == ["leisure", "tech"]


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_alpha_is_that_of_the_krippendorff_package(project, is_multi_label):
    add_texts(project, 60)
    answers.set_multi_label(project, "me", is_multi_label)
    rng, sets = random.Random(0), [(1,), (2,), (3,), *[(1, 2), ()] * is_multi_label]
    table = np.full((4, 60), np.nan)
    for person, text in np.ndindex(table.shape):
        if rng.random() < 0.55:
            table[person, text] = choice = text % len(sets) if rng.random() < 0.7 else rng.randrange(len(sets))
            answer(project, f"person {person}", text + 1, *sets[choice])
    answer(project, "model:m", 1, TECH)
    answer(project, "person 0", 2, TECH, kind="settle")
    found = agreement(project)
    assert found["alpha"] == pytest.approx(krippendorff.alpha(table, level_of_measurement="nominal"))
    assert len(found["labels"]) == 3
    for label in found["labels"]:
        has_it = np.isin(table, [number for number, own in enumerate(sets) if label["id"] in own]) + 0 * table
        assert label["alpha"] == pytest.approx(krippendorff.alpha(has_it, level_of_measurement="nominal"))


def test_people_get_texts_of_their_own_and_share_the_overlap(project):
    add_texts(project, 400)
    project.change_setting("me", "overlap", 0.25)
    dealer, given = Dealer(project, list), {"ana": [], "bo": []}
    while any(deals := {who: dealer.next_for(who) for who in given}.values()):
        for who, deal in zip(given, deals, strict=True):
            if deal:
                assert dealer.next_for(who) == deal
                answer(project, who, deal.text, FOOD, reason=deal.reason)
                given[who].append(deal.text)
    ana, bo = map(set, given.values())
    assert ana | bo == set(range(1, 401)) and 75 < len(ana & bo) < 125 and len(ana) == len(given["ana"])


def test_more_data_adds_only_new_texts_and_says_what_became_of_each_row(project):
    add(project, [{"text": "soup", "label": "food", "note": 7}, {"text": "goal", "label": None, "note": 8}])
    rows = [("soup", "tech"), ("goal", "sport"), ("wifi", "tech"), ("wifi", "food"), ("rain", "weather")]
    report = " ".join(add(project, [{"text": text, "label": label} for text, label in rows]))
    assert "Added 2 texts" in report and "1 row had a label that was not taken" in report
    table = textclf.read(project.path, labels="ignore")
    assert table.texts == ["soup", "goal", "wifi", "rain"] and table.columns["input_note"] == [7, 8, None, None]
    assert table.columns["label"] == ["food", "sport", None, "weather"] and verdict(project, 3)[0] == "disputed"


def test_the_column_of_labels_is_not_among_those_shown(project):
    add(
        project,
        [{"body": f"some soup {n}", "topic": "food" * (n % 2) or None, "shop": n} for n in range(6)],
        label_column="topic",
    )
    assert json.loads(project.value("SELECT columns FROM texts WHERE id = 2")) == {"shop": 1}


def test_a_models_labels_never_measure_and_give_way_to_a_persons(project):
    rows = [("soup", "food"), ("goal", "tech"), ("rain", "gone")]
    add(project, [{"text": text, "label": label, "labelled_by": "model:m"} for text, label in rows], True)
    answer(project, "ana", 2, SPORT, kind="settle", reason="reviewed")
    corpus = textclf.read(project.path)
    assert (corpus.labels, corpus.sources) == (["food", "sport"], ["model", "picked"])
    assert corpus.model_answers == {"soup": "food", "goal": "tech"}


@pytest.mark.parametrize(
    "names", [["a, b", "c, d", "e"], ["1", "2", "1.10"], ["=x", "账单", "فاتورة"], ["[a]", "a|b", "a;b"]]
)
@pytest.mark.parametrize("is_multi_label", [False, True])
def test_any_name_reads_back_as_the_label_that_it_is(project, names, is_multi_label):
    add_texts(project, 30)
    answers.set_multi_label(project, "me", is_multi_label)
    for text in range(30):
        answer(project, "ana", text + 1, LabelList(project).add("ana", names[text % 3]))
    expected = [[name] for name in names * 10] if is_multi_label else names * 10
    if is_multi_label:
        answer(project, "ana", 1, 4, 5)
        expected[0] = names[:2]
    assert textclf.read(project.path).labels == expected


def test_pairs_stay_pairs_and_are_not_mixed_with_single_texts(project):
    add(project, [{"text": "good soup", "aspect": aspect, "label": "food"} for aspect in "ab"], pair_column="aspect")
    assert textclf.read(project.path).texts == [("good soup", "a"), ("good soup", "b")]
    with pytest.raises(textclf.InputError, match="have pairs"):
        add_texts(project, 2)


def test_an_encoders_folder_is_kept_without_its_path_and_gives_way_where_it_is_missing(project, monkeypatch, caplog):
    project.change_setting("me", "pretrained", str(tiny_checkpoint()))
    assert encoder_of(project.database) == str(tiny_checkpoint())
    assert str(tiny_checkpoint()).encode() not in project.path.read_bytes()
    monkeypatch.setenv("XDG_STATE_HOME", str(project.path.parent / "another machine"))
    assert encoder_of(project.database) is None and "the default one is used" in caplog.text


def test_the_project_is_data_for_the_commands_while_it_is_open(project):
    add_texts(project, 200)
    truth, dealer = dict(zip(*make_rows(200), strict=True)), Dealer(project, list)
    for _ in range(80):
        deal = dealer.next_for("ana")
        label = LabelList(project).named(truth[project.value("SELECT text FROM texts WHERE id = ?", deal.text)])
        answer(project, "ana", deal.text, label, reason=deal.reason)
    random_rows = project.value("SELECT count(*) FROM texts WHERE reason = 'random'")
    project.change_setting("me", "pretrained", str(tiny_checkpoint()))
    trained = json.loads(command("train", project.path, "--out", "model", "--json"))
    assert textclf.load("model")._scorer.model.settings.pretrained == str(tiny_checkpoint())
    assert "frozen encoder" in trained["stop_message"] and 10 < trained["validation"]["rows"] <= random_rows < 80
    assert json.loads(command("evaluate", "model", project.path, "--json"))["rows"] == random_rows
    assert len(command("predict", "model", project.path).splitlines()) == 200
    assert (
        json.loads(command("suggest", "model", project.path, "--count", "500", "--out", "a.csv", "--json"))["rows"]
        == 120
    )
    assert json.loads(command("inspect", project.path, "--json"))["rows"] == 80


def test_a_project_of_format_1_opens_whole(tmp_path):
    path, expected = (
        shutil.copy(FIXTURE / "project.sqlite", tmp_path),
        json.loads((FIXTURE / "expected.json").read_bytes()),
    )
    assert textclf.read(path, labels="ignore").columns == expected["columns"]
    assert read_descriptions(path)[0] == expected["descriptions"]
    with Project.open(Path(path)) as project:
        assert agreement(project) == expected["agreement"] and project.value("SELECT count(*) FROM scores") == 1
        assert (
            answers.undo(project, LabelList(project), "bo")["kind"] == "settle" and verdict(project, 1)[0] == "disputed"
        )


def test_a_later_format_a_damaged_file_and_another_file_are_refused_and_left_alone(project):
    later, damaged = shutil.copy(project.path, "later.sqlite"), Path("damaged.sqlite")
    with closing(sqlite3.connect(later)) as database:
        database.execute("PRAGMA user_version = 2")
    damaged.write_bytes(project.path.read_bytes()[:5000])
    Path("texts.csv").write_text("text\nsoup\n")
    refusals = {
        later: "Upgrade textclf",
        damaged: "Restore a copy",
        "texts.csv": "Name the project first",
        project.path: "open in another",
    }
    for path, message in refusals.items():
        before = Path(path).read_bytes()
        assert message in str(CliRunner().invoke(app, ["label", str(path), "--port", "0"]).exception)
        assert Path(path).read_bytes() == before
    for path in (later, damaged):
        with pytest.raises(textclf.InputError, match=refusals[path]):
            textclf.read(path)


def test_an_address_that_others_can_reach_needs_the_token(project, monkeypatch):
    monkeypatch.delenv("TEXTCLF_TOKEN", raising=False)
    assert "Set TEXTCLF_TOKEN" in str(
        CliRunner().invoke(app, ["label", "new.sqlite", "a.csv", "--host", "0.0.0.0"]).exception
    )


def test_a_random_text_measures_even_if_it_was_skipped_or_searched_out_first(project):
    add_texts(project, 60)
    first, second = (text for (text,) in project.rows("SELECT id FROM texts ORDER BY lot LIMIT 2"))
    answer(project, "ana", first, FOOD, reason="searched")
    answer(project, "ana", second, kind="skip", reason="random")
    answer(project, "bo", second, FOOD, kind="settle", reason="reviewed")
    assert Dealer(project, list).next_for("cy") == (first, "random", None)
    answer(project, "cy", first, FOOD, reason="random")
    assert textclf.read(project.path).sources == ["random"] * 2


def test_a_label_that_someone_corrected_in_a_models_file_is_theirs(project):
    by_model = {"labelled_by": "model:m", "predicted_label": "tech", "predicted_by": "model:m"}
    add(project, [{"text": "soup", "label": "food", **by_model}, {"text": "wifi", "label": "tech", **by_model}])
    for corpus in map(textclf.read, ["new.jsonl", project.path]):
        assert (corpus.labels, corpus.sources) == (["food", "tech"], ["picked", "model"])


@pytest.mark.parametrize("kind", ["pairs", "multi-label", "codes", "tiny"])
def test_the_live_model_and_train_take_every_kind_of_project(project, kind):
    texts, names = make_rows(3 if kind == "tiny" else 60)
    options = {"pair_column": "aspect"} if kind == "pairs" else {}
    add(project, [{"text": text, "aspect": "taste"} for text in texts], **options)
    answers.set_multi_label(project, "me", kind == "multi-label")
    for label in (FOOD, SPORT, TECH) if kind == "codes" else ():
        LabelList(project).edit("me", label, str(label), "")
    for text, name in list(enumerate(names, 1))[: len(names) // 2]:
        if name != "tech" or kind == "multi-label":
            answer(project, "ana", text, *[list(TOPICS).index(name) + 1] * (name != "tech"))
    stored = {
        row["id"]: (row["text"], row["pair"]) if row["pair"] else row["text"]
        for row in project.rows("SELECT * FROM texts")
    }
    found = Student(stored, None, str(tiny_checkpoint()), None).learn(project)
    assert not found.obstacle and found.picks and all(pick.likeliest for pick in found.picks)
    command("train", project.path, "--pretrained", tiny_checkpoint(), "--out", "model")
    assert ("labels" in textclf.load("model").classify([stored[1]])[0]) == (kind == "multi-label")
