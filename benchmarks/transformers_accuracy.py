"""Fine-tunes a checkpoint in transformers: `python transformers_accuracy.py SET_FOLDER SEED` prints its figures.

The recipe is the usual one: every weight, a random head, AdamW with warm-up and linear decay, and dev's best epoch.
Batches are grouped by length, as with the Trainer's `group_by_length`. It needs transformers and PyTorch.
"""

import argparse
import copy
import json
import time
from pathlib import Path

import numpy as np
import torch
import transformers

BATCH = 32
POOL = 50 * BATCH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("--checkpoint", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    transformers.set_seed(arguments.seed)
    train, dev, test = (
        [json.loads(line) for line in (arguments.data / f"{split}.jsonl").read_bytes().splitlines()]
        for split in ("train", "dev", "test")
    )
    classes = sorted({row["label"] for row in train})
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.checkpoint)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        arguments.checkpoint, num_labels=len(classes)
    )

    def batches(rows: list[dict]) -> list[dict]:
        found = []
        for start in range(0, len(rows), POOL):
            pool = sorted(rows[start : start + POOL], key=lambda row: len(row["text"]))
            for some in (pool[first : first + BATCH] for first in range(0, len(pool), BATCH)):
                columns = [[row[key] for row in some] for key in ("text", "text_pair") if key in some[0]]
                inputs = tokenizer(*columns, padding=True, truncation=True, max_length=256, return_tensors="pt")
                found.append({**inputs, "labels": torch.tensor([classes.index(row["label"]) for row in some])})
        return found

    @torch.no_grad()
    def accuracy(rows: list[dict]) -> float:
        model.eval()
        return sum((model(**batch).logits.argmax(1) == batch["labels"]).sum().item() for batch in batches(rows)) / len(
            rows
        )

    steps = arguments.epochs * len(batches(train))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.01, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    random, best = np.random.default_rng(arguments.seed), (-1.0, {})
    for _ in range(arguments.epochs):
        model.train()
        for batch in random.permutation(batches(list(random.permutation(train)))):
            model(**batch).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        if (score := accuracy(dev)) > best[0]:
            best = score, copy.deepcopy(model.state_dict())
    trained_at = time.time()
    model.load_state_dict(best[1])
    started = time.perf_counter()
    result = {"accuracy": accuracy(test), "texts_per_second": len(test) / (time.perf_counter() - started)}
    size = sum(weight.nbytes for weight in model.parameters()) / 1e6
    print(json.dumps({**result, "megabytes": size, "dev_accuracy": best[0], "trained_at": trained_at}))


if __name__ == "__main__":
    main()
