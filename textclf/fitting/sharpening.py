"""Fits how much surer a model should be of a misspelt text than its scores say.

A typing mistake hides some of a text's n-grams, which lowers a linear model's margins far more than its accuracy.
"""

from dataclasses import replace

import numpy as np

from textclf.fitting.held_out import HeldOut
from textclf.model.head import Head
from textclf.model.stages.novelty import Novelty

_PRIOR_SPREAD = 2
_CANDIDATES = np.linspace(-0.8, 6, 69)


def with_sharpening(head: Head, misspelt: HeldOut) -> Head:
    """The one with the least log loss on these rows, under a normal prior."""
    stage, space = head.stage(Novelty), head.member_space
    if stage is None:
        return head
    known, targets = space.soft_targets(misspelt.truth)
    logits = head.split()[0].score(misspelt.rows, misspelt.members).logits[known]
    shares = stage.words.unknown_shares(misspelt.rows.texts).misspelt[known, None]
    losses = [
        space.log_losses(logits * (1 + value * shares), targets).sum() + (value / _PRIOR_SPREAD) ** 2 / 2
        for value in _CANDIDATES
    ]
    return head.with_stage(replace(stage, sharpening=round(float(_CANDIDATES[np.argmin(losses)]), 1)))
