"""The commands on data that is streamed."""

import json

import pytest


@pytest.fixture
def command(textclf_command, monkeypatch, tmp_path):
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    return textclf_command


@pytest.mark.slow
def test_a_large_file_is_inspected_and_evaluated(command, ngram, rows, tmp_path):
    records = ({"text": text, "label": label, "id": "0" * 28_000} for text, label in zip(*rows(1200), strict=True))
    (tmp_path / "large.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    assert command.json("inspect", "large.jsonl")["labels"] == {"food": 400, "sport": 400, "tech": 400}
    assert list((tmp_path / "cache").glob("rows-*"))
    ngram.save(tmp_path / "model")
    result = command.json("evaluate", "model", "large.jsonl", "--report", "page.html")
    assert (result["rows"], result["accuracy"] > 0.95) == (1200, True)


@pytest.mark.slow
@pytest.mark.stress
def test_two_workers_pretrain_on_a_streamed_corpus_in_mixed_precision(command, rows, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(rows(1500)[0]), encoding="utf-8")
    settings = ["stream_megabytes=0.01", "hidden_dim=16", "layers=1", "heads=2", "mixed_precision=float16"]
    flags = [flag for setting in settings for flag in ("--set", setting)]
    result = command.json(
        "pretrain", "texts.txt", "--pretrained", "scratch", "--epochs", 2, "--workers", 2, *flags, "--out", "e"
    )
    assert result["device"].startswith("2 workers")
    assert all(1 < loss < 5 for loss in result["history"]["loss"])
    assert len(result["history"]["val_loss"]) == 2
    assert list((tmp_path / "cache").glob("tokens-*"))
