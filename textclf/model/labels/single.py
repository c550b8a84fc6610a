"""One label for each text: a softmax, and the likeliest label unless a rule says otherwise."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from textclf.data.arguments import Label, as_type_of
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError
from textclf.model.labels.decision import Answers, Decision
from textclf.model.labels.label_map import LabelMap
from textclf.model.labels.space import CERTAIN_LOGIT, AnswerCounts, LabelSpace
from textclf.model.records import Prediction
from textclf.readers.labels.keys import label_key, spelling_key


class SingleLabel(LabelSpace):
    kind = "single_label"
    activation = "softmax"
    labels_compete = True
    # Adding one number to every logit changes no probability, and a bias for each label could change the answer.
    calibrates_bias = False
    main_metric = "accuracy"

    def require_lists_allowed(self) -> None:
        raise InputError(
            "The model gives each text one label, but some of these rows have several or none. "
            "Use data with one label a row, or train on multi-label data."
        )

    def with_fallback(self, label: Label) -> tuple[Self, int]:
        for key in (label_key, spelling_key):
            if key(label) in (keys := [key(known) for known in self.classes]):
                return self, keys.index(key(label))
        if self.indicator:
            raise InputError("The labels are the columns of a 0/1 array, so the fallback must be one of them.")
        added = as_type_of(self.classes[0], label, self.dtype)
        column = sum(known < added for known in self.classes)  # type: ignore[operator]
        return replace(self, classes=[*self.classes[:column], added, *self.classes[column:]]), column

    def targets(self, truth: LabelMatrix) -> np.ndarray:
        return np.where(truth.labels < len(self.classes), truth.labels, -1).astype(np.int32)

    def soft_targets(self, truth: LabelMatrix) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(truth.labels < len(self.classes))
        offset = 1 / (len(rows) + 2)
        targets = np.full((len(rows), len(self.classes)), offset / len(self.classes), np.float32)
        targets[np.arange(len(rows)), truth.labels[rows]] += 1 - offset
        return rows, targets

    def initial_logits(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(self.classes))

    def prior_logits(self, indicators: np.ndarray) -> np.ndarray:
        return np.log(indicators.sum(axis=0) + 0.5)

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        lowest = np.full((len(logits), 1), -np.inf)
        before = np.logaddexp.accumulate(np.hstack([lowest, logits[:, :-1]]), axis=1)
        after = np.logaddexp.accumulate(np.hstack([lowest, logits[:, :0:-1]]), axis=1)[:, ::-1]
        return logits - np.logaddexp(before, after)

    def likelihoods(self, truth: LabelMatrix, probabilities: np.ndarray) -> np.ndarray:
        known = truth.labels < len(self.classes)
        return probabilities[truth.rows[known], truth.labels[known], None]

    def disagreements(self, targets: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return logits.max(axis=1) - logits[np.arange(len(logits)), targets]

    def solver_problems(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        present = np.unique(targets)
        if len(present) > 1:
            # For two classes scikit-learn gives only the second one's logit, against 0 for the first.
            yield targets, present[1:] if len(present) == 2 else present

    def unsolved_logits(self, targets: np.ndarray) -> np.ndarray:
        return np.where(np.isin(np.arange(len(self.classes)), targets), 0, -CERTAIN_LOGIT)

    def own_metrics(self, counts: AnswerCounts) -> dict[str, Any]:
        cells = sorted(self._confusion(counts).items())
        names = counts.names
        confusion = [{"true": names[true], "predicted": names[given], "count": rows} for (true, given), rows in cells]
        return {"multi_label": False, "confusion": confusion}

    def _confusion(self, counts: AnswerCounts) -> Counter[tuple[int, int]]:
        """A row whose label is withheld is in no cell."""
        return Counter({cell[:2]: rows for cell, rows in counts.cells.items() if cell[2] == self.level_count})

    def _log_partitions(self, logits: np.ndarray) -> np.ndarray:
        top = logits.max(axis=1, keepdims=True)
        return top[:, 0] + np.log(np.exp(logits - top).sum(axis=1))


@dataclass(frozen=True)
class Argmax(Decision):
    """The lists are the rule, and have an entry for each class."""

    # From this score on, a label is given although another is likelier. None is never.
    given_from: list[float | None] | None = None
    # Below this score it gives way: to the fallback, or else to the likeliest label that reaches its own.
    floors: list[float] | None = None
    fallback: int | None = None

    pick = "argmax"

    @property
    def fallback_column(self) -> int | None:
        return self.fallback

    @property
    def has_rule(self) -> bool:
        return super().has_rule or self.floors is not None

    @property
    def gives_reasons(self) -> bool:
        return self.pick != Argmax.pick or self._favours_labels

    def with_fallback(self, column: int) -> Self:
        return replace(self, fallback=column)

    def with_rule(self, given_from: list[float | None], floors: list[float]) -> Self:
        return replace(self, given_from=given_from, floors=floors)

    def with_space(self, space: LabelSpace) -> Self:
        if self.given_from is None or self.floors is None:
            return replace(self, space=space)
        labels = LabelMap.between(self.space.classes, space.classes)
        # A least precision for all answers is a floor under every label but the fallback.
        shared_floor = min(floor for label, floor in enumerate(self.floors) if label != self.fallback)
        return replace(
            self,
            space=space,
            given_from=labels.widened(np.array(self.given_from, object), None).tolist(),
            floors=labels.widened(np.array(self.floors), shared_floor).tolist(),
            fallback=None if self.fallback is None else int(labels.columns[self.fallback]),
        )

    def undecided(self, probabilities: np.ndarray) -> np.ndarray | float:
        return 1 / len(self.space.classes)

    def regrets(self, trusted: np.ndarray, other: np.ndarray) -> np.ndarray:
        return trusted.max(axis=1) - trusted[np.arange(len(other)), other.argmax(axis=1)]

    def confidences(self, answers: Answers, truth: LabelMatrix) -> tuple[np.ndarray, np.ndarray]:
        return answers.scores, answers.first == truth.labels

    def confusion_cells(self, answers: Answers, truth: LabelMatrix) -> Iterable[tuple[int, int, int]]:
        return zip(truth.labels.tolist(), answers.first.tolist(), self._depths(answers).tolist(), strict=True)

    def predictions(self, answers: Answers) -> np.ndarray | list[list[Label]]:
        if self.space.indicator or self.space.listed:
            return super().predictions(answers)
        labels = self.space.class_array()[answers.first]
        return np.where(answers.withheld, np.array(self.space.no_answer), labels) if self.abstention else labels

    def records(self, answers: Answers) -> list[Prediction]:
        rows = zip(answers.first.tolist(), answers.scores.tolist(), answers.withheld.tolist(), strict=True)
        classes = self.space.classes
        records = [Prediction(label=None if is_withheld else classes[n], score=score) for n, score, is_withheld in rows]
        if self.gives_reasons:
            for row in np.flatnonzero((answers.scores < answers.probabilities.max(axis=1)) & ~answers.withheld):
                records[row]["reason"] = self._reason(answers.probabilities[row], answers.first[row])
        return records

    @property
    def _favours_labels(self) -> bool:
        return any(self.floors or ()) or any(score is not None for score in self.given_from or ())

    def _usual_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """What the answers would be without a rule."""
        return probabilities.argmax(axis=1)

    def _depths(self, answers: Answers) -> np.ndarray:
        """For each row, the number of levels at which it is answered."""
        return 1 - answers.withheld

    def _choose(self, probabilities: np.ndarray) -> tuple[LabelMatrix, np.ndarray]:
        labels = self._labels(probabilities)
        return LabelMatrix(np.arange(len(labels)), labels, len(labels), self.space.classes), labels

    def _labels(self, probabilities: np.ndarray) -> np.ndarray:
        labels = self._usual_labels(probabilities)
        if self.given_from is None or self.floors is None:
            return labels
        is_favoured = probabilities >= np.array([np.inf if score is None else score for score in self.given_from])
        labels = np.where(is_favoured.any(axis=1), (probabilities + is_favoured).argmax(axis=1), labels)
        is_allowed = probabilities >= np.array(self.floors)
        second = (probabilities + is_allowed).argmax(axis=1)
        if self.fallback is not None:
            second = np.where(is_allowed[:, self.fallback], self.fallback, second)
        return np.where((is_allowed & self._one_hot(labels)).any(axis=1), labels, second)

    def _one_hot(self, labels: np.ndarray) -> np.ndarray:
        return labels[:, None] == np.arange(len(self.space.classes))

    def _graph_outputs(self, probabilities: np.ndarray, in_scope: np.ndarray) -> dict[str, np.ndarray]:
        labels = self._labels(probabilities)
        scores = (probabilities * self._one_hot(labels)).sum(axis=1)
        withheld = self.withholds(scores, in_scope)
        return {"label": np.where(withheld, -1, labels), "withheld": withheld, "choice": labels}

    def _reason(self, probabilities: np.ndarray, label: int) -> str:
        """Why a row got this label, and not its likeliest."""
        if label == self._usual_labels(probabilities[None])[0]:
            return self.pick
        if self.given_from and probabilities[label] >= (self.given_from[label] or np.inf):
            return "recall"
        return "fallback" if label == self.fallback else "precision"
