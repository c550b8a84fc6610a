"""Tables whose labels need a column beside the text, come in levels, or are ratings."""

import random

import pandas as pd

from conftest import FILLER, make_rows

# One for each rating. The tiny checkpoint knows them.
CUES = ["soup", "goal", "wifi", "coach", "laptop"]


def make_tickets(count, seed=0):
    """The text gives the parent, and only `channel` the label below it. `age` says nothing."""
    rng, (texts, topics) = random.Random(seed), make_rows(count, seed)
    columns = {"channel": rng.choices(["web", "shop"], k=count), "age": rng.choices(range(18, 80), k=count)}
    table = pd.DataFrame({"text": texts, **columns})
    return table, [f"{topic} {channel}" for topic, channel in zip(topics, table.channel, strict=True)], topics


def make_ratings(count, seed=0):
    """As strings, the labels would sort as 10, 2, 4, 6, 8. A fifth are one step off."""
    rng, steps = random.Random(seed), [index % 5 for index in range(count)]
    texts = [" ".join([CUES[step], *rng.choices(FILLER, k=4)]) for step in steps]
    return texts, [str(2 + 2 * min(4, max(0, step + rng.choice([-1, 1] + [0] * 8)))) for step in steps]
