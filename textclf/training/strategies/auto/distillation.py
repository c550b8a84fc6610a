"""Has a blend label texts, from which a small network, its student, then learns."""

import itertools
import logging
import random
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from textclf.data.label_matrix import LabelMatrix
from textclf.readers import Text, text_part
from textclf.support.budget import TimeBudget
from textclf.text import rules
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.candidate import Unavailable
from textclf.training.strategies.auto.trial import Trial
from textclf.training.strategies.member_training import member_logits, train_member
from textclf.training.trainers.output import TrainerOutput, trial_blends

# The share of the student's time in which the teacher labels texts.
_TEACHER_SHARE = 0.5
_TEXTS_AT_A_TIME = 128
# Past this many variants of each real text, more teach little.
_VARIANTS_PER_TEXT = 4
# The most numbers in the teacher's scores.
_MAX_SCORES = 2**25
_CHARACTERS_READ = 4000
_REPLACED_SHARE = 0.25


def train_student(plan: Plan, context: RunContext, teachers: list[Trial]) -> TrainerOutput:
    """Train on the plan's own rows and on texts with the teachers' scores. `max_rows` counts those texts."""
    # With unlabelled texts, a plan holds rows out instead.
    if plan.cross_validates:
        raise Unavailable("with so few rows it needs unlabelled texts")
    budget = context.allowance.portion(_TEACHER_SHARE) if context.allowance else TimeBudget()
    space, blends = plan.space, trial_blends(plan, [trial.logits for trial in teachers])
    most = min(plan.settings.max_rows or _MAX_SCORES, _MAX_SCORES // len(space.classes))
    lessons, texts, scores = itertools.islice(_lessons(plan), most), list[Text](), []
    while (not texts or budget.remaining > 0) and (some := list(itertools.islice(lessons, _TEXTS_AT_A_TIME))):
        context.check_in()
        texts += some
        logits = [member_logits(trial.output, some) for trial in teachers]
        blended = [blend.logits([each[:, own.logit_span] for each in logits]) for own, blend, *_ in blends]
        scores.append(space.probabilities(np.hstack(blended)))
    logging.getLogger("textclf").info("The teacher labelled %s texts.", f"{len(texts):,}")
    probabilities, known = np.concatenate(scores).astype(np.float32), plan.truth.dense(len(space.classes))
    answers = [(own, decision.answers(probabilities[:, own.logit_span]).labels) for own, _, decision in blends]
    rows, labels = np.nonzero(np.hstack([given.dense(len(own.space.classes), bool) for own, given in answers]))
    truth = LabelMatrix(rows, labels, len(texts), space.classes)
    taught = plan.with_settings(max_rows=len(texts)).with_rows(texts, truth, "model")
    taught = replace(taught, soft_targets=np.concatenate([known, probabilities]), may_teach=False)
    output = train_member(taught, context)
    return replace(output, rows=output.rows[output.rows < len(plan.texts)], chose=[*output.chose, "the teacher"])


def _lessons(plan: Plan) -> Iterator[Text]:
    """The unlabelled texts, the training texts, and then variants of both."""
    generator = random.Random(plan.settings.seed)
    known = set(plan.texts)
    unlabelled = [text for text in plan.unlabelled if text not in known]
    groups = [generator.sample(texts, len(texts)) for texts in (unlabelled, plan.texts_of(plan.training_rows))]
    real = [*groups[0], *groups[1]]
    yield from real
    for _ in range(_VARIANTS_PER_TEXT * len(real)):
        text, other = generator.choice(real), generator.choice(real)
        variant = _variant(text_part(text), text_part(other), generator)
        yield variant if isinstance(text, str) else (variant, text[1])


def _variant(text: str, other: str, generator: random.Random) -> str:
    """A part of the text; or the text with some words, or its end, from the other."""
    words, others = (rules.UNIT_WITH_SPACE.findall(f" {some[:_CHARACTERS_READ]}") or [""] for some in (text, other))
    match generator.randrange(3):
        case 0:
            length = max(1, round(len(words) * generator.uniform(0.3, 0.8)))
            start = generator.randint(0, len(words) - length)
            words = words[start : start + length]
        case 1:
            words = [generator.choice(others) if generator.random() < _REPLACED_SHARE else word for word in words]
        case _:
            words = words[: generator.randint(1, len(words))] + others[generator.randrange(len(others)) :]
    return "".join(words).strip()
