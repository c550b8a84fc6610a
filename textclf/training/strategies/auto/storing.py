"""Puts a trained candidate in the form in which it would be shipped, and measures its speed there."""

import itertools
import time
from dataclasses import replace

import numpy as np

from textclf.export.int8 import quantized
from textclf.model.member import Member
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.memory import release_memory
from textclf.training.strategies.member_training import member_logits, with_member
from textclf.training.trainers.output import TrainerOutput, trial_blends

# Of the tolerance, int8 may use this share. The rest is for the cascade.
_INT8_SHARE = 0.5
# An encoder is slow, so its error in int8 is measured on a sample.
_ENCODER_TOKENS, _LEAST_ROWS = 5000, 16
_TIMED_SECONDS, _LEAST_TIMED_CHARACTERS, _MOST_TIMED_TEXTS = 0.1, 4000, 4096


def in_int8(plan: Plan, output: TrainerOutput) -> TrainerOutput | None:
    """The output with its member in int8, and validation logits to match. None if that would lose too much."""
    (member,) = output.members
    if (member.is_network and member.graph is None) or not plan.has_enough_validation:
        return None
    random, exact = np.random.default_rng(plan.settings.seed), output.logits[0]
    measured = random.permutation(len(exact))
    if member.settings.takes_encoder:
        tokens = member.tokenizer.encode(plan.texts_of(plan.validation_rows[measured[:_ENCODER_TOKENS]])).offsets
        measured = measured[: max(_LEAST_ROWS, int(np.searchsorted(tokens, _ENCODER_TOKENS)))]
    texts = plan.texts_of(plan.validation_rows[measured])
    in_float32 = member_logits(output, texts)
    release_memory([output])
    if not (rounded_member := quantized(member)).is_int8:
        return None
    small = with_member(plan, output, rounded_member)
    # The stored member may have been fitted on these rows too, so only its error is taken from it.
    errors = member_logits(small, texts) - in_float32
    if member.settings.takes_encoder:
        # Rounded weights move all texts' logits alike, which the head's bias can undo.
        release_memory([small])
        small = with_member(plan, output, _shifted(small.members[0], -errors.mean(axis=0)))
        errors -= errors.mean(axis=0)
    if output.logits_are_int8:
        return small
    # A row that was not measured gets the error of one that was.
    rounded = exact + errors[random.integers(len(errors), size=len(exact))]
    rounded[measured] = exact[measured] + errors
    small = replace(small, logits=[rounded])
    if member.settings.takes_encoder and keeps_usual_sizes(plan):
        return small
    for own, blend, decision in trial_blends(plan, [exact]):
        both = own.own_logits([exact, rounded], plan.validation_rows)
        regrets = decision.regrets(*(own.space.probabilities(blend.logits([logits])) for logits in both))
        if not regrets.mean() <= _INT8_SHARE * tolerance(plan):
            return None
    return small


def keeps_usual_sizes(plan: Plan) -> bool:
    """A user who names a checkpoint or a size, or keeps float32 or a whole vocabulary, has chosen another size."""
    settings, network = plan.settings, plan.settings.network
    prunes = settings.doubt_new_words and not any("prune_vocabulary" in item for item in network["candidates"])
    return settings.pretrained == "auto" and prunes and network["int8"] and not network["max_megabytes"]


def tolerance(plan: Plan) -> float:
    """The accuracy that may be given up for size and speed, as a share."""
    return plan.settings.network["tolerance"] / 100


def texts_per_second(plan: Plan, output: TrainerOutput) -> float:
    """The speed in bulk, from raw text. More and more texts are timed, until that takes long enough to tell."""
    rows = np.random.default_rng(0).permutation(len(plan.texts))[:_MOST_TIMED_TEXTS]
    texts = list(itertools.islice(itertools.cycle(plan.texts_of(rows)), _MOST_TIMED_TEXTS))

    def seconds(count: int) -> float:
        started = time.perf_counter()
        member_logits(output, texts[:count])
        return time.perf_counter() - started

    count = min(len(texts), 2 + int(np.searchsorted(np.cumsum([len(str(t)) for t in texts]), _LEAST_TIMED_CHARACTERS)))
    while (first := seconds(count)) < _TIMED_SECONDS and count < len(texts):
        count = min(len(texts), 4 * count)
    # The first time may have opened a session.
    return count / min(first, seconds(count))


def _shifted(member: Member, shift: np.ndarray) -> Member:
    key = next(key for key in member.weights if key.endswith("logits/bias"))
    return replace(member, weights={**member.weights, key: (member.weights[key] + shift).astype(np.float32)})
