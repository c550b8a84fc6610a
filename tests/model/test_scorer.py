import pickle
import pickletools

import numpy as np
import pytest

import textclf
from textclf.data.rows import Rows
from textclf.model import scorer
from textclf.model.scorer import Scorer
from textclf.model.storage.folder import read_model


@pytest.fixture
def texts(rows):
    return [*rows(24, seed=5)[0], "soup " * 5000]


def test_parts_are_bounded_and_together_give_the_answers_of_the_whole(model_folder, texts, monkeypatch):
    opened, texts = Scorer(read_model(model_folder)), Rows(texts)
    whole, labels = opened.predict_proba(texts), opened.predict(texts)[0]
    monkeypatch.setattr(scorer, "_PART_SCORES", 30)
    parts = list(opened.parts(texts))
    assert [len(part.rows) for part in parts] == [10, 10, 5]
    assert [part.truncated_rows.tolist() for part in parts] == [[0], [0], [1]]
    for part in parts:
        np.testing.assert_allclose(part.answers.probabilities, whole[part.positions], atol=1e-6)
    assert opened.predict(texts)[0].tolist() == [item["label"] for item in opened.classify(texts, 1, None)] == [*labels]


def test_a_pickled_predictor_names_no_internal_module(model_folder):
    content = pickle.dumps(textclf.Predictor(model_folder))
    strings = {argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str)}
    assert {name for name in strings if name.startswith("textclf.")} == {"textclf.api.predictor"}
