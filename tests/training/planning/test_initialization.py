import pytest

from textclf import recipe
from textclf.training.planning.initialization import find_initialization

from tiny_checkpoints import write_checkpoint


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = write_checkpoint(tmp_path_factory.mktemp("checkpoint"))
    return lambda text, **own: find_initialization(
        recipe.resolve("ernie", {"pretrained": folder, "max_length": 8, **own}), [text]
    )


def test_fine_tuning_on_pairs_takes_larger_steps_from_a_weaker_head(start):
    single, pair = start("good soup"), start(("good soup", "soup"))
    assert pair.learning_rate == pytest.approx(3 * single.learning_rate)
    assert pair.inverse_penalty < single.inverse_penalty == single.settings.inverse_penalty


def test_pairs_change_neither_a_given_rate_nor_a_head_that_stays(start):
    pair = start(("good soup", "soup"), learning_rate=0.5, trainer="head", inverse_penalty=2.0)
    assert (pair.learning_rate, pair.inverse_penalty) == (0.5, 2.0)
