"""Descriptions and unlabelled texts. The tiny checkpoint is random, so here only shared words make texts alike."""

import logging
import random

import numpy as np
import pytest

import textclf
from textclf import InputError, SettingsError
from textclf.readers.descriptions import as_words, read_descriptions
from textclf.training.trainers.few_labels import centre_head

from conftest import TOPICS, make_rows, make_small, tiny_checkpoint
from tiny_checkpoints import numpy_states

DESCRIBED = {label: " ".join(words) for label, words in TOPICS.items()}


def topical(count, seed, shares=(1, 1, 1)):
    rng = random.Random(seed)
    labels = rng.choices(list(TOPICS), shares, k=count)
    return [" ".join(rng.sample(TOPICS[label], 4)) for label in labels], labels


def frozen(descriptions=DESCRIBED, **parameters):
    return make_small("frozen", label_descriptions=descriptions, **parameters)


@pytest.mark.parametrize(
    ("label", "words"),
    [
        *[
            ("card_arrival", "card arrival"),
            ("SIZE_CUSTOMIZATION", "size customization"),
            ("BookFlight", "book flight"),
        ],
        *[("体育", "体育"), ("खेल_समाचार", "खेल समाचार"), ("3", ""), (3, ""), ("LABEL_0", ""), ("B", "")],
    ],
)
def test_a_name_is_read_as_words(label, words):
    assert as_words(label) == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_descriptions_reads_alike_as_a_spreadsheet_saves_it(encoding, tmp_path):
    text = 'label\tdescription\r\ncafé\t"coffee, ""tea"""\r\n\r\n7\tseven\r\ncafé\tcake\r\ntop_up\t\r\n'
    (tmp_path / "labels.txt").write_bytes(text.encode(encoding))
    expected = {"café": ["café", 'coffee, "tea"', "cake"], "7": ["seven"], "top_up": ["top up"]}
    assert read_descriptions(tmp_path / "labels.txt")[0] == expected


def test_descriptions_alone_give_an_ordinary_model_that_says_it_is_unmeasured(tmp_path, caplog):
    model = textclf.TextClassifier(pretrained=tiny_checkpoint(), label_descriptions=DESCRIBED).fit([], [])
    model.save(tmp_path)
    caplog.clear()
    texts, labels = topical(90, 1)
    assert np.mean(textclf.Predictor(tmp_path).predict(texts) == labels) > 0.8
    assert "no measured accuracy, and its scores are not calibrated" in caplog.text
    assert model.validation_ is None and not len(model._scorer.model.seen.training_keys)


def test_a_described_label_needs_no_rows_and_descriptions_never_validate():
    texts, labels = topical(30, 0, shares=(1, 1, 0))
    model = frozen().fit(texts, labels)
    assert model.score(*topical(60, 1, shares=(0, 0, 1))) > 0.6
    assert (model.validation_.with_repeats["rows"], model.validation_.per_label["tech"]["support"]) == (30, 0)


@pytest.mark.parametrize("shares", [(1, 1, 1), (30, 5, 1)])
def test_unlabelled_texts_move_the_labels_to_their_clusters_however_lopsided(shares):
    random, centres = np.random.default_rng(0), np.eye(20)[:3] * 4

    def draw(labels):
        return centres[labels] + random.normal(size=(len(labels), 20)) * 0.6

    names, truth = centres + random.normal(size=(3, 20)) * 2, np.arange(900) % 3
    pool, test = draw(random.choice(3, 1500, p=np.array(shares) / sum(shares))), draw(truth)
    kernel, bias = centre_head(names, np.eye(3), pool, 0)
    by_name = np.mean((test @ (names / np.linalg.norm(names, axis=1, keepdims=True)).T).argmax(axis=1) == truth)
    assert np.mean((test @ kernel + bias).argmax(axis=1) == truth) > by_name


def test_unlabelled_texts_are_encoded_once_and_kept_only_if_they_help(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path))
    caplog.set_level(logging.INFO, "textclf")
    rows, pool, test = topical(30, 0), topical(300, 2)[0], topical(40, 1)[0]
    plain, helped = frozen().fit(*rows), frozen().fit(*rows, unlabelled=pool)
    helped.suggest(pool, 5)
    assert caplog.text.count("Encoding") == 1
    is_kept = "the unlabelled texts help" in caplog.text
    assert is_kept == (helped.validation_.log_loss < plain.validation_.log_loss)
    assert is_kept != np.allclose(plain.predict_proba(test), helped.predict_proba(test))
    names = {label: words[0] for label, words in TOPICS.items()}
    assert not np.allclose(*(frozen(names).fit([], [], unlabelled=texts).predict_proba(test) for texts in (None, pool)))


@pytest.mark.parametrize(
    ("names", "verdict"), [(("soup", "goal", "wifi"), "help,"), (("goal", "wifi", "soup"), "do not help")]
)
def test_auto_on_few_rows_trains_no_network_and_tries_the_names(names, verdict, caplog, monkeypatch):
    texts, labels = make_rows(15)
    renamed = {
        label: " ".join(next(words for words in TOPICS.values() if name in words))
        for label, name in zip(TOPICS, names, strict=True)
    }
    monkeypatch.setattr(
        "textclf.training.strategies.member_training._only_new_warnings",
        lambda: caplog.at_level(logging.INFO, "textclf"),
    )
    model = textclf.TextClassifier("auto", pretrained=tiny_checkpoint()).fit(
        texts, [renamed[label] for label in labels]
    )
    assert f"the labels' names {verdict}" in caplog.text
    assert {entry["name"] for entry in model.leaderboard_ if "so few rows" in entry.get("reason", "")} >= {
        "cnn",
        "fine-tuned encoder",
    }
    assert model.validation_.rows == model._scorer.model.training["rows"] == 15


def test_one_example_a_label_is_a_warning():
    model = make_small("ngram").fit([f"word{number} text" for number in range(30)], list(range(30)))
    assert "one_row_a_label" in [item.code for item in model.warnings_]


@pytest.mark.parametrize(
    ("model", "descriptions", "error", "message"),
    [
        ("frozen", ["food", "7"], InputError, "no rows for '7'"),
        ("frozen", ["food"], InputError, "nothing to tell apart"),
        ("frozen", {"food": 3, "tech": "wifi"}, InputError, "Give strings"),
        ("ngram", DESCRIBED, SettingsError, "Use model='frozen'"),
    ],
)
def test_descriptions_that_cannot_give_a_model_are_refused(model, descriptions, error, message):
    with pytest.raises(error, match=message):
        make_small(model, label_descriptions=descriptions).fit([], [])


def test_embed_gives_the_checkpoints_vectors_in_order():
    texts, tokenizer = ["tasty soup 好吃", "goal"], textclf.Tokenizer.from_pretrained(tiny_checkpoint())
    together = textclf.embed(texts, tiny_checkpoint())
    np.testing.assert_allclose(together[1], textclf.embed(texts[1:], tiny_checkpoint())[0], atol=1e-5)
    states = numpy_states(ids := tokenizer(texts[:1])["token_ids"][0], np.zeros(len(ids), int))
    np.testing.assert_allclose(together[0], states.mean(axis=0), atol=1e-4)
