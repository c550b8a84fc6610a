"""`HeldOut`: labelled rows that a head is fitted to, and the report on a head's answers for them."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from textclf.data.label_matrix import LabelMatrix
from textclf.data.rows import Rows
from textclf.evaluation.metrics import Evaluation, MetricTotals
from textclf.evaluation.ranking import with_average_precision
from textclf.findings import Finding
from textclf.fitting.blend import untested_labels
from textclf.model.baseline import Baseline
from textclf.model.head import Head
from textclf.model.labels.decision import Answers
from textclf.model.labels.space import LabelSpace
from textclf.model.records import Estimate
from textclf.model.stages.stage import MemberOutputs, Members
from textclf.readers import Layout


class Answered(NamedTuple):
    """Some of the held-out rows, by their positions, and their answers."""

    positions: np.ndarray
    answers: Answers


@dataclass(frozen=True)
class HeldOut:
    """Labelled rows, and members that have not seen them."""

    rows: Rows
    # Numbered for the members' classes.
    truth: LabelMatrix
    members: Members
    _: KW_ONLY
    layout: Layout = field(default_factory=Layout)
    # The labels of further rows that could not be held out, and so count as wrong.
    unvalidated: LabelMatrix | None = None
    # What the rows have served to choose already, among how many models; and what else to know of a score on them.
    used_for: list[str] = field(default_factory=list)
    models_compared: int = 1
    caveats: list[Finding] = field(default_factory=list)
    # Whether they were drawn from the training rows. Then a label that they lack is known to be rare.
    is_split_off: bool = False
    # Rows that were drawn with any repeats, and whether those above were drawn with them.
    drawn: "HeldOut | None" = None
    is_drawn: bool = False
    # If these are the latest rows: earlier ones, drawn at random.
    earlier: "HeldOut | None" = None
    # Some of these rows, with typing mistakes.
    misspelt: "HeldOut | None" = None
    # Whether the final model was trained on them too, and so knows their words.
    are_learned: bool = False

    def untested_labels(self, space: LabelSpace) -> np.ndarray:
        return untested_labels(space, self.truth) & (not self.is_split_off)

    def take(self, positions: np.ndarray) -> Self:
        def members(numbers: list[int], some: np.ndarray | slice) -> MemberOutputs:
            return self.members(numbers, positions[some])

        return replace(self, rows=self.rows.take(positions), truth=self.truth.subset(positions), members=members)

    def answered_by(self, head: Head) -> Answered:
        return Answered(np.arange(len(self.rows)), head.answers(head.score(self.rows, self.members)))

    def report(self, answers: Answers) -> Evaluation:
        return self._totals([Answered(np.arange(len(self.rows)), answers)]).evaluation()

    def full_report(self, head: Head, parts: list[Answered]) -> Evaluation:
        """`parts` have each row once. The head answers the rows beside them."""
        totals, probabilities = self._totals(parts, head), np.zeros((len(self.rows), len(head.space.classes)))
        for positions, answers in parts:
            probabilities[positions] = answers.probabilities
        result = with_average_precision(totals.evaluation(), head.space.renumbered(self.truth), probabilities)
        if self.drawn:
            totals = self.drawn._totals([self.drawn.answered_by(head)], head, totals if self.is_drawn else None)
            result = replace(result, with_repeats=_estimate(totals, self.models_compared))
        if self.earlier:
            result = replace(result, random_split=_estimate(self.earlier._totals([self.earlier.answered_by(head)]), 1))
        if self.rows.times is not None and self.is_split_off:
            result = replace(result, since=str(self.rows.times.min().astype("datetime64[D]")))
        return result.after_choosing(self.used_for, self.models_compared).with_warnings(self.caveats)

    def baseline(self, head: Head, parts: list[Answered], *, keeps_all: bool = False) -> Baseline | None:
        """`parts` have each row once. A row whose only label the model lacks is left out."""
        width, answers = len(head.space.classes), Answers.concat([part.answers for part in parts])
        positions, truth = np.concatenate([part.positions for part in parts]), head.space.renumbered(self.truth)
        kept = np.arange(len(positions)) if keeps_all else Baseline.rows_to_keep(len(positions), width)
        true, chosen = (
            _dense_rows(labels, rows, width) for labels, rows in ((truth, positions[kept]), (answers.chosen, kept))
        )
        novelty = np.zeros(len(kept))
        if detector := head.novelty_detector:
            detector = detector.without_own_text() if self.are_learned else detector
            novelty = detector.novelty(self.rows.take(positions[kept]).texts)
        usable = true.any(axis=1) | (not head.space.labels_compete)
        arrays = answers.probabilities[kept], true, chosen, novelty
        return Baseline.of(*(array[usable] for array in arrays)) if usable.any() else None

    def _totals(
        self, parts: list[Answered], head: Head | None = None, totals: MetricTotals | None = None
    ) -> MetricTotals:
        """The sums over `parts`, added to any `totals`. A `head` has the abstention to report on."""
        decision = head.decision if head else parts[0].answers.decision
        space = decision.space.with_layout(self.layout)
        truth = space.renumbered(self.truth)
        totals = totals or MetricTotals(space, truth.names, decision.abstention)
        for positions, answers in parts:
            groups = None if self.rows.groups is None or not self.is_split_off else self.rows.groups[positions]
            totals.add(truth.subset(positions), answers, groups=groups)
        return totals.add_unvalidated(space.renumbered(self.unvalidated)) if self.unvalidated else totals


def _dense_rows(labels: LabelMatrix, rows: np.ndarray, width: int) -> np.ndarray:
    return labels.subset(np.sort(rows)).dense(width, bool)[np.argsort(np.argsort(rows))]


def _estimate(totals: MetricTotals, models_compared: int) -> Estimate:
    result = totals.evaluation().after_choosing([], models_compared)
    return Estimate(score=result.headline[1], interval=result.interval, rows=result.rows)
