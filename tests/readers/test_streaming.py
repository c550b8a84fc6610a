import csv
import json

import pytest

import textclf
from textclf.readers import streaming
from textclf.readers.sources import make_request

TEXTS = [
    f'row {n} said "so",\nand then a 5" disk, 酸菜鱼' if n % 7 == 3 else f"row {n} is a plain one" for n in range(400)
]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(streaming, "PART_BYTES", 700)
    monkeypatch.setattr(streaming, "_HEAD_BYTES", 500)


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
        list(streaming.read_in_parts(str(path), make_request(labels="ignore"))),
    )
    assert [text for part in parts for text in part.texts] == whole.texts
    for column, cells in whole.columns.items():
        assert [cell for part in parts for cell in part.columns[column]] == list(cells)
    assert (max(map(len, parts)) < 100) == in_parts


def test_an_error_far_down_gives_its_true_line(tmp_path):
    lines = write(tmp_path / "a.jsonl").read_text().splitlines()
    lines[349] = '{"text": oops}'
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    with pytest.raises(textclf.InputError, match="line 350"):
        list(streaming.read_in_parts(str(tmp_path / "a.jsonl"), make_request(labels="ignore")))
