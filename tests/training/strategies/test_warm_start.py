import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import textclf
from textclf import InputError, SettingsError
from textclf.model.storage.folder import to_files

from conftest import SMALL, TOPICS, make_rows, make_small, stress_except

# It sorts before the others, so every old label's column moves.
CRAFT = ["knitting", "needle", "yarn", "wool", "stitch", "毛线", "针织"]
RELEASED = Path(__file__).parents[2] / "fixtures/format-1"


@pytest.fixture(autouse=True)
def one_more_topic(monkeypatch):
    monkeypatch.setitem(TOPICS, "craft", CRAFT)


def going_on(model):
    return pickle.loads(pickle.dumps(model)).set_params(warm_start=True)


def accuracy(model, topics):
    return model.score(*make_rows(90, seed=5, topics=topics))


@pytest.mark.slow
@pytest.mark.parametrize("name", stress_except(SMALL, "ngram", "cnn", "frozen"))
def test_every_model_learns_a_label_from_its_rows_alone_and_keeps_the_others(name, request, tmp_path):
    parent = request.getfixturevalue(name)
    texts, labels = make_rows(120, seed=1, topics=("craft",))
    child = going_on(parent).fit(texts, labels)
    child.save(tmp_path)
    assert child.classes_.tolist() == ["craft", "food", "sport", "tech"]
    # The tiny checkpoint has random weights, and none of the new words.
    assert accuracy(child, ("craft",)) > (0.7 if name == "frozen" else 0.85)
    assert accuracy(child, ("food", "sport", "tech")) > accuracy(parent, ("food", "sport", "tech")) - 0.15
    np.testing.assert_allclose(textclf.Predictor(tmp_path).predict_proba(texts), child.predict_proba(texts), atol=1e-5)
    assert any("1 of the 1 new labels and only 0 of the 3 earlier" in item.message for item in child.warnings_)
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not any(text.encode() in stored for text in texts)
    assert json.loads((tmp_path / "model.json").read_bytes())["training"]["parent"]["new_labels"] == ["craft"]


@pytest.mark.slow
def test_with_all_rows_a_network_starts_from_its_weights_and_validates_on_rows_that_it_never_saw(cnn):
    (old, old_labels), (new, new_labels) = make_rows(150), make_rows(50, seed=1, topics=("craft",))
    child = going_on(cnn).set_params(epochs=1, learning_rate=1e-9).fit(old + new, old_labels + new_labels)
    before, after = cnn._scorer.model, child._scorer.model
    assert len(after.seen.validation_keys) >= len(before.seen.validation_keys) + 5
    assert not np.isin(after.seen.validation_keys, before.seen.training_keys).any()
    was, now = (model.members[0].weights_by_path() for model in (before, after))
    size = len(was["embedding/embeddings"])
    np.testing.assert_allclose(now["embedding/embeddings"][:size], was["embedding/embeddings"], atol=1e-6)
    assert after.members[0].tokenizer.token_id("knitting") >= size
    share = after.training["branch_shares"][0]
    np.testing.assert_allclose(now["logits/kernel"][:, 1:], share * was["logits/kernel"], atol=1e-5)


def test_ten_updates_keep_the_first_labels_and_never_change_the_parent(ngram, monkeypatch):
    child, files = going_on(ngram), to_files(ngram._scorer.model)
    for number in range(10):
        monkeypatch.setitem(
            TOPICS, f"topic {number}", [f"{letter * 3}{'xyzqjkvwpb'[number] * 3}" for letter in "aeiou"]
        )
        child.fit(*make_rows(30, seed=number, topics=(f"topic {number}",)))
    assert min(accuracy(child, (label,)) for label in child.classes_) > 0.8
    assert to_files(ngram._scorer.model) == files


def test_a_few_rows_correct_an_old_label(ngram):
    texts = [f"{word} racket {filler}" for word in ("the", "a", "we", "so") for filler in ("today", "very", "and")]
    child = going_on(ngram).fit(texts, ["sport"] * len(texts))
    assert child.classify(["it was racket"])[0]["score"] > 0.6 and child.predict(["it was racket"]) == ["sport"]
    assert accuracy(child, ("food", "sport", "tech")) > 0.95


def test_a_multi_label_model_gains_a_label():
    def rows(count, seed, topics):
        texts, labels = make_rows(count, seed, topics)
        return texts, [[label] for label in labels]

    parent = make_small("ngram", {"multi_label": True}).fit(*rows(150, 0, ("food", "sport", "tech")))
    child = going_on(parent).fit(*rows(60, 1, ("craft",)))
    assert child.score(*rows(120, 5, tuple(TOPICS))) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cnn", "int8"])
def test_a_released_model_takes_corrections_and_asks_for_its_rows_to_learn_a_label(name):
    child, old = textclf.load(RELEASED / name).set_params(warm_start=True, verbose=False), ("food", "sport", "tech")
    before = accuracy(child, old)
    child.fit(*make_rows(9, seed=1, topics=old))
    assert accuracy(child, old) > before - 0.05
    assert child._scorer.model.is_int8 == (name == "int8")
    with pytest.raises(InputError, match="cannot safely learn 'craft' from the new rows alone"):
        child.fit(*make_rows(120, seed=1, topics=("craft",)))


def test_validation_rows_that_the_parent_saw_are_left_out_and_its_rule_is_kept(ngram):
    child = going_on(ngram).calibrate(*make_rows(60, seed=8, topics=("food", "sport", "tech")), fallback="other")
    (seen, seen_labels), (unseen, labels) = make_rows(150), make_rows(40, seed=9, topics=tuple(TOPICS))
    child.fit(*make_rows(60, seed=1, topics=("craft",)), validation_data=(seen + unseen, seen_labels + labels))
    assert child.validation_.rows <= 40 and "other" in child.classes_
    assert {"rows_left_out", "calibration_inherited"} <= {item.code for item in child.warnings_}


@pytest.mark.parametrize(
    ("changes", "texts", "error", "message"),
    [
        ({"model": "cnn"}, ["a", "b"], SettingsError, "cannot go on as cnn"),
        ({"options": {"word_ngrams": 4}}, ["a", "b"], SettingsError, "cannot change"),
        ({}, [("a", "b"), ("c", "d")], InputError, "pairs of texts"),
    ],
)
def test_what_the_stored_weights_depend_on_cannot_change(ngram, changes, texts, error, message):
    with pytest.raises(error, match=message):
        going_on(ngram).set_params(**changes).fit(texts, ["food", "craft"])
