import csv
import json

import pytest

import textclf
from textclf.readers import chunks
from textclf.readers.read import make_request

TEXTS = [
    f'row {n} said "so",\nand then a 5" disk, 酸菜鱼' if n % 7 == 3 else f"row {n} is a plain one" for n in range(400)
]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(chunks, "PART_BYTES", 700)
    monkeypatch.setattr(chunks, "HEAD_BYTES", 500)


def write(path, encoding="utf-8"):
    with path.open("w", encoding=encoding, newline="") as file:
        if path.suffix in (".csv", ".tsv"):
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(
                [("id", "text"), *enumerate(TEXTS)]
            )
        elif path.suffix == ".json":
            json.dump([{"text": text} for text in TEXTS], file, indent=1)
        else:
            lines = (
                json.dumps({"text": text}) if path.suffix == ".jsonl" else text.replace("\n", "\n\n") for text in TEXTS
            )
            file.write("\n".join(lines))
    return path


@pytest.mark.parametrize(
    ("name", "encoding", "in_parts"),
    [
        *((name, "utf-8", True) for name in ("a.csv", "a.tsv", "a.jsonl", "a.txt")),
        *(
            ("a.csv", "utf-8-sig", True),
            ("a.csv", "gb18030", True),
            ("a.csv", "utf-16", False),
            ("a.json", "utf-8", False),
        ),
    ],
)
def test_the_parts_add_up_to_the_whole(tmp_path, name, encoding, in_parts):
    path = write(tmp_path / name, encoding)
    whole, parts = (
        textclf.read(path, labels="ignore"),
        list(chunks.read_in_parts(str(path), make_request(labels="ignore"))),
    )
    assert [text for part in parts for text in part.texts] == whole.texts
    for column, cells in whole.columns.items():
        assert [cell for part in parts for cell in part.columns[column]] == list(cells)
    assert (max(map(len, parts)) < 100) == in_parts


def test_a_parquet_file_comes_in_parts_that_know_their_rows(tmp_path):
    pandas = pytest.importorskip("pandas")
    # A whole part has no text, and there the other column looks more like one.
    texts, remarks = [*TEXTS, *[None] * 30], [None] * 400 + ["a remark that is not the text"] * 30
    pandas.DataFrame({"blurb": texts, "remark": remarks}).to_parquet(tmp_path / "a.parquet")
    parts = list(chunks.read_in_parts(str(tmp_path / "a.parquet"), make_request(labels="ignore")))
    assert max(map(len, parts)) < 15
    assert [text for part in parts for text in part.texts] == [*TEXTS, *[""] * 30]
    assert parts[-1].place(len(parts[-1]) - 1).endswith("a.parquet, row 430")


def test_an_error_far_down_gives_its_true_line(tmp_path):
    lines = write(tmp_path / "a.jsonl").read_text().splitlines()
    lines[349] = '{"text": oops}'
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    with pytest.raises(textclf.InputError, match="line 350"):
        list(chunks.read_in_parts(str(tmp_path / "a.jsonl"), make_request(labels="ignore")))


@pytest.mark.parametrize(
    ("content", "format"),
    [
        ('\n{"text": "good film"}\n{"text": "bad film"}\n', None),
        ('{"blurb": "good film here", "tags": ["a", "b"]}\n{"blurb": "bad film here", "tags": ["c"]}\n', None),
        ('\ufeff[\n{"text": "good film"},\n{"text": "bad film"}\n]\n', None),
        ('{"id": 1,\n"text": "good film"}\n{"id": 2,\n"text": "bad film"}\n', None),
        ("\nid,text\n1,good film\n2,bad film\n", None),
        (",text\n0,good film\n1,bad film\n", None),
        ('id, text\n1, "good film"\n2, "bad,\nfilm"\n3, "x"\n', None),
        ('id,text\n1,good\n2,he said;"bad film\n3,"two\nlines"\n4,end\n', None),
        ("1\tgood film here\n2\tbad film here\n3\tno film at all\n", None),
        ("sku,blurb\n1,good film here\n2,bad film here\n", "csv"),
        ("text\ngood film\n\nbad film\n\nx y\n", "csv"),
        ('PKU is a good school\n\nwell, "so\nno end', None),
    ],
)
def test_a_pipe_that_sends_one_line_at_a_time_is_read_like_the_whole(monkeypatch, tmp_path, content, format):
    lines = content.encode().splitlines(keepends=True)
    monkeypatch.setattr(chunks, "pipe_blocks", lambda size: (block for line in lines for block in (line, b"")))
    (tmp_path / "whole").write_bytes(content.encode())
    parts = chunks.read_in_parts("-", make_request(format=format, labels="ignore"))
    assert [text for part in parts for text in part.texts] == textclf.read(
        tmp_path / "whole", format=format, labels="ignore"
    ).texts


def test_a_header_below_a_line_that_was_answered_is_an_error(monkeypatch):
    monkeypatch.setattr(chunks, "pipe_blocks", lambda size: iter([b"Reviews of May\n", b"", b"id,text\n1,good\n", b""]))
    with pytest.raises(textclf.InputError, match="Give format="):
        list(chunks.read_in_parts("-", make_request(labels="ignore")))
