"""An encoder doubts a text whose words are all familiar, but whose vector is far from those of the training texts."""

import random

import numpy as np
import pytest

import textclf
from textclf.export.exporting import export

from conftest import FILLER, TOPICS, tiny_checkpoint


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
    assert not predictor._scorer.model.novelty_detector.doubt(odd).any()
    doubt = [next(predictor._scorer.score_in_parts(texts)).evidence.doubt for texts in (usual, odd)]
    assert (doubt[0] > 0.5).mean() < 0.03 and (doubt[1] > 0.5).mean() > 0.6
    assert [item["label"] is None for item in predictor.classify(odd, min_precision=0.8)] >= (doubt[1] > 0.5).tolist()
    assert model.keras_model_ and model._scorer.uses_keras
    np.testing.assert_allclose(model.predict_proba(odd), predictor.predict_proba(odd), atol=1e-3)
    assert export(tmp_path / "model", "onnx", tmp_path / "onnx", odd).largest_gap < 1e-3
