import numpy as np
import pytest

from textclf import recipe
from textclf.data.examples import Examples
from textclf.model.member import Member
from textclf.text.ngrams import NgramHasher
from textclf.text.truncation import Truncation
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.strategies.auto.blending import Chooser
from textclf.training.strategies.auto.trial import Trial
from textclf.training.trainers.output import TrainerOutput


def output(logits, model="ngram", megabytes=0):
    weights = {"all": np.broadcast_to(np.int8(0), megabytes * 10**6)}
    member = Member(recipe.resolve(model, {}), NgramHasher(1, (), Truncation(9)), weights, {"hidden_dim": 768})
    return TrainerOutput(None, members=[member], logits=[logits])


def plan_for(labels):
    return plan_run(TrainSpec("auto", {}), Examples.from_python([f"t{n}" for n in range(len(labels))], labels))


def test_members_that_help_are_blended_and_a_slow_copy_is_dropped():
    random = np.random.default_rng(0)
    views = random.normal(0, 1.5, (2, 1400, 2))
    labels = (views.sum(axis=0) + random.gumbel(size=(1400, 2))).argmax(axis=1)
    plan = plan_for(labels)
    trials = [
        Trial(name, output(views[view]), 1.0, speed)
        for name, view, speed in (("slow copy", 0, 10), ("one", 0, 1000), ("other", 1, 1))
    ]
    assert [trial.name for trial in Chooser(plan).members(trials)] == ["one", "other"]


@pytest.mark.parametrize(("row_count", "kept"), [(100, ["quick"]), (1400, ["slow"])])
def test_a_slow_member_must_gain_more_than_the_noise_of_the_validation_rows(row_count, kept):
    random = np.random.default_rng(1)
    signal, detail = random.normal(0, 1.5, (row_count, 2)), random.normal(0, 0.45, (row_count, 2))
    labels = (signal + detail + random.gumbel(size=(row_count, 2))).argmax(axis=1)
    plan = plan_for(labels)
    trials = [
        Trial("quick", output(signal), 1.0, 30_000),
        Trial("slow", output(signal + detail), 1.0, 100),
    ]
    assert [trial.name for trial in Chooser(plan).members(trials)] == kept


@pytest.mark.parametrize(("speed", "kept"), [(950, "better"), (100, "quicker")])
def test_a_small_gain_decides_only_between_members_that_are_about_as_quick(speed, kept):
    random = np.random.default_rng(1)
    signal, detail = random.normal(0, 1.5, (1400, 2)), random.normal(0, 0.15, (1400, 2))
    plan = plan_for((signal + detail + random.gumbel(size=(1400, 2))).argmax(axis=1))
    trials = [Trial("quicker", output(signal), 1.0, 1000), Trial("better", output(signal + detail), 1.0, speed)]
    assert [trial.name for trial in Chooser(plan).members(trials)] == [kept]


def test_an_encoder_that_sharpens_scores_but_changes_no_label_is_dropped():
    random = np.random.default_rng(0)
    sides, margins = random.choice([-1, 1], 1400), random.choice([0.7, 5], 1400)
    plan = plan_for((sides * margins + random.logistic(size=1400) > 0).astype(int))
    vague = sides * random.uniform(1, 1.5, 1400)
    trials = [
        Trial("ngram", output(np.outer(vague, [0, 1])), 1.0, 30_000),
        Trial("encoder", output(np.outer(sides * margins, [0, 1]), "frozen"), 1.0, 100),
    ]
    assert trials[1] in Chooser(plan).members(trials)
    assert Chooser(plan).lineup(trials).trials == trials[:1]


@pytest.mark.parametrize(
    ("detail", "megabytes", "kept"), [(1.0, 100, "large"), (0.05, 100, "small"), (1.0, 130, "small")]
)
def test_a_large_encoder_is_kept_only_if_it_is_clearly_better_and_within_the_usual_limit(detail, megabytes, kept):
    random = np.random.default_rng(2)
    signal, more = random.normal(0, 1.5, (1400, 2)), random.normal(0, detail, (1400, 2))
    plan = plan_for((signal + more + random.gumbel(size=(1400, 2))).argmax(axis=1))
    # The large one is the quicker here, so only its size can speak against it.
    small = Trial("small", output(signal, "frozen", 40), 1.0, 10)
    large = Trial("large", output(signal + more, "frozen", megabytes), 1.0, 20)
    assert [trial.name for trial in Chooser(plan).members([small, large])] == [kept]
