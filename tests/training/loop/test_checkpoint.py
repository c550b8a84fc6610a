import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from textclf import ModelFolderError
from textclf.callbacks import NumericGuard
from textclf.data.examples import Examples
from textclf.settings import Settings
from textclf.training.loop.checkpoint import checkpoint_path
from textclf.training.planning.planner import plan_run
from textclf.training.runs.folder import decide_action
from textclf.training.spec import TrainSpec
from textclf.training.train import train

from contexts import resumable

FIXTURES = Path(__file__).parents[2] / "fixtures"
# Those that have been released.
VERSIONS = range(1, len(list(FIXTURES.glob("format-*"))) + 1)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_checkpoint_of_every_format_version_resumes(version, rows, tmp_path):
    expected = json.loads((FIXTURES / f"format-{version}/expected.json").read_bytes())["unfinished"]
    folder = shutil.copytree(FIXTURES / f"format-{version}/unfinished", tmp_path / "run")
    # These are what the command takes from the run's record.
    implied = Settings.missing_from({}) if version == 1 else {"learn_pooling": False}
    settings = {**implied, "max_length": 512, **expected["settings"]}
    plan = plan_run(TrainSpec("cnn", settings), Examples.from_python(*rows(150)))
    action, steps = decide_action(folder, plan.fingerprint(), overwrite=False, resume=True), []
    counter = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: steps.append(batch))
    model = train(plan, resumable(folder, resumed=action.kind == "resume", callbacks=[counter])).model
    assert 0 < len(steps) < 20
    np.testing.assert_allclose(model.training["history"]["loss"], expected["loss"], rtol=1e-3)


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content[:-9] + bytes(range(9))])
def test_a_damaged_checkpoint_is_refused_with_the_way_out(damage, tmp_path):
    folder = shutil.copytree(FIXTURES / f"format-{VERSIONS[-1]}/unfinished", tmp_path / "run")
    checkpoint_path(folder).write_bytes(damage(checkpoint_path(folder).read_bytes()))
    with pytest.raises(ModelFolderError, match=r"state\.safetensors is damaged.*--overwrite"):
        resumable(folder, resumed=True).checkpoints.load()


def test_a_checkpoint_whose_callback_has_another_name_is_refused(rows, tmp_path):
    class RenamedGuard(NumericGuard):
        pass

    plan = plan_run(TrainSpec("cnn", {"embedding_dim": 4, "filters": 4}), Examples.from_python(*rows(150)))
    train(plan, resumable(tmp_path, interrupt_after=1))
    with pytest.raises(ModelFolderError, match="differ in the callback NumericGuard"):
        train(plan, resumable(tmp_path, resumed=True, callbacks=[RenamedGuard()]))
