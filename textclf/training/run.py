"""Carries out a plan, from the device to the trained model."""

import logging
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from textclf.callbacks.base import Stop
from textclf.devices.selection import prepare_device
from textclf.evaluation.assessment import baseline_findings
from textclf.findings import Finding, reported
from textclf.runtime.stored_model import Member, StoredModel
from textclf.training.checkpoint import Checkpoints, State
from textclf.training.engine import KerasEngine
from textclf.training.network import weight_arrays
from textclf.training.plan import Plan
from textclf.training.trainer import Extras, Trainer
from textclf.version import library_versions

logger = logging.getLogger("textclf")

_ROWS_TO_CHECK_LEARNING = 2000


@dataclass(frozen=True)
class Outcome:
    stop: Stop
    # None if the run failed before it had learned anything worth keeping.
    model: StoredModel | None
    engine: KerasEngine


def train(plan: Plan, extras: Extras, checkpoints: Checkpoints | None = None) -> Outcome:
    started = time.monotonic()
    device = prepare_device(plan.settings)
    logger.info("Device: %s.", device.description)
    findings = [*plan.findings, *(reported(item.code, item.message) for item in device.findings)]
    saved = checkpoints.load() if checkpoints else None
    earlier_seconds = saved[0]["seconds"] if saved else 0.0
    # What the validated run found. A checkpoint holds it once the refit that follows has begun.
    selection: dict[str, Any] | None = saved[0]["selection"] if saved else None

    def seconds() -> float:
        return earlier_seconds + time.monotonic() - started

    def at_rest(trainer: Trainer, moment: str) -> None:
        def get_state() -> State:
            state, arrays = trainer.get_state()
            return {**state, "selection": selection, "seconds": seconds()}, arrays

        if checkpoints:
            checkpoints.offer(moment, get_state)

    refit = selection is not None
    if selection is None:
        trainer = Trainer(plan, extras, plan.training_rows, plan.validation_rows, at_rest)
        stop = trainer.run(saved)
        selection, saved = _summary(plan, trainer, stop), None
        refit = plan.settings.refit and len(plan.validation_rows) > 0 and _ended_well(stop)
    if refit:
        logger.info("Refitting on the training and validation rows, up to epoch %d.", selection["best_epoch"])
        # A validation row with a label that training never saw has no target.
        rows = np.setdiff1d(np.arange(len(plan.texts)), plan.truth.rows[plan.truth.labels >= len(plan.task.classes)])
        trainer = Trainer(plan, extras, rows, rows[:0], at_rest, epoch_limit=selection["best_epoch"])
        stop = trainer.run(saved)
        if stop.code == "fixed_steps":
            stop = Stop(selection["stop_reason"], f"{selection['stop_message']} Then refitted on all rows.")

    position, weights = trainer.loop.position, weight_arrays(trainer.network)
    probe_texts = trainer.tokenizer.probe_texts()
    probe_store = trainer.tokenizer.encode(probe_texts)
    probes = plan.task.probabilities(trainer.engine.logits(probe_store, np.arange(len(probe_store))))
    if not all(np.isfinite(array).all() for array in [probes, *weights.values()]):
        if not stop.failed:
            stop = Stop("non_finite", "The weights overflowed in the last step. Lower learning_rate.", failed=True)
        return Outcome(stop, None, trainer.engine)
    if stop.failed and not position.learned_epochs:
        return Outcome(stop, None, trainer.engine)

    findings += [Finding(**item) for item in selection["warnings"]] + trainer.findings
    if stop.failed:
        findings.append(Finding(stop.code, stop.message))
    training = {
        **{name: selection[name] for name in ("epochs_run", "best_epoch", "history")},
        "stop_reason": stop.code,
        "stop_message": stop.message,
        "complete": _ended_well(stop),
        "refitted": refit,
        "rows": len(trainer.rows),
        "seconds": round(seconds(), 2),
        "device": device.description,
        "fallbacks": trainer.fallback.moves,
        "warnings": [item.to_dict() for item in dict.fromkeys(findings)],
    }
    model = StoredModel(
        plan.task,
        [Member(plan.settings, trainer.tokenizer, weights)],
        selection["validation"],
        training,
        np.unique(plan.keys[trainer.rows]),
        probe_texts,
        probes.tolist(),
        library_versions(),
    )
    return Outcome(stop, model, trainer.engine)


def _ended_well(stop: Stop) -> bool:
    return not stop.failed and stop.code != "interrupted"


def _summary(plan: Plan, trainer: Trainer, stop: Stop) -> dict[str, Any]:
    position, findings = trainer.loop.position, trainer.findings
    validation = trainer.evaluate(plan.validation_rows) if len(plan.validation_rows) else None
    if _ended_well(stop):
        # With nothing held out, a model that cannot even fit its own rows can still be caught.
        stride = -(-len(trainer.rows) // _ROWS_TO_CHECK_LEARNING)
        result = validation or trainer.evaluate(trainer.rows[::stride])
        findings += [reported(item.code, item.message) for item in baseline_findings(result)]
    history = position.history.items()
    return {
        "stop_reason": stop.code,
        "stop_message": stop.message,
        "epochs_run": position.epoch,
        "best_epoch": trainer.best_epoch,
        "history": {name: [value if math.isfinite(value) else None for value in values] for name, values in history},
        "validation": validation.to_dict() if validation else None,
        "warnings": [item.to_dict() for item in findings],
    }
