"""Fits a head's rescaling, its fallback and its rule, and measures by cross-validation what they will give."""

import logging
from dataclasses import replace
from datetime import date

import numpy as np

from textclf.data.label_matrix import LabelMatrix
from textclf.data.row_facts import text_keys
from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.evaluation.metrics import score
from textclf.fitting.blend import fit_blend, untested_labels
from textclf.fitting.folds import folds_of
from textclf.fitting.held_out import Answered
from textclf.fitting.logistic import fit_change
from textclf.fitting.rule import fit_rule
from textclf.model.goals import Calibration, Command, RuleGoals
from textclf.model.head import Head
from textclf.model.labels.decision import Answers
from textclf.model.labels.kinds import default_decision
from textclf.model.labels.multi import MultiLabel
from textclf.model.stages.activate import Activate
from textclf.model.stages.doubt import Doubt
from textclf.model.stages.fallback import Fallback, evidence
from textclf.model.stages.rescale import Rescale
from textclf.model.stages.stage import Batch, Members, Scores

MIN_ROWS = 20
_FOLDS = 10
_ROWS_TO_LEARN_THE_FALLBACK = 3


class Calibrator:
    """`scores` are those of `rows` before any rescaling. The head's own calibration, if it has one, is replaced."""

    def __init__(
        self, head: Head, goals: RuleGoals, rows: Rows, truth: LabelMatrix, members: Members, scores: Scores
    ) -> None:
        space, self._goals = goals.checked_for(head.member_space)
        earlier, decision = head.stage(Fallback), default_decision(space)
        head = replace(head.without_calibration(), goals=self._goals)
        self._member_space, self._untested = head.space, untested_labels(head.space, truth)
        if self._goals.fallback is not None:
            decision = decision.with_fallback(space.classes.index(self._goals.fallback))
            head = head.with_stage(earlier or Fallback(), replacing=Doubt)
        self._head, self._rows, self._members = replace(head, decision=decision), rows, members
        self._truth = space.renumbered(truth)
        # The later stages' signals do not depend on what is fitted, so they are computed once.
        self._scores = replace(scores, signals=self._head.split()[1].score(rows, members, scores).signals)

    def fit(self, command: Command) -> tuple[Head, list[Answered]]:
        """The head, and answers like those to expect of it.

        A bias for each label flatters the rows that it was fitted on. So the rule is chosen on scores from rescalings
        that have not seen their rows, and each row is answered by a rule that has not either.
        """
        everything = np.arange(len(self._rows))
        self._require_rows(len(np.unique(text_keys(self._rows.texts))))
        folds, blind = folds_of(self._rows, _FOLDS), np.zeros((len(everything), len(self._head.space.classes)))
        for own in folds:
            stages = self._rescaled(np.setdiff1d(everything, own)).without(Doubt).split()[1]
            blind[own] = stages.score(self._rows.take(own), self._members, self._scores.take(own)).probabilities
        head = self._with_rule(self._rescaled(everything), blind, everything, strict=True)
        self._require_no_conflict(self._answers(head, blind, everything))
        parts = []
        for own in folds:
            other = self._with_rule(self._head, blind, np.setdiff1d(everything, own), strict=False)
            other = other.with_abstention(other.decision.abstention or head.decision.abstention)
            parts.append(Answered(own, self._answers(other, blind, own)))
        return replace(head, calibration=Calibration(command, len(everything), date.today().isoformat())), parts

    def _rescaled(self, positions: np.ndarray) -> Head:
        truth, scores, space = self._truth.subset(positions), self._scores.take(positions), self._member_space
        blend = fit_blend(
            space, space.renumbered(truth), [scores.logits], bias_for_each_label=True, untested=self._untested
        )
        head = self._head.with_stage(Rescale(blend.shares[0], blend.bias), before=Activate)
        weights = _fallback_weights(truth.labels == head.decision.fallback_column, scores)
        return head.with_stage(Fallback(weights)) if weights else head

    def _answers(self, head: Head, blind: np.ndarray, positions: np.ndarray) -> Answers:
        """`blind` has every row's probabilities, before the doubt."""
        scores = replace(self._scores.take(positions), probabilities=blind[positions])
        if doubt := head.stage(Doubt):
            scores = doubt.apply(scores, Batch(self._rows.take(positions), self._members, head.decision))
        return head.answers(scores)

    def _with_rule(self, head: Head, blind: np.ndarray, positions: np.ndarray, *, strict: bool) -> Head:
        truth = self._truth.subset(positions)
        # Where labels are decided one by one, doubt takes none away, whatever their thresholds.
        scored = self._answers(head if head.space.labels_compete else head.without(Doubt), blind, positions)
        head = replace(head, decision=fit_rule(head.decision, self._goals, truth, scored.probabilities, strict=strict))
        curve = self._answers(head, blind, positions).precision_curve(truth)
        head, wanted = replace(head, precision_curve=curve), self._goals.min_precision
        # A fallback takes the place of an abstention.
        if wanted is None or self._goals.fallback is not None:
            return head
        nearest = wanted if strict else min(wanted, float(curve.supported_precision().max(initial=0)))
        return head.with_abstention(curve.abstention(nearest)) if nearest else head

    def _require_rows(self, distinct_texts: int) -> None:
        if distinct_texts < MIN_ROWS:
            raise InputError(
                f"Calibrating needs at least {MIN_ROWS} different labelled texts (got {distinct_texts}). Label more."
            )
        space, fallback = self._head.space, self._head.decision.fallback_column
        counts = self._truth.counts()[: len(space.classes)]
        if np.count_nonzero(counts) < 2 and space.labels_compete:
            raise InputError(
                "Fewer than two of the model's labels occur in these rows, so they cannot calibrate it. Check the "
                "label column, and give a random sample of real use."
            )
        is_learned = (stage := self._head.stage(Fallback)) and stage.weights
        if fallback is not None and counts[fallback] < _ROWS_TO_LEARN_THE_FALLBACK and not is_learned:
            logging.getLogger("textclf").info(
                "%d of the rows have the label %r, too few to learn it from. It goes to texts that are unlike the "
                "training texts, or that miss a target.",
                counts[fallback],
                space.classes[fallback],
            )

    def _require_no_conflict(self, answers: Answers) -> None:
        """Each threshold was chosen for its own goal. Together they must still meet them all."""
        goals, scores = self._goals, score(self._truth, answers).per_label
        found = [("recall", label, scores[label]["recall"], wanted) for label, wanted in goals.label_recall]
        found += [("precision", label, scores[label]["precision"], wanted) for label, wanted in goals.label_precision]
        for measure, label, value, wanted in found:
            # A recall's threshold lies between two rows, so the rows themselves may fall short by one.
            slack = 1 / scores[label]["support"] if measure == "recall" else 0
            if (value or 0) < wanted - slack - 1e-9:
                raise InputError(
                    f"The targets conflict: with {goals.describe()}, the {measure} of {label!r} on these rows is only "
                    f"{value or 0:.1%}. Lower one of them, or train a better model."
                )


def _fallback_weights(is_fallback: np.ndarray, scores: Scores) -> list[float] | None:
    """A logistic regression on the evidence, with a standard normal prior on each standardized weight."""
    if min(is_fallback.sum(), (~is_fallback).sum()) < _ROWS_TO_LEARN_THE_FALLBACK:
        return None
    columns, space, targets = evidence(scores), MultiLabel(["fallback"]), is_fallback[:, None]
    centre, spread = columns.mean(axis=0), columns.std(axis=0)
    spread[spread < 1e-6] = 1
    prior = space.prior_logits(targets)
    kernel, bias = fit_change(
        space,
        (columns - centre) / spread,
        start=np.broadcast_to(prior, targets.shape),
        targets=targets,
        weights=np.ones(len(targets)),
        inverse_penalty=1.0,
    )
    weights = kernel[:, 0] / spread
    return [*weights.tolist(), float(prior[0] + bias[0] - centre @ weights)]
