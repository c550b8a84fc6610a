"""Decides, for each candidate of a search, whether it is worth its time, and with what settings and allowance."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress

from textclf.recipe import candidate_settings
from textclf.settings import FROM_SCRATCH, Settings
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.blending import LEAST_GAIN, row_losses
from textclf.training.strategies.auto.candidate import Candidate, Postponed, Unavailable, is_larger
from textclf.training.strategies.auto.cascade import wants_cascade
from textclf.training.strategies.auto.costs import Costs
from textclf.training.strategies.auto.downloads import Downloads
from textclf.training.strategies.auto.encoder_planner import EncoderPlanner
from textclf.training.strategies.auto.forecast import expected_gain
from textclf.training.strategies.auto.limits import Limits
from textclf.training.strategies.auto.trial import Trial
from textclf.training.trainers.frozen_head import HeadFitter

logger = logging.getLogger("textclf")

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
_ROWS_TO_TIME = 16
_TEACHER_SHARE = 0.35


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
        self.encoders = EncoderPlanner(plan, context, downloads, trials, self.costs, seconds_left)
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
        try:
            return self._prepared(candidate, later, before_waiting)
        except Unavailable as reason:
            if "pretrained" in candidate and candidate["model"] in ("frozen", "ernie"):
                self.encoders.shortfalls.add(f"try the {candidate['name']}", reason.lacking_seconds)
            raise

    def advice_on_time(self) -> str:
        """Time goes into encoders, so it is of no use where they have shown nothing."""
        gain = self._encoder_gain()
        return self.encoders.shortfalls.advice() if gain is None or gain >= LEAST_GAIN else ""

    def _prepared(
        self, candidate: Candidate, later: list[Candidate], before_waiting: Callable[[], None]
    ) -> tuple[Plan, float | None]:
        settings = self._settings(candidate)
        if not self._has_time_limit:
            before_waiting()
            return self.encoders.plan_for(candidate, settings), None
        if settings.trainer == "head" and settings.network.get("kept_layers", 1) < 1 and "max_rows" not in candidate:
            # A head is postponed only once, so this wait ends.
            if any(other["model"] == "frozen" and other["name"] in self._postponed for other in later):
                raise Postponed
            return self.encoders.plan_on_known_features(settings), None
        self._drop_or_postpone_network(candidate, settings, later)
        if settings.takes_encoder and settings.pretrained == "auto":
            self.encoders.drop_or_postpone(candidate, settings, self._suitable(later))
        share = self._share(candidate, settings, later)
        if self._is_first_stage(settings) and any(other.takes_encoder for _, other in self._suitable(later)):
            share = min(share, _SHARE_FOR_FIRST_STAGE)
        before_waiting()
        plan, closing = self.encoders.plan_for(candidate, settings), 0.0
        if encoder := plan.initialization.kept_encoder:
            only_teaches, closing = self._limits.rule_out(encoder), self.costs.closing_seconds(encoder.block_weights)
            share *= _TEACHER_SHARE if only_teaches else 1
            if settings.trainer == "head":
                self._forecast_head(candidate, plan, [] if only_teaches else later)
            elif "freeze_layers" not in candidate:
                plan = self.encoders.with_affordable_depth(plan, share * self._seconds_left())
            self._has_teacher |= only_teaches
        return plan, max(0.1, share * self._seconds_left() - closing)

    def after_training(self, candidate: Candidate, later: list[Candidate]) -> None:
        if is_larger(candidate) and candidate["model"] == "frozen" and self._has_time_limit:
            self.encoders.ladder.compare_rungs()
        self.forget_features(later)

    def forget_features(self, later: list[Candidate]) -> None:
        """Free what the encoders have computed, unless one of these candidates may use it."""
        if not any(settings.takes_encoder for _, settings in self._suitable(later)):
            self._context.encoders.clear()
        for encoder in self._context.encoders:
            # On a GPU it has set TensorFlow up, whose speed is then the one to plan by.
            self.costs.tensorflow_is_set_up |= encoder.has_run_in_keras
            encoder.close()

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
        if is_larger(candidate) and not is_default:
            raise Unavailable("only a default encoder has a larger relative")
        if is_larger(candidate) and self._limits:
            raise Unavailable("it is not tried under a limit")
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
        """Have a frozen encoder keep states for fine-tuning. Drop or postpone a first one that promises little."""
        fitter, is_larger = HeadFitter(plan, self._context), candidate.get("larger_encoder", False)
        fitter.encoder.embed(plan.final_rows[:: math.ceil(len(plan.final_rows) / _ROWS_TO_TIME)])
        share = self._share_after_small_network(later)
        self.encoders.keep_states(candidate, plan, fitter.encoder, self._suitable(later), share)
        if not is_larger and (others := [trial.output.logits[0] for trial in self._trials]):
            self._forecast = expected_gain(plan, fitter, others, len(plan.final_rows))
        if not is_larger and self._forecast is not None:
            logger.info("A sample suggests that the encoder lowers the log loss by %.0f%%.", 100 * self._forecast)
            # Where fine-tuning needs the states anyway, the head costs next to nothing.
            if self._forecast < LEAST_GAIN and fitter.encoder.kept_depth is None:
                raise Unavailable("its learning curve promises no gain")
            if self._forecast < _WEAK_GAIN and self._small_network_first(later):
                self._postpone_once(candidate)
        self.encoders.note_what_the_head_lacks(candidate, plan, fitter.encoder)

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
        known = self._context.encoders
        if least > self._seconds_left() and settings.pretrained != "auto":
            # Not even a small network would fit, so the hub need not be asked how large this one is.
            return least
        weights = known[0].checkpoint.block_weights if known else self._downloads.encoder_weights(settings.pretrained)
        return self.costs.min_seconds(settings, weights, any(encoder.kept_depth is not None for encoder in known))

    def _share(self, candidate: Candidate, settings: Settings, later: list[Candidate]) -> float:
        """The candidate's share of the time that is left: its own, or all if no later one could use the rest."""
        least, left = self._min_seconds(settings), max(self._seconds_left(), 0.1)
        if least > left and self._trials:
            raise Unavailable.for_lack_of_time(least, left)
        share = max(least / left, candidate.get("time_share", 1.0))
        for other, theirs in self._suitable(later) if share < 1 else ():
            with suppress(Unavailable):
                if other.get("unless") != candidate["name"] and self._min_seconds(theirs) < (1 - share) * left:
                    return share
        return 1.0
