import random

import pytest

from textclf.data.examples import Examples
from textclf.pretraining.mining import Objective
from textclf.pretraining.plan import plan_pretraining, pretraining_settings
from textclf.readers import Corpus

TINY = {"pretrained": "scratch", "hidden_dim": 16, "layers": 1, "heads": 2, "batch_size": 32}


@pytest.fixture(scope="session")
def reviews():
    """Reviews in which "crispy" and "soggy" are no seeds, but keep the company of seeds."""
    rng, filler = random.Random(0), [f"w{number}" for number in range(150)]
    texts = []
    for index in range(400):
        seed, word = ("great", "crispy") if index % 2 else ("awful", "soggy")
        clauses = [f"{rng.choice(['fries', 'wings', 'toast', 'rolls', 'chips'])} were {word}", seed]
        clauses += [" ".join(rng.sample(filler, 5)), *rng.sample(["ice cream", "宫保鸡丁", "hot dog stand", "w1"], 1)]
        texts.append(", ".join(rng.sample(clauses, len(clauses))))
    return texts


@pytest.fixture(scope="session")
def planned():
    def plan(texts, objective="knowledge", settings=TINY, **lists):
        data = Examples.from_corpus(Corpus(texts, None, source="the texts", format="python"))
        return plan_pretraining(pretraining_settings(settings), Objective(objective, **lists), data)

    return plan
