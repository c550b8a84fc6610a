"""The commands on data that is streamed."""

import pytest


@pytest.fixture
def command(textclf_command, monkeypatch, tmp_path):
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    return textclf_command


def test_a_large_file_is_inspected_trained_on_and_evaluated(command, rows, write_csv, tmp_path):
    texts, labels = rows(1200)
    write_csv(tmp_path / "large.csv", [f"{text} {'.' * 28_000}" for text in texts], labels)
    summary = command.json("inspect", "large.csv")
    assert (summary["rows"], summary["length"]["min"] > 28_000) == (1200, True)
    assert list((tmp_path / "cache").glob("rows-*"))
    command("train", "data.csv", "--model", "ngram", "--out", "model")
    result = command.json("evaluate", "model", "large.csv", "--report", "page.html")
    assert result["rows"] == 1200
    assert "from a random 1,000 of them" in (tmp_path / "page.html").read_text()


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
