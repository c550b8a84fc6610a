import random

import numpy as np
import pytest

import textclf
from textclf.data.rows import Rows
from textclf.model.scorer import Scorer
from textclf.model.stages.novelty import Novelty
from textclf.text.misspelling import is_misspelling, with_shortened
from textclf.text.novelty import NoveltyDetector

from exports import export

FORMS = with_shortened(["payment", "card", "rückgabe"])


@pytest.mark.parametrize("word", ["paymnt", "payyment", "paymant", "pamyent", "crd", "rckgabe"])
def test_one_mistake_in_a_known_word_is_a_misspelling(word):
    assert is_misspelling(word, FORMS)


@pytest.mark.parametrize("word", ["pavement", "cart", "c", "", "weather"])
def test_another_word_is_none(word):
    assert not is_misspelling(word, FORMS)


def test_a_misspelt_text_is_not_novel_and_one_on_another_subject_is():
    detector = NoveltyDetector.fit([f"my card payment was declined {word}" for word in "abcdefgh"])
    novelty, misspelt = detector.unknown_shares(["my crd paymnt was declned", "photosynthesis needs sunlight"])
    assert novelty.tolist() == [0, 1] and misspelt[0] > 0.5 and misspelt[1] == 0


def without_some_letters(text, generator):
    return "".join(character for character in text if generator.random() > 0.12)


def intents(count, seed):
    """Forty labels, each with three long words of its own, of which a text has two."""
    words, generator = random.Random(0), random.Random(seed)
    vocabulary = ["".join(words.choices("abcdefghiklmnoprstu", k=8)) for _ in range(160)]
    labels = [generator.randrange(40) for _ in range(count)]
    rows = [generator.sample(vocabulary[3 * n : 3 * n + 3], 2) + generator.sample(vocabulary, 3) for n in labels]
    return [" ".join(generator.sample(row, 5)) for row in rows], np.array(labels)


@pytest.fixture(scope="module")
def model():
    return textclf.TextClassifier("ngram").fit(*intents(3000, 1))


def test_the_scores_of_misspelt_texts_come_true_and_off_topic_ones_stay_low(model):
    generator, (texts, labels) = random.Random(0), intents(500, 2)
    damaged = [without_some_letters(text, generator) for text in texts]
    members_alone = Scorer((stored := model._scorer.model).with_head(stored.head.without(Novelty)))
    scores = (model.predict_proba(damaged), members_alone.predict_proba(Rows(damaged)))
    gap, gap_alone = (model.score(damaged, labels) - own.max(axis=1).mean() for own in scores)
    assert abs(gap) < min(0.15, gap_alone)
    assert (model.predict_proba(damaged).argmax(axis=1) == model.predict(damaged)).all()
    assert model.predict_proba(["photosynthesis converts sunlight into energy"]).max() < 0.05


@pytest.mark.slow
def test_a_saved_model_scores_misspelt_texts_alike(model, tmp_path):
    generator = random.Random(0)
    model.save(tmp_path / "model")
    damaged = [without_some_letters(text, generator).replace("a", "ä", 1) for text in intents(60, 2)[0]]
    assert model._scorer.model.head.stages[2].sharpening > 0
    assert export(tmp_path / "model", "savedmodel", tmp_path / "saved", damaged).largest_gap < 1e-4
