import random

import numpy as np
import pytest

import textclf
from textclf.data.arguments import as_labels
from textclf.model.labels.single import SingleLabel
from textclf.text.windows import WindowPooling
from textclf.training.trainers.window_pooling import fit_pooling

from conftest import TOPICS, tiny_checkpoint
from exports import export

SHORT_WINDOWS = {"max_length": 12, "long_text": "windows", "max_windows": 5}


def documents(count, seed, length):
    """Words of any one topic, and then a last few that tell the label."""
    rng, labels = random.Random(seed), [list(TOPICS)[row % 3] for row in range(count)]
    starts = [rng.choices(TOPICS[rng.choice(list(TOPICS))][:5], k=length(rng)) for _ in labels]
    texts = [" ".join(start + rng.choices(TOPICS[own][:5], k=9)) for start, own in zip(starts, labels, strict=True)]
    return texts, labels


def frozen(**options):
    return textclf.TextClassifier("frozen", pretrained=str(tiny_checkpoint()), options=options, verbose=False)


def member_of(classifier):
    return classifier._scorer.model.members[0]


def test_by_default_an_encoder_reads_a_long_text_to_its_end():
    def padded(texts, labels):
        return ["a " * 300 + text for text in texts], labels

    training, test = (padded(*documents(count, count, lambda rng: 0)) for count in (90, 30))
    whole, cut = frozen().fit(*training), frozen(max_length=256).fit(*training)
    assert whole.score(*test) > 0.9 and "texts_cut" not in [finding.code for finding in whole.warnings_]
    assert cut.score(*test) < 0.5 and "texts_cut" in [finding.code for finding in cut.warnings_]


def test_short_texts_need_no_windows(rows):
    assert member_of(frozen().fit(*rows(30))).settings.long_text == "head"


@pytest.fixture(scope="module")
def by_its_end():
    return frozen(**SHORT_WINDOWS).fit(*documents(240, 0, lambda rng: rng.randint(20, 35)))


def test_the_pooling_learns_that_the_end_decides(by_its_end):
    test = documents(150, 1, lambda rng: 35)
    plain = frozen(**SHORT_WINDOWS, learn_pooling=False).fit(*documents(240, 0, lambda rng: rng.randint(20, 35)))
    pooling = WindowPooling.of(member_of(by_its_end).architecture)
    assert pooling.last > 1
    assert by_its_end.score(*test) > max(0.95, plain.score(*test) + 0.05)


@pytest.mark.parametrize("form", ["onnx", pytest.param("savedmodel", marks=pytest.mark.slow)])
def test_an_export_cuts_and_pools_windows_as_the_model_does(by_its_end, tmp_path, form):
    by_its_end.save(tmp_path / "model")
    rng, words = random.Random(0), TOPICS["food"][:5] + TOPICS["tech"][:5]
    texts = [" ".join(rng.choices(words, k=length)) for length in range(55)]
    assert export(tmp_path / "model", form, tmp_path / "export", texts).largest_gap < 1e-4


def test_one_window_learns_to_decide_where_the_others_are_noise():
    generator, labels = np.random.default_rng(0), np.arange(300) % 3
    logits, counts = generator.normal(size=(300, 10, 3)), np.full(300, 10)
    logits[np.arange(300), generator.integers(10, size=300), labels] += 5
    space, logits = SingleLabel([0, 1, 2]), logits.reshape(-1, 3)
    pooling, shift = fit_pooling(space, space.encode(as_labels(labels, 300)), logits, counts)
    assert np.mean((pooling.pooled(logits, counts) + shift).argmax(axis=1) == labels) > 0.95
    assert np.mean(logits.reshape(300, 10, 3).mean(axis=1).argmax(axis=1) == labels) < 0.85


@pytest.mark.parametrize("sharpness", [0.0, 1.0, -0.4])
def test_numpy_and_tensorflow_pool_by_the_formula(sharpness):
    from textclf.networks.inputs import pool_windows

    logits, pooling = np.float32([[1, -2], [0, 3], [2, 1], [5, 4]]), WindowPooling(sharpness, np.log(2), np.log(5))
    shares = np.array([2, 1, 5]) / 8
    first = np.log(shares @ np.exp(sharpness * logits[:3])) / sharpness if sharpness else shares @ logits[:3]
    np.testing.assert_allclose(pooling.pooled(logits, np.array([3, 1])), [first, logits[3]], atol=1e-5)
    np.testing.assert_allclose(pool_windows(logits, np.int32([0, 0, 0, 1]), 2, pooling), [first, logits[3]], atol=1e-5)


def test_suggest_ranks_long_texts_by_the_logits_that_predict_has(by_its_end):
    from textclf.api.suggesting import _read_pool

    scorer = by_its_end._scorer
    pool = scorer.rows_of(documents(20, 2, lambda rng: rng.randint(0, 35))[0])
    rows, (logits,), _ = _read_pool(scorer, pool)
    np.testing.assert_allclose(logits, next(scorer.parts(pool.take(rows))).scores.logits, atol=1e-3)
