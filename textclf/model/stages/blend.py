"""`Blend`: the first stage, which asks the members for their logits and adds them up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from textclf.model.labels.decision import margins
from textclf.model.labels.label_map import LabelMap
from textclf.model.stages.stage import Batch, Scores, Stage
from textclf.text.novelty import MOST_DOUBT


@dataclass(frozen=True)
class Cascade:
    """A blend of the quick members, which answers alone where it is sure. Other texts go on to the whole blend."""

    # For each member: 0 for one that is not in it.
    shares: list[float]
    bias: list[float]
    # It is sure from this value of `margins` on, under these thresholds.
    min_margin: float
    thresholds: list[float] | None
    # The share of the validation rows that went on.
    passed_on: float

    def logits(self, members: Sequence[np.ndarray]) -> np.ndarray:
        return _weighted_sum(self.shares, members, self.bias)

    def is_unsure(self, members: Sequence[np.ndarray]) -> np.ndarray:
        return margins(self.logits(members), self.thresholds) < self.min_margin


@dataclass(frozen=True)
class Blend(Stage):
    """The logits are the members' own, each times its share, plus the bias.

    It leaves the signals "remoteness" and "doubt" if an encoder has prototypes, and "passed_on" under a cascade. If
    that is there already, it sets each text's route.
    """

    # For a lone member one over its temperature, and 0 for one that only serves the cascade.
    shares: list[float]
    bias: list[float]
    cascade: Cascade | None = None

    kind = "blend"
    is_traceable = True

    @classmethod
    def even(cls, member_count: int, label_count: int) -> Self:
        return cls([1 / member_count] * member_count, [0.0] * label_count)

    def logits(self, members: Sequence[np.ndarray], passed_on: np.ndarray | None = None) -> np.ndarray:
        whole = _weighted_sum(self.shares, members, self.bias)
        if self.cascade is None:
            return whole
        passed_on = self.cascade.is_unsure(members) if passed_on is None else passed_on
        return np.where(passed_on[:, None], whole, self.cascade.logits(members))

    def apply(self, scores: Scores, batch: Batch) -> Scores:
        if self.cascade is None:
            members, remoteness = batch.members(list(range(len(self.shares))), slice(None))
        else:
            members, remoteness, passed_on = self._ask_in_turn(self.cascade, batch, scores.signals.get("passed_on"))
            scores = scores.with_signals(passed_on=passed_on)
        scores = replace(scores, logits=self.logits(members, scores.signals.get("passed_on")))
        if remoteness is None:
            return scores
        doubt = np.where(remoteness > 0, MOST_DOUBT * np.minimum(remoteness, 1), 0)
        return scores.with_signals(remoteness=remoteness, doubt=doubt)

    def with_labels(self, labels: LabelMap) -> Self:
        cascade = self.cascade and replace(
            self.cascade,
            bias=labels.with_means(self.cascade.bias),
            thresholds=self.cascade.thresholds and labels.with_means(self.cascade.thresholds),
        )
        return replace(self, bias=labels.with_means(self.bias), cascade=cascade)

    def _ask_in_turn(
        self, cascade: Cascade, batch: Batch, passed_on: np.ndarray | None
    ) -> tuple[list[np.ndarray], np.ndarray | None, np.ndarray]:
        """The slow members read only the texts that are passed on. Others get logits of 0, and no remoteness."""
        quick, slow = ([n for n, share in enumerate(cascade.shares) if bool(share) is used] for used in (True, False))
        known = dict(zip(quick, batch.members(quick, slice(None)).logits, strict=True))
        if passed_on is None:
            # A member whose share is 0 is not read.
            passed_on = cascade.is_unsure([known.get(number, np.zeros(0)) for number in range(len(self.shares))])
        logits, remoteness = batch.members(slow, np.flatnonzero(passed_on))
        known |= {number: _spread(own, passed_on, 0) for number, own in zip(slow, logits, strict=True)}
        remoteness = None if remoteness is None else _spread(remoteness, passed_on, np.nan)
        return [known[number] for number in sorted(known)], remoteness, passed_on


def _spread(values: np.ndarray, has_one: np.ndarray, filler: float) -> np.ndarray:
    """A row for each of `has_one`: the next of `values` where that is true, and else the filler."""
    fillers = np.full((1, *values.shape[1:]), filler, values.dtype)
    return np.concatenate([fillers, values])[np.cumsum(has_one) * has_one]


def _weighted_sum(shares: list[float], members: Sequence[np.ndarray], bias: list[float]) -> np.ndarray:
    return sum((share * logits for share, logits in zip(shares, members, strict=True) if share), np.array(bias))
