import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import textclf
from textclf.data.examples import Examples
from textclf.data.opening import open_dataset
from textclf.pretraining.knowledge import MinedKnowledge
from textclf.pretraining.masking import NO_TARGET
from textclf.pretraining.mining import Objective
from textclf.pretraining.plan import plan_pretraining, pretraining_settings
from textclf.text.batching import epoch_batches
from textclf.training.context import RunContext
from textclf.training.loop.batches import InMemoryBatches, StreamedBatches
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.train import train

from contexts import resumable

TINY = {"embedding_dim": 16, "filters": 8, "ngram_buckets": 256, "learning_rate": 0.02, "epochs": 1}


def large_plan(path, model="cnn", **settings):
    spec = TrainSpec(model, {**(TINY if model == "cnn" else {}), "stream_megabytes": 0.001, **settings})
    return plan_run(spec, open_dataset(str(path), 0.001))


@pytest.fixture
def sorted_file(rows, write_csv, tmp_path):
    labels, texts = zip(*sorted((label, text) for text, label in zip(*rows(3000), strict=True)), strict=True)
    return write_csv(tmp_path / "sorted.csv", [*texts, "once", *texts[:1000]], [*labels, "rare", *labels[:1000]])


@pytest.mark.usefixtures("small_parts")
def test_streamed_batches_are_those_from_memory_and_hold_no_validation_text(sorted_file):
    settings = {"class_weight": "balanced", "max_length": 6, "long_text": "windows"}
    plan = large_plan(sorted_file, **settings)
    whole = plan_run(TrainSpec("cnn", {**TINY, **settings}), Examples.from_corpus(textclf.read(sorted_file)))
    assert len(plan.texts) < 1010
    assert plan.space == whole.space
    rows = plan.stream.rows(refit=False)
    assert len(rows) == 4001 - (len(plan.texts) - len(plan.training_rows))
    assert {plan.texts[row] for row in plan.validation_rows}.isdisjoint(whole.texts[row] for row in rows)
    assert len(plan.validation_rows) > 30 and 0.4 < plan.repeated_share < 0.7
    assert len(plan.stream.rows(refit=True)) == 4001
    store = plan.initialization.tokenizer(whole.texts).encode(whole.texts)
    in_memory = InMemoryBatches(store=store, rows=rows, targets=whole.y, weights=whole.weights)
    some = np.array([3000, 5, 4000, 1500])
    ours, theirs = StreamedBatches(plan.stream, plan.space, refit=False).batch(some, 1), in_memory.batch(some, 1)
    np.testing.assert_equal(ours[:3], theirs[:3])
    np.testing.assert_allclose(ours.weights, theirs.weights, rtol=1e-5)


@pytest.mark.slow
def test_a_sorted_file_is_learned_and_a_resumed_run_ends_on_the_same_weights(sorted_file, tmp_path, monkeypatch):
    monkeypatch.setattr(textclf.text.batching, "_BLOCK_ROWS", 512)
    plan = large_plan(sorted_file)
    unbroken = train(plan, RunContext()).model
    assert unbroken.head.validation["accuracy"] > 0.97
    assert unbroken.training["rows"] == len(plan.stream.split) > 3500
    assert len(unbroken.seen.training_keys) > 2500
    first = train(plan, resumable(tmp_path, interrupt_after=20))
    assert first.stop.code == "interrupted"
    again = large_plan(sorted_file)
    assert again.fingerprint() == plan.fingerprint()
    resumed = train(again, resumable(tmp_path, resumed=True)).model
    np.testing.assert_equal(resumed.members[0].weights, unbroken.members[0].weights)


def test_ngram_says_which_sample_it_uses(sorted_file):
    plan = large_plan(sorted_file, "ngram")
    assert plan.stream is None
    assert any(f"a random {len(plan.texts):,} of the 4,001 rows" in item.message for item in plan.findings)


@pytest.mark.parametrize("objective", ["knowledge", "sentiment"])
def test_a_streamed_batch_is_masked_with_what_the_sample_gave(objective, tmp_path):
    lines = [
        f"the {aspect} was {word} and {more} in New York {'again ' * (n % 4)}{n}"
        for n in range(60)
        for aspect in ("soup", "screen")
        for word, more in (("good", "tasty"), ("bad", "stale"))
    ]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    corpus = open_dataset(str(tmp_path / "a.txt"), 0.001, labels="ignore")
    plan = plan_pretraining(pretraining_settings({"pretrained": "scratch"}), Objective(objective), corpus)
    rows, store = np.array([7, 200, 2]), replace(plan.stream.tokens.store(), row_starts=None)
    masker = MinedKnowledge(plan.masker, plan.tokenizer, ()).masker(store.subset(rows))
    assert "new york" in masker.levels[-1].spellings or objective == "knowledge"
    pairs = 0
    for step in range(20):
        inputs = masker.inputs(np.arange(3), step, rows)
        np.testing.assert_equal(inputs, plan.masker.inputs(rows, step))
        pairs += (inputs["pair_targets"] != NO_TARGET).sum()
    assert bool(pairs) == (objective == "sentiment")


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.stress
def test_memory_at_most_doubles_with_the_rows_and_a_huge_text_pads_nobody(rows, write_csv, tmp_path):
    def prepare(count, huge=()):
        texts, labels = rows(count)
        path = write_csv(tmp_path / "a.csv", [*texts, *huge], [*labels, *["food"] * len(huge)])
        tokens = []

        def work():
            plan = plan_run(TrainSpec("cnn", {"max_length": 512}), Examples.from_corpus(textclf.read(path)))
            store = plan.tokenizer(plan.training_rows).encode(plan.texts)
            batches = epoch_batches(np.arange(len(store)), store.lengths, batch_size=64, pool=16, seed=0, epoch=0)
            tokens.extend(store.padded(batch)["token_ids"].shape[1] for batch in batches)

        return peak_bytes(work), sorted(tokens)

    prepare(100)
    (single, _), (double, usual) = prepare(5000), prepare(10_000)
    assert double <= 2 * single
    with_huge, widths = prepare(10_000, ["soup " * 1_000_000])
    assert with_huge < double + 20 * 5_000_000
    assert widths[-1] == 512
    assert widths[-2] <= usual[-1]


@pytest.mark.stress
@pytest.mark.usefixtures("small_parts")
def test_streaming_takes_no_more_memory_for_more_rows(rows, write_csv, tmp_path):
    small, large = (write_csv(tmp_path / f"{count}.csv", *rows(count)) for count in (6000, 18_000))
    large_plan(write_csv(tmp_path / "warm.csv", *rows(300)))
    assert peak_bytes(lambda: large_plan(large)) < 1.3 * peak_bytes(lambda: large_plan(small))
