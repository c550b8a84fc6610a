"""Chooses the candidates that make up the model."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations, permutations
from typing import TypeVar

import numpy as np

from textclf.checkpoints.encoder_table import is_larger_relative
from textclf.fitting.blend import fit_blend
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.cascade import with_cascade
from textclf.training.strategies.auto.limits import Limits
from textclf.training.strategies.auto.lineup import Lineup
from textclf.training.strategies.auto.storing import keeps_usual_sizes
from textclf.training.strategies.auto.trial import Trial

Option = TypeVar("Option")

# A gain in log loss below this share is not worth another member, however sure it is.
LEAST_GAIN = 0.015
# The standard errors by which a slower blend must be better: at least, and more for each tenfold of time.
_STANDARD_ERRORS, _PER_TENFOLD = 1.0, 0.5
# Speeds within this factor count as equal, since timing is noisy.
_SAME_SPEED = 1.3
_FEW_PASSED_ON = 0.05
_LEAST_LIKELIHOOD = 1e-12
# For the members of a model: as a rule, and where a base-size encoder clearly wins. The rest of a folder takes 2 MB.
_USUAL_MEGABYTES, _MOST_MEGABYTES = 58, 118
_BASE_WIDTH = 768


class Chooser:
    """Blends are compared by log loss, since on a few hundred rows accuracy is mostly noise."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._losses = plan, cache(self._blend_losses)

    def members(self, trials: list[Trial]) -> list[Trial]:
        """The quickest blend that no other beats by more than the validation rows' noise."""

        def seconds(blend: Sequence[Trial]) -> float:
            return sum(1 / trial.texts_per_second for trial in blend)

        if not trials:
            return []
        blends = _blends(trials)
        best = _quickest_unbeaten(blends, self._losses, seconds, len)
        megabytes = cache(_megabytes)
        if not keeps_usual_sizes(self._plan) or megabytes(best) <= _USUAL_MEGABYTES:
            return list(best)
        allowed = [blend for blend in blends if megabytes(blend) <= _most_megabytes(blend)] or blends
        small_ones = [blend for blend in allowed if megabytes(blend) <= _USUAL_MEGABYTES] or allowed
        small, large = (_quickest_unbeaten(some, self._losses, seconds, len) for some in (small_ones, allowed))
        return list(large if _is_clear_gain(self._losses(small), self._losses(large), _STANDARD_ERRORS) else small)

    def lineup(self, trials: list[Trial]) -> Lineup:
        """The best blend, behind the best first stage; or that alone, if the few texts passed on gain nothing."""
        quick = self._quick_members(trials)
        lineup = with_cascade(self._plan, self.members(trials), quick)
        if keeps_usual_sizes(self._plan) and _megabytes(lineup.trials) > _most_megabytes(lineup.trials):
            lineup = with_cascade(self._plan, lineup.blend, [])
        if lineup.passed_on < _FEW_PASSED_ON:
            return self._best_of([Lineup(quick), lineup])
        return lineup

    def lineup_within(self, trials: list[Trial], limits: Limits) -> Lineup | None:
        """The best of the lineups that keep the limits, if there is one."""
        plan, options = self._plan, []
        first_stages = [self._quick_members(trials), *([trial] for trial in trials if not trial.has_encoder), []]
        for blend in map(list, _blends(trials)):
            if limits.has_room_for(Lineup(blend)):
                lineups = (with_cascade(plan, blend, quick, limits.min_speed) for quick in first_stages)
                options += [found] if (found := next(filter(limits.allow, lineups), None)) else []
        return self._best_of(options) if options else None

    def _best_of(self, lineups: list[Lineup]) -> Lineup:
        @cache
        def losses(lineup: Lineup) -> np.ndarray:
            answers = lineup.validation_answers(self._plan)
            return _log_losses(self._plan, self._plan.validation_rows, [own.probabilities for own in answers])

        return _quickest_unbeaten(
            lineups, losses, lambda item: 1 / item.texts_per_second, lambda item: len(item.trials)
        )

    def _quick_members(self, trials: list[Trial]) -> list[Trial]:
        return self.members([trial for trial in trials if not trial.has_encoder])

    def _blend_losses(self, blend: tuple[Trial, ...]) -> np.ndarray:
        return row_losses(self._plan, self._plan.validation_rows, [trial.logits for trial in blend])


def row_losses(plan: Plan, rows: np.ndarray, logits: list[np.ndarray]) -> np.ndarray:
    """The log loss of the best blend of these logits, for each of `rows` that has a target."""
    probabilities = []
    for own in plan.by_target:
        some = own.own_logits(logits, rows)
        blend = fit_blend(own.space, own.truth.subset(rows[own.has_target(rows)]), some)
        probabilities.append(own.space.probabilities(blend.logits(some)))
    return _log_losses(plan, rows, probabilities)


def _megabytes(trials: Sequence[Trial]) -> float:
    """Only an encoder makes a model count as large. The other members have limits of their own."""
    return Lineup(list(trials)).megabytes if any(trial.has_encoder for trial in trials) else 0.0


def _most_megabytes(trials: Sequence[Trial]) -> float:
    widths = [trial.member.architecture.get("hidden_dim", 0) for trial in trials if trial.has_encoder]
    return _MOST_MEGABYTES if max(widths, default=0) >= _BASE_WIDTH else _USUAL_MEGABYTES


def _log_losses(plan: Plan, rows: np.ndarray, by_target: list[np.ndarray]) -> np.ndarray:
    """Several targets count alike: each one's losses are taken as shares of those of its labels' frequencies."""

    def losses(own: Plan, rows: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        likelihoods = own.space.likelihoods(own.truth.subset(rows), probabilities)
        return -np.log(np.maximum(likelihoods, _LEAST_LIKELIHOOD)).sum(axis=1)

    if not plan.targets:
        return losses(plan, rows, by_target[0])
    total = np.zeros(len(rows))
    for own, probabilities in zip(plan.by_target, by_target, strict=True):
        given = rows[own.has_target(rows)]
        if len(found := losses(own, given, probabilities)):
            prior = own.space.prior_logits(own.truth.subset(own.training_rows).dense(len(own.space.classes)))
            by_frequency = losses(own, given, own.space.probabilities(np.tile(prior, (len(given), 1))))
            scored = np.intersect1d(given, own.labelled_rows) if own.space.labels_compete else given
            total[np.searchsorted(rows, scored)] += found / by_frequency.mean()
    return total


def _blends(trials: list[Trial]) -> list[tuple[Trial, ...]]:
    """Every set of the trials, but for those with two heads on one encoder, or an encoder and its larger relative."""
    sets = (blend for size in range(len(trials)) for blend in combinations(trials, size + 1))

    def repeats_encoder(blend: tuple[Trial, ...]) -> bool:
        names = [trial.member.settings.pretrained for trial in blend if trial.member.settings.trainer == "head"]
        checkpoints = {trial.member.settings.pretrained for trial in blend if trial.has_encoder}
        return len(set(names)) < len(names) or any(is_larger_relative(*pair) for pair in permutations(checkpoints, 2))

    return [blend for blend in sets if not repeats_encoder(blend)]


def _is_clear_gain(before: np.ndarray, after: np.ndarray, standard_errors: float) -> bool:
    gains = before - after
    return bool(gains.mean() > max(LEAST_GAIN * after.mean(), standard_errors * gains.std() / math.sqrt(len(gains))))


def _quickest_unbeaten(
    options: Sequence[Option],
    losses: Callable[[Option], np.ndarray],
    seconds: Callable[[Option], float],
    members: Callable[[Option], int],
) -> Option:
    """Or a better one that is as quick, and has no more members."""

    def beats(slower: Option, quicker: Option) -> bool:
        needed = _STANDARD_ERRORS + _PER_TENFOLD * math.log10(seconds(slower) / seconds(quicker))
        return _is_clear_gain(losses(quicker), losses(slower), needed)

    options = sorted(options, key=seconds)
    quickest = next(
        option
        for place, option in enumerate(options)
        if not any(beats(other, option) for other in options[place + 1 :])
    )
    as_quick = (option for option in options if seconds(option) <= _SAME_SPEED * seconds(quickest))
    return min((item for item in as_quick if members(item) <= members(quickest)), key=lambda item: losses(item).mean())
