import pytest

from textclf.data import row_facts
from textclf.data.cache import corpus, split
from textclf.readers import chunks


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def small_parts(monkeypatch):
    """Every bound is so low that a small file crosses it many times."""
    monkeypatch.setattr(chunks, "PART_BYTES", 4000)
    monkeypatch.setattr(chunks, "HEAD_BYTES", 1500)
    monkeypatch.setattr(chunks, "_SMALL_BYTES", 8000)
    monkeypatch.setattr(chunks, "_SURVEY_BYTES", 6000)
    monkeypatch.setattr(row_facts, "ROWS_AT_ONCE", 300)
    monkeypatch.setattr(corpus, "_PART_ROWS", 250)
    monkeypatch.setattr(split, "_BYTES_AT_ONCE", 40_000)
