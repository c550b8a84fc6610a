"""Makes up texts of a model's earlier labels, to train on beside the new rows so that those are not forgotten.

A model holds no text, but it has its common words, and can say which label each of them speaks for.
"""

from dataclasses import replace

import numpy as np

from textclf.readers import Text, text_part
from textclf.runtime.scorer import Scorer
from textclf.text.novelty import words_of
from textclf.training.context import RunContext
from textclf.training.planning.parent import Parent
from textclf.training.planning.plan import Plan

_MOST_WORDS, _MOST_WORD_SCORES = 4000, 2**24
_ROWS_PER_LABEL, _LEAST_ROWS, _MOST_ROWS = 60, 600, 6000
_LONGEST_TEXT = 40
_TEXTS_AT_ONCE = 256


def with_rehearsal(plan: Plan, parent: Parent, context: RunContext) -> Plan:
    """The plan with made-up training rows, whose soft targets are the parent's answers."""
    scorer = Scorer(
        replace(parent.model, novelty_detector=None, column_model=None, probes=[]),
        plan.settings,
        builder=context.user.builder,
    )
    random, count = np.random.default_rng(plan.settings.seed), len(plan.task.classes)
    real = plan.texts_of(plan.training_rows)

    def in_form(text: str) -> Text:
        return (text, real[random.integers(len(real))][1]) if plan.initialization.paired else text

    def answers(texts: list[Text]) -> np.ndarray:
        parts = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            context.check_in()
            parts += [
                part.probabilities
                for part in scorer.score_in_parts(texts[start : start + _TEXTS_AT_ONCE], doubts=False)
            ]
        return np.concatenate(parts).astype(np.float32)

    words, frequencies = _common_words(parent, real)
    # By Bayes' rule, how likely each word is under each label.
    likelihoods = answers(list(map(in_form, words))).astype(float) * frequencies[:, None] + 1e-30
    lengths = [max(2, min(len(words_of(text_part(text))), _LONGEST_TEXT)) for text in real]
    per_label = max(
        2, round(np.clip(_ROWS_PER_LABEL * len(parent.columns), _LEAST_ROWS, _MOST_ROWS) / len(parent.columns))
    )
    texts: list[Text] = []
    for chances in likelihoods.T:
        sizes = random.choice(lengths, per_label)
        drawn = np.split(random.choice(len(words), sizes.sum(), p=chances / chances.sum()), np.cumsum(sizes)[:-1])
        texts += [in_form(" ".join(words[word] for word in dict.fromkeys(some.tolist()))) for some in drawn]

    probabilities, first = answers(texts), len(plan.texts)
    decided = parent.model.task.decide(probabilities)
    return replace(
        plan.extended(texts, replace(decided, labels=parent.columns[decided.labels])),
        made_up_rows=first + np.arange(len(texts)),
        soft_targets=np.concatenate([plan.truth.dense(count), parent.widened(probabilities, count)]),
    )


def _common_words(parent: Parent, real: list[Text]) -> tuple[list[str], np.ndarray]:
    """The words of the parent's training texts, with the share of them that had each; or else those of `real`."""
    detector = parent.model.novelty_detector
    shares = detector.shares(len(parent.model.training_keys)) if detector else {}
    shares = shares or dict.fromkeys((word for text in real for word in words_of(text_part(text))), 1.0) or {"": 1.0}
    words = sorted(shares, key=lambda word: -shares[word])[: min(_MOST_WORDS, _MOST_WORD_SCORES // len(parent.columns))]
    return words, np.array([shares[word] for word in words])
