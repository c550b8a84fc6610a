"""A streamed run is resumed only if its rows have the digest that the run recorded."""

import csv

from textclf.data.cache.reading import read_if_large
from textclf.readers.read import make_request

# What the first release, 9d9dc77, gives for this file. It is cut into several chunks.
RELEASED_DIGEST = "eb6cb90421164a7581526e7e1080004c0582dd1308857ca896913c0a5f2867b2"


def test_a_large_file_has_the_digest_that_the_release_gave_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    endings = ["", ', "really"', "\nthanks", " 太慢"]
    rows = [(f"order {n} came late and the food was cold{endings[n % 4]}", f"class {n % 7}") for n in range(60_000)]
    with (tmp_path / "large.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    corpus = read_if_large(tmp_path / "large.csv", make_request(), megabytes=1)
    assert corpus.entry.facts["content"] == RELEASED_DIGEST
