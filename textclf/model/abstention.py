"""Finds the threshold above which a model's answers reach a given precision."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from textclf.data.arguments import Label
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError
from textclf.findings import Finding

# A label is wiped out if no more than this share of its right answers pass the threshold.
_KEPT_SHARE, _FEWEST_RIGHT_ANSWERS = 1 / 3, 3
# For one threshold this would be 95% confidence. Taking the lowest that passes leaves 90%.
_STANDARD_ERRORS = 1.645
# No score reaches it.
_NEVER = 1 + 1e-9


@dataclass(frozen=True)
class Abstention:
    """The lowest score that is answered, and the precision and coverage that it gave on the validation rows."""

    min_precision: float
    threshold: float
    expected_precision: float
    expected_coverage: float
    # For a hierarchy: the same at each level above the finest, from the coarsest down.
    parents: tuple["Abstention", ...] = ()

    def describe(self) -> str:
        above = [f"At level {number}: {level.describe()}" for number, level in enumerate(self.parents, 1)]
        own = (
            f"Answering from a score of {self.threshold:.1%}. On the validation rows that answered "
            f"{self.expected_coverage:.1%} of the texts, and {self.expected_precision:.1%} of the answers were right."
        )
        own = own if self.expected_coverage else "The validation rows do not support that precision, so no answer."
        return "\n".join([*above, f"At the finest level: {own}" if above else own])

    def to_dict(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if name != "parents"}


@dataclass(frozen=True)
class PrecisionCurve:
    """Every answer that a model gave on some rows, from the highest score down. The fields are stored by name."""

    scores: np.ndarray
    right: np.ndarray
    # The share of the rows that have an answer, counting this one and those before it.
    coverage: np.ndarray
    # The number of the label that was given. Format version 1 did not store it.
    labels: np.ndarray | None = None
    # For a hierarchy: the score of each answer's parent and whether that is right, in a column for each level.
    parent_scores: np.ndarray | None = None
    parent_right: np.ndarray | None = None
    # One number: the standard errors by which a threshold clears its precision. Formats 1 and 2 have none, and 1.
    margin: np.ndarray | None = None

    @classmethod
    def of(cls, chosen: LabelMatrix, scores: np.ndarray, truth: LabelMatrix, order: np.ndarray) -> "PrecisionCurve":
        """`order` has the positions among the `chosen` labels of those to list."""
        rows, labels, width = chosen.rows[order], chosen.labels[order], len(truth.names)
        is_first = np.bincount(np.unique(rows, return_index=True)[1], minlength=len(rows))
        right = np.isin(rows * width + labels, truth.cells(width))
        coverage = np.cumsum(is_first) / truth.row_count
        return cls(scores[order], right, coverage, labels.astype(np.int32), margin=np.array([_STANDARD_ERRORS]))

    def at(self, threshold: float) -> dict[str, float | None]:
        """The `coverage` and `precision` of the answers that score at least `threshold`."""
        count = int((self.scores >= threshold).sum())
        if not count:
            return {"coverage": 0.0, "precision": None}
        return {"coverage": float(self.coverage[count - 1]), "precision": float(self.right[:count].mean())}

    def label_counts(self, threshold: float, label_count: int) -> tuple[np.ndarray, np.ndarray] | None:
        """For each label, its right answers and all its answers that score at least `threshold`."""
        if self.labels is None:
            return None
        sure = self.scores >= threshold
        right = np.bincount(self.labels[sure & self.right], minlength=label_count)
        return right, np.bincount(self.labels[sure], minlength=label_count)

    def findings(self, abstention: Abstention, classes: list[Label]) -> list[Finding]:
        """What the threshold cost each label on the validation rows."""
        before, after = (self.label_counts(score, len(classes)) for score in (0, abstention.threshold))
        return withheld_label_findings(classes, before[0], after[0], "the validation rows") if before and after else []

    def only(self, label: int, *, invert: bool = False) -> "PrecisionCurve":
        """The answers that give this label, or all the others."""
        is_kept = np.isin(self.labels, label, invert=invert)  # type: ignore[arg-type]
        return PrecisionCurve(self.scores[is_kept], self.right[is_kept], self.coverage[is_kept], margin=self.margin)

    def supported_precision(self) -> np.ndarray:
        """For each answer, the precision down to it, less the margin."""
        counts, hits = np.arange(1, len(self.scores) + 1), np.cumsum(self.right)
        # Wilson's bound, which unlike the usual one does not trust a few answers that were all right.
        z = 1.0 if self.margin is None else float(self.margin[0])
        supported = (hits + z**2 / 2 - z * np.sqrt(hits * (counts - hits) / counts + z**2 / 4)) / (counts + z**2)
        # A threshold cannot separate answers of equal score.
        supported[:-1][self.scores[:-1] == self.scores[1:]] = 0
        return supported

    def abstention(self, min_precision: float) -> Abstention:
        """The lowest threshold that supports `min_precision`. In a hierarchy, one level that does is enough."""
        if self.parent_scores is None or self.parent_right is None:
            return self._lowest_threshold(min_precision)
        orders = np.argsort(-self.parent_scores, axis=0, kind="stable")
        columns = (np.take_along_axis(array, orders, axis=0).T for array in (self.parent_scores, self.parent_right))
        levels = [
            PrecisionCurve(scores, right, self.coverage, margin=self.margin)
            for scores, right in zip(*columns, strict=True)
        ]
        levels.append(self)
        best = [level.supported_precision().max(initial=0) for level in levels]
        never = Abstention(float(min_precision), _NEVER, 0.0, 0.0)
        *parents, finest = (
            level._lowest_threshold(min_precision) if own >= min(min_precision, max(best)) else never
            for level, own in zip(levels, best, strict=True)
        )
        return replace(finest, parents=tuple(parents))

    def _lowest_threshold(self, min_precision: float) -> Abstention:
        counts, hits, supported = np.arange(1, len(self.scores) + 1), np.cumsum(self.right), self.supported_precision()
        if not len(enough := np.flatnonzero(supported >= min_precision)):
            best = np.floor(supported.max(initial=0) * 1000) / 1000
            raise InputError(
                f"The validation rows cannot support a precision of {min_precision:g}: the most that their "
                f"{len(counts):,} answers support is {best:g}. Ask for less, or train with more validation rows."
            )
        last = enough[-1]
        # Scores differ in their last digits from one batch to another.
        threshold = float(self.scores[last]) * (1 - 1e-6)
        return Abstention(float(min_precision), threshold, float(hits[last] / counts[last]), float(self.coverage[last]))


def withheld_label_findings(labels: list[Label], before: np.ndarray, after: np.ndarray, rows: str) -> list[Finding]:
    """Warn of labels that lose most of their right answers to the threshold. `rows` says where they were counted."""
    lost = np.flatnonzero((before >= _FEWEST_RIGHT_ANSWERS) & (after <= _KEPT_SHARE * before))
    lost = lost[np.argsort(after[lost] - before[lost], kind="stable")]
    if not len(lost):
        return []
    named = "; ".join(f"{labels[label]!r:.60} keeps {after[label]:,} of {before[label]:,}" for label in lost[:5])
    more = f"; and {len(lost) - 5:,} more labels" if len(lost) > 5 else ""
    message = (
        f"This threshold nearly wipes out {'a label' if len(lost) == 1 else 'some labels'}. Of its right answers on "
        f"{rows}, {named}{more}. Ask for a lower precision, or add training rows for it."
    )
    return [Finding("label_withheld", message)]
