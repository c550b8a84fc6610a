"""Times transformers, as `train` or `predict`: a job as JSON on stdin, texts a second on stdout.

It runs in an environment of its own, which has PyTorch.
"""

import json
import sys
import time

import numpy as np
import torch
import transformers

BATCH = 32


def train(checkpoint: str, texts: list[str], labels: list[str], frozen: bool, seconds: float) -> float:
    """`frozen` leaves the token table and the lowest third of the blocks as they are, as textclf does by default."""
    classes, targets = np.unique(labels, return_inverse=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint, num_labels=len(classes)).train()
    blocks = model.base_model.encoder.layer
    for part in (model.base_model.embeddings, *blocks[: round(len(blocks) / 3)]) if frozen else ():
        part.requires_grad_(False).eval()
    optimizer = torch.optim.AdamW(
        [weight for weight in model.parameters() if weight.requires_grad], lr=1e-4, fused=True
    )
    batches = [
        tokenizer(texts[start : start + BATCH], padding=True, truncation=True, return_tensors="pt")
        for start in range(0, len(texts), BATCH)
    ]
    times = []
    for batch, answers in zip(batches, torch.tensor(targets).split(BATCH), strict=True):
        model(**batch, labels=answers).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter())
        if len(times) > 3 and times[-1] - times[1] > seconds:
            break
    return BATCH * (len(times) - 2) / (times[-1] - times[1])


@torch.inference_mode()
def predict(checkpoint: str, texts: list[str]) -> float:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint).eval()
    model(**tokenizer(texts[:2], padding=True, return_tensors="pt"))
    started = time.perf_counter()
    for start in range(0, len(texts), BATCH):
        model(**tokenizer(texts[start : start + BATCH], padding=True, truncation=True, return_tensors="pt"))
    return len(texts) / (time.perf_counter() - started)


if __name__ == "__main__":
    print({"train": train, "predict": predict}[sys.argv[1]](**json.load(sys.stdin)))
