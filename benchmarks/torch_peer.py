"""Trains the reference CNN in PyTorch, with each batch padded to its longest text. See `training_speed.py`."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch

from peers import padded_encoder

if __name__ == "__main__":
    with (Path(sys.argv[1]) / "train.jsonl").open(encoding="utf-8") as file:
        records = [json.loads(line) for line in file]
    length, batch_size, steps = map(int, sys.argv[2:])
    texts = [record["text"] for record in records]
    classes, targets = np.unique([record["label"] for record in records], return_inverse=True)
    encode, vocabulary_size = padded_encoder(texts, length)
    ids, answers = torch.tensor(encode(texts)), torch.tensor(targets)
    table, head = torch.nn.Embedding(vocabulary_size, 128), torch.nn.Linear(384, len(classes))
    convolutions = torch.nn.ModuleList(torch.nn.Conv1d(128, 128, width) for width in (3, 4, 5))
    optimizer = torch.optim.Adam(torch.nn.ModuleList([table, convolutions, head]).parameters(), fused=True)
    times = []
    for rows in torch.randperm(len(texts)).split(batch_size)[:steps]:
        vectors = table(ids[rows, : max(5, int((ids[rows] > 0).sum(1).max()))]).transpose(1, 2)
        features = torch.cat([convolve(vectors).relu().max(2).values for convolve in convolutions], 1)
        torch.nn.functional.cross_entropy(head(torch.nn.functional.dropout(features)), answers[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter())
    print(json.dumps(times))
