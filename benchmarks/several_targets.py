"""One model of patient_survey's two targets, beside a model for each: their scores, and their time to predict.

python benchmarks/several_targets.py DATA --parts ngram auto
"""

import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import textclf

from accuracy import TEXTCLF, run
from suite import RESULTS, megabytes, read_records, record, run_parts

OUT = RESULTS / "several_targets.jsonl"
TARGETS = {"both": ["sentiment:ordered", "topics"], "topics": ["topics"], "sentiment": ["sentiment:ordered"]}


def measure(model: str, data: Path) -> None:
    survey = (data / "patient_survey").resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key, targets in TARGETS.items():
            flags = [f"--target={target}" for target in targets]
            flags += ["--validation", str(survey / "dev.jsonl"), "--model", model, "--refit", "--out", key, "--json"]
            trained, _ = run([*TEXTCLF, "train", str(survey / "train.jsonl"), *flags], folder)
            scores, _ = run([*TEXTCLF, "evaluate", key, str(survey / "test.jsonl"), "--json"], folder)
            by_target = scores.get("targets", {key: scores})
            result = {"model": model, "targets": key, "how": trained["stop_message"], "mb": megabytes(folder / key)}
            for target, own in by_target.items():
                metric = "micro_f1" if own["multi_label"] else "mean_absolute_error"
                result[target] = {"all": own[metric], "unseen": own["unseen"][metric]}
            record(OUT, result | {"leaderboard": json.dumps(trained["leaderboard"])})
        texts = [item["text"] for item in read_records(survey, "test")]
        predictors, seconds = {key: textclf.Predictor(folder / key) for key in TARGETS}, {key: [] for key in TARGETS}
        for key in [*TARGETS] * 3:
            started = time.perf_counter()
            predictors[key].classify(texts)
            seconds[key].append(time.perf_counter() - started)
        record(OUT, {"model": model, "seconds": {key: statistics.median(own) for key, own in seconds.items()}})


if __name__ == "__main__":
    run_parts(__doc__, {model: partial(measure, model) for model in ("ngram", "frozen", "cnn", "auto")})
