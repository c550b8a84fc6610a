import json
import logging
import shutil

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file
from scipy.special import erf, log_softmax

import textclf
from textclf.checkpoints import writing
from textclf.checkpoints.checkpoint import Pretrained
from textclf.pretraining.job import PretrainingJob
from textclf.pretraining.trainer import Pretrainer
from textclf.training.context import RunContext
from textclf.training.loop.replicas import Replicas

from contexts import resumable
from tiny_checkpoints import seeded_tensors, write_checkpoint

TINY = {"pretrained": "scratch", "hidden_dim": 16, "layers": 1, "heads": 2, "batch_size": 32, "learning_rate": 0.01}


def pretrain(plan, folder, **options):
    folder.mkdir(exist_ok=True)
    job = PretrainingJob(plan=plan, fingerprint=plan.fingerprint(), folder=folder)
    return job.carry_out(resumable(folder, **options))


@pytest.fixture(scope="module")
def plan(planned, reviews):
    return planned(reviews, "sentiment", {**TINY, "epochs": 12, "validation_fraction": 0.1})


@pytest.fixture(scope="module")
def encoder(plan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    assert pretrain(plan, folder).complete
    return folder


@pytest.fixture(scope="module")
def network(plan):
    return Pretrainer(plan, RunContext(), Replicas()).network


def test_all_three_objectives_are_learned_and_the_lexicon_is_written(planned, tmp_path):
    # So small an encoder learns a hidden word's polarity only if the whole text shows it.
    sides, foods = [("great", "crispy"), ("awful", "soggy")], ["fries", "wings", "toast"]
    texts = [
        f"{seed}, {foods[row % 3]} were {word}, w{row % 41} w{row % 5}" for row in range(200) for seed, word in sides
    ]
    assert pretrain(planned(texts, "sentiment", {**TINY, "epochs": 12, "validation_fraction": 0.1}), tmp_path).complete
    history = json.loads((tmp_path / "pretraining.json").read_text())["training"]["history"]
    for name in ("token", "polarity", "pair"):
        assert min(history[f"val_{name}_loss"]) < 0.8 * history[f"val_{name}_loss"][0]
    assert "crispy\tpositive" in (tmp_path / "lexicon.tsv").read_text(encoding="utf-8-sig")


def test_the_output_is_a_checkpoint_to_fine_tune(encoder, reviews):
    labels = ["up" if "great" in text else "down" for text in reviews]
    classifier = textclf.TextClassifier("ernie", pretrained=encoder, epochs=1, verbose=False)
    assert classifier.fit(reviews[:100], labels[:100]).score(reviews[100:], labels[100:]) > 0.9
    assert Pretrained.open(str(encoder)).has_language_head


def test_the_losses_match_numpy_on_the_masked_positions_alone(plan, network):
    inputs = plan.masker.inputs(np.arange(12), 1)
    states = network.encoder(inputs["token_ids"], mask=inputs["padding_mask"]).numpy().astype("float64")
    head, vocabulary, mask = network.language_head, plan.masker.vocabulary, inputs["padding_mask"]

    def dense(x, layer):
        return x @ layer.kernel.numpy() + layer.bias.numpy()

    def summed(logits, targets):
        picked = np.take_along_axis(log_softmax(logits, axis=-1), np.maximum(targets, 0)[..., None], -1)[..., 0]
        return -(picked * (targets >= 0)).sum(axis=1)

    x = dense(states, head.dense)
    x = x * (1 + erf(x / np.sqrt(2))) / 2
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
    pair_logits = dense(states.sum(axis=1) / mask.sum(axis=1, keepdims=True), network.pair_head)
    present = np.array([np.isin(np.arange(pair_logits.shape[1]), row) for row in inputs["pair_targets"]])
    expected = [
        summed(x @ network.encoder.tokens.numpy()[vocabulary].T, inputs["token_targets"]),
        summed(dense(states, network.polarity_head), inputs["polarities"]),
        (np.logaddexp(0, pair_logits) - present * pair_logits).sum(axis=1) * present.any(axis=1),
    ]
    assert all(losses.any() for losses in expected) and not expected[2].all()
    np.testing.assert_allclose(network(inputs), np.transpose(expected), rtol=1e-3, atol=1e-5)


def test_a_batch_with_nothing_masked_has_a_scalar_loss_of_zero_and_finite_gradients(plan, network):
    """baidu/Senta #38: pre-training died of a loss that was no scalar."""
    inputs = plan.masker.inputs(np.arange(4), 1)
    inputs |= {name: np.full_like(inputs[name], -1) for name in ("token_targets", "polarities", "pair_targets")}
    with tf.GradientTape() as tape:
        losses = network(inputs, training=True)
    assert losses.shape == (4, 3) and not losses.numpy().any()
    for gradient in tape.gradient(losses, [weight.value for weight in network.trainable_weights]):
        assert not tf.convert_to_tensor(gradient).numpy().any()


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights(plan, encoder, tmp_path):
    ending = pretrain(plan, tmp_path, interrupt_after=17)
    assert (ending.stop_reason, ending.saved) == ("interrupted", False)
    assert pretrain(plan, tmp_path, resumed=True).complete
    assert (tmp_path / "model.safetensors").read_bytes() == (encoder / "model.safetensors").read_bytes()


@pytest.mark.slow
def test_a_checkpoint_without_a_language_head_gets_one_and_keeps_its_layout(planned, rows, tmp_path, caplog):
    source = write_checkpoint(tmp_path / "source")
    plan = planned(rows(40)[0], settings={"pretrained": source, "max_steps": 2, "learning_rate": 1e-9})
    with caplog.at_level(logging.INFO, "textclf"):
        pretrain(plan, tmp_path / "out")
    assert "has no language-model head, so a new one is trained" in caplog.text
    written = load_file(tmp_path / "out/model.safetensors")
    for name, array in seeded_tensors().items():
        np.testing.assert_allclose(written[f"ernie.{name}"], array, atol=1e-6)
    # A second round starts from the head of the first.
    again = planned(rows(40)[0], settings={"pretrained": tmp_path / "out"})
    trainer = Pretrainer(again, RunContext(), Replicas())
    trainer._initialize()
    np.testing.assert_array_equal(trainer.network.language_head.bias, written["cls.predictions.bias"])


@pytest.mark.parametrize(("writes", "survivor"), [(2, "old"), (6, "new")])
def test_a_failure_while_replacing_an_encoder_leaves_one_whole(encoder, tmp_path, monkeypatch, writes, survivor):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    source = write_checkpoint(tmp_path / "source")
    files = {str(path.relative_to(source)): path.read_bytes() for path in sorted(source.rglob("*.*"))}
    write, left = writing.write_atomic, iter(range(writes))
    monkeypatch.setattr(writing, "write_atomic", lambda *arguments: (next(left), write(*arguments)))
    with pytest.raises(StopIteration):
        writing.publish(folder, files, ())
    assert Pretrained.open(str(folder)).architecture["hidden_dim"] == {"old": 16, "new": 32}[survivor]
