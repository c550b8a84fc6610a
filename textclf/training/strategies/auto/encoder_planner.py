"""Plans the candidates that have an encoder: their order on the ladder, their blocks, and what they share."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from textclf.encoders.encoder import Encoder
from textclf.settings import Settings
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.blending import row_losses
from textclf.training.strategies.auto.candidate import Candidate, Postponed, Unavailable, is_larger
from textclf.training.strategies.auto.costs import Costs, most_trainable_blocks
from textclf.training.strategies.auto.downloads import Downloads
from textclf.training.strategies.auto.ladder import Ladder, Rung
from textclf.training.strategies.auto.shortfalls import Shortfalls
from textclf.training.strategies.auto.trial import Trial
from textclf.training.trainers.frozen_head import shared_encoder, solver_seconds

#: The candidates that are still to come and can be tried, each with its settings.
Later = list[tuple[Candidate, Settings]]

# A larger frozen encoder that takes more of the time than this waits until the first one has been fine-tuned.
_SHARE_TO_CLIMB_EARLY = 0.25
# It clearly wins if it lowers the first one's error by the first share. By the second, fine-tuning that is no use.
_CLEAR_GAIN, _OUTCLASSING_GAIN = 0.03, 0.1
_LEAST_BLOCKS_OF_LARGER = 2
# The most weights in the blocks of an encoder that is to keep a model small.
_SMALL_ENCODER_WEIGHTS = 30_000_000
_SHARE_FOR_FEWER_BLOCKS = 0.06


class EncoderPlanner:
    """`trials` is the search's own list, which grows as candidates are trained."""

    def __init__(
        self,
        plan: Plan,
        context: RunContext,
        downloads: Downloads,
        trials: list[Trial],
        costs: Costs,
        seconds_left: Callable[[], float],
    ) -> None:
        self._plan, self._context, self._downloads, self._trials = plan, context, downloads, trials
        self._costs, self._seconds_left = costs, seconds_left
        time_left = seconds_left if plan.settings.network["search"] else lambda: math.inf
        self.ladder = Ladder(plan, context, downloads, costs, time_left)
        self.shortfalls = Shortfalls(plan.settings.time_budget or 0.0)

    def plan_for(self, candidate: Candidate, settings: Settings) -> Plan:
        """The plan of any candidate, with a checkpoint in place of "auto"."""
        ladder, downloads = self.ladder, self._downloads
        if settings.pretrained == "auto" and settings.takes_encoder:
            rung = ladder.second_rung(settings) if is_larger(candidate) else ladder.first_rung(settings)
            settings = rung.applied_to(settings)
        elif settings.pretrained == "auto":
            settings = settings.model_copy(update={"pretrained": downloads.available(downloads.listed[:1])[0]})
        return self._plan_with(settings)

    def plan_on_known_features(self, settings: Settings) -> Plan:
        """A head on the lower blocks costs only a solver's time, on the rows of the head on all blocks."""
        if not (heads := self.heads()):
            raise Unavailable("the whole encoder was not tried")
        head, share = heads[0].member, settings.network["kept_layers"]
        own = {key: getattr(head.settings, key) for key in ("pretrained", "prune_vocabulary", "long_text", "max_rows")}
        plan = self._plan_with(head.settings)
        assert plan.initialization.encoder
        whole, depths = plan.initialization.encoder.architecture["layers"], head.architecture.get("inner_layers", [])
        if not (depths := [depth for depth in depths if depth <= round(share * whole)]):
            raise Unavailable("the encoder has no lower blocks to end at")
        per_block = plan.initialization.encoder.block_weights / whole
        depth = max((depth for depth in depths if depth * per_block <= _SMALL_ENCODER_WEIGHTS), default=min(depths))
        network = settings.network | {"kept_layers": round(depth / whole, 3)}
        plan = self._plan_with(settings.model_copy(update=own | {"network": network}))
        fits = len(plan.folds) + 1
        if fits * len(heads[0].output.rows) * solver_seconds(plan) > _SHARE_FOR_FEWER_BLOCKS * self._seconds_left():
            raise Unavailable("the time is better spent on other candidates")
        return plan

    def drop_or_postpone(self, candidate: Candidate, settings: Settings, later: Later) -> None:
        """Climb in the order of cost, so that more time adds candidates and takes none away."""
        ladder, left = self.ladder, self._seconds_left()
        if not is_larger(candidate):
            if settings.trainer == "loop" and ladder.gain >= _OUTCLASSING_GAIN:
                raise Unavailable("the larger encoder is far ahead")
            return
        larger = ladder.larger()
        if settings.trainer == "head":
            seconds = ladder.seconds_for(Rung(larger, larger.depths[-1]), all_rows=True)
            if seconds > _SHARE_TO_CLIMB_EARLY * left and _fine_tuning(later, larger=False):
                raise Postponed
            return
        if any(theirs.takes_encoder and (theirs.trainer == "head" or not is_larger(other)) for other, theirs in later):
            raise Postponed
        if not (ladder.second and self.heads(ladder.second)):
            raise Unavailable("the larger frozen encoder was not tried")
        encoder = shared_encoder(self.plan_for(candidate, settings), self._context)
        is_cached = encoder.kept_depth is not None
        needed = self._costs.seconds_to_fine_tune(settings, encoder.checkpoint, _LEAST_BLOCKS_OF_LARGER, is_cached)
        if needed > left:
            raise Unavailable.for_lack_of_time(needed, left)

    def keep_states(self, candidate: Candidate, plan: Plan, encoder: Encoder, later: Later, share: float) -> None:
        """Decide now how many blocks a later candidate will fine-tune, so that those below are computed only once.

        That candidate will have `share` of the time that the head leaves.
        """
        checkpoint, costs = encoder.checkpoint, self._costs
        if encoder.kept_depth is not None or not (settings := _fine_tuning(later, larger=is_larger(candidate))):
            return
        for_head = self._seconds_for_head(plan, encoder) + costs.closing_seconds(checkpoint.block_weights)
        seconds = share * (self._seconds_left() - for_head)
        first, first_encoder = _fine_tuning(later, larger=False), self.ladder.encoder_of(self.ladder.first)
        if is_larger(candidate) and first and first_encoder:
            blocks = most_trainable_blocks(first, first_encoder.checkpoint)
            seconds -= costs.seconds_to_fine_tune(first, first_encoder.checkpoint, blocks, cached=True)
        if seconds > costs.min_seconds(settings, checkpoint.block_weights, has_features=True):
            blocks = costs.trainable_blocks(settings, checkpoint, seconds, cached=True)
            encoder.keep_states(checkpoint.architecture["layers"] - blocks)

    def note_what_the_head_lacks(self, candidate: Candidate, plan: Plan, encoder: Encoder) -> None:
        rung, left = self.ladder.second if is_larger(candidate) else self.ladder.first, self._seconds_left()
        self.shortfalls.add("show the encoder every row", self._seconds_for_head(plan, encoder) - left)
        if rung and rung.kept_layers < (deepest := Rung(rung.encoder, rung.encoder.depths[-1])).kept_layers:
            lacking = self.ladder.seconds_for(deepest, all_rows=True) - left
            self.shortfalls.add("use more of the encoder's blocks", lacking)

    def with_affordable_depth(self, plan: Plan, seconds: float) -> Plan:
        """The plan for fine-tuning as many of the top blocks as there is time for."""
        encoder, settings = shared_encoder(plan, self._context), plan.settings
        checkpoint, depth = encoder.checkpoint, encoder.kept_depth
        needed = partial(self._costs.seconds_to_fine_tune, settings, checkpoint, cached=depth is not None)
        layers, most = checkpoint.architecture["layers"], most_trainable_blocks(settings, checkpoint)
        if depth is None:
            depth = layers - self._costs.trainable_blocks(settings, checkpoint, seconds, cached=False)
        else:
            # More time may be left than was expected, enough to compute the states of fewer blocks again.
            left = seconds - encoder.seconds_per_token * len(encoder.store.ids)
            lower = layers - self._costs.trainable_blocks(settings, checkpoint, left, cached=True)
            depth = lower if lower < depth and encoder.keep_states(lower) else depth
        if layers - depth < most:
            self.shortfalls.add("fine-tune more blocks", needed(min(most, 2 * (layers - depth))) - seconds)
        # The head needs to be only a start, and the time is better spent on steps.
        known = int((encoder.new_tokens(plan.training_rows) == 0).sum())
        max_rows = settings.max_rows or max(known, self._costs.min_head_rows)
        return plan.with_settings(network=settings.network | {"freeze_layers": depth}, max_rows=max_rows)

    def contenders(self) -> list[Trial]:
        """The trials to choose among. Once the larger encoder has clearly won, the first must do better to stay."""
        ladder, plan = self.ladder, self._plan
        if ladder.gain < _CLEAR_GAIN or not (ladder.first and (heads := self.heads(ladder.second))):
            return self._trials

        def loss(trial: Trial) -> float:
            return float(row_losses(plan, plan.validation_rows, [trial.logits]).mean())

        first, to_beat = ladder.first.encoder.name, loss(heads[0])
        beaten = [item for item in self._trials if item.has_encoder and item.member.settings.pretrained == first]
        return [trial for trial in self._trials if trial not in beaten or loss(trial) < to_beat]

    def _plan_with(self, settings: Settings) -> Plan:
        return replace(self._plan, initialization=self._downloads.initialization(settings))

    def heads(self, rung: Rung | None = None) -> list[Trial]:
        """The frozen encoders that were trained: all, or those of one checkpoint."""
        heads = [trial for trial in self._trials if trial.member.settings.trainer == "head"]
        return [trial for trial in heads if rung is None or trial.member.settings.pretrained == rung.encoder.name]

    def _seconds_for_head(self, plan: Plan, encoder: Encoder) -> float:
        rows = np.union1d(plan.final_rows, plan.validation_rows)
        return encoder.seconds_per_token * encoder.new_tokens(rows).sum() + 2 * len(rows) * solver_seconds(plan)


def _fine_tuning(later: Later, *, larger: bool) -> Settings | None:
    """The settings of the next candidate that fine-tunes that encoder, with as many blocks as the time allows."""
    for other, theirs in later:
        is_theirs = is_larger(other) == larger and "freeze_layers" not in other
        if theirs.trainer == "loop" and theirs.takes_encoder and is_theirs:
            return theirs
    return None
