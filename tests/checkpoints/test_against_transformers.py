"""Compares ids, states and vectors with transformers and sentence-transformers. The checkpoints are about 6 GB."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import textclf
from textclf.checkpoints.hub import local_folder

import tiny_checkpoints as checkpoints

# PyTorch is no dependency of the tests, so the reference may come from another environment.
PYTHON = os.environ.get("TRANSFORMERS_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="set TRANSFORMERS_PYTHON to a Python with sentence-transformers")

TEXTS = ["The quick fox doesn't jump.", "送餐太慢了，味道还不错！", " Crème brûlée… ß ²", "Tasty SOUPS 好吃 👍🏽❤️", ""]
# The last is longer than the reach of ModernBERT's local attention.
TEXTS.append("We waited an hour, and then the soup came cold. " * 9)
FORMS = {"single": [TEXTS], "pairs": [TEXTS[:4], TEXTS[3::-1]]}
PUBLISHED = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "google-bert/bert-base-chinese",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
    "intfloat/e5-base-v2",
    "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
]
SEEDED = {
    "ERNIE 1.0": {"hidden_act": "relu", "use_task_id": False},
    "ERNIE 3.0": {"hidden_act": "gelu"},
    "ELECTRA": {"model_type": "electra", "embedding_size": 16, "use_task_id": False},
    "CamemBERT": {"model_type": "camembert", "use_task_id": False, "max_position_embeddings": 258},
}
# With the prompt that each needs.
SENTENCE_ENCODERS = {"intfloat/e5-small-v2": "query: ", "sentence-transformers/all-mpnet-base-v2": "", "Dense": "a "}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    jobs = {name: {"folder": str(local_folder(name))} for name in PUBLISHED}
    for name, changes in SEEDED.items():
        folder, config = tmp_path_factory.mktemp("seeded"), {**checkpoints.CONFIG, **changes, "initializer_range": 0.2}
        (folder / "vocab.txt").write_text("\n".join(checkpoints.VOCABULARY) + "\n", encoding="utf-8")
        (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
        jobs[name] = {"folder": str(folder), "seeded": config}
    jobs["Dense"] = {"folder": str(tmp_path_factory.mktemp("dense")), "dense_over": jobs["ERNIE 3.0"]["folder"]}
    for name, job in jobs.items():
        job |= {"forms": FORMS, "out": str(tmp_path_factory.mktemp("reference") / "results.npz")}
        job["prompt"] = SENTENCE_ENCODERS.get(name)
    script = Path(__file__).with_name("transformers_reference.py")
    subprocess.run([PYTHON, script], input=json.dumps(list(jobs.values())), text=True, check=True)
    return jobs


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", [*PUBLISHED, *SEEDED])
def test_ids_and_states_of_a_padded_batch_match_transformers(name, form, jobs):
    theirs, texts = np.load(jobs[name]["out"]), TEXTS if form == "single" else list(zip(*FORMS[form], strict=True))
    inputs, states, pooled = checkpoints.loaded(jobs[name]["folder"], texts)
    real = inputs["padding_mask"]
    np.testing.assert_array_equal(real, theirs[f"{form}.attention_mask"])
    np.testing.assert_array_equal(inputs["token_ids"][real], theirs[f"{form}.input_ids"][real])
    # ModernBERT's states grow far larger before its last norm, and with them the rounding of float32.
    tolerance = 5e-4 if "ModernBERT" in name else 1e-4
    np.testing.assert_allclose(states[real], theirs[f"{form}.last_hidden_state"][real], atol=tolerance, rtol=0)
    if name.startswith("ERNIE") or "bert-base-chinese" in name:
        np.testing.assert_allclose(pooled, theirs[f"{form}.pooler_output"], atol=1e-4, rtol=0)


def test_modernbert_in_onnx_runtime_matches_transformers(jobs):
    theirs = np.load(jobs[name := "answerdotai/ModernBERT-base"]["out"])
    real = theirs["single.attention_mask"][:, :, None]
    means = (theirs["single.last_hidden_state"] * real).sum(axis=1) / real.sum(axis=1)
    np.testing.assert_allclose(checkpoints.embedded(name, TEXTS), means, atol=1e-4, rtol=0)


def test_a_published_graph_gives_the_vectors_of_the_checkpoint_that_it_was_made_from():
    graph, original = (
        textclf.embed(TEXTS, f"{owner}/all-MiniLM-L6-v2") for owner in ("Xenova", "sentence-transformers")
    )
    np.testing.assert_allclose(graph / np.linalg.norm(graph, axis=1, keepdims=True), original, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", SENTENCE_ENCODERS)
def test_pooled_vectors_match_sentence_transformers(name, jobs):
    # A published checkpoint goes by its name, from which e5's prompt follows.
    source, theirs = jobs[name]["folder"] if name == "Dense" else name, np.load(jobs[name]["out"])["vectors"]
    np.testing.assert_allclose(checkpoints.loaded(source, TEXTS)[2], theirs, atol=1e-4, rtol=0)
    np.testing.assert_allclose(checkpoints.embedded(source, TEXTS), theirs, atol=1e-4, rtol=0)
