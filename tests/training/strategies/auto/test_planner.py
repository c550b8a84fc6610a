import pytest

from textclf.data.examples import Examples
from textclf.support.budget import TimeBudget
from textclf.training.context import RunContext
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.strategies.auto.candidate import Postponed, Unavailable
from textclf.training.strategies.auto.downloads import Downloads
from textclf.training.strategies.auto.limits import Limits
from textclf.training.strategies.auto.planner import Planner

from tiny_checkpoints import write_checkpoint

SECONDS = 9999.0
FINE_TUNED = {"name": "fine-tuned encoder", "model": "ernie", "pretrained": "auto"}
WITH_VECTORS = {"name": "cnn with vectors", "model": "cnn", "pretrained": "auto", "time_share": 0.4}


@pytest.fixture
def planner(rows, tmp_path, monkeypatch):
    """A planner that has seen the frozen encoder lower the log loss by the share `gain`."""

    def make(gain, **options):
        options |= {"pretrained": write_checkpoint(tmp_path), "time_budget": SECONDS}
        plan, context = plan_run(TrainSpec("auto", options), Examples.from_python(*rows(2000))), RunContext()
        monkeypatch.setattr(Planner, "_encoder_gain", lambda self: gain)
        downloads = Downloads(plan, context, TimeBudget(SECONDS))
        return Planner(plan, context, downloads, [], Limits(plan), lambda: SECONDS)

    return make


def share(planner, candidate, later):
    return planner.prepare(candidate, later, before_waiting=lambda: None)[1] / SECONDS


@pytest.mark.parametrize(("gain", "expected"), [(0.1, 0.4), (0.4, 0.13)])
def test_the_cnn_goes_before_fine_tuning_and_gets_less_time_beside_a_strong_encoder(planner, gain, expected):
    planner = planner(gain)
    with pytest.raises(Postponed):
        share(planner, FINE_TUNED, [WITH_VECTORS])
    assert share(planner, WITH_VECTORS, [FINE_TUNED]) == pytest.approx(expected)
    assert share(planner, FINE_TUNED, []) == pytest.approx(1, abs=1e-3)


def test_without_a_cascade_a_strong_encoder_needs_no_cnn(planner):
    planner = planner(0.4, cascade=False)
    assert share(planner, FINE_TUNED, [WITH_VECTORS]) == pytest.approx(1, abs=1e-3)
    with pytest.raises(Unavailable, match="it would add little to the encoder"):
        share(planner, WITH_VECTORS, [])
