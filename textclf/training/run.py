"""Carries out a plan, from the device to the trained model."""

import logging
import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textclf.devices.selection import announce_device
from textclf.evaluation.assessment import baseline_findings
from textclf.findings import Finding, reported
from textclf.runtime.stored_model import Member, StoredModel
from textclf.stop import Stop
from textclf.training.checkpoint import Checkpoints, State
from textclf.training.engine import KerasEngine
from textclf.training.extras import Extras
from textclf.training.network import weight_arrays
from textclf.training.plan import Plan
from textclf.training.trainer import Trainer
from textclf.version import library_versions

logger = logging.getLogger("textclf")

_ROWS_TO_CHECK_LEARNING = 2000


@dataclass(frozen=True)
class Outcome:
    stop: Stop
    # None if the run failed before it had learned anything worth keeping.
    model: StoredModel | None
    # The model's network, if it is still at hand.
    engine: KerasEngine | None = None


class Run:
    """Trains with validation, then, if the settings ask for it, refits on all rows."""

    def __init__(self, plan: Plan, extras: Extras, checkpoints: Checkpoints | None = None) -> None:
        self._plan, self._extras, self._checkpoints = plan, extras, checkpoints
        self._started = time.monotonic()
        device = announce_device(plan.settings)
        self._device = device.description
        self._findings = [*plan.findings, *device.findings]

    def train(self) -> Outcome:
        plan, checkpoints = self._plan, self._checkpoints
        saved = checkpoints.load() if checkpoints else None
        if saved:
            self._started -= saved[0]["seconds"]
        if checkpoints and saved and saved[0]["refit"]:
            return self._refit(checkpoints.validated_model(), saved)
        trainer = Trainer(plan, self._extras, plan.training_rows, plan.validation_rows, self._at_rest)
        outcome = self._outcome(trainer, trainer.run(saved))
        if not (plan.settings.refit and len(plan.validation_rows) and outcome.model and outcome.stop.ended_well):
            return outcome
        if checkpoints:
            checkpoints.keep_validated_model(outcome.model)
        return self._refit(outcome.model, None, trainer.loop.position.seconds)

    def _refit(self, validated: StoredModel, saved: State | None, seconds_used: float = 0.0) -> Outcome:
        """Train afresh on all rows, up to the best epoch. Unless that gets to its end, the validated model stays."""
        plan, first = self._plan, validated.training
        logger.info("Refitting on the training and validation rows, up to epoch %d.", first["best_epoch"])
        # A validation row with a label that training never saw has no target.
        rows = np.setdiff1d(np.arange(len(plan.texts)), plan.truth.rows[plan.truth.labels >= len(plan.task.classes)])
        trainer = Trainer(plan, self._extras, rows, rows[:0], self._at_rest, epoch_limit=first["best_epoch"])
        trainer.loop.position.seconds = seconds_used
        self._findings = [Finding(**item) for item in first["warnings"]]
        outcome = self._outcome(trainer, trainer.run(saved))
        if outcome.model and outcome.stop.ended_well and outcome.stop.code != "time_budget":
            stop = Stop(first["stop_reason"], f"{first['stop_message']} Then refitted on all rows.")
            training = {
                **outcome.model.training,
                **{name: first[name] for name in ("epochs_run", "best_epoch", "history")},
                **self._ending(stop, [*self._findings, *trainer.findings]),
                "refitted": True,
                "fallbacks": list(dict.fromkeys([*first["fallbacks"], *trainer.fallback.moves])),
            }
            return Outcome(
                stop, replace(outcome.model, validation=validated.validation, training=training), outcome.engine
            )
        stop = replace(outcome.stop, message=f"The refit did not finish. {outcome.stop.message}")
        kept = reported("not_refitted", "The model is the one from before the refit, which did not get to its end.")
        return Outcome(stop, replace(validated, training={**first, **self._ending(stop, [*self._findings, kept])}))

    def _at_rest(self, trainer: Trainer, moment: str) -> None:
        def get_state() -> State:
            state, arrays = trainer.get_state()
            return {**state, "refit": trainer.loop.refit, "seconds": time.monotonic() - self._started}, arrays

        if self._checkpoints:
            self._checkpoints.offer(moment, get_state, trainer.weight_count)

    def _outcome(self, trainer: Trainer, stop: Stop) -> Outcome:
        plan, position, weights = self._plan, trainer.loop.position, weight_arrays(trainer.network)
        if not position.epoch:
            return Outcome(stop, None)
        probe_texts = trainer.tokenizer.probe_texts()
        probe_store = trainer.tokenizer.encode(probe_texts)
        probes = plan.task.probabilities(trainer.engine.logits(probe_store, np.arange(len(probe_store))))
        if not all(np.isfinite(array).all() for array in [probes, *weights.values()]):
            overflow = Stop("non_finite", "The weights overflowed in the last step. Lower learning_rate.", failed=True)
            return Outcome(stop if stop.failed else overflow, None)
        if stop.failed and not position.learned_epochs:
            return Outcome(stop, None)

        validation = trainer.evaluate(trainer.validation_rows) if len(trainer.validation_rows) else None
        findings = [*self._findings, *trainer.findings]
        if stop.ended_well and not trainer.loop.refit:
            # With nothing held out, a model that cannot even fit its own rows can still be caught.
            stride = -(-len(trainer.rows) // _ROWS_TO_CHECK_LEARNING)
            result = validation or trainer.evaluate(trainer.rows[::stride])
            findings += [reported(item.code, item.message) for item in baseline_findings(result)]
        training = {
            **self._ending(stop, findings),
            "epochs_run": position.epoch,
            "best_epoch": trainer.loop.best_epoch,
            "refitted": False,
            "rows": len(trainer.rows),
            "device": f"{self._device}, then CPU" if "cpu" in trainer.fallback.moves else self._device,
            "fallbacks": trainer.fallback.moves,
            "history": {
                name: [value if math.isfinite(value) else None for value in values]
                for name, values in position.history.items()
            },
        }
        model = StoredModel(
            plan.task,
            [Member(plan.settings, trainer.tokenizer, weights, plan.start.architecture)],
            validation.to_dict() if validation else None,
            training,
            np.unique(plan.keys[trainer.rows]),
            probe_texts,
            probes.tolist(),
            library_versions(),
        )
        return Outcome(stop, model, trainer.engine)

    def _ending(self, stop: Stop, findings: list[Finding]) -> dict[str, Any]:
        return stop.record(time.monotonic() - self._started, findings)
