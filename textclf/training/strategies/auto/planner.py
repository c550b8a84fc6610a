"""Decides, for each candidate of a search, whether it is worth its time, and with what settings and allowance."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from textclf.encoders.encoder import Encoder
from textclf.recipe import candidate_settings
from textclf.settings import FROM_SCRATCH, Settings
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.blending import LEAST_GAIN, row_losses
from textclf.training.strategies.auto.costs import Costs
from textclf.training.strategies.auto.downloads import Downloads, Unavailable
from textclf.training.strategies.auto.forecast import expected_gain
from textclf.training.strategies.auto.limits import Limits
from textclf.training.strategies.auto.lineup import wants_cascade
from textclf.training.strategies.auto.trial import Trial
from textclf.training.trainers.frozen_head import HeadFitter, shared_encoder, solver_seconds

logger = logging.getLogger("textclf")

Candidate = dict[str, Any]

# An encoder that lowers the log loss by less than this share knows little that the words do not tell. A small network
# then gains more for each second than fine-tuning does; otherwise it gains next to nothing.
_STRONG_GAIN = 0.15
# Below this share, the small network also goes before the frozen encoder.
_WEAK_GAIN = 0.05
_ROWS_FOR_SMALL_NETWORK, _FEWEST_ROWS_TO_FINE_TUNE = 1500, 400
# What is left for fine-tuning if a small network comes first.
_SHARE_AFTER_SMALL_NETWORK = 0.65
# The most time for a small network that is tried only to spare the encoder some texts.
_SHARE_FOR_FIRST_STAGE = 0.13
# A slower encoder is tried only if its least useful run takes at most this share of the time.
_SHARE_TO_COMPARE = 0.6
_SHARE_FOR_FEWER_BLOCKS = 0.06
_TEACHER_SHARE = 0.35


class Postponed(Exception):
    """Later candidates promise more for their time, so this one waits for them."""


class Planner:
    """`trials` is the search's own list, which grows as candidates are trained."""

    def __init__(
        self,
        plan: Plan,
        context: RunContext,
        downloads: Downloads,
        trials: list[Trial],
        limits: Limits,
        seconds_left: Callable[[], float],
    ) -> None:
        self._plan, self._context, self._downloads, self._trials = plan, context, downloads, trials
        self._limits, self._seconds_left, self.costs = limits, seconds_left, Costs(plan)
        # A recipe with `search = false` trains and keeps every candidate, however long that takes.
        self._has_time_limit: bool = plan.settings.network["search"]
        self._chosen_encoder: str | None = None
        self._forecast: float | None = None
        self._postponed: set[str] = set()
        # Set once an encoder was trained that is too large to do more than teach.
        self._has_teacher = False

    def prepare(
        self, candidate: Candidate, later: list[Candidate], before_waiting: Callable[[], None]
    ) -> tuple[Plan, float | None]:
        """The candidate's plan and its seconds. Raises `Unavailable` or `Postponed`.

        `before_waiting` is called once it is clear that the candidate will take time.
        """
        settings = self._settings(candidate)
        if not self._has_time_limit:
            before_waiting()
            return self._plan_for(settings), None
        if settings.network.get("kept_layers", 1) < 1 and "max_rows" not in candidate:
            return self._plan_on_known_features(settings), None
        self._drop_or_postpone_network(candidate, settings, later)
        share = self._share(candidate, settings, later)
        if self._is_first_stage(settings) and any(other.takes_encoder for _, other in self._suitable(later)):
            share = min(share, _SHARE_FOR_FIRST_STAGE)
        before_waiting()
        plan = self._plan_for(settings)
        only_teaches = bool(plan.initialization.encoder and self._limits.rule_out(plan.initialization.encoder))
        share *= _TEACHER_SHARE if only_teaches else 1
        if settings.trainer == "head":
            self._forecast_head(candidate, plan, [] if only_teaches else later)
        elif settings.takes_encoder and "freeze_layers" not in candidate:
            plan = self._with_affordable_depth(plan, share * self._seconds_left())
        self._has_teacher |= only_teaches
        return plan, max(0.1, share * self._seconds_left())

    def forget_features(self, later: list[Candidate]) -> None:
        """Free what the encoders have computed, unless one of these candidates may use it."""
        if not any(settings.takes_encoder for _, settings in self._suitable(later)):
            self._context.encoders.clear()

    def _settings(self, candidate: Candidate) -> Settings:
        """The candidate's settings, in which `pretrained` may still be "auto"."""
        run, name = self._plan.settings, candidate.get("pretrained", FROM_SCRATCH)
        if self._has_time_limit and self._trials and not self._plan.has_enough_validation:
            raise Unavailable("there are too few validation rows to compare it on")
        if candidate.get("unless") in [trial.name for trial in self._trials]:
            raise Unavailable(f"{candidate['unless']} took its place")
        if name == "auto" and run.pretrained == FROM_SCRATCH:
            raise Unavailable("it needs a checkpoint, and pretrained is scratch")
        is_default = name == run.pretrained == "auto"
        if is_default and candidate.get("english_only") and self._downloads.listed[0].languages != "english":
            raise Unavailable("the texts are not English")
        settings = candidate_settings(run, candidate, run.pretrained if name == "auto" else name)
        if not self._has_time_limit:
            return settings
        if "prune_vocabulary" not in candidate and run.doubt_new_words and settings.starts_pretrained:
            settings = settings.model_copy(update={"prune_vocabulary": True})
        has_head = any(trial.member.settings.trainer == "head" for trial in self._trials)
        is_worth_tuning = settings.takes_encoder and len(self._plan.training_rows) >= _FEWEST_ROWS_TO_FINE_TUNE
        is_passed_over = (settings.trainer == "loop" and not is_worth_tuning) or "kept_layers" in candidate
        if has_head and self._plan.has_few_rows and is_passed_over and not self._limits:
            raise Unavailable("with so few rows, the whole frozen encoder does better")
        if not len(self._plan.datasets[0]) and not settings.takes_encoder:
            raise Unavailable("it needs labelled rows")
        if self._limits.are_hopeless(self._trials) and (settings.takes_encoder or candidate.get("role") == "student"):
            raise Unavailable("it cannot reach min_speed")
        if settings.takes_encoder and self._has_teacher:
            raise Unavailable("the encoder is too large, and the time is better spent on a student")
        return self._limits.shrunk(settings)

    def _plan_on_known_features(self, settings: Settings) -> Plan:
        """A head on the lower blocks costs only a solver's time, on the rows of the head on all blocks."""
        heads = [trial for trial in self._trials if trial.member.settings.trainer == "head"]
        if not heads:
            raise Unavailable("the whole encoder was not tried")
        plan = self._plan_for(settings).with_settings(max_rows=heads[0].member.settings.max_rows)
        fits = len(plan.folds) + 1
        if fits * len(heads[0].output.rows) * solver_seconds(plan) > _SHARE_FOR_FEWER_BLOCKS * self._seconds_left():
            raise Unavailable("the time is better spent on other candidates")
        return plan

    def _plan_for(self, settings: Settings) -> Plan:
        if settings.pretrained == "auto":
            downloads = self._downloads
            name = self._encoder(settings) if settings.takes_encoder else downloads.available(downloads.listed[:1])[0]
            settings = settings.model_copy(update={"pretrained": name})
        return replace(self._plan, initialization=self._downloads.initialization(settings))

    def _encoder(self, settings: Settings) -> str:
        """The best of the default encoders that there is time for. What trying it computes is used again."""
        from textclf.encoders.choice import best_encoder

        if self._chosen_encoder is None:
            first, *others = self._downloads.listed
            as_head = settings.model_copy(update={"trainer": "head"})
            limit = _SHARE_TO_COMPARE * self._seconds_left() if self._has_time_limit else math.inf
            others = [item for item in others if self.costs.min_seconds(as_head, item.block_weights) < limit]
            others = others if len(self._plan.datasets[0]) else []
            names = self._downloads.available([first, *others])
            plans = [self._plan_for(settings.model_copy(update={"pretrained": name})) for name in names]
            encoders = [shared_encoder(plan, self._context) for plan in plans]
            best = best_encoder(encoders, self._plan.truth, self._plan.training_rows, settings.seed)
            for encoder in encoders:
                if encoder is not best:
                    self._context.encoders.remove(encoder)
            self._chosen_encoder = best.checkpoint.name
        return self._chosen_encoder

    def _drop_or_postpone_network(self, candidate: Candidate, settings: Settings, later: list[Candidate]) -> None:
        """Order the networks by what the encoder has shown, and by the data's size."""
        if settings.trainer != "loop" or (gain := self._encoder_gain()) is None:
            return
        has_few_rows = len(self._plan.training_rows) < _ROWS_FOR_SMALL_NETWORK
        is_outclassed = gain > (2 * LEAST_GAIN if has_few_rows else 2 * _STRONG_GAIN)
        if not settings.takes_encoder and is_outclassed and not (self._limits or self._is_first_stage(settings)):
            raise Unavailable("it would add little to the encoder")
        if settings.takes_encoder and self._share_after_small_network(later) < 1:
            self._postpone_once(candidate)

    def _is_first_stage(self, settings: Settings) -> bool:
        """Whether this is a small network with vectors that a strong encoder needs only for a better cascade."""
        plan, gain = self._plan, self._encoder_gain()
        is_small = settings.trainer == "loop" and settings.starts_pretrained and not settings.takes_encoder
        if not is_small or self._limits or not wants_cascade(plan) or len(plan.training_rows) < _ROWS_FOR_SMALL_NETWORK:
            return False
        has_time = self.costs.min_seconds(settings) < _SHARE_FOR_FIRST_STAGE * self._seconds_left()
        return has_time and gain is not None and gain >= _STRONG_GAIN and not plan.initialization.paired

    def _share_after_small_network(self, later: list[Candidate]) -> float:
        if self._small_network_first(later):
            return _SHARE_AFTER_SMALL_NETWORK
        return 1 - _SHARE_FOR_FIRST_STAGE * any(self._is_first_stage(settings) for _, settings in self._suitable(later))

    def _postpone_once(self, candidate: Candidate) -> None:
        if candidate["name"] not in self._postponed:
            self._postponed.add(candidate["name"])
            raise Postponed

    def _small_network_first(self, later: list[Candidate]) -> bool:
        gain, others = self._encoder_gain(), self._suitable(later)
        has_small = any(settings.trainer == "loop" and not settings.takes_encoder for _, settings in others)
        is_weak = gain is not None and gain < _STRONG_GAIN and not self._plan.initialization.paired
        return has_small and (is_weak or (gain is not None and bool(self._limits.min_speed)))

    def _encoder_gain(self) -> float | None:
        """The share by which encoders have lowered the log loss of the other models, or are expected to."""
        logits = [trial.output.logits[0] for trial in self._trials if trial.output.logits]
        others = [trial.output.logits[0] for trial in self._trials if trial.output.logits and not trial.has_encoder]
        if not 0 < len(others) < len(logits):
            return self._forecast
        plan, rows = self._plan, self._plan.validation_rows
        return float(1 - row_losses(plan, rows, logits).mean() / row_losses(plan, rows, others).mean())

    def _forecast_head(self, candidate: Candidate, plan: Plan, later: list[Candidate]) -> None:
        """Drop or postpone a frozen encoder that promises little. Otherwise have it keep states for fine-tuning."""
        fitter = HeadFitter(plan, self._context)
        if others := [trial.output.logits[0] for trial in self._trials]:
            self._forecast = expected_gain(plan, fitter, others, len(plan.final_rows))
        if self._forecast is not None:
            logger.info("A sample suggests that the encoder lowers the log loss by %.0f%%.", 100 * self._forecast)
            if self._forecast < LEAST_GAIN:
                raise Unavailable("its learning curve promises no gain")
            if self._forecast < _WEAK_GAIN and self._small_network_first(later):
                self._postpone_once(candidate)
        self._keep_states(plan, fitter.encoder, later)

    def _keep_states(self, plan: Plan, encoder: Encoder, later: list[Candidate]) -> None:
        """Decide now how many blocks a later candidate will fine-tune, so that those below are computed only once."""
        rows, checkpoint = plan.final_rows, encoder.checkpoint
        needed = encoder.seconds_per_token * encoder.new_tokens(rows).sum() + 2 * len(rows) * solver_seconds(plan)
        seconds = self._share_after_small_network(later) * (self._seconds_left() - needed)
        for candidate, settings in self._suitable(later):
            if settings.trainer == "loop" and settings.takes_encoder and "freeze_layers" not in candidate:
                if seconds > self.costs.min_seconds(settings, checkpoint.block_weights, has_features=True):
                    blocks = self.costs.trainable_blocks(settings, checkpoint, seconds, cached=True)
                    encoder.keep_states(checkpoint.architecture["layers"] - blocks)
                return

    def _with_affordable_depth(self, plan: Plan, seconds: float) -> Plan:
        encoder = shared_encoder(plan, self._context)
        if (depth := encoder.kept_depth) is None:
            blocks = self.costs.trainable_blocks(plan.settings, encoder.checkpoint, seconds, cached=False)
            depth = encoder.checkpoint.architecture["layers"] - blocks
        # The head needs to be only a start, and the time is better spent on steps.
        known = int((encoder.new_tokens(plan.training_rows) == 0).sum())
        max_rows = plan.settings.max_rows or max(known, self.costs.min_head_rows)
        return plan.with_settings(network=plan.settings.network | {"freeze_layers": depth}, max_rows=max_rows)

    def _suitable(self, candidates: list[Candidate]) -> list[tuple[Candidate, Settings]]:
        found = []
        for candidate in candidates:
            with suppress(Unavailable):
                found.append((candidate, self._settings(candidate)))
        return found

    def _min_seconds(self, settings: Settings) -> float:
        least = self.costs.min_seconds(settings)
        if not settings.takes_encoder:
            return least
        if least > self._seconds_left():
            # Not even a small network would fit, so the hub need not be asked how large this one is.
            return math.inf
        known = self._context.encoders
        weights = known[-1].checkpoint.block_weights if known else self._downloads.encoder_weights(settings.pretrained)
        return self.costs.min_seconds(settings, weights, any(encoder.kept_depth is not None for encoder in known))

    def _share(self, candidate: Candidate, settings: Settings, later: list[Candidate]) -> float:
        """The candidate's share of the time that is left: its own, or all if no later one could use the rest."""
        least, left = self._min_seconds(settings), max(self._seconds_left(), 0.1)
        if least > left and self._trials:
            needed = f"it needs at least {least:,.0f} s, and " if math.isfinite(least) else ""
            raise Unavailable(f"{needed}only {left:,.0f} s were left")
        share = max(least / left, candidate.get("time_share", 1.0))
        for other, theirs in self._suitable(later) if share < 1 else ():
            with suppress(Unavailable):
                if other.get("unless") != candidate["name"] and self._min_seconds(theirs) < (1 - share) * left:
                    return share
        return 1.0
