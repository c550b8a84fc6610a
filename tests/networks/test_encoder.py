import numpy as np
import pytest

from textclf import recipe
from textclf.checkpoints.checkpoint import Pretrained
from textclf.networks.encoder import Encoder

import tiny_checkpoints

TEXTS = ["Tasty SOUPS 好吃", "goal", "goal"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_checkpoints.write_checkpoint(tmp_path_factory.mktemp("checkpoint"))


def test_an_encoder_embeds_texts_without_a_plan_and_computes_each_once(checkpoint):
    settings = recipe.resolve("ernie", {"pretrained": checkpoint})
    encoder = Encoder.from_checkpoint(Pretrained.open(str(checkpoint)), settings)
    _, _, pooled = tiny_checkpoints.loaded(checkpoint, TEXTS)
    np.testing.assert_allclose(encoder.embed(TEXTS), pooled, atol=1e-5)
    encoder.check_in = lambda: pytest.fail("a known text was computed again")
    np.testing.assert_allclose(encoder.embed(TEXTS[::-1]), pooled[::-1], atol=1e-5)
