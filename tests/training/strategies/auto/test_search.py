import itertools

import numpy as np
import pytest

import textclf
from textclf.data.examples import Examples
from textclf.support.budget import TimeBudget
from textclf.training.context import RunContext
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.strategies.auto.blending import Chooser
from textclf.training.strategies.auto.planner import Planner
from textclf.training.train import train

from tiny_checkpoints import seeded_tensors, write_checkpoint

CNN = {"model": "cnn", "embedding_dim": 8, "filters": 8, "ngram_buckets": 64, "batch_size": 16, "learning_rate": 0.02}


def searched(data, candidates=None, validation=None, **options):
    options = {"time_budget": 9999.0, **({"candidates": candidates} if candidates else {}), **options}
    return textclf.TextClassifier("auto", options=options, verbose=False).fit(*data, validation_data=validation)


def statuses(classifier):
    return {entry["name"]: entry.get("reason", entry["status"]) for entry in classifier.leaderboard_}


@pytest.fixture(scope="module")
def ordered():
    """The label is which word comes first, which single words cannot tell."""
    fillers = itertools.product("abcdefghij", repeat=2)
    pairs = [(f"{a} soup goal {b}", f"{a} goal soup {b}") for a, b in fillers]
    texts, labels = [text for pair in pairs for text in pair], ["soup", "goal"] * len(pairs)
    return (texts[:160], labels[:160]), (texts[160:], labels[160:])


@pytest.mark.slow
def test_the_better_candidate_is_kept_and_its_recipe_repeats_it(ordered, tmp_path):
    data, validation = ordered
    first = searched(data, [{"model": "ngram", "word_ngrams": 1}, {**CNN, "epochs": 6}], validation, seed=3)
    assert statuses(first) == {"ngram": "it adds too little", "cnn": "kept"}
    assert first.validation_.accuracy == 1
    assert first.validation_.used_for == ["the best epoch", "the members", "the calibration"]
    assert all(entry[key] > 0 for entry in first.leaderboard_ for key in ("accuracy", "texts_per_second"))
    first.save(tmp_path / "model")
    again = textclf.TextClassifier(tmp_path / "model/chosen-recipe.toml").fit(*data, validation_data=validation)
    np.testing.assert_array_equal(again.predict_proba(data[0]), first.predict_proba(data[0]))
    assert textclf.load(tmp_path / "model").leaderboard_ == first.leaderboard_


def test_an_allowance_shortens_the_schedule(rows):
    plan = plan_run(TrainSpec("cnn", {"embedding_dim": 4, "epochs": 10**6}), Examples.from_python(*rows(150)))
    model = train(plan, RunContext(allowance=TimeBudget(1))).model
    assert model.training["complete"] and model.members[0].settings.max_steps < 10**5


@pytest.mark.stress
def test_the_bundled_candidates_use_a_given_checkpoint(rows, tmp_path):
    checkpoint = write_checkpoint(tmp_path)
    classifier = searched(rows(150), None, rows(45, seed=1), pretrained=checkpoint, max_steps=4)
    tried = {entry["name"] for entry in classifier.leaderboard_ if "seconds" in entry} - {"blend", "cascade"}
    assert tried == {"ngram", "frozen encoder", "shorter frozen encoder", "cnn with vectors", "fine-tuned encoder"}
    assert statuses(classifier)["cnn"] == "cnn with vectors took its place"


@pytest.mark.stress
def test_fine_tuning_computes_no_text_again_and_the_recipe_repeats_its_depth(ordered, tmp_path, monkeypatch):
    (data, validation), checkpoint = ordered, write_checkpoint(tmp_path / "checkpoint")
    candidates = [{"model": "frozen"}, {"model": "ernie", "pretrained": "auto", "epochs": 12, "learning_rate": 0.01}]
    spec = TrainSpec("auto", {"candidates": candidates, "pretrained": checkpoint, "time_budget": 9999.0})
    plan, context = plan_run(spec, Examples.from_python(*data), Examples.from_python(*validation)), RunContext()
    # Which of the two is better on so few rows differs between processors.
    monkeypatch.setattr(Chooser, "members", lambda self, trials: trials)
    monkeypatch.setattr(Planner, "forget_features", lambda self, later: None)
    model = train(plan, context).model
    (encoder,) = context.encoders
    # Only the few texts by whose time the depth was chosen are computed twice: 16, of 6 tokens each.
    assert encoder.kept_depth == 1 and encoder._tokens == len(encoder.store.ids) + 16 * 6
    assert "freeze_layers = 1" in model.training["recipe"]


def test_a_frozen_encoder_that_promises_nothing_is_dropped_after_a_sample(rows, tmp_path):
    blind = seeded_tensors()
    blind["embeddings.word_embeddings.weight"][:] = 0
    options = {"candidates": [{"model": "ngram"}, {"model": "frozen"}], "time_budget": 9999.0}
    spec = TrainSpec("auto", {**options, "pretrained": write_checkpoint(tmp_path, blind)})
    texts, labels = rows(4000)
    noisy = np.where(np.arange(4000) % 7, labels, np.roll(labels, 1))
    context = RunContext()
    model = train(plan_run(spec, Examples.from_python(texts, noisy)), context).model
    assert model.training["leaderboard"][1]["reason"] == "its learning curve promises no gain"
    assert np.mean(context.encoders[0].new_tokens(np.arange(4000)) == 0) < 0.4


@pytest.mark.stress
def test_with_few_rows_a_network_is_scored_on_rows_that_it_never_saw():
    texts = [f"word{n} word{n}" for n in range(100)]
    labels = np.random.default_rng(0).integers(2, size=100)
    classifier = searched((texts, labels), [{**CNN, "epochs": 12, "ngram_buckets": 0}], search=False)
    assert classifier.score(texts, labels) > 0.9
    assert classifier.validation_.rows == 100 and classifier.validation_.accuracy < 0.7


def test_a_tiny_budget_still_gives_a_model_and_says_what_was_skipped(rows):
    classifier = searched(rows(90), time_budget=0.01, pretrained="scratch")
    found = statuses(classifier)
    assert found["ngram"] == "kept" and "it needs at least" in found["cnn"] and "scratch" in found["frozen encoder"]
    assert classifier.score(*rows(30, seed=1)) > 0.9


def test_a_candidate_that_fails_is_reported_and_the_rest_go_on(rows):
    candidates = [{"model": "ngram"}, {**CNN, "filters": 2**30}, {"name": "last", "model": "ngram", "word_ngrams": 1}]
    classifier = searched(rows(90), candidates, rows(30, seed=1))
    assert [entry["status"] for entry in classifier.leaderboard_][1] == "failed"
    assert "accuracy" in classifier.leaderboard_[2]
    assert "candidate_failed" in [finding.code for finding in classifier.warnings_]


def test_an_interrupted_search_keeps_the_best_so_far(rows):
    candidates, kept = [{"model": "ngram"}, {"name": "second", "model": "ngram"}], []
    plan = plan_run(TrainSpec("auto", {"candidates": candidates}), Examples.from_python(*rows(90)))
    outcome = train(plan, RunContext(save_best=kept.append, interrupted=lambda: bool(kept)))
    assert outcome.stop.code == "interrupted" and not outcome.model.training["complete"]
    assert outcome.model.head.validation == kept[0].head.validation
    assert outcome.model.head.validation["accuracy"] > 0.9
