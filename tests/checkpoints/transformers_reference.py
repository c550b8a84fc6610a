"""Run by the Python of an environment with transformers: saves what it computes for each job on stdin."""

import json
import sys

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer, models

for job in json.load(sys.stdin):
    torch.manual_seed(0)
    if "seeded" in job:
        config = transformers.AutoConfig.for_model(**job["seeded"])
        transformers.AutoModel.from_config(config).save_pretrained(job["folder"])
    if "dense_over" in job:
        encoder = models.Transformer(job["dense_over"])
        pooling = models.Pooling(32, ("weightedmean", "lasttoken"), include_prompt=False)
        modules = [encoder, pooling, models.Dense(64, 8), models.Normalize()]
        prompts = {"prompts": {"own": job["prompt"]}, "default_prompt_name": "own"}
        SentenceTransformer(modules=modules, **prompts).save(job["folder"], create_model_card=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["folder"])
    model, results = transformers.AutoModel.from_pretrained(job["folder"]).eval(), {}
    for form, columns in job["forms"].items():
        inputs = tokenizer(*columns, padding=True, return_tensors="pt")
        with torch.no_grad():
            outputs = model(**inputs)
        results |= {f"{form}.{name}": tensor.numpy() for name, tensor in {**inputs, **outputs}.items()}
    if job["prompt"] is not None:
        results["vectors"] = SentenceTransformer(job["folder"]).encode(job["forms"]["single"][0], prompt=job["prompt"])
    np.savez(job["out"], **results)
