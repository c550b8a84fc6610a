"""`Decision`, the only code that turns probabilities into labels, and the `Answers` that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import ClassVar, Self

import numpy as np

from textclf.data.arguments import Label
from textclf.data.label_matrix import LabelMatrix
from textclf.model.abstention import Abstention, PrecisionCurve
from textclf.model.labels.space import LabelSpace
from textclf.model.records import Prediction, RankedLabel

# An accurate model's threshold can be as low as chance, so a low score alone would not withhold a text of new words.
MAX_DOUBT_IN_SCOPE = 0.5


@dataclass(frozen=True)
class Decision(ABC):
    space: LabelSpace
    # Answers below its threshold are withheld.
    abstention: Abstention | None = None

    # How the label is chosen, as the manifest names it.
    pick: ClassVar[str]

    @property
    def label_thresholds(self) -> list[float] | None:
        """The score from which each label is given, if labels are decided one by one."""
        return None

    @property
    def fallback_column(self) -> int | None:
        """The number of the label for texts that belong to no other."""
        return None

    @property
    def has_rule(self) -> bool:
        """Whether goals have changed the answers, so that doubt can too."""
        return self.abstention is not None

    @property
    def gives_reasons(self) -> bool:
        """Whether an answer can be another label than the likeliest, and then has a `reason`."""
        return False

    def answers(self, probabilities: np.ndarray, doubt: np.ndarray | None = None) -> "Answers":
        return Answers(self, probabilities, *self._choose(probabilities), self._in_scope(probabilities, doubt))

    def graph_outputs(self, probabilities: np.ndarray, doubt: np.ndarray | None) -> dict[str, np.ndarray]:
        """The same answers as dense arrays, by name, in arithmetic that an export can trace."""
        return self._graph_outputs(probabilities, self._in_scope(probabilities, doubt))

    def withholds(self, scores: np.ndarray, in_scope: np.ndarray) -> np.ndarray:
        """Whether the label that has each of these scores is too unsure to be given."""
        if self.abstention is None:
            return np.full_like(scores, False, bool)
        return (scores < self.abstention.threshold) | ~in_scope

    def with_fitted_thresholds(self, truth: LabelMatrix, probabilities: np.ndarray) -> Self:
        """The decision with its `label_thresholds`, if it has any, fitted to these held-out scores."""
        return self

    def with_fallback(self, column: int) -> Self:
        """Only for a space whose own `with_fallback` gave this column."""
        raise NotImplementedError

    def ranked(self, label: int, score: float) -> RankedLabel:
        return {"label": self.space.classes[label], "score": score}

    def predictions(self, answers: "Answers") -> np.ndarray | list[list[Label]]:
        """The labels, in the form in which training labels were given. A withheld one is `no_answer`, or left out."""
        if self.space.indicator:
            return answers.labels.dense(len(self.space.classes), bool).astype(self.space.dtype or int)
        return [[self.space.classes[label] for label in row] for row in answers.labels.by_row()]

    def precision_curve(self, answers: "Answers", truth: LabelMatrix) -> PrecisionCurve:
        return PrecisionCurve.of(answers.chosen, answers.scores, truth, answers.ranking)

    def _in_scope(self, probabilities: np.ndarray, doubt: np.ndarray | None) -> np.ndarray:
        # With a fallback, every text has a right answer.
        if doubt is None or self.fallback_column is not None:
            return np.full_like(probabilities[:, 0], True, bool)
        return doubt <= MAX_DOUBT_IN_SCOPE

    @abstractmethod
    def with_rule(self, given_from: list[float | None], floors: list[float]) -> Self:
        """The decision that gives each label from one score on, and never below another."""

    @abstractmethod
    def with_space(self, space: LabelSpace) -> Self:
        """The same decision among more classes."""

    @abstractmethod
    def undecided(self, probabilities: np.ndarray) -> np.ndarray | float:
        """The scores towards which an out-of-scope text is moved: the least sure ones that change no label."""

    @abstractmethod
    def regrets(self, trusted: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For each row, what is lost by answering from `other`, if the `trusted` probabilities are right.

        The mean is the expected loss of accuracy, or for multi-label of micro-F1.
        """

    @abstractmethod
    def confidences(self, answers: "Answers", truth: LabelMatrix) -> tuple[np.ndarray, np.ndarray]:
        """The scores that the answers claim, and whether each came true. Calibration error compares the two."""

    @abstractmethod
    def confusion_cells(self, answers: "Answers", truth: LabelMatrix) -> Iterable[tuple[int, int, int]]:
        """For each row that has one, its cell of `AnswerCounts`."""

    @abstractmethod
    def records(self, answers: "Answers") -> list[Prediction]:
        """What `textclf predict` prints for each row."""

    @abstractmethod
    def _choose(self, probabilities: np.ndarray) -> tuple[LabelMatrix, np.ndarray]:
        """The `chosen` and the `first` of the answers."""

    @abstractmethod
    def _graph_outputs(self, probabilities: np.ndarray, in_scope: np.ndarray) -> dict[str, np.ndarray]:
        """At least `label` and `withheld`, as docs/exports.md has them."""


@dataclass(frozen=True)
class Answers:
    """What a model says of some rows. Metrics, pages, files and exports read this, and never decide again."""

    decision: Decision
    probabilities: np.ndarray
    # Each row's labels, before any is withheld.
    chosen: LabelMatrix
    # For each row, the number of the label that comes first, and is explained.
    first: np.ndarray
    # For each row, whether a promised precision covers it.
    in_scope: np.ndarray

    @cached_property
    def scores(self) -> np.ndarray:
        """Those of the chosen labels."""
        return self.probabilities[self.chosen.rows, self.chosen.labels]

    @cached_property
    def withheld(self) -> np.ndarray:
        """For each of the chosen labels, whether it is too unsure to be given."""
        return self.decision.withholds(self.scores, self.in_scope[self.chosen.rows])

    @cached_property
    def labels(self) -> LabelMatrix:
        """Those that are given."""
        return replace(self.chosen, rows=self.chosen.rows[~self.withheld], labels=self.chosen.labels[~self.withheld])

    @cached_property
    def ranking(self) -> np.ndarray:
        """The positions of the chosen labels that are in scope, from the highest score down."""
        order = np.argsort(-self.scores, kind="stable")
        return order[self.in_scope[self.chosen.rows[order]]]

    def take(self, rows: np.ndarray) -> "Answers":
        """The given rows, which must be in rising order."""
        return Answers(
            self.decision, self.probabilities[rows], self.chosen.subset(rows), self.first[rows], self.in_scope[rows]
        )

    @classmethod
    def concat(cls, parts: "list[Answers]") -> Self:
        probabilities, first, in_scope = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("probabilities", "first", "in_scope")
        )
        chosen = reduce(LabelMatrix.followed_by, (part.chosen for part in parts))
        return cls(parts[0].decision, probabilities, chosen, first, in_scope)

    def label_lists(self) -> list[list[Label] | None]:
        """Each row's labels, whether the model gives one or several. Under an abstention, no label is None."""
        classes, nothing = self.decision.space.classes, None if self.decision.abstention else list[Label]()
        return [[classes[label] for label in row] or nothing for row in self.labels.by_row()]

    def with_abstention(self, abstention: Abstention | None) -> Self:
        return replace(self, decision=replace(self.decision, abstention=abstention))

    def predictions(self) -> np.ndarray | list[list[Label]]:
        return self.decision.predictions(self)

    def records(self, top_k: int | None = None) -> list[Prediction]:
        """One JSON-ready record for each row, with its `top_k` likeliest labels if that is given."""
        records = self.decision.records(self)
        for record, row in zip(records, self.probabilities, strict=True) if top_k else ():
            best = np.argsort(-row, kind="stable")[:top_k]
            record["top"] = [self.decision.ranked(label, float(row[label])) for label in best]
        return records

    def precision_curve(self, truth: LabelMatrix) -> PrecisionCurve:
        return self.decision.precision_curve(self, truth)


def margins(logits: np.ndarray, thresholds: list[float] | None) -> np.ndarray:
    """For each row, how far its logits are from those of another answer."""
    if thresholds is None:
        is_best = logits.argmax(axis=1)[:, None] == np.arange(logits.shape[1])
        return logits.max(axis=1) - np.where(is_best, -np.inf, logits).max(axis=1)
    return np.abs(logits - np.log(np.divide(thresholds, np.subtract(1, thresholds)))).min(axis=1)
