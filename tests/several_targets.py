"""Rows with three targets of different kinds, of which each row lacks one at most, and small models of them."""

import json
import pickle
from functools import cache

import pandas as pd

from conftest import make_small
from model_kinds import STEPS, make_records, topics

TARGETS = ["topic", "step", "mentions"]
FLAGS = ["--target", "topic", "--target", "step:ordered", "--target", "mentions"]


def survey(count, seed, gaps=True):
    records = make_records(count, seed)
    frame = pd.DataFrame(
        {
            "text": [record["text"] for record in records],
            "topic": [record["topic"] for record in records],
            "step": [int(STEPS[record["topic"]]) for record in records],
            "mentions": list(map(topics, records)),
        }
    )
    for number, name in enumerate(TARGETS if gaps else ()):
        frame[name] = frame[name].mask(frame.index % 7 == number)
    return frame


def write_survey(path, count, seed, gaps=True):
    rows = json.loads(survey(count, seed, gaps).to_json(orient="records"))
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def fitted(model):
    return pickle.loads(_pickled(model))


@cache
def _pickled(model):
    frame = survey(420, 0)
    return pickle.dumps(make_small(model, ordered={"step": True}).fit(frame["text"], frame[TARGETS]))
