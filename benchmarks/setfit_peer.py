"""SetFit on the first seed's 100 rows of sst2, with its default training.

OTHER_PYTHON benchmarks/setfit_peer.py DATA
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

ENCODER, PROMPT = "intfloat/e5-small-v2", "query: "


def main() -> None:
    train, test = (
        [json.loads(line) for line in (Path(sys.argv[1]) / f"sst2/{name}.jsonl").read_bytes().splitlines()]
        for name in ("train", "test")
    )
    rows = [train[row] for row in np.random.default_rng(0).permutation(len(train))[:100]]
    started, model = time.perf_counter(), SetFitModel.from_pretrained(ENCODER)
    data = Dataset.from_list([{"text": PROMPT + row["text"], "label": row["label"]} for row in rows])
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, save_strategy="no", report_to="none", show_progress_bar=False)
        Trainer(model=model, args=arguments, train_dataset=data).train()
    seconds, given = time.perf_counter() - started, model.predict([PROMPT + row["text"] for row in test])
    print(f"SetFit: {np.mean(np.array(given) == [row['label'] for row in test]):.1%} in {seconds:.0f} s")


if __name__ == "__main__":
    main()
