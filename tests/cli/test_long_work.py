"""Commands whose work does not end by itself: they say so, and they stop when they are told to."""

import signal
import sys

import pytest

from textclf.support.progress import status
from textclf.training.events import StepEnded
from textclf_cli.display.progress import RunDisplay

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# A thread that blocks signals and sleeps is, to Python, in a native call that never returns.
HOOK = """
import signal, time
from textclf_cli.display import signs_of_life
signs_of_life._SECONDS_BETWEEN_LINES = 0.2
def endless(*_, **__):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    from textclf.support.progress import working
    with working("Stuck", 1):
        time.sleep(10_000)
from {} import {} as owner
owner.{} = endless
"""


def stuck_in(command, function, *arguments):
    """The command, once it has said that it is in this function."""
    (command.folder / "hooks").mkdir()
    (command.folder / "hooks/sitecustomize.py").write_text(HOOK.format(*function.rsplit(".", 2)))
    process = command.start(*arguments, env={"PYTHONPATH": str(command.folder / "hooks")})
    assert any(line.startswith("Still working after") and "Stuck." in line for line in process.stderr)
    return process


@pytest.mark.slow
def test_training_that_has_no_step_to_stop_at_reports_and_stops(textclf_command):
    arguments = "train", "data.csv", "--model", "ngram"
    process = stuck_in(textclf_command, "textclf.text.ngrams.NgramHasher.encode", *arguments)
    process.terminate()
    textclf_command.finish(process, 130)


@pytest.mark.slow
def test_another_command_reports_and_stops_within_a_native_call(textclf_command, small, rows):
    small("ngram").fit(*rows(60)).save(textclf_command.folder / "model")
    arguments = "evaluate", "model", "data.csv"
    process = stuck_in(textclf_command, "textclf.model.engines.linear.LinearEngine.logits", *arguments)
    process.terminate()
    textclf_command.finish(process, 128 + signal.SIGTERM)


def test_a_network_in_training_gives_its_step_and_the_time_left(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with RunDisplay() as show:
        for now[0], step in ((0, 1), (20, 11)):
            show(StepEnded(step=step, steps_per_epoch=10, total_steps=50, epochs=5, loss=0.5))
        assert status() == "Epoch 2/5, step 11/50, loss 0.5000: up to about 78 s left."
