"""What `calibrate` adds to a trained model's scores: a new scale and biases, and the chance of the fallback."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from textclf.runtime.task_kinds import task_from_dict
from textclf.runtime.tasks import Task


@dataclass(frozen=True)
class Evidence:
    """What a trained model finds in some texts, a row for each."""

    logits: np.ndarray
    # The share of a text's words that are new to the model.
    novelty: np.ndarray
    # As `Prototypes.remoteness` gives it. NaN where no encoder read the text.
    remoteness: np.ndarray
    # From 0 to nearly 1: how far those two put the text out of scope.
    doubt: np.ndarray

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: list["Evidence"]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def signals(self) -> np.ndarray:
        """The columns from which the chance of the fallback is computed."""
        top = self.logits.max(axis=1)
        others = np.exp(self.logits - top[:, None]).sum(axis=1) - 1
        is_read = ~np.isnan(self.remoteness)
        log_odds = -np.log(np.maximum(others, 1e-9))
        return np.stack([top, log_odds, self.novelty, np.nan_to_num(self.remoteness), is_read], axis=1)


@dataclass(frozen=True)
class Recalibration:
    # The task as training left it, whose classes the logits are for.
    trained_task: Task
    scale: float
    bias: list[float]
    # The log-odds that a text belongs to no label: a weight for each signal, and last a constant.
    fallback_weights: list[float] | None = None

    def logits(self, evidence: Evidence) -> np.ndarray:
        return self.scale * evidence.logits + np.array(self.bias)

    def with_fallback(self, probabilities: np.ndarray, evidence: Evidence, column: int, count: int) -> np.ndarray:
        """`count` columns, of which `column` gains the chance of belonging to no label."""
        if self.fallback_weights is None:
            chance = evidence.doubt
        else:
            *weights, constant = self.fallback_weights
            chance = np.exp(-np.logaddexp(0, -(evidence.signals() @ weights + constant)))
        rest = probabilities * (1 - chance[:, None])
        rest = rest if rest.shape[1] == count else np.insert(rest, column, 0, axis=1)
        rest[:, column] += chance
        return rest

    def to_dict(self) -> dict[str, object]:
        return {**vars(self), "trained_task": self.trained_task.to_dict()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(**{**stored, "trained_task": task_from_dict(stored["trained_task"])})
