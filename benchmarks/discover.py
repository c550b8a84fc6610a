"""`discover` beside BERTopic, its speed and memory, and students of a teacher that errs.

    PEER_PYTHON=PATH python benchmarks/discover.py DATA --parts categories left-off scale teacher
    LLM=NAME LLM_URL=URL python benchmarks/discover.py DATA --parts llm

PEER_PYTHON is that of an environment with bertopic.
"""

import json
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

import textclf

from accuracy import TEXTCLF, run
from suite import RESULTS, read_split, record, run_parts

OUT = RESULTS / "discover.jsonl"
SEEDS = range(3)


def rows_to_group(data: Path, name: str) -> tuple[list[str], list[str]]:
    rows = [row for row in zip(*read_split(data / name, "test"), strict=True) if row[1] != "oos"]
    rows = random.Random(0).sample(rows, 3000) if name == "thucnews_titles" else rows
    return [text for text, _ in rows], [label for _, label in rows]


def agreement(labels: list[str], found: list) -> dict[str, float]:
    """BERTopic's outliers count as one more category, which can only help it."""
    table = contingency_matrix(labels, found)
    matched = table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)
    nmi = normalized_mutual_info_score(labels, found)
    return {"matched": matched, "nmi": nmi, "count": len(set(found)), "outliers": found.count(-1) / len(found)}


def categories(data: Path) -> None:
    for name in ("banking77", "clinc150", "thucnews_titles"):
        texts, labels = rows_to_group(data, name)
        for count in (len(set(labels)), None):
            runs = [textclf.discover(texts, count, seed=seed) for seed in SEEDS]
            scores = [agreement(labels, result.text_labels) for result in runs]
            means = {key: float(np.mean([own[key] for own in scores])) for key in scores[0]}
            record(OUT, {"set": name, "tool": "textclf", "given": count, **means, "by_seed": scores})
        vectors = textclf.embed(texts, pretrained=runs[0].encoder)
        job = json.dumps({"texts": texts, "vectors": vectors.tolist(), "count": len(set(labels))})
        command = [os.environ["PEER_PYTHON"], str(Path(__file__).with_name("bertopic_peer.py"))]
        output = subprocess.run(command, input=job, capture_output=True, text=True, check=True).stdout
        for variant, found in json.loads(output).items():
            record(OUT, {"set": name, "tool": f"BERTopic, {variant}", **agreement(labels, found)})


def left_off(data: Path) -> None:
    """A label has come back if it is that of most texts in a new category."""
    texts, labels = rows_to_group(data, "banking77")
    names = sorted(set(labels))
    for draw in range(5):
        missing = set(random.Random(draw).sample(names, 10))
        result = textclf.discover(texts, label_descriptions=[name for name in names if name not in missing])
        new, back = [category for category in result.labels if category.given is None], set()
        for category in new:
            own = Counter(
                label for label, found in zip(labels, result.text_labels, strict=True) if found == category.name
            )
            back |= {label for label in missing if 2 * own[label] > category.rows}
        record(OUT, {"left_off": 10, "came_back": len(back), "new_categories": len(new)})


def many_texts(data: Path, count: int) -> list[str]:
    """Short English texts, all different. Past those of the sets, each is the halves of two."""
    texts = [text for name in ("banking77", "clinc150") for text in read_split(data / name, "train")[0]]
    rng = random.Random(0)
    found = dict.fromkeys(rng.sample(texts, len(texts)))
    while len(found) < count:
        first, second = (text.split() for text in rng.sample(texts, 2))
        found[" ".join(first[: len(first) // 2 + 1] + second[len(second) // 2 :])] = None
    return list(found)[:count]


def scale(data: Path) -> None:
    for count in (10_000, 200_000):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "texts.jsonl").write_text(
                "".join(json.dumps({"text": text}) + "\n" for text in many_texts(data, count))
            )
            started = time.time()
            result, peak = run([*TEXTCLF, "discover", "texts.jsonl", "--out", "found", "--json"], Path(folder))
            record(
                OUT, {"texts": count, "seconds": time.time() - started, "gb": peak, "categories": len(result["labels"])}
            )


def erring_teacher(texts: list[str], labels: list[str], seed: int) -> list[str]:
    """Wrong on a fifth of the texts, with one of the three labels whose texts are most like the right one's."""
    names, vectors, rng = sorted(set(labels)), textclf.embed(texts), random.Random(seed)
    centres = normalize([vectors[np.array(labels) == name].mean(axis=0) for name in names])
    alike = {
        name: [names[other] for other in np.argsort(-row)[1:4]]
        for name, row in zip(names, centres @ centres.T, strict=True)
    }
    wrong = set(rng.sample(range(len(texts)), len(texts) // 5))
    return [rng.choice(alike[label]) if row in wrong else label for row, label in enumerate(labels)]


def train_and_test(folder: Path, data: Path, file: str, *flags: str) -> dict:
    trained, _ = run([*TEXTCLF, "train", file, *flags, "--out", "student", "--overwrite", "--json"], folder)
    scores, _ = run([*TEXTCLF, "evaluate", "student", (data / "test.jsonl").resolve(), "--json"], folder)
    return {"flags": " ".join(flags), "student": scores["accuracy"], "agreement": trained.get("agreement")}


def teacher(data: Path) -> None:
    rows = random.Random(0).sample(list(zip(*read_split(data / "banking77", "train"), strict=True)), 2000)
    texts, labels = map(list, zip(*rows, strict=True))
    answers = zip(texts, erring_teacher(texts, labels, 0), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        lines = [
            json.dumps({"text": text, "label": label, "labelled_by": "model:simulated"}) for text, label in answers
        ]
        Path(folder, "answers.jsonl").write_text("\n".join(lines))
        Path(folder, "labels.txt").write_text("\n".join(sorted(set(labels))))
        for flags in ([], ["--model", "frozen"], ["--label-descriptions", "labels.txt"]):
            record(OUT, {"teacher": 0.8, **train_and_test(Path(folder), data / "banking77", "answers.jsonl", *flags)})


def llm(data: Path) -> None:
    """A real LLM's answers for 300 texts, and its student."""
    for name in ("sst2", "trec"):
        rows = dict(random.Random(0).sample(list(zip(*read_split(data / name, "train"), strict=True)), 300))
        with tempfile.TemporaryDirectory() as place:
            folder, started = Path(place), time.time()
            (folder / "texts.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in rows))
            (folder / "labels.txt").write_text("\n".join(sorted(set(rows.values()))))
            flags = [
                "--label-descriptions",
                "labels.txt",
                "--llm",
                os.environ["LLM"],
                "--llm-url",
                os.environ["LLM_URL"],
            ]
            asked, _ = run([*TEXTCLF, "prelabel", "texts.jsonl", *flags, "--out", "answers.jsonl", "--json"], folder)
            answers = list(map(json.loads, (folder / "answers.jsonl").read_text().splitlines()))
            result = {"set": name, "llm": os.environ["LLM"], "seconds": time.time() - started, "none": asked["none"]}
            result["teacher"] = float(np.mean([rows[item["text"]] == item["label"] for item in answers]))
            record(OUT, result | train_and_test(folder, data / name, "answers.jsonl", *flags[:2]))


if __name__ == "__main__":
    run_parts(__doc__, {"categories": categories, "left-off": left_off, "scale": scale, "teacher": teacher, "llm": llm})
