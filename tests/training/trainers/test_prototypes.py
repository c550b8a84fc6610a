"""An encoder doubts a text whose words are all familiar, but whose vector is far from those of the training texts."""

import random

import numpy as np
import pytest

import textclf
from textclf.data.rows import Rows
from textclf.text.near_duplicates import families

from conftest import FILLER, TOPICS, tiny_checkpoint
from exports import export


def rows(count, seed):
    rng, labels = random.Random(seed), [list(TOPICS)[row % 3] for row in range(count)]
    return [" ".join([*rng.choices(TOPICS[label][:5], k=9), rng.choice(FILLER[:10])]) for label in labels], labels


@pytest.mark.slow
@pytest.mark.parametrize("name", ["frozen", "ernie"])
def test_familiar_words_far_from_the_training_texts_get_no_answer_in_either_engine(name, tmp_path):
    options = {"pretrained": str(tiny_checkpoint()), "max_length": 16}
    model = textclf.TextClassifier(name, epochs=1, options=options, verbose=False).fit(*rows(900, 0))
    model.save(tmp_path / "model")
    predictor, usual = textclf.Predictor(tmp_path / "model"), rows(200, 1)[0]
    odd = [" ".join(random.Random(seed).choices(FILLER[:10], k=10)) for seed in range(30)]
    detector = predictor._scorer.model.head.novelty_detector
    assert not detector.doubt_at(detector.novelty(odd)).any()
    doubt = [next(predictor._scorer.parts(Rows(texts))).scores.signal("doubt") for texts in (usual, odd)]
    assert (doubt[0] > 0.5).mean() < 0.03 and (doubt[1] > 0.5).mean() > 0.6
    assert [item["label"] is None for item in predictor.classify(odd, min_precision=0.8)] >= (doubt[1] > 0.5).tolist()
    assert model.keras_model_ and model._scorer.uses_keras
    np.testing.assert_allclose(model.predict_proba(odd), predictor.predict_proba(odd), atol=1e-3)
    assert export(tmp_path / "model", "onnx", tmp_path / "onnx", odd).largest_gap < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["frozen", "ernie"])
def test_validation_has_the_doubt_that_prediction_has(name):
    options, (texts, labels) = {"pretrained": str(tiny_checkpoint()), "max_length": 16}, rows(900, 1)
    texts[:3] = (" ".join(random.Random(seed).choices(FILLER[:10], k=10)) for seed in range(3))
    model = textclf.TextClassifier(name, epochs=1, options=options, verbose=False)
    training = rows(900, 0)
    family_of = families([*training[0], *texts])
    new = [row for row in np.unique(family_of, return_index=True)[1] - 900 if row >= 0]
    texts, labels = [texts[row] for row in new], [labels[row] for row in new]
    model.fit(*training, validation_data=(texts, labels))
    assert (next(model._scorer.parts(Rows(texts))).scores.signal("remoteness") > 0).any()
    assert model.validation_.log_loss == pytest.approx(model.evaluate(texts, labels).log_loss, rel=1e-3)
