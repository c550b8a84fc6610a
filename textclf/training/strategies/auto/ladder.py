"""`Ladder`: which of the default encoders a search uses, and how many of its blocks, in the time that it has."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from textclf.checkpoints.encoder_table import ListedEncoder, listed_encoder
from textclf.encoders.choice import best_encoder, sure_gain
from textclf.encoders.encoder import Encoder
from textclf.settings import Settings
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.candidate import Unavailable
from textclf.training.strategies.auto.costs import Costs
from textclf.training.strategies.auto.downloads import Downloads
from textclf.training.trainers.frozen_head import shared_encoder, solver_seconds

# A slower encoder is tried only if its least useful run takes at most this share of the time.
_SHARE_TO_COMPARE = 0.6
_SHARE_FOR_A_HEAD = 0.85
# More blocks gain more than more rows do, as long as the head has this many rows, and this share of them.
_ENOUGH_ROWS, _ENOUGH_SHARE = 4000, 1 / 3
_PILOT_BLOCKS, _PILOT_TOKENS = 2, 3000
_BASE_FEATURES = 3 * 768


@dataclass(frozen=True)
class Rung:
    encoder: ListedEncoder
    kept_layers: float

    @property
    def block_weights(self) -> int:
        return round(self.kept_layers * self.encoder.block_weights)

    def applied_to(self, settings: Settings) -> Settings:
        network = settings.network | {"kept_layers": min(self.kept_layers, settings.network["kept_layers"])}
        pruning = (settings.prune_vocabulary is True and self.encoder.tokens) or settings.prune_vocabulary
        changes = {"pretrained": self.encoder.name, "network": network, "prune_vocabulary": pruning}
        return settings.model_copy(update=changes)


class Ladder:
    """Each rung is chosen when it is first asked for, and stays. `seconds_left` is infinite without a time limit."""

    def __init__(
        self, plan: Plan, context: RunContext, downloads: Downloads, costs: Costs, seconds_left: Callable[[], float]
    ) -> None:
        self._plan, self._context, self._downloads, self._costs = plan, context, downloads, costs
        self._seconds_left = seconds_left
        self.first: Rung | None = None
        self.second: Rung | None = None
        # What the second rung gains over the first on the training rows, which are more than the validation rows.
        self.gain = 0.0
        # The seconds that one weight of an encoder takes for one row, once that has been measured.
        self._pace: float | None = None

    def first_rung(self, settings: Settings) -> Rung:
        """The best of the encoders to begin with. What trying it computes is used again."""
        if self.first is None:
            listed = self._best_listed(settings)
            if len(listed.depths) > 1:
                self._time_a_pilot(Rung(listed, 1.0).applied_to(settings))
            self.first = self._deepest(listed) or Rung(listed, listed.depths[0])
        return self.first

    def second_rung(self, settings: Settings) -> Rung:
        """Its larger relative, which is downloaded only if there is time for it."""
        if self.second is None:
            self.first_rung(settings)
            larger = self.larger()
            if (rung := self._deepest(larger)) is None:
                needed = self.seconds_for(Rung(larger, larger.depths[0])) / _SHARE_FOR_A_HEAD
                raise Unavailable.for_lack_of_time(needed, self._seconds_left())
            self._downloads.available([larger])
            self.second = rung
        return self.second

    def larger(self) -> ListedEncoder:
        if self.first is None:
            raise Unavailable("the first encoder was not tried")
        if self.first.encoder.larger is None:
            raise Unavailable("the first encoder is of that size already")
        return listed_encoder(self.first.encoder.larger)

    def encoder_of(self, rung: Rung | None) -> Encoder | None:
        """With what it has computed, unless that has been freed."""
        known = (encoder for encoder in self._context.encoders if rung and encoder.checkpoint.name == rung.encoder.name)
        return next(known, None)

    def compare_rungs(self) -> None:
        """Call it once both have read the rows."""
        plan, first, second = self._plan, self.encoder_of(self.first), self.encoder_of(self.second)
        if first and second:
            self.gain = sure_gain(first, second, plan.truth, plan.training_rows, plan.settings.seed)

    def seconds_for(self, rung: Rung, *, all_rows: bool = False) -> float:
        """For a head on a base-size encoder, with enough of the rows or with all."""
        plan, total = self._plan, len(self._plan.training_rows)
        rows = total if all_rows or plan.cross_validates else min(total, max(_ENOUGH_ROWS, _ENOUGH_SHARE * total))
        read = rows + len(np.setdiff1d(plan.validation_rows, plan.training_rows))
        read += sum(len(side.rows) for side in plan.side_rows)
        solver = (len(plan.folds) + 1) * rows * solver_seconds(plan, _BASE_FEATURES)
        return (
            read * rung.block_weights * self._measured_pace() + solver + self._costs.closing_seconds(rung.block_weights)
        )

    def _deepest(self, listed: ListedEncoder) -> Rung | None:
        rungs = [Rung(listed, depth) for depth in listed.depths]
        if math.isinf(self._seconds_left()) or (len(rungs) == 1 and self.first is None):
            return rungs[-1]
        seconds = _SHARE_FOR_A_HEAD * self._seconds_left()
        return next((rung for rung in reversed(rungs) if self.seconds_for(rung) <= seconds), None)

    def _best_listed(self, settings: Settings) -> ListedEncoder:
        (first, *others), plan = self._downloads.listed, self._plan
        as_head, limit = settings.model_copy(update={"trainer": "head"}), _SHARE_TO_COMPARE * self._seconds_left()
        others = [item for item in others if self._costs.min_seconds(as_head, item.block_weights) < limit]
        names = self._downloads.available([first, *(others if len(plan.datasets[0]) else [])])
        if len(names) > 1:
            encoders = [self._encoder(settings.model_copy(update={"pretrained": name})) for name in names]
            best = best_encoder(encoders, plan.truth, plan.training_rows, settings.seed)
            self._context.encoders[:] = [
                item for item in self._context.encoders if item is best or item not in encoders
            ]
            names = [best.checkpoint.name]
        return next(item for item in (first, *others) if item.name == names[0])

    def _encoder(self, settings: Settings) -> Encoder:
        plan = replace(self._plan, initialization=self._downloads.initialization(settings))
        return shared_encoder(plan, self._context)

    def _time_a_pilot(self, settings: Settings) -> None:
        """Runs the lowest blocks on a few rows, on the device and in the precision that all will have."""
        start = self._downloads.initialization(settings)
        assert start.encoder
        blocks = min(_PILOT_BLOCKS, start.encoder.architecture["layers"])
        pilot = Encoder(start.encoder.with_lower_blocks(blocks), start.settings, self._plan.texts)
        rows = np.random.default_rng(settings.seed).permutation(len(pilot.store))
        rows = rows[: 1 + int(np.searchsorted(np.cumsum(pilot.store.lengths(rows)), _PILOT_TOKENS))]
        # On a GPU, the first call traces a graph.
        pilot.embed_other(self._plan.texts_of(rows[:1]))
        pilot.embed(rows)
        self._pace = _pace_of(pilot)

    def _measured_pace(self) -> float:
        """By an encoder that has run, or else by the speed of matrix products."""
        used = [encoder for encoder in self._context.encoders if encoder.seconds_per_token]
        self._pace = _pace_of(used[-1]) if used else self._pace
        return self._pace or self._costs.frozen_seconds_per_weight()


def _pace_of(encoder: Encoder) -> float:
    return encoder.seconds_per_token * len(encoder.store.ids) / len(encoder.store) / encoder.checkpoint.block_weights
