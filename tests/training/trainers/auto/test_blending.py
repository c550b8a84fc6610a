import numpy as np
import pytest

from textclf import recipe
from textclf.datasets.in_memory import Examples
from textclf.runtime.stored_model import Member
from textclf.training.planning.planner import plan_run
from textclf.training.result import TrainerOutput
from textclf.training.trainers.auto.blending import Chooser
from textclf.training.trainers.auto.trial import Trial


def output(logits):
    return TrainerOutput(None, members=[Member(recipe.resolve("ngram", {}), None, {}, {})], logits=[logits])


def test_members_that_help_are_blended_and_a_slow_copy_is_dropped():
    random = np.random.default_rng(0)
    views = random.normal(0, 1.5, (2, 1400, 2))
    labels = (views.sum(axis=0) + random.gumbel(size=(1400, 2))).argmax(axis=1)
    plan = plan_run(recipe.resolve("auto", {}), Examples.from_python([f"t{n}" for n in range(1400)], labels))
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
    plan = plan_run(recipe.resolve("auto", {}), Examples.from_python([f"t{n}" for n in range(row_count)], labels))
    trials = [
        Trial("quick", output(signal), 1.0, 30_000),
        Trial("slow", output(signal + detail), 1.0, 100),
    ]
    assert [trial.name for trial in Chooser(plan).members(trials)] == kept
