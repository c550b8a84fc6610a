"""Run by the Python of an environment with transformers: saves what it computes for each job on stdin."""

import json
import sys

import numpy as np
import torch
import transformers

for job in json.load(sys.stdin):
    if "seeded_ernie" in job:
        torch.manual_seed(0)
        transformers.ErnieModel(transformers.ErnieConfig(**job["seeded_ernie"])).save_pretrained(job["folder"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["folder"])
    model, results = transformers.AutoModel.from_pretrained(job["folder"]).eval(), {}
    for form, columns in job["forms"].items():
        inputs = tokenizer(*columns, padding=True, return_tensors="pt")
        with torch.no_grad():
            outputs = model(**inputs)
        results |= {f"{form}.{name}": tensor.numpy() for name, tensor in {**inputs, **outputs}.items()}
    np.savez(job["out"], **results)
