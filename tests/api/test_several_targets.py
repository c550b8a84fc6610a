import json

import keras
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import textclf
from textclf.builders import build_cnn, build_ernie, build_rnn
from textclf_cli.app import app

from model_routes import command
from several_targets import FLAGS, TARGETS, fitted, survey, write_survey


def test_ngram_is_as_good_as_a_model_for_each_target_on_the_rows_that_have_it(small):
    frame, test = survey(420, 0), survey(150, 1, gaps=False)
    answers = fitted("ngram").predict(test["text"])
    assert list(answers.columns) == TARGETS
    for name in TARGETS:
        own = frame[frame[name].notna()]
        y = own[name].astype(int) if name == "step" else own[name]
        alone = small("ngram", ordered=name == "step" or None).fit(own["text"], y.tolist()).predict(test["text"])
        assert np.mean([np.array_equal(one, other) for one, other in zip(answers[name], alone, strict=True)]) > 0.95


def test_a_frame_of_only_0_and_1_stays_one_target(small):
    frame = survey(90, 0, gaps=False)
    model = small("ngram").fit(frame["text"], pd.get_dummies(frame["topic"], dtype=int))
    assert model.targets_ is None and model.predict(frame["text"]).shape == (90, 3)


@pytest.mark.slow
def test_the_command_trains_each_kind_of_target_with_its_own_rule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, test = write_survey(tmp_path / "survey.jsonl", 420, 0), write_survey(tmp_path / "test.jsonl", 70, 1)
    command("train", data, *FLAGS, "--min-precision", "topic=0.9", "--model", "ngram", "--out", "model")
    scores = json.loads(command("evaluate", "model", test, "--json"))["targets"]
    assert [(name, own["rows"]) for name, own in scores.items()] == [(name, 60) for name in TARGETS]
    assert scores["mentions"]["multi_label"] and scores["step"]["quadratic_weighted_kappa"] > 0.3
    assert [bool(head.goals) for head in textclf.load("model")._scorer.model.heads] == [True, False, False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "topic", "--target", "topic"], "once"),
        (["--target", "topic", "--target", "nothing"], "nothing"),
        ([*FLAGS, "--min-recall", "food=0.9"], "topic:food"),
    ],
)
def test_an_unclear_request_is_refused(tmp_path, flags, message):
    arguments = ["train", str(write_survey(tmp_path / "survey.jsonl", 90, 0)), "--out", str(tmp_path / "model")]
    assert message in str(CliRunner().invoke(app, [*arguments, "--model", "ngram", *flags]).exception)


@pytest.mark.parametrize(
    ("build", "sizes"),
    [
        (build_cnn, {"embedding_dim": 8, "filters": 4}),
        (build_rnn, {"embedding_dim": 8, "hidden_dim": 4}),
        (build_ernie, {"hidden_dim": 8, "layers": 1, "heads": 2}),
    ],
)
def test_a_builder_gives_plain_keras_an_output_for_each_target(build, sizes):
    model, ids = build(20, {"mood": 2, "topic": 3}, **sizes), np.random.default_rng(0).integers(4, 20, (8, 5))
    inputs = {"token_ids": ids, "padding_mask": ids > 0}
    assert {name: tuple(logits.shape) for name, logits in model(inputs).items()} == {"mood": (8, 2), "topic": (8, 3)}
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", {"mood": loss, "topic": loss}, run_eagerly=True)
    logs = model.train_on_batch(inputs, {"mood": ids[:, 0] % 2, "topic": ids[:, 1] % 3}, return_dict=True)
    assert logs["loss"] == pytest.approx(logs["mood_loss"] + logs["topic_loss"], rel=1e-4)
