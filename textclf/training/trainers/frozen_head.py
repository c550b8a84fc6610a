"""The `head` trainer: fits a linear head on a frozen encoder. Fine-tuning starts from such a head too."""

from math import inf
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from textclf.budget import TimeBudget
from textclf.devices.selection import announce, prepare_device
from textclf.findings import warn_all
from textclf.networks.build import weight_arrays
from textclf.networks.encoder import Encoder
from textclf.networks.keras_engine import KerasEngine
from textclf.runtime.stored_model import Member
from textclf.stop import Stop
from textclf.text.token_store import TokenStore
from textclf.training.context import Interrupted, RunContext
from textclf.training.planning.plan import Plan
from textclf.training.result import TrainerOutput
from textclf.training.trainers.linear import cross_fit, sample_findings, solve, usable_rows

# A sample this large fits the head well enough for fine-tuning, and costs a small part of an epoch on large data.
_SAMPLE_TOKENS, _SAMPLE_ROWS_PER_LABEL = 150_000, 20
# The share of a time budget that the encoder gets: before fine-tuning, and when only the solver follows.
_SHARE_BEFORE_FINE_TUNING, _SHARE_BEFORE_SOLVER = 0.25, 0.85
_ROWS_BETWEEN_CLOCK_READINGS = 32
_PILOT_ROWS = 128


class Head(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray


class HeadFitter:
    """Fits heads on the encoder's vectors of the plan's rows. `store` holds the tokens of those rows."""

    def __init__(self, encoder: Encoder, plan: Plan, store: TokenStore, context: RunContext) -> None:
        self._encoder, self._plan, self._store, self._context = encoder, plan, store, context
        encoder.cache = context.vectors.setdefault((plan.settings.pretrained, encoder.tokenizer.truncation), {})
        encoder.check_in = context.check_in

    def fit(self, rows: np.ndarray) -> Head:
        features = self._encoder.embed(self._plan.texts_of(rows))
        centre = features.mean(axis=0)
        scale = float(np.sqrt(np.square(features - centre).sum(axis=1).mean())) or 1.0
        solver = LogisticRegression(C=self._plan.initialization.inverse_penalty, max_iter=200)
        kernel, bias = solve(solver, (features - centre) / scale, self._plan, rows, self._context)
        return Head(kernel / scale, bias - centre @ kernel / scale)

    def logits(self, head: Head, rows: np.ndarray) -> np.ndarray:
        """What the network would give with this head, its windows pooled in the same way."""
        by_row = (vectors @ head.kernel + head.bias for vectors in self._embed(rows))
        return np.array([np.logaddexp.reduce(logits) - np.log(len(logits)) for logits in by_row], np.float32)

    def sample_for_fine_tuning(self, rows: np.ndarray) -> np.ndarray:
        """Enough of `rows` to give fine-tuning its head, with every label among them."""
        plan, settings = self._plan, self._plan.settings
        rows = rows[plan.weights[rows] > 0]
        shuffled = np.random.default_rng(settings.seed).permutation(rows)
        within_tokens = np.searchsorted(np.cumsum(self._store.lengths(shuffled)), _SAMPLE_TOKENS)
        chosen = shuffled[: max(within_tokens, _SAMPLE_ROWS_PER_LABEL * len(plan.task.classes))][: settings.max_rows]
        budget = TimeBudget(settings.time_budget).portion(_SHARE_BEFORE_FINE_TUNING)
        return np.union1d(self._embed_within(budget, chosen), plan.one_of_each_label(rows))

    def affordable_rows(self, budget: TimeBudget) -> int:
        """How many training rows can be embedded in time. The validation rows, needed in any case, show the speed."""
        plan, lengths = self._plan, self._store.lengths
        if plan.cross_validates or not budget.is_limited:
            return len(plan.final_rows)
        timed = np.union1d(plan.validation_rows, usable_rows(plan, _PILOT_ROWS))
        # The first call traces the graph.
        self._embed(timed[:1])
        clock = TimeBudget()
        self._embed(timed)
        per_row = clock.elapsed / lengths(timed).sum() * lengths(plan.final_rows).mean()
        return _PILOT_ROWS + budget.portion(_SHARE_BEFORE_SOLVER).affords(per_row)

    def _embed(self, rows: np.ndarray) -> list[np.ndarray]:
        return self._encoder.embed_windows(self._plan.texts_of(rows))

    def _embed_within(self, budget: TimeBudget, rows: np.ndarray) -> np.ndarray:
        """The first of the rows, as many as the encoder gets through in time."""
        step = _ROWS_BETWEEN_CLOCK_READINGS
        for end in range(step, len(rows), step) if budget.is_limited else ():
            self._embed(rows[end - step : end])
            if budget.remaining < 0:
                return rows[:end]
        return rows


def train_head(plan: Plan, context: RunContext) -> TrainerOutput:
    settings, initialization, clock = plan.settings, plan.initialization, TimeBudget(plan.settings.time_budget)
    assert initialization.encoder, "Recipes allow this trainer only with a checkpoint."
    device = announce(prepare_device(settings))
    encoder = Encoder.from_checkpoint(
        initialization.encoder, settings, paired=initialization.paired, label_count=len(plan.task.classes)
    )
    network, tokenizer, recovery = encoder.network, encoder.tokenizer, encoder.recovery
    recovery.heartbeat = context.progress.heartbeat
    store = tokenizer.encode(plan.texts)
    findings = warn_all(tokenizer.truncation_findings(store.truncated_rows, len(store)))
    fitter = HeadFitter(encoder, plan, store, context)
    try:
        limit, cause = settings.max_rows, "as max_rows says"
        if (affordable := fitter.affordable_rows(context.allowance or clock)) < min(limit or inf, len(plan.final_rows)):
            limit, cause = affordable, "to keep within time_budget"
        usable = usable_rows(plan, limit)
        fitted = cross_fit(plan, usable, fitter.fit, fitter.logits)
    except Interrupted:
        return TrainerOutput(Stop("interrupted", "Interrupted before the head was fitted."))
    network.get_layer("logits").set_weights(fitted.model)
    used = settings.model_copy(update={"max_rows": limit})
    findings += [*recovery.findings, *recovery.fallback.findings, *sample_findings(plan, usable, cause)]
    return TrainerOutput(
        Stop("solved", "Fitted a head on the frozen encoder."),
        members=[Member(used, tokenizer, weight_arrays(network), initialization.architecture)],
        engines=[KerasEngine(network, recovery)],
        logits=fitted.logits,
        rows=fitted.rows,
        seconds=clock.elapsed,
        findings=[*device.findings, *findings],
        details={"refitted": fitted.refitted, "device": device.description, "fallbacks": recovery.fallback.moves},
    )
