"""Any number of labels for each text: a sigmoid for each label, and a threshold for each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from textclf.data.arguments import Label
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError
from textclf.model.labels.decision import Answers, Decision
from textclf.model.labels.label_map import LabelMap
from textclf.model.labels.space import CERTAIN_LOGIT, AnswerCounts, LabelSpace
from textclf.model.records import Prediction, RankedLabel

# A label's own F1 counts as much as the overall one once it has this many rows.
_ROWS_TO_TRUST = 10
_LOWEST_THRESHOLD = 0.1
# A threshold is also used as log-odds.
_MARGIN = 1e-9


class MultiLabel(LabelSpace):
    kind = "multi_label"
    activation = "sigmoid"
    labels_compete = False
    calibrates_bias = True
    main_metric = "macro_f1"

    def require_lists_allowed(self) -> None:
        pass

    def with_fallback(self, label: Label) -> tuple[Self, int]:
        raise InputError("A multi-label model already gives no label to a text that has none. Leave the fallback out.")

    def targets(self, truth: LabelMatrix) -> np.ndarray:
        return truth.dense(len(self.classes), bool)

    def soft_targets(self, truth: LabelMatrix) -> tuple[np.ndarray, np.ndarray]:
        targets = self.targets(truth)
        return np.arange(len(targets)), np.where(targets, 1 - 1 / (targets.sum() + 2), 1 / ((~targets).sum() + 2))

    def initial_logits(self, targets: np.ndarray) -> np.ndarray:
        # From zero, the first epochs would go into learning that most labels are rare.
        return self.prior_logits(targets)

    def prior_logits(self, indicators: np.ndarray) -> np.ndarray:
        present = indicators.sum(axis=0) + 0.5
        return np.log(present / (len(indicators) + 1 - present))

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def likelihoods(self, truth: LabelMatrix, probabilities: np.ndarray) -> np.ndarray:
        return np.where(self.targets(truth), probabilities, 1 - probabilities)

    def disagreements(self, targets: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return np.where(targets, -logits, logits).max(axis=1)

    def solver_problems(self, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for label in np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0)):
            yield targets[:, label], np.array([label])

    def unsolved_logits(self, targets: np.ndarray) -> np.ndarray:
        return np.select([targets.all(axis=0), ~targets.any(axis=0)], [CERTAIN_LOGIT, -CERTAIN_LOGIT])

    def own_metrics(self, counts: AnswerCounts) -> dict[str, Any]:
        return {"multi_label": True, "confusion": []}

    def _log_partitions(self, logits: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, logits).sum(axis=1)


@dataclass(frozen=True)
class Thresholds(Decision):
    # The score from which each label is given. None means 0.5 for all.
    thresholds: list[float] | None = None

    pick = "thresholds"

    @property
    def label_thresholds(self) -> list[float]:
        return self.thresholds or [0.5] * len(self.space.classes)

    def with_fitted_thresholds(self, truth: LabelMatrix, probabilities: np.ndarray) -> Self:
        """For calibrated scores, F1 is highest at a threshold of half that F1 (Lipton, Elkan and Naryanaswamy 2014).

        This varies far less from one sample to the next than the threshold that happens to be best on the sample.
        """
        targets = self.space.targets(truth)
        overall, rows = _best_f1(targets.ravel(), probabilities.ravel()), targets.sum(axis=0)
        per_label = np.array([_best_f1(*column) for column in zip(targets.T, probabilities.T, strict=True)])
        shrunk = (rows * per_label + _ROWS_TO_TRUST * overall) / (rows + _ROWS_TO_TRUST)
        return replace(self, thresholds=np.maximum(shrunk / 2, _LOWEST_THRESHOLD).round(4).tolist())

    def with_rule(self, given_from: list[float | None], floors: list[float]) -> Self:
        thresholds = np.maximum(np.fmin(self.label_thresholds, np.array(given_from, float)), floors)
        return replace(self, thresholds=np.clip(thresholds, _MARGIN, 1 - _MARGIN).tolist())

    def with_space(self, space: LabelSpace) -> Self:
        labels = LabelMap.between(self.space.classes, space.classes)
        return replace(self, space=space, thresholds=labels.with_means(self.label_thresholds))

    def ranked(self, label: int, score: float) -> RankedLabel:
        return {**super().ranked(label, score), "threshold": self.thresholds[label] if self.thresholds else 0.5}

    def undecided(self, probabilities: np.ndarray) -> np.ndarray:
        return np.minimum(probabilities, self.label_thresholds)

    def regrets(self, trusted: np.ndarray, other: np.ndarray) -> np.ndarray:
        # Giving a label moves F1 by its probability less the threshold, over the number of true labels.
        thresholds = np.array(self.label_thresholds)
        differs = (trusted >= thresholds) != (other >= thresholds)
        return (differs * np.abs(trusted - thresholds)).sum(axis=1) / trusted.sum(axis=1).mean()

    def confidences(self, answers: Answers, truth: LabelMatrix) -> tuple[np.ndarray, np.ndarray]:
        return answers.probabilities.ravel(), self.space.targets(truth).ravel()

    def confusion_cells(self, answers: Answers, truth: LabelMatrix) -> Iterable[tuple[int, int, int]]:
        return ()

    def records(self, answers: Answers) -> list[Prediction]:
        records = []
        for given, scores in zip(answers.labels.by_row(), answers.probabilities, strict=True):
            given.sort(key=(-scores).__getitem__)
            labels = [self.space.classes[label] for label in given] if given or not self.abstention else None
            records.append(Prediction(labels=labels, scores=scores[given].tolist()))
        return records

    def _choose(self, probabilities: np.ndarray) -> tuple[LabelMatrix, np.ndarray]:
        is_chosen = probabilities >= np.array(self.label_thresholds)
        rows, labels = np.nonzero(is_chosen)
        # Thresholds differ, so the likeliest label need not be among those that are given.
        first = (probabilities + is_chosen).argmax(axis=1)
        return LabelMatrix(rows, labels, len(probabilities), self.space.classes), first

    def _graph_outputs(self, probabilities: np.ndarray, in_scope: np.ndarray) -> dict[str, np.ndarray]:
        is_chosen = probabilities >= np.array(self.label_thresholds)
        withheld = is_chosen & self.withholds(probabilities, in_scope[:, None])
        return {"label": (is_chosen & ~withheld).astype(np.int64), "withheld": withheld}


def _best_f1(present: np.ndarray, scores: np.ndarray) -> float:
    """The highest F1 that any threshold on `scores` gives."""
    hits = np.cumsum(present[np.argsort(-scores, kind="stable")])
    return float((2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])).max())
