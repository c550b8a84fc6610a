"""Gives a summary of its rows to a member that has none, as those of formats 1 and 2 have not.

It is that of made-up texts. A model holds no text, but it has its common words, and can say which label each of
them speaks for.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textclf.data.label_matrix import LabelMatrix
from textclf.data.rows import Rows
from textclf.model.engines.running import Engine, logits_and_vectors
from textclf.model.head import Head
from textclf.model.member import Member
from textclf.model.scorer import Scorer
from textclf.model.stages.doubt import Doubt
from textclf.readers import Text, text_part
from textclf.text.normalizer import normalizer
from textclf.text.novelty import words_of
from textclf.text.tokenizer import Tokenizer
from textclf.training.context import RunContext
from textclf.training.planning.base_model import Base
from textclf.training.planning.plan import Plan
from textclf.training.replay.groups import Groups
from textclf.training.replay.vector_summary import VectorSummary
from textclf.training.trainers.ngram_update import features_of, ngram_summary
from textclf.training.trainers.token_features import USUAL_SHARES, branch_norms, network_summary, token_features

_MOST_WORDS, _MOST_WORD_SCORES = 4000, 2**24
_ROWS_PER_LABEL, _LEAST_ROWS, _MOST_ROWS = 60, 600, 6000
_LONGEST_TEXT = 40
_TEXTS_AT_ONCE = 256


def with_summaries(plan: Plan, base: Base, context: RunContext) -> list[Member]:
    """The base model's members."""
    model = base.model
    if all(member.summary for member in model.members):
        return model.members
    scorer = Scorer(model, plan.settings, builder=context.user.builder)
    texts, truth = _made_up_rows(plan, base, scorer, context)
    # A model of descriptions alone has seen no row.
    weight = max(len(model.seen.training_keys), len(base.labels.columns)) / len(texts)
    rows = Groups.of_single_rows(truth, np.full(len(texts), weight), len(base.labels.columns))
    shares = model.training.get("branch_shares", USUAL_SHARES)
    mark = {"is_made_up": np.ones(1, bool)}
    return [
        member if member.summary else replace(member, summary=_summary(member, engine, texts, rows, shares) | mark)
        for member, engine in zip(model.members, scorer.engines(), strict=True)
    ]


def _summary(
    member: Member, engine: Engine, texts: list[Text], rows: Groups, branch_shares: Sequence[float]
) -> dict[str, np.ndarray]:
    tokenizer, weights = member.tokenizer, member.float_weights()
    if not isinstance(tokenizer, Tokenizer):
        return ngram_summary(features_of(tokenizer.encode(texts), weights), rows, weights)
    if member.settings.takes_encoder:
        return VectorSummary.of(logits_and_vectors(member, engine, texts)[1], rows).arrays()
    store, size = tokenizer.encode(texts), tokenizer.vocabulary_size
    features = token_features(store, np.arange(len(texts)), size, branch_norms(weights))
    return network_summary(features, rows, weights, branch_shares)


def _made_up_rows(plan: Plan, base: Base, scorer: Scorer, context: RunContext) -> tuple[list[Text], LabelMatrix]:
    """Texts, and the base model's answers for them."""
    earlier = base.model.head
    # The members alone: made-up texts have no columns, and are all unfamiliar.
    head = Head.of(earlier.member_space, earlier.blend).without(Doubt)
    scorer, random = scorer.with_model(base.model.with_head(head)), np.random.default_rng(plan.settings.seed)
    real = plan.texts_of(plan.training_rows)

    def in_form(text: str) -> Text:
        return (text, real[random.integers(len(real))][1]) if plan.initialization.paired else text

    def answers(texts: list[Text]) -> np.ndarray:
        parts = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            context.check_in()
            parts.append(scorer.predict_proba(Rows(texts[start : start + _TEXTS_AT_ONCE])))
        return np.concatenate(parts).astype(np.float32)

    words, frequencies = _common_words(base, real)
    # By Bayes' rule, how likely each word is under each label.
    likelihoods = answers(list(map(in_form, words))).astype(float) * frequencies[:, None] + 1e-30
    lengths = [max(2, min(len(words_of(text_part(text))), _LONGEST_TEXT)) for text in real]
    per_label = max(
        2,
        round(np.clip(_ROWS_PER_LABEL * len(base.labels.columns), _LEAST_ROWS, _MOST_ROWS) / len(base.labels.columns)),
    )
    texts: list[Text] = []
    for chances in likelihoods.T:
        sizes = random.choice(lengths, per_label)
        drawn = np.split(random.choice(len(words), sizes.sum(), p=chances / chances.sum()), np.cumsum(sizes)[:-1])
        texts += [in_form(" ".join(words[word] for word in dict.fromkeys(some.tolist()))) for some in drawn]

    return texts, (head if earlier.calibration else earlier).decision.answers(answers(texts)).labels


def _common_words(base: Base, real: list[Text]) -> tuple[list[str], np.ndarray]:
    """The words of the base model's training texts, with the share of them that had each; or else those of `real`."""
    model, shares = base.model, {}
    if detector := model.head.novelty_detector:
        # A rarer word is stored as a hash, so it is known only if a vocabulary or a new text has it too.
        tokenizers = [member.tokenizer for member in model.members if isinstance(member.tokenizer, Tokenizer)]
        tokens = [tokenizer.token(index) for tokenizer in tokenizers for index in range(tokenizer.vocabulary_size)]
        others = words_of(normalizer(tuple(detector.text_rules))(" ".join([*tokens, *map(text_part, real)])))
        shares = detector.shares([*detector.weights, *others], len(model.seen.training_keys))
    shares = shares or dict.fromkeys((word for text in real for word in words_of(text_part(text))), 1.0) or {"": 1.0}
    words = sorted(shares, key=lambda word: -shares[word])[
        : min(_MOST_WORDS, _MOST_WORD_SCORES // len(base.labels.columns))
    ]
    return words, np.array([shares[word] for word in words])
