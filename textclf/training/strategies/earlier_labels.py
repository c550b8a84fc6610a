"""Says what an update did to a model's earlier labels, and refuses one that would ruin them."""

import numpy as np

from textclf.errors import InputError
from textclf.model.engines.running import open_engine, raw_logits
from textclf.model.member import Member
from textclf.model.records import EarlierLabels
from textclf.training.context import RunContext
from textclf.training.planning.base_model import Base
from textclf.training.planning.plan import Plan
from textclf.training.replay.retention import Retention
from textclf.training.strategies.member_training import member_logits
from textclf.training.trainers.output import TrainerOutput

_TRIED_ROWS, _TRIED_CHARACTERS = 2000, 30_000
# A label with less than this share of an even one's right answers has too few to judge by.
_LEAST_TO_JUDGE = 0.05
_LEAST_KEPT, _MOST_TAKEN = 0.5, 0.5


def retention_on_earlier_rows(
    plan: Plan, base: Base, earlier: Member, output: TrainerOutput, context: RunContext
) -> Retention:
    """For a run that has them. An encoder is tried on fewer."""
    rows = np.flatnonzero(np.isin(plan.keys[: plan.own_row_count], base.model.seen.training_keys))
    rows = np.random.default_rng(plan.settings.seed).permutation(rows)[:_TRIED_ROWS]
    if earlier.settings.takes_encoder:
        rows = rows[
            : 1 + np.searchsorted(np.cumsum([len(str(text)) for text in plan.texts_of(rows)]), _TRIED_CHARACTERS)
        ]
    texts, labels = plan.texts_of(rows := np.sort(rows)), plan.truth.subset(rows).dense(base.labels.count)
    engine = open_engine(earlier, len(base.labels.columns), plan.settings, context.user.builder)
    return Retention.of(
        plan, labels, np.ones(len(rows)), raw_logits(earlier, engine, texts)[0], member_logits(output, texts)
    )


def earlier_labels(base: Base, retention: Retention) -> EarlierLabels:
    """The record of the update. It is refused if the earlier rows are not at hand, and it undoes what they taught."""
    right, classes = np.maximum(retention.right, 1e-12), base.model.head.member_space.classes
    is_judged = retention.right > _LEAST_TO_JUDGE * retention.right.mean()
    kept, taken = np.where(is_judged, retention.kept / right, 1), np.where(is_judged, retention.taken / right, 0)
    overall = float(retention.kept.sum() / right.sum()) if is_judged.any() else 1.0
    remedy = "Give the earlier rows too, with any labels that have changed, or train afresh."
    if not base.has_its_rows and taken.max() > _MOST_TAKEN:
        raise InputError(
            f"The update is refused: a new label would take about {taken.max():.0%} of the texts of "
            f"{classes[taken.argmax()]!r}, whose rows are too like its own. {remedy}"
        )
    if not base.has_its_rows and overall < _LEAST_KEPT:
        raise InputError(
            f"The update is refused: the new rows contradict {base.record['name']}, which would lose about "
            f"{1 - overall:.0%} of its right answers. Check their labels. {remedy}"
        )
    return EarlierLabels(
        tried_on="earlier rows" if base.has_its_rows else "stand-ins",
        kept=overall,
        worst_label=classes[kept.argmin()],
        worst_kept=float(kept.min()),
    )
