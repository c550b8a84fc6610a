"""Trains a network in the loop: with validation, and then, if the settings ask for it, again on all rows."""

import logging
import time
from dataclasses import asdict, replace

import numpy as np

from textclf.findings import Finding, reported
from textclf.runtime.stored_model import Member
from textclf.stop import Stop
from textclf.training.checkpoint import Checkpoints, State
from textclf.training.extras import Extras
from textclf.training.network import weight_arrays
from textclf.training.plan import Plan
from textclf.training.replicas import start_replicas
from textclf.training.result import OVERFLOW, Trained
from textclf.training.trainer import Trainer

logger = logging.getLogger("textclf")

_LOGITS = "validation logits"


def train_network(plan: Plan, extras: Extras, checkpoints: Checkpoints | None) -> Trained:
    return _Run(plan, extras, checkpoints).train()


class _Run:
    def __init__(self, plan: Plan, extras: Extras, checkpoints: Checkpoints | None) -> None:
        self._plan, self._extras, self._checkpoints = plan, extras, checkpoints
        self._started = time.monotonic()
        self._device, self._replicas = start_replicas(plan.settings, extras)

    def train(self) -> Trained:
        plan, extras, checkpoints = self._plan, self._extras, self._checkpoints
        saved = checkpoints.load() if checkpoints else None
        if saved:
            self._started -= saved[0]["seconds"]
        if checkpoints and saved and saved[0]["refit"]:
            return self._refit(self._restored(*checkpoints.before_refit()), saved)
        refitting = plan.settings.refit and len(plan.validation_rows) > 0
        if refitting and extras.deadline:
            extras = replace(extras, deadline=time.monotonic() + 0.45 * (extras.deadline - time.monotonic()))
        trainer = Trainer(plan, extras, plan.training_rows, plan.validation_rows, self._at_rest, None, self._replicas)
        trained = self._trained(trainer, trainer.run(saved))
        if not (refitting and trained.members and trained.stop.ended_well):
            return trained
        if checkpoints:
            checkpoints.keep_before_refit(_state(trained))
        return self._refit(trained, None, trainer.loop.position.seconds)

    def _refit(self, first: Trained, saved: State | None, seconds_used: float = 0.0) -> Trained:
        """Train afresh on all rows, up to the best epoch. Unless that gets to its end, the validated model stays."""
        plan, best_epoch = self._plan, first.details["best_epoch"]
        logger.info("Refitting on the training and validation rows, up to epoch %d.", best_epoch)
        if self._extras.deadline:
            plan = plan.with_settings(max_steps=first.members[0].settings.max_steps)
        rows, extras = plan.labelled_rows, replace(self._extras, deadline=None)
        trainer = Trainer(plan, extras, rows, rows[:0], self._at_rest, best_epoch, self._replicas)
        trainer.loop.position.seconds = seconds_used
        second = self._trained(trainer, trainer.run(saved))
        if second.members and second.stop.ended_well and second.stop.code != "time_budget":
            fallbacks = list(dict.fromkeys([*first.details["fallbacks"], *trainer.fallback.moves]))
            return replace(
                second,
                stop=Stop(first.stop.code, f"{first.stop.message} Then refitted on all rows."),
                logits=first.logits,
                findings=[*first.findings, *second.findings],
                details={**first.details, "refitted": True, "fallbacks": fallbacks, "device": second.details["device"]},
                chose=first.chose,
            )
        stop = replace(second.stop, message=f"The refit did not finish. {second.stop.message}")
        kept = reported("not_refitted", "The model is the one from before the refit, which did not get to its end.")
        return replace(first, stop=stop, findings=[*first.findings, kept], seconds=time.monotonic() - self._started)

    def _at_rest(self, trainer: Trainer, moment: str) -> None:
        def get_state() -> State:
            state, arrays = trainer.loop.get_state()
            return {**state, "refit": trainer.loop.refit, "seconds": time.monotonic() - self._started}, arrays

        if self._checkpoints:
            self._checkpoints.offer(moment, get_state, trainer.weight_count)

    def _trained(self, trainer: Trainer, stop: Stop) -> Trained:
        position, weights = trainer.loop.position, weight_arrays(trainer.network)
        if not position.epoch or (stop.failed and not position.learned_epochs):
            return Trained(stop)
        member = Member(trainer.settings, trainer.tokenizer, weights, self._plan.start.architecture)
        trainer.leave_mixed_precision(member)
        logits = [trainer.validation_logits()] if len(trainer.validation_rows) else []
        if not all(np.isfinite(array).all() for array in [*logits, *weights.values()]):
            return Trained(stop if stop.failed else OVERFLOW)
        device = self._device.description
        details = {
            "epochs_run": position.epoch,
            "best_epoch": trainer.loop.best_epoch,
            "device": f"{device}, then CPU" if "cpu" in trainer.fallback.moves else device,
            "fallbacks": trainer.fallback.moves,
            "history": position.stored_history(),
        }
        return Trained(
            stop,
            [member],
            [trainer.engine],
            logits,
            trainer.rows,
            time.monotonic() - self._started,
            [*self._device.findings, *trainer.findings],
            details,
            ["the best epoch"] if position.epoch > 1 else [],
        )

    def _restored(self, state: dict, arrays: dict[str, np.ndarray]) -> Trained:
        plan, logits = self._plan, arrays.pop(_LOGITS)
        tokenizer = plan.tokenizer(plan.training_rows)
        return Trained(
            Stop(**state["stop"]),
            [Member(plan.settings, tokenizer, arrays, plan.start.architecture)],
            logits=[logits],
            rows=plan.training_rows,
            findings=[Finding(**item) for item in state["findings"]],
            details=state["details"],
            chose=state["chose"],
        )


def _state(trained: Trained) -> State:
    findings = [item.to_dict() for item in trained.findings]
    state = {"stop": asdict(trained.stop), "findings": findings, "details": trained.details, "chose": trained.chose}
    return state, {**trained.members[0].weights, _LOGITS: trained.logits[0]}
