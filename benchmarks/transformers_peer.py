"""Times fine-tuning in transformers: a job as JSON on stdin, texts a second on stdout.

It runs in an environment of its own, since transformers needs an older `tokenizers` than textclf does.
"""

import json
import sys
import time

import numpy as np
import torch
import transformers

BATCH = 32


def transformers_speed(checkpoint: str, texts: list[str], labels: list[str], frozen: bool, seconds: float) -> float:
    classes, targets = np.unique(labels, return_inverse=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint, num_labels=len(classes)).train()
    model.get_input_embeddings().requires_grad_(not frozen)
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


if __name__ == "__main__":
    print(transformers_speed(**json.load(sys.stdin)))
