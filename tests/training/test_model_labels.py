import numpy as np
import pytest

import textclf
from textclf.data.examples import Examples
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec

from conftest import make_rows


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


def test_held_out_rows_have_the_mix_of_the_random_rows_and_not_of_the_picked_ones():
    texts, labels = [f"{number * 7919:x} {number * 104729:o}" for number in range(2000)], ["rare"] * 1600
    data = Examples.from_python(
        texts, [*labels, *["common"] * 360, *["rare"] * 40], sources=["picked"] * 1600 + ["random"] * 400
    )
    plan = plan_run(TrainSpec("cnn"), data)
    held_out = np.array(data.labels.values)[plan.validation_rows]
    assert len(held_out) > 150 and (held_out == "common").mean() == pytest.approx(0.9, abs=0.03)
