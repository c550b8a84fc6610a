import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from textclf import ModelFolderError, recipe
from textclf.runtime.examples import Examples
from textclf.runtime.model_folder import FORMAT_VERSION
from textclf.training.checkpoint import Checkpoints, checkpoint_path
from textclf.training.extras import Extras
from textclf.training.plan import plan_run
from textclf.training.run_folder import decide_start
from textclf.training.trainers import train

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_checkpoint_of_every_format_version_resumes(version, rows, tmp_path):
    expected = json.loads((FIXTURES / f"format-{version}/expected.json").read_bytes())["unfinished"]
    folder = shutil.copytree(FIXTURES / f"format-{version}/unfinished", tmp_path / "run")
    plan = plan_run(recipe.resolve("cnn", expected["settings"]), Examples.from_python(*rows(150)))
    start, steps = decide_start(folder, plan.identity(), overwrite=False, resume=True), []
    counter = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: steps.append(batch))
    checkpoints = Checkpoints(folder, start.run_id, plan.identity(), 999, resumed=start.action == "resume")
    model = train(plan, Extras(callbacks=[counter]), checkpoints).model
    assert 0 < len(steps) < 20
    np.testing.assert_allclose(model.training["history"]["loss"], expected["loss"], rtol=1e-3)


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda content: content[:-9] + bytes(range(9))])
def test_a_damaged_checkpoint_is_refused_with_the_way_out(damage, tmp_path):
    folder = shutil.copytree(FIXTURES / f"format-{FORMAT_VERSION}/unfinished", tmp_path / "run")
    checkpoint_path(folder).write_bytes(damage(checkpoint_path(folder).read_bytes()))
    with pytest.raises(ModelFolderError, match=r"state\.safetensors is damaged.*--overwrite"):
        Checkpoints(folder, "run", {}, 999, resumed=True).load()
