import random
import string

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, top_k_accuracy_score
from sklearn.svm import LinearSVC

import textclf
from textclf.data.examples import Examples
from textclf.data.rows import Rows
from textclf.model.stages.saturate import Saturate
from textclf.training.context import RunContext
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.trainers.many_labels import sampled_softmax, solve_on_shortlists

from awkward_rows import in_javascript
from exports import export
from model_routes import nearly

LABELS = 320
WORDS = ["".join(random.Random(number).choices(string.ascii_lowercase, k=6)) for number in range(LABELS + 40)]


def titles(per_label, seed):
    """Each has the word of its label or of the next, and two common ones."""
    rng, labels = random.Random(seed), list(range(LABELS)) * per_label
    texts = [" ".join([WORDS[label + (rng.random() < 0.1)], *rng.sample(WORDS[-30:], 2)]) for label in labels]
    return texts, [f"job {label:03d}" for label in labels]


def plan_of(texts, labels):
    return plan_run(TrainSpec("ngram", {"validation_fraction": 0.0}), Examples.from_python(texts, labels))


@pytest.fixture(scope="module")
def sparse():
    return textclf.TextClassifier("ngram", verbose=False).fit(*titles(6, 0), validation_data=titles(1, 1))


def test_a_sparse_model_is_nearly_right_and_answers_alike_alone_and_after_saving(sparse, tmp_path):
    texts, labels = titles(1, 2)
    sparse.save(tmp_path / "model")
    predictor = textclf.Predictor(tmp_path / "model")
    assert "kernel_values" in predictor._scorer.model.members[0].weights and sparse.score(texts, labels) > 0.85
    np.testing.assert_allclose(predictor.predict_proba(texts[:1]), sparse.predict_proba(texts)[:1], atol=1e-5)


def test_the_lead_is_not_capped_where_sure_answers_are_right(sparse):
    assert sparse._scorer.model.head.stage(Saturate) is None


@pytest.mark.slow
def test_top_scores_come_true_where_a_text_fits_several_labels(tmp_path):
    def shared_titles(per_label, seed):
        """A word stands for its label six times in ten, and else for one of the next two."""
        rng, labels = random.Random(seed), list(range(LABELS)) * per_label
        words = [WORDS[label - rng.choices(range(3), [6, 2, 2])[0]] for label in labels]
        return [f"{word} {rng.choice(WORDS[-30:])}" for word in words], [f"job {label:03d}" for label in labels]

    model = textclf.TextClassifier("ngram", verbose=False).fit(
        *shared_titles(10, 0), validation_data=shared_titles(3, 1)
    )
    (texts, labels), scorer = shared_titles(3, 2), model._scorer
    plain = scorer.with_model(scorer.model.with_head(scorer.model.head.without(Saturate))).predict_proba(Rows(texts))
    scores = model.predict_proba(texts)
    assert log_loss(labels, scores) < 0.97 * log_loss(labels, plain) and (scores.argmax(1) == plain.argmax(1)).all()
    assert model.evaluate(texts, labels).calibration_error < 0.08
    model.save(tmp_path / "model")
    assert export(tmp_path / "model", "onnx", tmp_path / "export", texts[:40]).largest_gap < 1e-4
    assert in_javascript({"folder": tmp_path / "model", "rows": texts[:40]}) == [
        nearly(model.classify(texts[:40]), 1e-4)
    ]


@pytest.mark.stress
def test_a_sparse_model_exports_to_tensorflow(sparse, tmp_path):
    sparse.save(tmp_path / "model")
    assert export(tmp_path / "model", "savedmodel", tmp_path / "export", titles(1, 2)[0][:40]).largest_gap < 1e-4


def test_a_sparse_model_stays_sparse_through_an_update(sparse, tmp_path):
    sparse.save(tmp_path / "model")
    updated = textclf.load(tmp_path / "model").set_params(warm_start=True)
    updated.fit([f"zookeeper {word}" for word in WORDS[-12:]], ["new job"] * 12)
    assert "kernel_values" in updated._scorer.model.members[0].weights
    assert updated.predict(["zookeeper"]).tolist() == ["new job"] and updated.score(*titles(1, 2)) > 0.83


def test_top_k_accuracy_is_scikit_learns(sparse, tmp_path):
    texts, labels = titles(1, 3)
    result = sparse.evaluate(texts, labels, top_k=3, report=tmp_path / "report.html")
    expected = top_k_accuracy_score(labels, sparse.predict_proba(texts), k=3)
    assert result.accuracy < result.top_k_accuracy == pytest.approx(expected)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"<b>{expected:.1%}</b> Top-3 accuracy" in page and "for the 40 labels that are confused most" in page


def test_each_label_is_fitted_on_a_bounded_share_of_the_rows():
    class Counting(LinearSVC):
        def fit(self, X, y, sample_weight):
            sizes.append(len(y))
            assert sample_weight.sum() == pytest.approx(len(features))
            return super().fit(X, y, sample_weight)

    sizes, plan = [], plan_of(*titles(8, 0))
    features = np.random.default_rng(0).normal(size=(len(plan.texts), 8))
    solve_on_shortlists(Counting(), features, plan, np.arange(len(features)), RunContext())
    assert len(sizes) == LABELS and sum(sizes) <= 65 * len(features) + 300 * LABELS < LABELS * len(features) / 2


def test_the_sampled_softmax_is_nearly_scikit_learns_logistic_regression():
    generator, plan = np.random.default_rng(0), plan_of(*titles(10, 0))
    centres = generator.normal(size=(LABELS, 24))
    features, new = ((centres[plan.y] + generator.normal(size=(len(plan.texts), 24))) / 5 for _ in range(2))
    kernel, bias = sampled_softmax(features, plan, np.arange(len(features)), RunContext(), 4.0, 1.0)
    exact = LogisticRegression(C=4.0).fit(features, plan.y).predict_proba(new)
    ours = plan.space.probabilities(new @ kernel + bias)
    assert log_loss(plan.y, ours) == pytest.approx(log_loss(plan.y, exact), rel=0.1)
    assert np.mean(ours.argmax(axis=1) == plan.y) > np.mean(exact.argmax(axis=1) == plan.y) - 0.02
