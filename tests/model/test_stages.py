"""A new stage is a class and a line in the registry. Every route then has it, or refuses the model."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import textclf
from textclf.model.parts import Array
from textclf.model.stages import kinds
from textclf.model.stages.activate import Activate
from textclf.model.stages.stage import Stage

from model_kinds import ASKED, KINDS, fitted
from model_routes import ROUTES, Case


@dataclass(frozen=True)
class LengthBias(Stage):
    """Adds to each label's logit in proportion to the text's length."""

    per_character: Array

    kind = "length_bias"

    def apply(self, scores, batch):
        lengths = np.array([len(text) for text in batch.rows.texts])
        return replace(scores, logits=scores.logits + lengths[:, None] * self.per_character)


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("textclf.model.storage.manifest.STAGES", [*kinds.STAGES, LengthBias])
    classifier = fitted("ngram")
    scorer = classifier._scorer
    head = scorer.model.head.with_stage(LengthBias(np.array([0.05, 0, 0])), before=Activate)
    classifier._set_fitted(scorer.with_model(scorer.with_model(scorer.model.with_head(head)).probed())).save("model")
    return Case(KINDS["ngram"], classifier, tmp_path)


def test_the_stage_changes_the_answers(case):
    texts = KINDS["ngram"].rows(*ASKED)[0]
    assert (case.classifier.predict(texts) == "food").sum() > (fitted("ngram").predict(texts) == "food").sum()


@pytest.mark.parametrize(
    "route", ["Predictor", "load", "pickle", "predict", "serve", "evaluate", "calibrate", "from", "int8"]
)
def test_it_is_saved_loaded_served_evaluated_and_kept(case, route):
    ROUTES[route](case)


def test_a_graph_that_lacks_it_is_refused(case):
    with pytest.raises(textclf.InputError, match="has a length_bias stage"):
        ROUTES["savedmodel"](case)


def test_javascript_refuses_it(case):
    with pytest.raises(textclf.InputError, match='the stage "length_bias"'):
        ROUTES["javascript"](case)


def test_new_labels_are_refused_until_it_can_take_them(case):
    with pytest.raises(textclf.InputError, match="length_bias stage cannot take new labels"):
        case.classifier.set_params(warm_start=True).fit(["yarn", "wool"], ["craft"] * 2)


def test_a_release_that_lacks_it_refuses_the_model(case, monkeypatch):
    monkeypatch.undo()
    with pytest.raises(textclf.ModelFolderError, match=r"the stage 'length_bias'.*Upgrade textclf"):
        textclf.Predictor(case.folder / "model")
