"""Peak memory where it could grow out of proportion: many labels, many rows, small files that expand, many fits."""

import argparse
import csv
import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from suite import RESULTS, read_split, record

COMMAND = [sys.executable, "-P", "-m", "textclf_cli"]
ODS = """<office:document-content xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
xmlns:table="urn:oasis:names:tc:opendocument:xmlns:table:1.0"
xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0">
<office:body><office:spreadsheet><table:table table:name="a"><table:table-row table:number-rows-repeated="1000000">
<table:table-cell office:value-type="string" table:number-columns-repeated="1000"><text:p>a</text:p></table:table-cell>
</table:table-row></table:table></office:spreadsheet></office:body></office:document-content>"""


def measure(folder: Path, *arguments: object) -> dict:
    """Run a command. Its memory is the peak of the sum over it and its children."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as errors:
        process = psutil.Popen([*COMMAND, *map(str, arguments)], cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(item.memory_info().rss for item in [process, *process.children(recursive=True)]))
            time.sleep(0.02)
        errors.seek(0)
        error = errors.read().partition("Error: ")[2].strip()
    seconds = round(time.perf_counter() - started, 1)
    return {"status": process.returncode, "seconds": seconds, "gigabytes": round(peak / 1e9, 2), "error": error}


def write_csv(path: Path, rows: Iterable[tuple[str, object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def many_labels(folder: Path, data: Path) -> Iterable[tuple[str, dict]]:
    openings = ("please send", "where is", "i want")
    write_csv(folder / "items.csv", ((f"{start} item{label}", label) for label in range(5000) for start in openings))
    write_csv(folder / "new.csv", ((f"send item{row % 5000} by {row}", row % 5000) for row in range(40_000)))
    measure(folder, "train", "items.csv", "--epochs", 1, "--out", "items")
    yield "predict 40,000 texts, 5,000 labels", measure(folder, "predict", "items", "new.csv", "--top-k", 3)
    yield "evaluate them", measure(folder, "evaluate", "items", "new.csv")
    yield "evaluate them, with a report", measure(folder, "evaluate", "items", "new.csv", "--report", "report.html")


def many_rows(folder: Path, data: Path) -> Iterable[tuple[str, dict]]:
    """Each text is a sentence of sst2, cut to 70 characters, with a made-up word."""
    rows, draw = list(zip(*read_split(data / "sst2", "train"), strict=True)), random.Random(0)
    for count in (100_000, 400_000):
        drawn = draw.choices(rows, k=count)
        write_csv(folder / "rows.csv", ((f"{text[:70]} w{draw.getrandbits(20):x}", label) for text, label in drawn))
        yield f"ngram, {count:,} rows", measure(folder, "train", "rows.csv", "--model", "ngram")


def expanding_files(folder: Path, data: Path) -> Iterable[tuple[str, dict]]:
    import pyarrow.parquet
    import xlsxwriter

    texts = pyarrow.DictionaryArray.from_arrays([0] * 2000, ["a" * 5_000_000])
    table = pyarrow.table({"text": texts, "label": ["a", "b"] * 1000})
    options = {"compression": "zstd", "store_schema": False, "dictionary_pagesize_limit": 2**24}
    pyarrow.parquet.write_table(table, folder / "copies.parquet", write_statistics=False, **options)
    with xlsxwriter.Workbook(folder / "stray.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["text", "label"])
        sheet.write("CU1000000", "stray")
    with zipfile.ZipFile(folder / "repeated.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("content.xml", ODS)
    (folder / "blank.csv.gz").write_bytes(gzip.compress(b"text,label\n" + b"\n" * 252_000_000))
    (folder / "same.csv.gz").write_bytes(gzip.compress(b"text,label\n") + gzip.compress(b"a text,a\n" * 10**7) * 12)
    measure(folder, "train", "--model", "ngram", "--out", "sample")
    for name in ("copies.parquet", "stray.xlsx", "repeated.ods", "blank.csv.gz", "same.csv.gz"):
        yield f"inspect {name}", measure(folder, "inspect", name)
        yield f"predict {name}", measure(folder, "predict", "sample", name)


def many_fits(folder: Path, data: Path) -> Iterable[tuple[str, dict]]:
    import gc

    import textclf

    (texts, labels), sizes = read_split(data / "trec", "dev"), []
    for _ in range(30):
        textclf.TextClassifier("cnn", epochs=1, verbose=False).fit(texts, labels).predict(texts[:10])
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    growth = (min(sizes[-5:]) - min(sizes[5:10])) / 20
    yield "30 cnn fits", {"megabytes_a_fit": round(growth, 2), "megabytes": json.dumps(list(map(round, sizes[::3])))}


CASES = {"labels": many_labels, "rows": many_rows, "files": expanding_files, "fits": many_fits}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with one folder for each set")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--out", type=Path, default=RESULTS / "memory.jsonl")
    arguments = parser.parse_args()
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            for name, result in CASES[case](Path(folder), arguments.data.resolve()):
                record(arguments.out, {"case": name, **result})


if __name__ == "__main__":
    main()
