"""`Retention`: how many of a model's right answers for its earlier labels are still right after an update."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from textclf.training.planning.plan import Plan


@dataclass(frozen=True)
class Retention:
    """For each earlier label, shares of all the rows that were tried."""

    # Those that were answered rightly before; and of them, those that still are, and those that a new label has taken.
    right: np.ndarray
    kept: np.ndarray
    taken: np.ndarray

    @classmethod
    def of(cls, plan: Plan, labels: np.ndarray, weights: np.ndarray, before: np.ndarray, after: np.ndarray) -> Self:
        """`labels` has each row's share of each label. `before` and `after` are a member's logits."""
        assert plan.base_model
        if plan.targets:
            return cls.concat([cls._of_target(own, labels, weights, before, after) for own in plan.by_target])
        old, new, rows = plan.base_model.labels.columns, plan.base_model.labels.new_columns, np.arange(len(labels))
        was_right, is_right = (
            labels[rows, given] >= 0.5 for given in (old[before.argmax(axis=1)], after.argmax(axis=1))
        )
        is_taken = np.isin(after.argmax(axis=1), new) if plan.space.labels_compete else (after[:, new] > 0).any(axis=1)
        flags = np.array([was_right, was_right & is_right & ~is_taken, was_right & is_taken])
        return cls(*(flags * weights / weights.sum()) @ labels[:, old])

    @classmethod
    def _of_target(
        cls, plan: Plan, labels: np.ndarray, weights: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> Self:
        assert plan.base_model
        earlier = plan.base_model.model.logit_span
        return cls.of(plan, labels[:, plan.logit_span], weights, before[:, earlier], after[:, plan.logit_span])

    def take(self, labels: slice) -> Self:
        return type(self)(self.right[labels], self.kept[labels], self.taken[labels])

    @classmethod
    def concat(cls, by_target: "list[Retention]") -> Self:
        return cls(*np.hstack([(part.right, part.kept, part.taken) for part in by_target]))

    @classmethod
    def mean(cls, parts: "list[Retention]") -> Self:
        return cls(*np.mean([(part.right, part.kept, part.taken) for part in parts], axis=0))
