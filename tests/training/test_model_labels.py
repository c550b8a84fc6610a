import numpy as np
import pytest

import textclf
from textclf.data.examples import Examples
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.trainers.label_support import support_weights

from conftest import make_clear_rows, make_rows


def test_a_models_labels_alone_give_agreement_and_no_accuracy(small):
    texts, labels = make_rows(120)
    student = small("ngram").fit(texts, labels, sources=["model"] * 120)
    assert student.validation_ is None and "only_model_labels" in [item.code for item in student.warnings_]
    assert student._scorer.model.training["agreement"]["score"] > 0.9
    with pytest.raises(textclf.InputError, match="Label a random sample"):
        student.evaluate(texts, labels, sources=["model"] * 120)


@pytest.mark.parametrize("is_teacher_right", [True, False])
def test_a_head_learns_from_a_teacher_only_if_that_helps(small, is_teacher_right, caplog):
    texts, labels = make_rows(400)
    answers = labels[:370] if is_teacher_right else labels[1:371]
    with caplog.at_level("INFO", "textclf"):
        student = small("frozen").fit(texts, [*answers, *labels[370:]], sources=["model"] * 370 + ["given"] * 30)
    assert ("On the validation rows, the model's labels help, and are used." in caplog.messages) == is_teacher_right
    assert student.score(*make_rows(90, seed=3)) > 0.6


def test_a_models_label_counts_little_where_the_nearest_texts_have_another():
    places = np.repeat([0, 1, 2], [30, 30, 2])
    vectors, labels = np.eye(3)[places] + np.random.default_rng(0).normal(0, 0.1, (62, 3)), places.copy()
    labels[[0, 1]] = 1
    weights = support_weights(vectors, labels, is_doubted=np.arange(62) != 1, check_in=lambda: None)
    assert weights[0] < 0.2 and weights[1] == 1 and (weights[2:] > 0.8).all()
    assert np.bincount(labels, weights) == pytest.approx(np.bincount(labels))


def test_a_head_does_not_learn_a_teachers_stray_mistakes_and_nor_does_its_update(small):
    (texts, labels), test = make_clear_rows(300), make_clear_rows(90, seed=3)
    answers = np.where(np.arange(300) % 5, labels, np.roll(labels, 1))
    trusting, student = (small("frozen").fit(texts, answers, sources=[source] * 300) for source in ("given", "model"))
    assert margin(student, test[0]) > 1.5 * margin(trusting, test[0]) and student.score(*test) > 0.9
    student.set_params(warm_start=True).fit(texts, answers, sources=["model"] * 300)
    assert margin(student, test[0]) > 1.5 * margin(trusting, test[0])


def margin(classifier, texts):
    """How far the head's first label leads, before calibration."""
    scorer = classifier._scorer
    logits = np.sort(scorer.members_on(scorer.rows_of(texts))([0], slice(None)).logits[0])
    return np.mean(logits[:, -1] - logits[:, -2])


def test_held_out_rows_have_the_mix_of_the_random_rows_and_not_of_the_picked_ones():
    texts, labels = [f"{number * 7919:x} {number * 104729:o}" for number in range(2000)], ["rare"] * 1600
    data = Examples.from_python(
        texts, [*labels, *["common"] * 360, *["rare"] * 40], sources=["picked"] * 1600 + ["random"] * 400
    )
    plan = plan_run(TrainSpec("cnn"), data)
    held_out = np.array(data.labels.values)[plan.validation_rows]
    assert len(held_out) > 150 and (held_out == "common").mean() == pytest.approx(0.9, abs=0.03)
