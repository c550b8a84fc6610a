import re

import numpy as np
import pytest
from split_texts import split_rows, with_encoder

import textclf
from textclf.errors import SettingsError
from textclf.model.storage.folder import read_model


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6


def limited(**options):
    return textclf.TextClassifier("auto", options={"candidates": [{"model": "ngram"}], **options}, verbose=False)


@pytest.fixture(scope="module")
def wordy(rows):
    """Each text ends in words of its own, which make an n-gram model large."""
    texts, labels = rows(600)
    return [" ".join([text, *(f"x{row}y{count}" for count in range(20))]) for row, text in enumerate(texts)], labels


def test_a_model_that_is_too_large_is_shrunk_to_fit(wordy, rows, tmp_path):
    limited().fit(*wordy).save(tmp_path / "free")
    classifier = limited(max_megabytes=0.15).fit(*wordy)
    classifier.save(tmp_path / "limited")
    assert megabytes(tmp_path / "limited") <= 0.15 < megabytes(tmp_path / "free") / 2
    assert [entry.get("reason", entry["status"]) for entry in classifier.leaderboard_] == [
        "it is beyond the limit",
        "kept",
    ]
    assert classifier.score(*rows(90, seed=1)) > 0.9 and "The limit cost" in classifier.stop_message_


@pytest.mark.parametrize(
    ("name", "limit", "unit", "margin"), [("max_megabytes", 0.001, "MB", 1), ("min_speed", 1e9, "texts", 0.01)]
)
@pytest.mark.stress
def test_a_limit_that_nothing_keeps_is_refused_with_one_that_can_be_kept(name, limit, unit, margin, wordy):
    with pytest.raises(SettingsError, match=f"No model keeps {name}") as refusal:
        limited(**{name: limit}).fit(*wordy)
    nearest = float(re.search(rf"([\d,.]+) {unit}", str(refusal.value))[1].replace(",", ""))
    assert limited(**{name: margin * nearest}).fit(*wordy).leaderboard_[-1]["status"] == "kept"


def test_only_auto_takes_a_limit_and_unlabelled_texts_without_one_get_a_warning(small, rows):
    with pytest.raises(SettingsError, match="Only auto"):
        small("ngram", {"max_megabytes": 1}).fit(*rows(30))
    classifier = limited().fit(*rows(90), unlabelled=["tasty"])
    assert "unused_setting" in [finding.code for finding in classifier.warnings_]


@pytest.mark.stress
def test_a_student_learns_words_from_unlabelled_texts_and_its_recipe_repeats_it(tmp_path):
    texts, labels, _ = split_rows(300)
    # These words occur only beside those of one topic, and never in a labelled text.
    new_words = {"food": "zucchini", "sport": "hurdles", "tech": "firmware"}
    unlabelled = [f"{text} {new_words[label]}" for text, label in zip(*split_rows(300, seed=3)[:2], strict=True)]
    student = {"name": "student", "model": "cnn", "role": "student", "embedding_dim": 4, "filters": 4, "epochs": 4}
    classifier = with_encoder(more=[student], search=True, max_megabytes=0.09, int8=False, time_budget=9999.0)
    classifier.fit(texts, labels, validation_data=split_rows(150, seed=1)[:2], unlabelled=unlabelled)
    classifier.save(tmp_path / "model")
    assert megabytes(tmp_path / "model") <= 0.09
    assert not any(member.settings.takes_encoder for member in read_model(tmp_path / "model").members)
    assert classifier.predict([f"a a {word}" for word in new_words.values()]).tolist() == list(new_words)

    again = textclf.TextClassifier(tmp_path / "model/chosen-recipe.toml", verbose=False)
    again.fit(texts, labels, validation_data=split_rows(150, seed=1)[:2], unlabelled=unlabelled)
    np.testing.assert_allclose(again.predict_proba(texts), classifier.predict_proba(texts), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("has_validation_file", [False, pytest.param(True, marks=pytest.mark.stress)])
def test_a_student_learns_nothing_of_the_validation_rows_from_its_teacher(has_validation_file):
    # The labels are noise, so a score above chance can only come from having seen the rows.
    random = np.random.default_rng(0)
    texts = [" ".join("".join(word) for word in random.choice(list("abcdefghij"), (3, 6))) for _ in range(500)]
    labels, unlabelled = random.integers(2, size=500), [f"{text} {end}" for text in texts for end in "xyz"]
    student = {"model": "cnn", "role": "student", "embedding_dim": 8, "filters": 8, "epochs": 2, "max_rows": 1500}
    classifier = limited(search=False, candidates=[{"model": "ngram", "role": "teacher"}, student])
    count, validation = (400, (texts[400:], labels[400:])) if has_validation_file else (500, None)
    classifier.fit(texts[:count], labels[:count], validation_data=validation, unlabelled=unlabelled)
    assert classifier.validation_.accuracy < 0.68
    assert classifier.score(texts, labels) > 0.7
