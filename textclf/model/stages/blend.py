"""`Blend`: the first stage, which asks the members for their logits and adds them up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from textclf.model.labels.decision import margins
from textclf.model.labels.label_map import LabelMap
from textclf.model.stages.stage import Batch, KnownOutputs, Members, Scores, Stage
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
            cascade, route = self.cascade, scores.signals.get("passed_on")
            choose = cascade.is_unsure if route is None else lambda members: route
            members, remoteness, passed_on = _ask_in_turn(batch.members, cascade.shares, choose)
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


def members_by_target(members: Members, blends: Sequence[Blend]) -> list[Members]:
    """For each target's blend, members that give its own logits. Those behind them read a text once for all."""
    if len(blends) == 1:
        return [members]
    widths = [len(blend.bias) for blend in blends]
    columns = np.split(np.arange(sum(widths)), np.cumsum(widths[:-1]))

    def by_target(logits: list[np.ndarray]) -> list[list[np.ndarray]]:
        return [[member[:, own] for member in logits] for own in columns]

    def any_is_unsure(logits: list[np.ndarray]) -> np.ndarray:
        return reduce(np.bitwise_or, map(Cascade.is_unsure, cascades, by_target(logits)))

    # Either each has a cascade, over the same quick members, or none has.
    if cascades := [blend.cascade for blend in blends if blend.cascade]:
        logits, remoteness, _ = _ask_in_turn(members, cascades[0].shares, any_is_unsure)
    else:
        logits, remoteness = members(list(range(len(blends[0].shares))), slice(None))
    return [KnownOutputs(own, remoteness) for own in by_target(logits)]


def _ask_in_turn(
    members: Members, first_shares: list[float], choose: Callable[[list[np.ndarray]], np.ndarray]
) -> tuple[list[np.ndarray], np.ndarray | None, np.ndarray]:
    """The slow members read only the texts that `choose` passes on. Others get logits of 0, and no remoteness."""
    quick, slow = ([n for n, share in enumerate(first_shares) if bool(share) is used] for used in (True, False))
    known = dict(zip(quick, members(quick, slice(None)).logits, strict=True))
    # A member whose share is 0 is not read, so any logits can hold its place.
    passed_on = choose([known.get(number, known[quick[0]]) for number in range(len(first_shares))])
    logits, remoteness = members(slow, np.flatnonzero(passed_on))
    known |= {number: _spread(own, passed_on, 0) for number, own in zip(slow, logits, strict=True)}
    remoteness = None if remoteness is None else _spread(remoteness, passed_on, np.nan)
    return [known[number] for number in sorted(known)], remoteness, passed_on


def _spread(values: np.ndarray, has_one: np.ndarray, filler: float) -> np.ndarray:
    """A row for each of `has_one`: the next of `values` where that is true, and else the filler."""
    fillers = np.full((1, *values.shape[1:]), filler, values.dtype)
    return np.concatenate([fillers, values])[np.cumsum(has_one) * has_one]


def _weighted_sum(shares: list[float], members: Sequence[np.ndarray], bias: list[float]) -> np.ndarray:
    return sum((share * logits for share, logits in zip(shares, members, strict=True) if share), np.array(bias))
