import pickle

import numpy as np
import pandas as pd
import pytest
from split_texts import SHORT_SIGHTED, split_rows, with_encoder

import textclf
from textclf.model.engines.onnx import OnnxEngine
from textclf.model.storage.folder import read_model

from awkward_rows import in_javascript
from conftest import stress_except
from exports import export
from model_routes import nearly

TRAINING, VALIDATION = split_rows(300)[:2], split_rows(300, seed=1)[:2]
TEXTS, LABELS, IS_HARD = split_rows(100, seed=2)


def saved(classifier, folder):
    classifier.fit(*TRAINING, validation_data=VALIDATION).save(folder / "model")
    return folder / "model"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(with_encoder(), tmp_path_factory.mktemp("cascade"))


@pytest.fixture(scope="module")
def lone_encoder(tmp_path_factory):
    """The n-gram model serves only the first stage."""
    return saved(with_encoder(SHORT_SIGHTED | {"role": "first stage"}), tmp_path_factory.mktemp("lone"))


@pytest.fixture
def encoded(monkeypatch):
    """The number of texts in each call of an encoder."""
    counts, run = [], OnnxEngine._run
    monkeypatch.setattr(OnnxEngine, "_run", lambda *given: counts.append(len(given[2])) or run(*given))
    return counts


def test_only_hard_texts_reach_the_encoder_and_the_leaderboard_says_how_many(folder, encoded):
    classifier = textclf.load(folder)
    assert classifier.score(TEXTS, LABELS) >= 0.97
    assert 25 <= sum(encoded) <= 35
    *_, blend, cascade = classifier.leaderboard_
    assert cascade["passed_on"] == pytest.approx(0.3, abs=0.05)
    assert cascade["texts_per_second"] > blend["texts_per_second"]
    assert cascade["accuracy"] == classifier.validation_.accuracy >= blend["accuracy"] - 0.02


@pytest.mark.parametrize("options", [{"cascade": False}, {"doubt_new_words": False}])
def test_without_a_cascade_every_text_reaches_the_encoder(options, tmp_path, encoded):
    predictor = textclf.Predictor(saved(with_encoder(**options), tmp_path))
    encoded.clear()
    predictor.predict(TEXTS)
    assert encoded == [100]


def test_no_score_depends_on_the_batch(folder):
    assert read_model(folder).members[1].is_int8
    predictor = pickle.loads(pickle.dumps(textclf.Predictor(folder)))
    alone = np.concatenate([predictor.predict_proba([text]) for text in TEXTS])
    np.testing.assert_allclose(textclf.Predictor(folder).predict_proba(TEXTS), alone, atol=1e-6)
    assert predictor.predict([]).shape == (0,)


def test_a_text_is_explained_by_the_stage_that_answered_it(folder):
    easy, hard = textclf.Predictor(folder).explain(["soup dinner spicy noodles", "a a goal league"])
    # The first stage reads two words only.
    assert {span["text"] for span in easy["spans"] if span["weight"]} <= {"soup", "dinner"} and easy["label"] == "food"
    assert hard["label"] == "sport" and max(hard["spans"], key=lambda span: span["weight"])["text"] != "a"


def test_scores_are_calibrated_on_both_routes_and_abstention_keeps_its_precision():
    def noisy(count, seed):
        texts, labels, is_hard = split_rows(count, seed)
        wrong = np.random.default_rng(seed).random(count) < np.where(is_hard, 0.2, 0.03)
        return texts, np.where(wrong, np.roll(labels, 1), labels), np.array(is_hard)

    classifier = with_encoder().fit(*noisy(900, 0)[:2], validation_data=noisy(900, 1)[:2])
    assert classifier.leaderboard_[-1]["status"] == "cascade"
    texts, labels, is_hard = noisy(3000, 2)
    scores, right = classifier.predict_proba(texts).max(axis=1), classifier.predict(texts) == labels
    for route in (is_hard, ~is_hard):
        assert scores[route].mean() == pytest.approx(right[route].mean(), abs=0.05)
    assert classifier.evaluate(texts, labels, min_precision=0.95).abstention["precision"] >= 0.94


def test_multi_label_texts_are_passed_on_if_any_label_is_unsure(encoded):
    def as_lists(labels):
        return [[label, "leisure"] if label != "tech" else [label] for label in labels]

    classifier = with_encoder().fit(
        TRAINING[0], as_lists(TRAINING[1]), validation_data=(VALIDATION[0], as_lists(VALIDATION[1]))
    )
    encoded.clear()
    assert classifier.evaluate(TEXTS, as_lists(LABELS)).micro_f1 > 0.95
    assert 25 <= sum(encoded) <= 40


@pytest.mark.stress
def test_the_chosen_recipe_repeats_the_cascade(lone_encoder):
    again = textclf.TextClassifier(lone_encoder / "chosen-recipe.toml", verbose=False)
    again.fit(*TRAINING, validation_data=VALIDATION)
    assert [entry["status"] for entry in again.leaderboard_] == ["kept", "first stage", "cascade"]
    np.testing.assert_allclose(
        again.predict_proba(TEXTS), textclf.Predictor(lone_encoder).predict_proba(TEXTS), atol=1e-6
    )


@pytest.mark.parametrize(("options", "is_int8"), [({}, True), ({"int8": False}, False)])
def test_members_are_stored_in_int8_unless_that_is_turned_off(options, is_int8, tmp_path):
    model = read_model(saved(with_encoder(**options), tmp_path))
    assert [member.is_int8 for member in model.members] == [is_int8] * 2


@pytest.mark.slow
@pytest.mark.parametrize("form", stress_except(["savedmodel", "int8"], "int8"))
def test_an_encoder_behind_a_cascade_can_be_exported(form, lone_encoder, tmp_path):
    assert export(lone_encoder, form, tmp_path / "out", TEXTS).same_labels == 1


@pytest.mark.slow
def test_the_keras_model_is_the_encoder_and_a_warning_says_so(lone_encoder, caplog):
    classifier = textclf.load(lone_encoder)
    logits = classifier.keras_model_(classifier.encode(TEXTS)).numpy()
    assert np.mean(classifier.classes_[logits.argmax(axis=1)] == LABELS) > 0.9
    assert "cascade=false" in caplog.text and classifier.score(TEXTS, LABELS) >= 0.97


def two_targets(count, seed):
    """Three texts in ten hide both answers. Two more in fifteen hide the topic, but show that it is not tech."""
    texts, topics, _ = split_rows(count, seed)
    hides_topic = [row % 10 > 7 and topic != "tech" for row, topic in enumerate(topics)]
    texts = [f"the the {text}" if hides else text for text, hides in zip(texts, hides_topic, strict=True)]
    kinds = ["work" if topic == "tech" else "leisure" for topic in topics]
    return texts, pd.DataFrame({"kind": kinds, "topic": topics}).mask(np.arange(2 * count).reshape(-1, 2) % 23 == 0)


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    folder = tmp_path_factory.mktemp("several") / "model"
    with_encoder().fit(*two_targets(300, 0), validation_data=two_targets(300, 1)).save(folder)
    return folder


def test_with_several_targets_the_encoder_reads_once_each_text_that_any_is_unsure_of(several, encoded):
    classifier, (texts, truth) = textclf.load(several), two_targets(150, 2)
    answers = classifier.predict(texts)
    assert encoded == [pytest.approx(150 * (3 / 10 + 2 / 15), abs=8)]
    assert ((answers == truth) | truth.isna()).to_numpy().mean() > 0.96
    kind, topic = (head.blend.cascade.passed_on for head in read_model(several).heads)
    assert kind <= 0.33 < topic <= classifier.leaderboard_[-1]["passed_on"] < 0.5


def test_a_target_answers_alike_alone_and_beside_another_that_passes_more_on(several):
    scorer, texts = textclf.load(several)._scorer, two_targets(150, 2)[0]
    alone = [own.predict_proba(scorer.rows_of(texts)) for own in scorer.by_target]
    np.testing.assert_allclose(scorer.predict_proba(scorer.rows_of(texts)), np.hstack(alone), atol=1e-6)
    assert scorer.predict_proba(scorer.rows_of([])).shape == (0, 5)


def test_javascript_follows_each_targets_cascade(several):
    texts = two_targets(60, 2)[0]
    (found,) = in_javascript({"folder": several, "rows": texts})
    assert found == nearly(textclf.Predictor(several).classify(texts), 0.02)


@pytest.mark.parametrize("form", stress_except(["onnx", "savedmodel"], "onnx"))
def test_an_export_follows_each_targets_cascade(form, several, tmp_path):
    assert export(several, form, tmp_path / "out", two_targets(60, 2)[0]).same_labels == 1


def test_an_update_keeps_each_targets_cascade(several, encoded):
    updated = textclf.load(several).set_params(warm_start=True, verbose=False).fit(*two_targets(90, 3))
    encoded.clear()
    assert updated.score(*two_targets(150, 2)) > 0.95
    assert 0 < max(encoded) < 90
