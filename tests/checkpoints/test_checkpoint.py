import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest

import textclf
from textclf import SettingsError, TextClassifier
from textclf.checkpoints import encoder_table
from textclf.checkpoints.checkpoint import Pretrained
from textclf.data.examples import Examples
from textclf.training.context import RunContext
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.train import train

import tiny_checkpoints as checkpoints
from contexts import resumable
from faults import WeightsAfterEachStep

QUERY = "encoder.layer.1.attention.self.query.weight"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return checkpoints.write_checkpoint(tmp_path_factory.mktemp("checkpoint"))


def test_states_of_a_padded_batch_of_pairs_match_numpy(checkpoint):
    inputs, states, pooled = checkpoints.loaded(checkpoint, [("Tasty SOUPS 好吃 ☃", "dinner"), ("goal", "")])
    tokens = [checkpoints.VOCABULARY[index] for index in inputs["token_ids"][0]]
    assert tokens == ["[CLS]", "tasty", "soup", "##s", "好", "吃", "[UNK]", "[SEP]", "dinner", "[SEP]"]
    assert inputs["segment_ids"].tolist() == [[0] * 8 + [1, 1], [0, 0, 0, 1] + [0] * 6]
    for row, real in enumerate(inputs["padding_mask"]):
        expected = checkpoints.numpy_states(inputs["token_ids"][row, real], inputs["segment_ids"][row, real])
        np.testing.assert_allclose(states[row, real], expected, atol=1e-4)
        np.testing.assert_allclose(pooled[row], expected.mean(axis=0), atol=1e-4)


@pytest.mark.parametrize(
    ("change", "config", "message"),
    [
        (lambda tensors: tensors.pop(QUERY), {}, f"{QUERY} is missing"),
        (lambda tensors: tensors.update({QUERY: tensors[QUERY][:3]}), {}, r"has shape \(3, 32\), not \(32, 32\)"),
        (None, {"num_hidden_layers": 1}, "encoder.layer.1.* has no place"),
        (None, {"use_task_id": False}, "task_type_embeddings.weight has no place"),
        (None, {"model_type": "gpt2"}, "is a 'gpt2' model"),
        (None, {"hidden_act": "silu"}, "hidden_act = 'silu'"),
        (None, {"position_embedding_type": "relative_key"}, "relative_key"),
    ],
)
def test_every_tensor_and_setting_is_accounted_for(change, config, message, tmp_path):
    tensors = checkpoints.seeded_tensors()
    if change:
        change(tensors)
    with pytest.raises(SettingsError, match=message):
        Pretrained.open(str(checkpoints.write_checkpoint(tmp_path, tensors, **config)))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pytorch_model.bin", "pickle.*@refs/pr/N.*save_pretrained"),
        ("model_state.pdparams", "Paddle.*Convert"),
        ("model.safetensors", "damaged"),
    ],
)
def test_weights_in_another_form_are_refused_with_the_way_to_convert_them(name, message, tmp_path):
    (checkpoints.write_checkpoint(tmp_path) / "model.safetensors").unlink()
    (tmp_path / name).write_bytes(b"not safetensors")
    with pytest.raises(SettingsError, match=message):
        Pretrained.open(str(tmp_path))


@pytest.mark.parametrize(
    ("texts", "languages"),
    [
        (["where is my card?", "the food was cold"], "english"),
        (["送餐太慢了 the app is slow"], "any"),
        (["wo ist meine Karte?", "das Essen war kalt"], "any"),
    ],
)
def test_the_default_encoders_suit_the_language_and_come_quickest_first(texts, languages):
    listed = encoder_table.encoders_for(texts)
    assert {encoder.languages for encoder in listed} == {languages}
    assert listed == sorted(listed, key=lambda encoder: encoder.block_weights)


@pytest.mark.parametrize(
    ("name", "prompt"), [("intfloat/e5-small-v2@main", "query: "), ("intfloat/multilingual-e5-large-instruct", "")]
)
def test_e5_gets_the_prompt_that_its_files_do_not_state(name, prompt):
    assert encoder_table.prompt_of(name) == prompt


def test_a_tokenizer_that_needs_a_dictionary_is_not_taken_for_berts(tmp_path):
    config = checkpoints.write_checkpoint(tmp_path) / "tokenizer_config.json"
    config.write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    with pytest.raises(SettingsError, match="BertJapaneseTokenizer, which textclf cannot reproduce"):
        Pretrained.open(str(tmp_path))


def test_a_max_length_beyond_the_checkpoint_is_refused(checkpoint, rows):
    with pytest.raises(SettingsError, match="at most 256 tokens"):
        TextClassifier("ernie", pretrained=checkpoint, max_length=257).fit(*rows(30))


@pytest.mark.slow
def test_the_head_is_fitted_first_and_the_saved_model_needs_no_checkpoint(checkpoint, rows, tmp_path):
    source = shutil.copytree(checkpoint, tmp_path / "checkpoint")
    texts, labels = rows(300)
    # At this rate only the fitting of the head can have learned anything.
    classifier = TextClassifier("ernie", pretrained=source, epochs=1, learning_rate=1e-12, verbose=False).fit(
        texts, labels
    )
    assert classifier.score(*rows(90, seed=1)) > 0.85
    classifier.save(tmp_path / "model")
    shutil.rmtree(source)
    np.testing.assert_array_equal(
        textclf.load(tmp_path / "model").predict_proba(texts), classifier.predict_proba(texts)
    )


def test_a_time_budget_also_limits_the_rows_that_the_head_is_fitted_on(checkpoint, rows):
    spec, context = TrainSpec("ernie", {"pretrained": checkpoint, "time_budget": 1e-3}), RunContext()
    train(plan_run(spec, Examples.from_python(*rows(300))), context)
    (encoder,) = context.encoders
    assert 32 <= np.sum(encoder.new_tokens(np.arange(300)) == 0) <= 35


@pytest.mark.slow
def test_frozen_layers_stay_and_lower_layers_move_less(checkpoint, rows):
    def largest_changes(**options):
        watcher = WeightsAfterEachStep()
        options |= {"weight_decay": 0.0, "warmup_fraction": 0.0}
        classifier = TextClassifier(
            "ernie", pretrained=checkpoint, epochs=1, learning_rate=0.01, options=options, callbacks=[watcher]
        )
        weights = classifier.fit(*rows(20)).keras_model_.weights
        assert not {"zero_gradient", "absent_gradient"} & {finding.code for finding in classifier.warnings_}
        changes = np.split(
            np.abs(watcher.weights[1] - watcher.weights[0]), np.cumsum([np.prod(w.shape) for w in weights])[:-1]
        )
        parts = ("tokens", "positions", "block_0", "block_1", "logits")
        return [
            max(change.max() for weight, change in zip(weights, changes, strict=True) if part in weight.path)
            for part in parts
        ]

    # Adam's first step is as large as its rate.
    np.testing.assert_allclose(
        largest_changes(layer_decay=0.5, freeze_layers=0), [0, 0.0025, 0.005, 0.01, 0.01], atol=1e-5
    )
    np.testing.assert_allclose(largest_changes(freeze_layers=1), [0, 0, 0, 0.01, 0.01], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("precision", [False, "bfloat16"])
def test_frozen_blocks_that_are_computed_once_train_as_if_they_were_computed_in_each_step(precision, checkpoint, rows):
    options = {"pretrained": checkpoint, "epochs": 2, "freeze_layers": 1, "mixed_precision": precision}
    examples, once, each_step = Examples.from_python(*rows(60)), RunContext(), RunContext()
    kept = train(plan_run(TrainSpec("ernie", options), examples), once).model
    # With a time budget the run may end within the first epoch, so nothing is computed ahead.
    computed = train(plan_run(TrainSpec("ernie", options | {"time_budget": 9999.0}), examples), each_step).model
    assert (once.encoders[0].kept_depth, each_step.encoders[0].kept_depth) == (1, None)
    losses = (model.training["history"]["loss"] for model in (kept, computed))
    np.testing.assert_allclose(*losses, rtol=0.05 if precision else 2e-3)


def test_an_interruption_while_the_head_is_fitted_keeps_no_model(checkpoint, rows):
    plan = plan_run(TrainSpec("ernie", {"pretrained": checkpoint}), Examples.from_python(*rows(30)))
    outcome = train(plan, RunContext(interrupted=lambda: True))
    assert (outcome.stop.code, outcome.model) == ("interrupted", None)


@pytest.mark.slow
def test_a_resumed_fine_tuning_ends_with_the_weights_of_an_unbroken_one(checkpoint, rows, tmp_path):
    texts, labels = rows(120)
    spec = TrainSpec("ernie", {"pretrained": checkpoint, "epochs": 2, "learning_rate": 0.01, "multi_label": True})
    plan, steps = plan_run(spec, Examples.from_python(texts, [[label] for label in labels])), []
    counter = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: steps.append(batch))
    first = train(plan, replace(resumable(tmp_path, callbacks=[counter]), interrupted=lambda: len(steps) > 2))
    resumed = train(plan, resumable(tmp_path, resumed=True))
    unbroken = train(plan, RunContext())
    assert first.stop.message == "Interrupted after step 3."
    np.testing.assert_equal(resumed.model.members[0].weights, unbroken.model.members[0].weights)
