import logging

import numpy as np
import pytest

from textclf import recipe
from textclf.checkpoints.checkpoint import Pretrained
from textclf.checkpoints.encoder_table import ListedEncoder
from textclf.data.examples import Examples
from textclf.encoders.choice import best_encoder, fetch, sure_gain
from textclf.encoders.encoder import Encoder
from textclf.errors import DownloadError, OfflineError
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec

import tiny_checkpoints


def test_a_slower_encoder_is_chosen_only_if_it_is_clearly_better(rows, tmp_path):
    plan, blind = (
        plan_run(TrainSpec("ngram", {}), Examples.from_python(*rows(200))),
        tiny_checkpoints.seeded_tensors(),
    )
    blind["embeddings.word_embeddings.weight"][:] = 0

    def encoder(name, tensors=None):
        folder = tiny_checkpoints.write_checkpoint(tmp_path / name, tensors)
        return Encoder(Pretrained.open(str(folder)), recipe.resolve("frozen", {}), plan.texts)

    poor, good, copy = encoder("poor", blind), encoder("good"), encoder("copy")
    assert best_encoder([poor, good, copy], plan.truth, np.arange(200), seed=0) is good
    assert best_encoder([copy, poor, good], plan.truth, np.arange(200), seed=0) is copy
    assert sure_gain(poor, good, plan.truth, np.arange(200), seed=0) > 0.5
    assert sure_gain(good, copy, plan.truth, np.arange(200), seed=0) == 0


def test_downloads_are_announced_and_offline_what_is_at_hand_is_used(tmp_path, caplog):
    def offline(name):
        raise OfflineError(f"{name} cannot be reached.")

    far, near = (ListedEncoder(name, "english", 77, 1, "MIT") for name in ("tiny/not-cached", str(tmp_path)))
    with caplog.at_level(logging.INFO, "textclf"):
        names, (finding,) = fetch([far, near], offline)
    assert names == [near.name] and finding.code == "offline"
    assert "tiny/not-cached (77 MB)" in caplog.text and "--pretrained scratch downloads nothing" in caplog.text
    with pytest.raises(OfflineError, match="cannot be reached"):
        fetch([far], offline)


def test_a_failed_download_is_not_passed_over_for_a_cached_encoder(tmp_path):
    def down(name):
        raise DownloadError("The hub is down.")

    listed = [ListedEncoder(name, "english", 77, 1, "MIT") for name in ("tiny/not-cached", str(tmp_path))]
    with pytest.raises(DownloadError, match="is down"):
        fetch(listed, down)
